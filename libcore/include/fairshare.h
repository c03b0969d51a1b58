/* libcore: every scheduling decision of nova-fairshare. Facts go in, a decision comes out.
 *
 * The library has no globals, clock, I/O or logging, and never aborts. A policy is immutable once
 * read, so any number of threads may share one. docs/formats.md describes the JSON documents.
 */
#ifndef FAIRSHARE_H
#define FAIRSHARE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FS_MAX_POLICY_BYTES (8L << 20)
#define FS_MAX_SNAPSHOT_BYTES (256L << 20)

typedef enum { FS_ERROR_INPUT = 1, FS_ERROR_MEMORY } fs_error_kind;

/* Owned by the caller and filled in on failure. The text is "place: cause". */
typedef struct {
    fs_error_kind kind;
    char text[1024];
} fs_error;

/* Bytes that the caller owns. They need no terminator. */
typedef struct {
    const char *bytes;
    size_t size;
} fs_text;

/* Policy */

typedef struct fs_policy fs_policy;

fs_policy *fs_policy_create(fs_text json, fs_error *error);
void fs_policy_destroy(fs_policy *policy);

/* The pool of a host that is in these aggregates. The name lives as long as the policy. */
const char *fs_policy_pool_of(const fs_policy *policy, const char *const *aggregates, size_t count);

/* The leaf group that the policy puts a project in, or NULL if it is a group of its own. */
const char *fs_policy_group_of(const fs_policy *policy, const char *project);

/* What a decayed average becomes in a pool after `seconds` at a constant use. It is 0 in a pool
 * that keeps no history, and once too little is left to matter. */
double fs_policy_decay(const fs_policy *policy, const char *pool, double average, double use,
                       double seconds);

/* Reads "90", "10m", "1h30m" or "7d" as seconds. */
bool fs_duration_parse(const char *text, int64_t *seconds);

/* Decisions. Each returns JSON text to be released with free(), or NULL with `error` set. */

/* Runs one round over a snapshot and returns the plan. */
char *fs_plan(const fs_policy *policy, fs_text snapshot, fs_error *error);

/* Decides where the snapshot's only request may go while Nova is scheduling it.
 *
 * `offer` has the keys
 *   pools      the pools in which Nova has found hosts for the request;
 *   contended  true if others wait, so that only the room which the snapshot shows may be used;
 *   move       true for an evacuation or a migration;
 *   from       {"pool", "resources"}: what a server that moves or is resized has now.
 * The answer has `pools`, best first. If that is empty it also has `reason` and `detail`.
 * Otherwise it may have `hosts`, the only ones to use, and `planned`, one host per server. */
char *fs_admit(const fs_policy *policy, fs_text snapshot, fs_text offer, fs_error *error);

/* Packing, for a caller that has hosts but no policy */

/* A row per host: capacity of each class, use of each class, then these columns. */
enum { FS_COLUMN_SERVERS, FS_COLUMN_GROUP_MEMBERS, FS_EXTRA_COLUMNS };

typedef struct {
    size_t classes;
    const int64_t *request; /* one amount per class */
    int affinity;           /* above 0: join the server group's members; below 0: avoid them */
    size_t hosts;
    const int64_t *rows;
} fs_packing;

/* Writes a weight per host: 1 for the best, 1/2 for the next, then 1/3. Equals share a weight. */
bool fs_packing_weigh(const fs_packing *packing, double *weights, fs_error *error);

#endif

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

/* The shared library exports what is declared here, and nothing else. */
#ifdef FS_SHARED
#pragma GCC visibility push(default)
#endif

#define FS_MAX_POLICY_BYTES (8L << 20)
#define FS_MAX_SNAPSHOT_BYTES (256L << 20)
#define FS_MAX_TRACE_BYTES (256L << 20)

/* For this long after a member of an affinity group starts, other servers avoid its host. */
#define FS_YOUNG_SECONDS 300

typedef enum { FS_ERROR_INPUT = 1, FS_ERROR_MEMORY, FS_ERROR_STOPPED } fs_error_kind;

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

/* For a policy whose bookings name time zones. `zones` has the offsets of each, in seconds east of
 * UTC, and the Unix time from which each holds: {"Europe/Zurich": [[0, 3600], ...]}. */
fs_policy *fs_policy_create_with_zones(fs_text json, fs_text zones, fs_error *error);

void fs_policy_destroy(fs_policy *policy);

/* The pool of a host that is in these aggregates. The name lives as long as the policy. */
const char *fs_policy_pool_of(const fs_policy *policy, const char *const *aggregates, size_t count);

/* The leaf group that the policy puts a project in, or NULL if it is a group of its own. */
const char *fs_policy_group_of(const fs_policy *policy, const char *project);

/* The group above this one, or NULL. */
const char *fs_policy_parent_of(const fs_policy *policy, const char *group);

/* Whether any pool or group has a default or a maximum time limit. */
bool fs_policy_has_time_limits(const fs_policy *policy);

/* Whether any has `idle`, and whether any has `keep_shelved`. */
bool fs_policy_has_idle(const fs_policy *policy);
bool fs_policy_has_keep_shelved(const fs_policy *policy);

/* How many seconds a request may wait where the operator has not said. */
int64_t fs_policy_default_max_wait(const fs_policy *policy);

/* What a decayed average becomes in a pool after `seconds` at a constant use. It is 0 in a pool
 * that keeps no history, and once too little is left to matter. */
double fs_policy_decay(const fs_policy *policy, const char *pool, double average, double use,
                       double seconds);

/* Reads "90", "10m", "1h30m" or "7d" as seconds. */
bool fs_duration_parse(const char *text, int64_t *seconds);

/* Decisions. Each returns JSON text to be released with free(), or NULL with `error` set. */

/* A snapshot is JSON. A caller that decides again and again on a large cloud may instead give it
 * packed, with a row for each host, request and server that it rewrites only when that one changes:
 *
 *   snapshot  FS_PACKED with its terminator; double: the Unix time; as four uint64_t, the size of
 *             the JSON and the numbers of hosts, requests and servers; the JSON; then those rows,
 *             each kind in the order of its names or ids
 *   host      name; byte: up; double: how many aggregates; their names; capacity; max_unit; used
 *   request   id; project; user; template; double: the Unix time of its submission
 *   server    id; host; project; user; byte: flags; double: price_factor; double: the Unix time
 *             of its end, or infinity; with FS_ROW_IDLE, double: since when; resources
 *   amounts   byte: how many; for each class in order, its name and an int64_t above 0
 *
 * Names are UTF-8 with a terminator. Numbers are in the machine's byte order, and are not aligned.
 * The JSON has no `hosts`. Its `templates` is a list like `waiting`, and a request takes all that
 * its row lacks from the template with that id. An entry of `waiting` or `servers` replaces the row
 * with the same id. With `forecast` false, the plan's `wait` has a row's request only if it
 * preempts. */
#define FS_PACKED "\0packed"
enum {
    FS_ROW_PREEMPTIBLE = 1,
    FS_ROW_DELETES_AT_END = 2,
    FS_ROW_YIELDS_AT_END = 4,
    FS_ROW_IDLE = 8,
    FS_ROW_STOPPED = 16,
    FS_ROW_UNMOVABLE = 32,
    FS_ROW_MOVES_FOR_DRAINS = 64,
};

/* Runs one round over a snapshot and returns the plan. */
char *fs_plan(const fs_policy *policy, fs_text snapshot, fs_error *error);

/* Decides where the snapshot's only request may go while Nova is scheduling it.
 *
 * `offer` has the keys
 *   pools      the pools in which Nova has found hosts for the request;
 *   contended  true if others wait, so that only the room which the snapshot shows may be used;
 *   move       true for an evacuation or a migration;
 *   from       {"pool", "resources", "price_factor"}: what a moved or resized server has now;
 *   partial    true if the snapshot does not list every host that Nova has found;
 *   replay     {"pool", "hosts", "booking"}: where a round has placed the request, which is
 *              counted there. The answer then has only its pool and the hosts that it may use;
 *   tallies    {"pools", "credits", "age"}: those parts of a plan that is `age` seconds old, for
 *              the groups and users in the snapshot. The snapshot then lists only newer servers.
 *
 * The answer has `pools`, best first. If that is empty, it also has `reason` and `detail`.
 * Otherwise it may have
 *   hosts        the only ones to use;
 *   planned      one host per server;
 *   avoid        the hosts to use last;
 *   group_size, time_limit, at_end, notice, booking, ends_at and prepaid, as in a plan;
 *   needs_hosts  true if the offer was partial and devices or held room rule out some hosts. Ask
 *                again with every host that Nova has found. */
char *fs_admit(const fs_policy *policy, fs_text snapshot, fs_text offer, fs_error *error);

/* Whether a running server may have more time. `question` has its "id", and may have the
 * "time_limit" that it wants from now and its flavor's "max_time_limit". */
char *fs_extend(const fs_policy *policy, fs_text snapshot, fs_text question, fs_error *error);

/* Whether a new booking can be kept. `question` has the "booking" and its "time_zones". */
char *fs_book(const fs_policy *policy, fs_text snapshot, fs_text question, fs_error *error);

/* The "windows" of a booking. `question` has those two keys, and the Unix times "since" and
 * "until". With "made_at" and a list of times "used_at", each window also has when its room is
 * first kept and when it is released. */
char *fs_windows(fs_text question, fs_error *error);

/* How many servers of each of the question's "sizes" could start now, or else when one could. */
char *fs_fits(const fs_policy *policy, fs_text snapshot, fs_text question, fs_error *error);

/* `server` has its "project" and "pool". It may have "resources", "has_device" for one that those
 * do not show, and its "activity" between two readings: "seconds", "cpu_seconds", "disk_bytes" and
 * "network_bytes". The answer has its settings "after", "notice", "report_only" and "keep_shelved",
 * with 0 for never; whether it "is_measurable" while it runs; and whether it then "works". */
char *fs_idleness(const fs_policy *policy, fs_text server, fs_error *error);

/* Called now and then with the part that is done, from 0 to 1. Returning false stops the work. */
typedef struct {
    bool (*report)(void *context, double done);
    void *context;
} fs_progress;

/* Replays a trace on the hosts of a snapshot. `settings` has the keys
 *   max_wait     seconds;
 *   order        "fair", "fcfs", or that with "easy" backfill;
 *   time_limits  true to use those of the trace;
 *   start        the Unix time of the trace's second 0, for bookings;
 *   hosts        how they are chosen: "pack", or as Nova's weighers do, "spread" or "stack";
 *   placements   true to list the hosts of every request. */
char *fs_simulate(const fs_policy *policy, fs_text snapshot, fs_text trace, fs_text settings,
                  fs_progress progress, fs_error *error);

/* Credits, for the caller that keeps the balances. Amounts are millionths, and times are Unix
 * seconds. */

/* `server` has any of "project" or "group", "user", "aggregates" or "pool", "resources",
 * "price_factor", "time_limit", "max_time_limit" and "running". The answer has its cost in
 * "millionths", the "users" and "groups" with a cap or a budget, and its term: "time_limit",
 * "max_time_limit", "at_end", "notice" and "exempt". One that is already running is not deleted.
 *
 * For a server that has a term, give its "at_end", and the "booking" of the policy in whose room it
 * started. The answer's "at_end" is then what a plan's `expire` would say. For a resize, give the
 * "pool" and "max_time_limit" that it comes "from". "cut_to" is then the most that is left of its
 * term afterwards, or null. */
char *fs_quote(const fs_policy *policy, fs_text server, fs_error *error);

/* When a "daily", "weekly", "monthly" or "yearly" budget next refills after `time`, or else
 * INT64_MAX. */
int64_t fs_budget_next_refill(const char *refill, int64_t time);

/* What a refill adds to a balance. `budget` must not be below 0. */
int64_t fs_budget_refill(int64_t budget, int64_t balance);

typedef struct {
    const char *refill;
    int64_t amount; /* per period; 0 or more */
    int64_t balance;
    int64_t next_refill; /* or INT64_MAX */
} fs_budget;

/* Told of each refill that adds something. Returning false stops the work. */
typedef struct {
    bool (*record)(void *context, int64_t time, int64_t added);
    void *context;
} fs_refill_log;

/* Applies every refill that is due by `until`. Returns false if the log has stopped it. */
bool fs_budget_catch_up(fs_budget *budget, int64_t until, fs_refill_log log);

/* The launch charge for a server that has paid towards an earlier one, 0 or more. */
int64_t fs_budget_due(int64_t cost, int64_t paid);

/* The charge for the time between two moments, at an hourly cost. */
int64_t fs_budget_accrue(int64_t cost, int64_t from, int64_t until);

/* Enters `entries` in an account with dated `grants`, and moves it on to `now`. The answer has the
 * account as it then is, the refills, grants and expiries that were `added`, and, given a rate
 * `per_hour`, when it `runs_out`. docs/credits.md has the rules. */
char *fs_account(fs_text account, fs_error *error);

/* FairShareWeigher's weight for a host, from 0 to 1, given the answer of fs_admit(). `pool_rank` is
 * the position of the host's pool in `pools`, from 0. The flags say whether the host is `planned`
 * for this server, and whether it is one to `avoid`. */
double fs_preference_weight(size_t pool_rank, bool planned, bool avoid);

/* Packing, for a caller that has hosts but no policy */

/* A row per host: capacity of each class, use of each class, then these columns. */
enum { FS_COLUMN_SERVERS, FS_COLUMN_GROUP_MEMBERS, FS_EXTRA_COLUMNS };

typedef struct {
    size_t classes;
    const int64_t *request; /* one amount per class */
    int affinity;           /* above 0: join the server group's members; below 0: avoid them */
    int64_t group_size;     /* how many members it will have, or 0 if that is unknown */
    size_t hosts;
    const int64_t *rows;
} fs_packing;

/* Writes a weight per host: 1 for the best, 1/2 for the next, then 1/3. Equals share a weight,
 * except that under affinity the earlier row wins. */
bool fs_packing_weigh(const fs_packing *packing, double *weights, fs_error *error);

#ifdef FS_SHARED
#pragma GCC visibility pop
#endif

#endif

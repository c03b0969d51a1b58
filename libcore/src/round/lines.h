/* The waiting requests, by user and in lines of like requests. What holds for one request of a line
 * holds for all, so most of a round's work grows with the lines and not with the requests. */
#ifndef FS_ROUND_LINES_H
#define FS_ROUND_LINES_H

#include "cloud/sizes.h"

/* A set of kinds. Several kinds may share a bit. */
__extension__ typedef unsigned __int128 fs_kind_set;
#define FS_KIND_BITS 128
#define FS_ANY_KIND 0 /* the bit of requests that must be tried whatever room there is */
#define FS_LENDING 1  /* and of those that must be in a pool with lenders, besides their own bit */

/* Requests of any users that need the same room for about as long. */
typedef struct fs_kind {
    fs_size *size;
    int64_t count;
    int64_t least_term; /* in seconds; below 0 if the policy alone gives the term */
    bool is_preemptible, has_guarantee;
    bool is_strict; /* its server group is */
    bool is_wanted; /* while a reservation's request is chosen */
    unsigned bit;
    size_t lines;         /* that are not empty, */
    size_t slot;          /* and then its place among the waiting kinds */
    size_t *fits_in;      /* per pool: the pass in which it was last found to fit */
    struct fs_kind *next; /* in its bucket */
} fs_kind;

/* The kinds that wait in one top-level group. */
typedef struct {
    fs_kind_set kinds;
    uint32_t lines[FS_KIND_BITS];
} fs_kind_counts;

typedef struct fs_line {
    const fs_request_state *sample;
    fs_request_state *first, *last;
    size_t count;
    struct fs_user_lines *user;
    fs_kind *kind;                   /* NULL: any */
    struct fs_line *next, *previous; /* of the user's that are not empty */
    struct fs_line *next_in_bucket;
    uint64_t hash;                    /* of its key, if it has one */
    const struct fs_verdict *verdict; /* of its ordinary requests, once the round has one */
    uint8_t *hopes;                   /* per pool, for the queue, */
    uint32_t *passes; /* and the last pass that has passed over the whole line, if one can */
} fs_line;

typedef struct fs_user_lines {
    const fs_group_user *owner;
    fs_request_state *first, *last;
    fs_line *lines;
    fs_line **buckets; /* all its lines that have a key, by their hashes */
    size_t bucket_count, keyed_lines;
    fs_kind_counts *top;
    bool has_guarantee, may_lend; /* one of its groups, in some pool */
    size_t slot;                  /* among the waiting users */
} fs_user_lines;

typedef struct {
    fs_cloud *cloud;
    size_t request_count, user_count, kind_count; /* that wait */
    size_t kindless, lending;                     /* lines with those two bits */
    fs_user_lines **users;
    fs_kind **kinds;

    fs_user_lines *all_users; /* per user of a group */
    fs_kind_counts **tops;    /* per group */
    bool has_passes;
    size_t kinds_made, mask;
    fs_kind **kind_buckets;
} fs_lines;

/* These two fail only for lack of memory. */
bool fs_lines_init(fs_lines *lines, fs_cloud *cloud);

/* The user's records must be open in each pool that has hosts. It takes longer the more of its
 * user's requests are younger. */
bool fs_lines_add(fs_lines *lines, fs_request_state *request);

/* Has the processor load the first request of each of the user's lines, before a walk over them. */
void fs_lines_prefetch(const fs_user_lines *user);

/* The request keeps its `younger`, so that a walk which has reached it can go on. */
void fs_lines_remove(fs_lines *lines, fs_request_state *request);

#endif

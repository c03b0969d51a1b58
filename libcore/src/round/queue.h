/* The fair order of the waiting requests, in each pool. It lasts from round to round, and ranks
 * again only the users and groups that have changed. A lack of memory shows in the cloud's arena.
 */
#ifndef FS_ROUND_QUEUE_H
#define FS_ROUND_QUEUE_H

#include "cloud/savings.h"
#include "round/admit.h"
#include "round/lines.h"

typedef struct fs_queues {
    fs_lines lines;
    struct fs_pool_queue *pools;
    struct fs_user_change *changes, *last_change; /* per user of a group */
    size_t changes_made;
    fs_heap early; /* the times at which requests with a not_before may start */
    size_t rounds_uncounted, rounds_to_skip; /* since and between countings of the demand */
} fs_queues;

typedef enum {
    FS_STARTABLE, /* may leave out requests that cannot start, and cannot delay one that can */
    FS_EVERY_GROUP,
} fs_pass;

/* Empty queues, or NULL. If they are quick, passing over a request of a long queue passes over its
 * line. */
fs_queues *fs_queues_create(fs_cloud *cloud, bool are_quick);

/* Adds a request, and opens its records in each pool. A pass that has begun must be rewound. */
bool fs_queues_add(fs_queues *queues, fs_request_state *request);

/* Adds the first `count` of the snapshot's. */
bool fs_queues_add_all(fs_queues *queues, size_t count);

void fs_queues_remove(fs_queues *queues, fs_request_state *request);

/* Whether a request that has been added is not hopeless in this pool. */
bool fs_queues_has(fs_pool *pool, const fs_request_state *request);

/* Begins a pass over the pool's queue, with all that were passed over back in it. */
void fs_queues_rewind(fs_queues *queues, fs_pool *pool, fs_pass pass);

/* False if this pass, which must be FS_STARTABLE, has found that the request has no room. */
bool fs_queues_may_fit(const fs_queues *queues, const fs_pool *pool,
                       const fs_request_state *request);

/* Has it look again, after the pool has refused the request. */
void fs_queues_note_refusal(fs_queues *queues, fs_pool *pool, const fs_request_state *request);

/* The pool's best request, or NULL. */
fs_request_state *fs_queues_best(fs_queues *queues, fs_pool *pool);

/* Leaves the pool's best request out of this pass. */
void fs_queues_pass_over(fs_queues *queues, fs_pool *pool);

/* When the next request's not_before comes, or infinity. */
double fs_queues_next_early(fs_queues *queues);

#endif

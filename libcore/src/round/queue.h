/* The fair order of the waiting requests, in each pool. */
#ifndef FS_ROUND_QUEUE_H
#define FS_ROUND_QUEUE_H

#include "round/admit.h"

typedef struct fs_queues fs_queues;

/* Queues each request in every pool where it is not hopeless, and opens its records there. It sorts
 * `requests`. Each queue needs a rewind before use. The result lives in `arena`, and must be closed
 * before the cloud gets other queues. */
fs_queues *fs_queues_build(fs_cloud *cloud, fs_request_state **requests, size_t count,
                           fs_arena *arena);
void fs_queues_close(fs_queues *queues);

/* Whether the request was queued in this pool. */
bool fs_queues_has(const fs_queues *queues, const fs_pool *pool, const fs_request_state *request);

/* The pool's best request, or NULL. */
fs_request_state *fs_queues_best(const fs_queues *queues, const fs_pool *pool);

/* Takes the pool's best request out of that pool's queue, and re-ranks its user and groups. */
void fs_queues_pass_over(fs_queues *queues, const fs_pool *pool);

/* Brings back the requests that the pool has passed over, and ranks everything afresh. */
void fs_queues_rewind(fs_queues *queues, const fs_pool *pool);

/* Takes a request that no longer waits out of every queue, and re-ranks its user and groups. */
void fs_queues_remove(fs_queues *queues, const fs_request_state *request);

/* Below 0 if `a` was promoted and `b` was not, or else has waited longer, or has the first id. */
int fs_compare_waits(const fs_request_state *a, const fs_request_state *b);

#endif

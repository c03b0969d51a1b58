/* Which servers may move, and where to. A lack of memory shows in the arenas. */
#ifndef FS_ROUND_DESTINATIONS_H
#define FS_ROUND_DESTINATIONS_H

#include "cloud/moves.h"
#include "cloud/spans.h"

/* A server as a newcomer with the same end, for the questions that hosts/ answers. It points into
 * itself, so it must not be copied. */
typedef struct {
    fs_request_state request;
    fs_request facts;
} fs_mover;

void fs_mover_init(fs_mover *mover, const fs_run *run);

/* Whether the server's host is up, or only disabled. */
bool fs_host_answers(const fs_run *run);

bool fs_may_move(const fs_run *run, bool is_for_drain);

/* Less is better: the memory to copy, and then the cores. */
double fs_move_cost(const fs_run *run);

/* For qsort() on pointers to servers: the costliest first. */
int fs_move_compare(const void *left, const void *right);

/* The best host that would admit the server, or NULL. `open` has an entry per host of the pool,
 * which is 0 for those that it must not go to; or it is NULL. */
fs_host *fs_destination_of(const fs_mover *mover, fs_pool *pool, const int64_t *open);

/* Instead, the host with room for the fewest such servers. `open` may not be NULL. */
fs_host *fs_smallest_gap_for(const fs_mover *mover, fs_pool *pool, const int64_t *open);

#endif

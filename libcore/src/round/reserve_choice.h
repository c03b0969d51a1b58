/* Which requests get reservations. A lack of memory shows in the arenas. */
#ifndef FS_ROUND_RESERVE_CHOICE_H
#define FS_ROUND_RESERVE_CHOICE_H

#include "round/state.h"

/* Reviews the pool's reservations, and makes new ones. */
void fs_reservations_settle(fs_round *round, fs_pool *pool);

/* Before a request starts, this reserves room against it for an older one of its user that is due.
 * Returns whether it has, so that the request must be admitted again. */
bool fs_reserve_for_older(fs_round *round, fs_pool *pool, const fs_request_state *request);

#endif

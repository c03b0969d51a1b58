/* Moves servers to make room for requests and for bookings that are at risk. A lack of memory shows
 * in the arenas. */
#ifndef FS_ROUND_MOVES_H
#define FS_ROUND_MOVES_H

#include "round/state.h"

/* Before the reservations are settled. */
void fs_moves_for_bookings(fs_round *round, size_t count);

/* Before the reservations are settled: plans again the moves that their dates count on. So no other
 * takes the room that is being made, or that the rest of those servers are to move to. */
void fs_moves_resume(fs_round *round, fs_pool *pool);

/* After they are settled. Each reservation follows the room that its moves will free. */
void fs_moves_for_requests(fs_round *round, fs_pool *pool);

/* Whether the pool moves servers, and has room for the request in its total. */
bool fs_moves_may_help(fs_pool *pool, const fs_request_state *request);

/* For a request that may not keep room idle without a date: gives it a reservation if moves give
 * that one. */
bool fs_reserve_by_moves(fs_round *round, fs_pool *pool, fs_request_state *request);

#endif

/* Keeps the small requests of a group or a user from using up the limit or the cap that a large one
 * waits for. A lack of memory shows in the cloud's arena. */
#ifndef FS_ROUND_SAVE_UP_H
#define FS_ROUND_SAVE_UP_H

#include "round/state.h"

/* Ends the savings that are over, and makes one under each limit or cap that has long blocked a
 * request. It comes before the reservations are settled. */
void fs_savings_settle(fs_round *round);

/* Whether the request's limits and caps have room for it beside the requests with reservations. */
bool fs_limits_allow_reservation(fs_pool *pool, const fs_request_state *request);

/* Saves room for the requests with reservations under all their limits and caps. */
void fs_savings_for_reservations(fs_cloud *cloud);

/* Ends the savings of a request that no longer waits. Returns whether it had any. */
bool fs_savings_end(fs_cloud *cloud, fs_request_state *request);

#endif

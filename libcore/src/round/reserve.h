/* Saving up room for a request that has waited too long. */
#ifndef FS_ROUND_RESERVE_H
#define FS_ROUND_RESERVE_H

#include "round/state.h"

/* Gives each pool the oldest of the snapshot's reservations on its hosts. */
void fs_reservations_load(fs_cloud *cloud);

/* Ends the reservations that are over, and makes new ones. Fails only for lack of memory. */
bool fs_reservations_settle(fs_round *round);

/* Seconds until a reservation runs out or a request is old enough for one, or else infinity. */
double fs_reservations_due(const fs_round *round);

/* Ends the request's reservation. Returns the pool where it had one, or NULL. */
fs_pool *fs_reservation_end(fs_cloud *cloud, const fs_request_state *request);

#endif

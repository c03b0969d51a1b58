/* Which room a reservation holds. */
#ifndef FS_ROUND_RESERVED_ROOM_H
#define FS_ROUND_RESERVED_ROOM_H

#include "cloud/spans.h"

/* Moves the reservation to the room that will be free soonest, unless its own is as soon. Returns
 * false, and changes nothing, if that depends on servers with no end. */
bool fs_reserve_soonest(fs_reservation *reservation);

/* Moves it to the room that is closest to being free, but keeps to its own hosts where it can.
 * Returns false if the hosts could not hold the request. It then holds nothing. */
bool fs_reserve_closest(fs_reservation *reservation);

/* Completes a reservation that has been given the date and the hosts of an earlier round. */
void fs_reserve_as_restored(fs_reservation *reservation);

/* Whether the pool's hosts could hold the request once their servers have ended. With
 * `on_one_host`, whether one could. */
bool fs_could_reserve(fs_pool *pool, const fs_request_state *request, bool on_one_host);

#endif

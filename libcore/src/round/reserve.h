/* The life of a reservation. A lack of memory shows in the arenas. */
#ifndef FS_ROUND_RESERVE_H
#define FS_ROUND_RESERVE_H

#include "cloud/spans.h"
#include "round/owed.h"
#include "round/state.h"

/* How many reservations that bind only their own user a pool keeps from round to round. */
#define FS_USERS_KEPT 4

/* A reservation that holds nothing yet, or NULL. The request is NULL in the filter. */
fs_reservation *fs_reservation_create(fs_pool *pool, fs_request_state *request, fs_scope scope);

/* Finds room for a new reservation, in place of any that the request has. Returns whether there is
 * some that it may hold. Unless `only` is NULL, it keeps to those hosts. */
bool fs_reservation_grant(fs_pool *pool, fs_request_state *request, fs_scope scope,
                          const fs_host_set *only);

/* Moves it to the best room. Returns false if there is none, and it then holds nothing. */
bool fs_reservation_replan(fs_reservation *it);

/* Whether the pool may have another. */
bool fs_reservations_may_grow(const fs_pool *pool);

/* Moves the pool's reservations to the best room, and ends those that are over. */
void fs_reservations_review(fs_pool *pool);

/* Notes that a request's reservation has run out. */
void fs_reservation_note_turn(fs_pool *pool, fs_request_state *request);

/* Call this once the round's reservations are made. If the pool has no reservations, all requests
 * and hosts get a new chance. */
void fs_reservations_close_turns(fs_pool *pool);

/* Ends the reservation of a request that no longer waits. Returns the pool where it had one, or
 * NULL. */
fs_pool *fs_reservation_end(fs_request_state *request);

/* Notes that a reservation without a date has lost its request. The next one goes on with its turn,
 * or requests that give up one after another would hold the same hosts for ever. */
void fs_reservation_abandon(fs_pool *pool, fs_abandoned it);

/* Ends a reservation and nothing else. */
void fs_reservation_release(fs_reservation *reservation);

/* When one of the pool's reservations next comes to its date or runs out, or infinity. */
double fs_reservations_due(const fs_pool *pool);

#endif

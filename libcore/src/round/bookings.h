/* Keeps the room of bookings on hosts. A lack of memory shows in the cloud's arena. */
#ifndef FS_ROUND_BOOKINGS_H
#define FS_ROUND_BOOKINGS_H

#include "round/booking_hosts.h"
#include "round/state.h"

/* A request that was made so long before a window is taken to be for it. */
#define FS_EARLY_FOR_WINDOW 1800

/* Opens, releases and closes windows, and moves room that can no longer be kept where it is. Only
 * the first `count` of the cloud's bookings are settled. */
void fs_bookings_settle(fs_round *round, size_t count);

/* Gives a booking that holds nothing its times, from its first window that ends after `time`. */
void fs_booking_begin(fs_booking_state *it, double time);

/* For one that has been placed. */
bool fs_booking_is_at_risk(const fs_booking_state *it);

/* Gives up all of its room. */
void fs_booking_let_go(fs_booking_state *booking);

/* Whether the request may start in the booking's room now. */
bool fs_booking_admits(const fs_booking_state *booking, const fs_request_state *request);

/* Whether the server keeps the span from having its room. */
bool fs_is_in_the_way(const fs_host_span *host_span, const fs_run *run);

/* Whether the booking's room is for this user of this group. */
bool fs_booking_is_for(const fs_booking_state *booking, const fs_group_user *owner);

#endif

/* Keeps the room of bookings on hosts. A lack of memory shows in the cloud's arena. */
#ifndef FS_ROUND_BOOKINGS_H
#define FS_ROUND_BOOKINGS_H

#include "cloud/spans.h"
#include "round/state.h"

/* Opens, releases and closes windows, and moves room that can no longer be kept where it is. Only
 * the first `count` of the cloud's bookings are settled. */
void fs_bookings_settle(fs_round *round, size_t count);

/* Holds a new booking's room beside all other spans, with its first window that ends after `time`.
 * Returns whether all of it is sure. If not, it holds nothing. */
bool fs_booking_try(fs_cloud *cloud, fs_booking_state *booking, double time);

/* Gives up all of its room. */
void fs_booking_let_go(fs_booking_state *booking);

/* The booking's first span that holds room, or else the one for its windows to come. */
const fs_span *fs_booking_span(const fs_booking_state *booking);

/* Whether the request may start in the booking's room now. */
bool fs_booking_admits(const fs_booking_state *booking, const fs_request_state *request);

/* Whether the server keeps the span from having its room. */
bool fs_is_in_the_way(const fs_host_span *host_span, const fs_run *run);

/* Whether the booking's room is for this user of this group. */
bool fs_booking_is_for(const fs_booking_state *booking, const fs_group_user *owner);

#endif

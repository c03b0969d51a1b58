/* What happens in booked room: holders start, and preemptible servers leave. */
#ifndef FS_ROUND_BOOKED_ROOM_H
#define FS_ROUND_BOOKED_ROOM_H

#include "cloud/spans.h"
#include "round/admit.h"
#include "round/state.h"

/* Whether the request can start in the booking's room. If so, that is now its `booking`. */
bool fs_booked_room_try(fs_booking_state *booking, fs_request_state *request);

/* The holder's next request that can start there, or NULL: that of the user with the lowest
 * dominant use, and the longest wait. A multi-create may add other room. */
fs_request_state *fs_booked_room_next(const fs_round *round, fs_booking_state *booking);

/* Adds to a verdict of FS_BOOKED until when that lasts, and which term would start now. */
fs_verdict fs_booked_room_explain(fs_verdict verdict, const fs_request_state *request);

/* Sets `cleared_for` on the servers that must have notice now, so that a window has its room. A
 * lack of memory shows in the round's arena. */
void fs_booked_room_clear(fs_round *round);

#endif

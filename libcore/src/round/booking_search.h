/* Finds room for a booking by moving that of others. A lack of memory shows in the cloud's arena.
 */
#ifndef FS_ROUND_BOOKING_SEARCH_H
#define FS_ROUND_BOOKING_SEARCH_H

#include "cloud/spans.h"

/* How many looks at a host all the searches of one decision may take together. */
int64_t fs_booking_search_effort(const fs_cloud *cloud);

/* Gives the span all its room, and keeps all of every other booking's. Spans of the `ignored` kinds
 * do not count. If that cannot be done within the `effort`, it changes nothing and returns false.
 */
bool fs_booking_fit_in(fs_span *span, unsigned ignored, int64_t *effort);

/* Places a member's booking and its kin anew, so that they share their room and keep within
 * may_book. If that cannot be done, it changes nothing and returns false. */
bool fs_bookings_regroup(fs_booking_state *booking);

#endif

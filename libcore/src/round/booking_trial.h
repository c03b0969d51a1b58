/* Finds room for a new or a changed booking, beside all that is held. A lack of memory shows in the
 * cloud's arena. */
#ifndef FS_ROUND_BOOKING_TRIAL_H
#define FS_ROUND_BOOKING_TRIAL_H

#include "round/booked_bounds.h"

/* Holds the booking's room, from its first window that ends after `time`. Other bookings may make
 * way. Returns whether all of it is sure and within may_book. If not, it holds nothing, and
 * `overbooking`, which may be NULL, says whether may_book is the cause. */
bool fs_booking_try(fs_cloud *cloud, fs_booking_state *booking, double time,
                    fs_overbooking *overbooking);

/* Whether these facts would lower the count of an open window to less than its servers use. */
bool fs_booking_has_outgrown(const fs_booking_state *booking, const fs_booking *facts);

/* Makes a booking that has been settled one with these facts that holds nothing. Servers in its
 * open window follow a later end. A window that keeps its start stays released, if it was. Returns
 * false if their room is not free for so long. */
bool fs_booking_change(fs_booking_state *booking, const fs_booking *facts);

#endif

/* How much room the members of a group may keep from others by booking, and how much they do. */
#ifndef FS_ROUND_BOOKED_BOUNDS_H
#define FS_ROUND_BOOKED_BOUNDS_H

#include "cloud/spans.h"

/* Whether a member of the group, or of one below it, has made the booking, and it is not over. */
bool fs_is_members_booking(const fs_booking_state *it, const fs_pool *pool, size_t group);

/* What the `resources` of a may_book come to in a class. */
int64_t fs_most_bookable(const fs_pool *pool, const fs_quantities *named, size_t class);

/* By how much the room that is kept passes a may_book. */
typedef struct {
    double part; /* of the pool; 0 if none is passed */
    const fs_group_usage *usage;
    const fs_amount *class;
    int64_t most;
} fs_overbooking;

/* The largest, among the may_books that bind this booking and in its classes. Long-lived servers
 * cannot start in room that waits for a window, so that counts at all times, host by host. */
fs_overbooking fs_overbooking_of(const fs_booking_state *booking);

#endif

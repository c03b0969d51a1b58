/* Writes the room that a round holds, for people, for the next round and for the filter. Each
 * function returns a new value, or NULL for lack of memory. */
#ifndef FS_REPORT_SPANS_H
#define FS_REPORT_SPANS_H

#include "cloud/spans.h"

json_t *fs_reservations_write(const fs_cloud *cloud, bool of_users);
json_t *fs_booking_write(const fs_cloud *cloud, const fs_booking_state *booking);

/* The ids of the servers in the way of a booking that is at risk. */
json_t *fs_booking_in_the_way(const fs_booking_state *booking, size_t most);

/* The savings under limits and caps, and the pools that rest after a drain. */
json_t *fs_carried_write(const fs_cloud *cloud);

#endif

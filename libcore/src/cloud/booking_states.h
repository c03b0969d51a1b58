/* The cloud's records of its bookings. */
#ifndef FS_CLOUD_BOOKING_STATES_H
#define FS_CLOUD_BOOKING_STATES_H

#include "cloud/spans.h"

/* Adds those of the policy and the snapshot, and the groups and users that hold them. The filter
 * has only those that the last round has `booked`. Fails only for lack of memory. */
bool fs_booking_states_add(fs_cloud *cloud, bool is_filter);

/* The booking with this id, or NULL. */
fs_booking_state *fs_booking_find(const fs_cloud *cloud, const char *id);

/* What the last round has left of a booking, or NULL. */
const fs_booked_facts *fs_booking_stored(const fs_cloud *cloud, const fs_booking_state *booking);

/* Sets the pool of a booking that holds nothing. */
void fs_booking_set_pool(fs_booking_state *booking, fs_pool *pool);

#endif

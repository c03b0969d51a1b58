/* Reads bookings, and what a group may book. */
#ifndef FS_POLICY_READ_BOOKINGS_H
#define FS_POLICY_READ_BOOKINGS_H

#include "policy/policy.h"

#define FS_MAX_BOOKINGS 10000
#define FS_BOOKING_KEYS                                                                            \
    "group, count, resources, flavor, hosts, from, for, time_zone, repeat, until, skip, "          \
    "release_after, at_end, clear, notice"

/* Reads those keys. The caller checks that there are no others, and sets `user` first. */
bool fs_booking_read(const fs_node *node, const fs_zones *zones, fs_classes *classes,
                     fs_booking *out);

/* Adds those of one pool to the policy's, which have room for them. */
bool fs_policy_read_bookings(fs_policy *policy, const fs_node *node, const fs_pool_policy *pool);

bool fs_may_book_read(fs_policy *policy, const fs_node *node, fs_may_book *out);

#endif

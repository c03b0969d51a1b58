/* Reads the bookings that are not in the policy, and the room that an earlier round has held. */
#ifndef FS_SNAPSHOT_READ_SPANS_H
#define FS_SNAPSHOT_READ_SPANS_H

#include "snapshot/snapshot.h"

/* Reads `time_zones`, `bookings`, `booked`, `reservations` and `carried`. Hosts, pools and requests
 * that have gone since that round are left out. */
bool fs_snapshot_read_spans(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *root);

#endif

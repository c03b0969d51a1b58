/* Says when a booking or a drain will keep room idle, and which setting would help. */
#ifndef FS_REPORT_IDLE_ROOM_H
#define FS_REPORT_IDLE_ROOM_H

#include "cloud/spans.h"

/* A new text, JSON's null if there is nothing to say, or NULL for lack of memory. `code` gets the
 * warning's. */
json_t *fs_idle_room_warning(const fs_cloud *cloud, const fs_booking_state *booking,
                             const char **code);

/* A new list with that text, or an empty one. */
json_t *fs_idle_room_warnings(const fs_cloud *cloud, const fs_booking_state *booking);

#endif

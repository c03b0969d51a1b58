/* The room that drains take: on their hosts, and out of the totals that guarantees draw on. A lack
 * of memory shows in the cloud's arena. */
#ifndef FS_ROUND_DRAINS_H
#define FS_ROUND_DRAINS_H

#include "cloud/spans.h"

/* For a drain whose spans have their times. Its losses are listed in their pools. */
void fs_drain_hold(fs_booking_state *drain);

#endif

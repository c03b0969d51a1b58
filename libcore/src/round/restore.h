/* Takes over the reservations, savings and booked room that an earlier round has left. A lack of
 * memory shows in the cloud's arena. */
#ifndef FS_ROUND_RESTORE_H
#define FS_ROUND_RESTORE_H

#include "round/state.h"

/* For a round, which has all servers and works out again what is spare. */
void fs_restore_for_round(fs_round *round);

/* For a later round on the same cloud. As in a restored one, no reservation begins in the past. */
void fs_restore_dates(fs_cloud *cloud);

/* For the filter, which takes the earlier round's word for it. Servers that are charged afterwards
 * use it up. */
void fs_restore_for_filter(fs_cloud *cloud);

#endif

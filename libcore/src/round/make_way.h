/* Moves booked room to other hosts where that lets a request start. A lack of memory shows in the
 * arenas. */
#ifndef FS_ROUND_MAKE_WAY_H
#define FS_ROUND_MAKE_WAY_H

#include "round/state.h"

/* Returns whether a request can start now that could not before. */
bool fs_bookings_make_way(fs_round *round);

#endif

/* A booking that repeats keeps its room on the same hosts for all its windows. Where a later window
 * meets a drain or another booking there, that window alone takes a detour to other hosts. A lack
 * of memory shows in the cloud's arena. */
#ifndef FS_ROUND_DETOURS_H
#define FS_ROUND_DETOURS_H

#include "cloud/spans.h"

/* Gives up the booking's detours, or a drain's losses. */
void fs_extras_drop(fs_booking_state *booking);

/* Finds the detours of all the pool's bookings anew. Returns whether each has all its room. */
bool fs_detours_find(fs_pool *pool, unsigned ignored);

#endif

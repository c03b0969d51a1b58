/* Which waiting request starts next, and in which pool. */
#ifndef FS_ROUND_STARTS_H
#define FS_ROUND_STARTS_H

#include "round/state.h"

/* Starts requests in fair order until no more can start. Fails only for lack of memory. */
bool fs_starts_make(fs_round *round);

#endif

/* One round: starts waiting requests in fair order until nothing more can start. */
#ifndef FS_ROUND_ROUND_H
#define FS_ROUND_ROUND_H

#include "round/state.h"

/* The caller fills in the first five members. A request that ends up FS_PREEMPTING has its victims
 * and its hosts, but is not counted on them. Fails only for lack of memory. */
bool fs_round_run(fs_round *round);

#endif

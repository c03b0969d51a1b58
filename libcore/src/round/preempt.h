/* Preemption over the rounds that it takes: naming the victims, and keeping their room. */
#ifndef FS_ROUND_PREEMPT_H
#define FS_ROUND_PREEMPT_H

#include "round/state.h"

/* A request that has room kept for it starts if it can, ahead of all others. If not, it keeps its
 * victims as long as that is still fair and enough. Both fail only for lack of memory. */
bool fs_preemptions_resume(fs_round *round);

/* Finds victims for the requests that lack room, in fair order. */
bool fs_preemptions_add(fs_round *round);

#endif

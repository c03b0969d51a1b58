/* Carries on with the preemptions of earlier rounds. */
#ifndef FS_ROUND_RESUME_H
#define FS_ROUND_RESUME_H

#include "round/state.h"

/* A request that has room kept for it starts if it can, ahead of all others. If not, it keeps its
 * room while the victims are still fair and enough, and is left FS_PREEMPTING. Both it and the
 * victims then count, so that nothing else is given that room. Fails only for lack of memory. */
bool fs_preemptions_resume(fs_round *round);

#endif

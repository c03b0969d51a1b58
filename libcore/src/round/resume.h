/* Carries on with the preemptions of earlier rounds. */
#ifndef FS_ROUND_RESUME_H
#define FS_ROUND_RESUME_H

#include "round/state.h"

/* Leaves each request that has room kept for it FS_PREEMPTING. Plan the moves for drains and
 * bookings next. They have the first claim on all other room, and a drain also on the room of
 * victims that can still be spared. These two fail only for lack of memory. */
bool fs_preemptions_restore(fs_round *round);

/* Such a request then starts if it can, ahead of all others. If not, it keeps its room while the
 * victims are still fair and enough. Both it and the victims then count, so that nothing else is
 * given that room. */
bool fs_preemptions_resume(fs_round *round);

#endif

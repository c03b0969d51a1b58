/* Carries on with the preemptions of earlier rounds. */
#ifndef FS_ROUND_RESUME_H
#define FS_ROUND_RESUME_H

#include "round/state.h"

/* Leaves each request that has room kept for it FS_PREEMPTING, and keeps that room from the moves
 * for drains and bookings. Plan those next, since they have the first claim on all other room.
 * These two fail only for lack of memory. */
bool fs_preemptions_restore(fs_round *round);

/* Such a request then starts if it can, ahead of all others. If not, it keeps its room while the
 * victims are still fair and enough. Both it and the victims then count, so that nothing else is
 * given that room. */
bool fs_preemptions_resume(fs_round *round);

#endif

/* Names victims for the requests that lack room. */
#ifndef FS_ROUND_PREEMPT_H
#define FS_ROUND_PREEMPT_H

#include "round/state.h"

/* Serves the requests in fair order. It comes after fs_preemptions_resume(), and leaves no
 * FS_PREEMPTING request counted on its hosts. Fails only for lack of memory. */
bool fs_preemptions_add(fs_round *round);

#endif

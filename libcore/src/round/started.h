/* The steps after a start, whoever has decided on it. */
#ifndef FS_ROUND_STARTED_H
#define FS_ROUND_STARTED_H

#include "round/state.h"

/* What a request no longer keeps from others. */
typedef struct {
    bool had_savings;     /* under a limit or a cap */
    fs_pool *reserved_in; /* or NULL */
} fs_freed;

/* For a request that has been placed: takes it out of the queue, lists its servers, and ends what
 * was saved or reserved for it. A lack of memory shows in the cloud's arena. */
fs_freed fs_started(fs_round *round, fs_request_state *request);

#endif

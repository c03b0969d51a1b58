/* How long a request must wait for servers to end before its limits and credit caps let it in. */
#ifndef FS_ROUND_LIMIT_WAIT_H
#define FS_ROUND_LIMIT_WAIT_H

#include "cloud/cloud.h"

/* The servers of all pools that have an end, soonest first. */
typedef struct {
    size_t count;
    const fs_run **runs;
} fs_ending_runs;

/* `runs` is NULL for lack of memory. */
fs_ending_runs fs_ending_runs_list(const fs_cloud *cloud);

/* The first time at which the request is within all its limits and caps in the pool, if nothing
 * starts and every server but `staying`, which may be NULL, leaves at its end. Infinite if that is
 * not before `horizon`. */
double fs_limit_wait(const fs_ending_runs *ending, const fs_pool *pool,
                     const fs_request_state *request, const fs_run *staying, double horizon);

#endif

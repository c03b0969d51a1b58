/* Nova's own choice of host, as a baseline for the simulator. */
#ifndef FS_SIM_NOVA_BASELINE_H
#define FS_SIM_NOVA_BASELINE_H

#include "cloud/cloud.h"

/* Places a job that fits as Nova's RAM, CPU and disk weighers would, with this multiplier for all
 * three. `spare` has room for all hosts. Fails only for lack of memory. */
bool fs_weighers_place(fs_pool *pool, fs_job *job, double multiplier, fs_host **spare);

#endif

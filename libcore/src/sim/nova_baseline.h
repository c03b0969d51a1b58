/* Nova's own choice of host, as a baseline for the simulator. */
#ifndef FS_SIM_NOVA_BASELINE_H
#define FS_SIM_NOVA_BASELINE_H

#include "cloud/cloud.h"

/* Places a request that fits as Nova's RAM, CPU and disk weighers would, with this multiplier for
 * all three. `scratch` has room for all hosts. Fails only for lack of memory. */
bool fs_nova_baseline_place(fs_pool *pool, fs_request_state *request, double multiplier,
                            fs_host **scratch);

#endif

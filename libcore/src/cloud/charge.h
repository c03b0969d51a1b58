/* Counts servers against a pool, their groups and their credits. */
#ifndef FS_CLOUD_CHARGE_H
#define FS_CLOUD_CHARGE_H

#include "cloud/cloud.h"

/* Counts `times` the claim against the pool, the seat, its groups and their credits. Below 0 it
 * gives them back. A server that is not `up` counts towards limits and credits only. */
void fs_pool_charge(fs_pool *pool, const fs_seat *seat, const fs_claim *claim, int64_t times,
                    bool up);

#endif

/* Counts servers against a pool, their groups and their credits. */
#ifndef FS_CLOUD_CHARGE_H
#define FS_CLOUD_CHARGE_H

#include "cloud/cloud.h"

/* Counts `times` such servers against the pool, the user, its groups and their credits. A negative
 * `times` takes them off. A server that is not `up` counts towards limits and credits only. */
void fs_pool_charge(fs_pool *pool, const fs_group_user *owner, const fs_server_spec *spec,
                    int64_t times, bool up);

#endif

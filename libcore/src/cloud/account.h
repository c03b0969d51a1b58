/* Counting servers against the groups of a pool. */
#ifndef FS_CLOUD_ACCOUNT_H
#define FS_CLOUD_ACCOUNT_H

#include "cloud/cloud.h"

/* The group's account in the pool, opened with those above it if need be. */
fs_account *fs_account_open(fs_pool *pool, size_t group);

/* Opens all that it takes to decide for the seat in the pool, and to charge it there. */
bool fs_seat_open(fs_pool *pool, const fs_seat *seat);

/* Counts `times` the claim against the pool, the seat, its groups and their credits. Below 0 it
 * gives them back. A server that is not `up` counts towards limits and credits only. */
void fs_pool_charge(fs_pool *pool, const fs_seat *seat, const fs_claim *claim, int64_t times,
                    bool up);

#endif

/* Counting servers against the groups of a pool. */
#ifndef FS_CLOUD_ACCOUNT_H
#define FS_CLOUD_ACCOUNT_H

#include "cloud/cloud.h"

/* The group's account in the pool, opened with those above it if need be. */
fs_account *fs_account_open(fs_pool *pool, size_t group);

/* Opens all that it takes to decide for the seat in the pool, and to charge it there. */
bool fs_seat_open(fs_pool *pool, const fs_seat *seat);

#endif

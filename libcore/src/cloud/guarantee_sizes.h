/* How large each guarantee in a pool is. */
#ifndef FS_CLOUD_GUARANTEE_SIZES_H
#define FS_CLOUD_GUARANTEE_SIZES_H

#include "cloud/cloud.h"

/* What the settings state or imply in one class, before any shrinking, or else FS_UNSTATED. */
fs_wide fs_guarantee_stated(const fs_pool *pool, const fs_group_settings *settings, size_t class);
#define FS_UNSTATED (-1)

/* A guarantee keeps room only if some project can use it. */
typedef enum {
    FS_USABLE,
    FS_WITHOUT_ACCESS,   /* the pool admits neither the group nor one below it */
    FS_WITHOUT_PROJECTS, /* in the group or below it */
    FS_UNDER_ZERO_LIMIT, /* on the cores or the memory that its servers would need */
} fs_usability;
fs_usability fs_guarantee_usability(const fs_pool *pool, const fs_group *group,
                                    const fs_group_settings *settings);

/* Works out every guarantee in the pool. Fails only for lack of memory. */
bool fs_guarantees_set(fs_pool *pool);

/* After that, follows a project outside the policy whose `presence` has reached or left 0. */
void fs_guarantees_follow(fs_pool *pool, size_t group);

/* Sets a group's guarantee as it was worked out before, with its room already committed. */
void fs_guarantee_restore(const fs_pool *pool, fs_group_usage *usage, size_t class,
                          int64_t promised, int64_t guarantee);

#endif

/* When a server is idle, and how long one that has been shelved is kept. */
#ifndef FS_POLICY_IDLE_H
#define FS_POLICY_IDLE_H

#include "policy/policy.h"

/* What a running server has used between two readings. */
typedef struct {
    double seconds, cpu_seconds, disk_bytes, network_bytes;
} fs_activity;

bool fs_idle_read(fs_policy *policy, const fs_node *node, fs_idle *out);
bool fs_keep_shelved_read(fs_policy *policy, const fs_node *node, fs_keep_shelved *out);

/* The group's own setting, or the nearest ancestor's, or the pool's. An exempt group has none. */
const fs_idle *fs_idle_of(const fs_pool_policy *pool, const fs_group *group);

/* In the same way. 0 for ever, and otherwise at least the notice of a deletion. */
int64_t fs_keep_shelved_of(const fs_pool_policy *pool, const fs_group *group);

/* Whether a running server with these resources can be judged by its activity. */
bool fs_idle_can_measure(const fs_idle *idle, const fs_amounts *resources);

bool fs_idle_is_work(const fs_idle *idle, const fs_activity *activity);

#endif

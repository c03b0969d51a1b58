/* Reads and checks what each group gets in a pool. */
#ifndef FS_POLICY_READ_SETTINGS_H
#define FS_POLICY_READ_SETTINGS_H

#include "policy/policy.h"

bool fs_policy_read_settings(fs_policy *policy, const fs_node *node, fs_pool_policy *pool);

#endif

/* Reads and checks caps and budgets. */
#ifndef FS_POLICY_READ_CREDITS_H
#define FS_POLICY_READ_CREDITS_H

#include "policy/policy.h"

bool fs_policy_read_credits(fs_policy *policy, const fs_node *node);

#endif

/* The names that groups had before they were renamed: the key `was`. */
#ifndef FS_POLICY_FORMER_NAMES_H
#define FS_POLICY_FORMER_NAMES_H

#include "policy/policy.h"

/* Reads them from the policy's `groups`, once the groups themselves have been read. */
bool fs_policy_read_former_names(fs_policy *policy, const fs_node *groups);

#endif

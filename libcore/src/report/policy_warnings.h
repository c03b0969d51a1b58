/* What a valid policy says that its writer has probably not meant, whatever the hosts are. */
#ifndef FS_REPORT_POLICY_WARNINGS_H
#define FS_REPORT_POLICY_WARNINGS_H

#include "policy/policy.h"
#include "report/warning_list.h"

/* Fails only for lack of memory. */
bool fs_policy_warnings_write(const fs_policy *policy, fs_arena *arena,
                              const fs_warning_list *warnings);

#endif

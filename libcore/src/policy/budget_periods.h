/* The calendar of budgets. */
#ifndef FS_POLICY_BUDGET_PERIODS_H
#define FS_POLICY_BUDGET_PERIODS_H

#include "policy/policy.h"

const char *fs_refill_name(fs_refill refill);

/* The first UTC boundary after a Unix time, or FS_UNLIMITED if it is never refilled. */
int64_t fs_refill_after(fs_refill refill, int64_t time);

#endif

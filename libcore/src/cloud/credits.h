/* What a server costs, and whether its owners can afford it. Amounts are in millionths. */
#ifndef FS_CLOUD_CREDITS_H
#define FS_CLOUD_CREDITS_H

#include "cloud/owners.h"

/* The cost of one server. It stops growing well above the largest cap or budget. */
int64_t fs_cost(const fs_price *price, const fs_server_spec *spec);

/* Adds to the user's balance, and to that of each group above. */
void fs_credits_add(const fs_group_user *owner, fs_wide in_use, fs_wide due);

bool fs_balance_over_cap(const fs_credit_balance *balance, fs_wide in_use);
bool fs_balance_over_budget(const fs_credit_balance *balance, fs_wide more_in_use,
                            fs_wide more_due);
bool fs_balance_has_budget(const fs_credit_balance *balance, fs_charge charge);

/* The balance's figures and settings as a new object, or NULL for lack of memory. */
json_t *fs_balance_write(const fs_credit_balance *balance);

#endif

/* What a server costs, and whether its owners can afford it. Amounts are in millionths. */
#ifndef FS_CLOUD_CREDITS_H
#define FS_CLOUD_CREDITS_H

#include "cloud/owners.h"

/* Of one server. It stops growing well above the largest cap or budget. */
int64_t fs_cost(const fs_price *price, const fs_claim *claim);

/* Adds to every purse that pays for the seat. */
void fs_credits_add(const fs_seat *seat, fs_wide in_use, fs_wide due);

bool fs_purse_over_cap(const fs_purse *purse, fs_wide in_use);
bool fs_purse_over_budget(const fs_purse *purse, fs_wide more_in_use, fs_wide more_due);
bool fs_purse_has_budget(const fs_purse *purse, fs_charge charge);

/* The purse's figures and terms as a new object, or NULL for lack of memory. */
json_t *fs_purse_write(const fs_purse *purse);

#endif

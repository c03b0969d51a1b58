/* A budget as time passes, with its refills and its dated grants. Whatever looks ahead at a budget
 * asks here. A lack of memory shows in the cloud's arena. */
#ifndef FS_CLOUD_BUDGET_H
#define FS_CLOUD_BUDGET_H

#include "cloud/cloud.h"

/* The account of a balance that has a budget, as of now. It has its own copy of the grants. */
fs_credit_account fs_budget_account(const fs_cloud *cloud, const fs_credit_balance *balance);

/* Charges the balance and its account for what is due, and for its servers between two Unix times.
 * Refills and grants apply on the way. */
void fs_budget_advance(fs_credit_balance *balance, fs_credit_account *account, int64_t from,
                       int64_t until);

/* When an hourly budget runs out if its servers stay: on the cloud's clock, or infinity. */
double fs_budget_runs_out(const fs_cloud *cloud, const fs_credit_balance *balance);

/* What will be left at a time on the cloud's clock, if nothing more is charged. */
int64_t fs_budget_left_at(const fs_cloud *cloud, const fs_credit_balance *balance, double time);

#endif

#include "cloud/budget.h"

#include "base/sorted.h"
#include "policy/budget_periods.h"

#include <math.h>

static int64_t bounded(fs_wide millionths)
{
    return (int64_t)FS_MAX(FS_MIN(millionths, FS_MAX_BALANCE), -FS_MAX_BALANCE);
}

static int64_t unix_time(const fs_cloud *cloud, double time)
{
    return (int64_t)fmin(cloud->epoch + time, FS_MAX_AMOUNT);
}

fs_credit_account fs_budget_account(const fs_cloud *cloud, const fs_credit_balance *balance)
{
    const fs_credit_settings *settings = balance->settings;
    const fs_grant_holders *holders =
        balance->of_user ? &cloud->snapshot->user_grants : &cloud->snapshot->group_grants;
    const fs_grant_holder *holder = FS_FIND(holders->items, holders->count, balance->name);
    fs_credit_account account = {
        .budget = {fs_refill_name(settings->refill), settings->budget,
                   bounded(settings->budget - balance->spent),
                   fs_refill_after(settings->refill, unix_time(cloud, cloud->now))},
        .grants = holder ? FS_NEW(cloud->arena, fs_grant, holder->count) : NULL,
    };
    for (; account.grants && account.grant_count < holder->count; account.grant_count++)
        account.grants[account.grant_count] = holder->grants[account.grant_count];
    return account;
}

void fs_budget_advance(fs_credit_balance *balance, fs_credit_account *account, int64_t from,
                       int64_t until)
{
    for (int64_t at = from, next; at < until; at = next) {
        fs_account_advance(account, at);
        next = FS_MIN(until, fs_account_next_change(account));
        int64_t charge = balance->settings->charge == FS_AT_LAUNCH
                             ? bounded(balance->due)
                             : fs_budget_accrue(bounded(balance->in_use), at, next);
        fs_account_enter(account, (fs_entry){at, FS_ENTRY_CHARGE, -charge});
        fs_account_advance(account, next);
        balance->due = 0;
        balance->spent = (fs_wide)balance->settings->budget - account->budget.balance;
    }
}

/* A snapshot without its time has no calendar, so no refill can be counted on. */
static fs_credit_account dated_account(const fs_cloud *cloud, const fs_credit_balance *balance)
{
    fs_credit_account account = fs_budget_account(cloud, balance);
    if (cloud->epoch <= 0)
        account.budget.next_refill = INT64_MAX;
    return account;
}

double fs_budget_runs_out(const fs_cloud *cloud, const fs_credit_balance *balance)
{
    fs_credit_account account = dated_account(cloud, balance);
    int64_t now = unix_time(cloud, cloud->now);
    int64_t end = fs_account_runs_out(&account, now, bounded(balance->in_use));
    return end == INT64_MAX ? INFINITY : cloud->now + (double)(end - now);
}

int64_t fs_budget_left_at(const fs_cloud *cloud, const fs_credit_balance *balance, double time)
{
    fs_credit_account account = dated_account(cloud, balance);
    fs_account_advance(&account, unix_time(cloud, time));
    return account.budget.balance;
}

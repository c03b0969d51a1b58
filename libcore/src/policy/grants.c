/* A balance is the budget's own part plus what is left of each open grant.
 *
 * - Refills see only the budget's own part, so grants come on top.
 * - A charge takes what expires soonest. The own part expires at the next refill, unless it is
 *   above the budget's amount: then no refill would replace what is spent of it.
 * - A grant pays for nothing that was used before it began, unless that has left a debt.
 * - What nothing covers is a debt of the own part, which the next grant pays first.
 * - A refund pays debt, then goes to the grants that expire soonest. So failed starts cannot turn
 *   credits that expire into ones that last.
 * - At one instant, grants end, then the budget refills, then grants start.
 */
#include "policy/grants.h"

#include "base/ratio.h"
#include "base/sorted.h"

#define HOUR 3600
#define YEAR (366L * 24 * HOUR)
#define HORIZON (10 * YEAR) /* bounds the work for a budget that refills daily */

static int64_t own_part(const fs_credit_account *account)
{
    fs_wide own = account->budget.balance;
    for (size_t i = 0; i < account->grant_count; i++)
        if (account->grants[i].stage == FS_GRANT_OPEN)
            own -= account->grants[i].left;
    return (int64_t)FS_MAX(own, -FS_MAX_BALANCE);
}

static int64_t within_bounds(const fs_credit_account *account, int64_t amount)
{
    int64_t balance = account->budget.balance;
    return FS_MAX(FS_MIN(amount, FS_MAX_BALANCE - balance), -FS_MAX_BALANCE - balance);
}

static void add(fs_credit_account *account, fs_entry entry, const fs_grant *grant)
{
    entry.amount = within_bounds(account, entry.amount);
    account->budget.balance += entry.amount;
    if (entry.amount && account->record)
        account->record(account->context, entry, grant);
}

typedef enum { TO_CHARGE, TO_PAY_DEBT, TO_REFUND } purpose;

/* The grant that ends soonest among those that were open at `at`, end by `before`, and have
 * something to spend or to refund. A debt also takes those that have begun since. */
static fs_grant *soonest(fs_credit_account *account, int64_t at, int64_t before, purpose why)
{
    fs_grant *found = NULL;
    for (size_t i = 0; i < account->grant_count; i++) {
        fs_grant *grant = &account->grants[i];
        if (grant->stage != FS_GRANT_COMING && at < grant->until && grant->until <= before &&
            (grant->from <= at || why == TO_PAY_DEBT) &&
            (why == TO_REFUND ? grant->left < grant->amount : grant->left > 0) &&
            (!found || grant->until < found->until))
            found = grant;
    }
    return found;
}

/* News of a charge can come after its grant has ended. Less has then lapsed than the books say. */
static void change_left(fs_credit_account *account, fs_grant *grant, int64_t change)
{
    grant->left += change;
    if (grant->stage == FS_GRANT_OVER)
        add(account, (fs_entry){grant->until, FS_ENTRY_EXPIRY, -change}, grant);
}

static void spend(fs_credit_account *account, int64_t at, int64_t before, int64_t amount,
                  purpose why)
{
    for (fs_grant *grant; amount > 0 && (grant = soonest(account, at, before, why));) {
        int64_t part = FS_MIN(amount, grant->left);
        change_left(account, grant, -part);
        amount -= part;
    }
}

static void refund(fs_credit_account *account, int64_t at, int64_t amount)
{
    for (fs_grant *grant; amount > 0 && (grant = soonest(account, at, INT64_MAX, TO_REFUND));) {
        int64_t part = FS_MIN(amount, grant->amount - grant->left);
        change_left(account, grant, part);
        amount -= part;
    }
}

static void pay_debt(fs_credit_account *account, int64_t at)
{
    spend(account, at, INT64_MAX, -own_part(account), TO_PAY_DEBT);
}

int64_t fs_account_next_change(const fs_credit_account *account)
{
    int64_t next = account->budget.next_refill;
    for (size_t i = 0; i < account->grant_count; i++) {
        const fs_grant *grant = &account->grants[i];
        if (grant->stage != FS_GRANT_OVER)
            next = FS_MIN(next, grant->stage == FS_GRANT_OPEN ? grant->until : grant->from);
    }
    return next;
}

static void make_changes(fs_credit_account *account, int64_t at)
{
    fs_budget *budget = &account->budget;
    for (size_t i = 0; i < account->grant_count; i++) {
        fs_grant *grant = &account->grants[i];
        if (grant->stage == FS_GRANT_OPEN && grant->until <= at) {
            grant->stage = FS_GRANT_OVER;
            add(account, (fs_entry){at, FS_ENTRY_EXPIRY, -grant->left}, grant);
        }
    }
    if (budget->next_refill <= at) {
        int64_t added = fs_budget_refill(budget->amount, own_part(account));
        add(account, (fs_entry){at, FS_ENTRY_REFILL, added}, NULL);
        int64_t next = fs_budget_next_refill(budget->refill, at);
        budget->next_refill = next > at ? next : INT64_MAX;
    }
    for (size_t i = 0; i < account->grant_count; i++) {
        fs_grant *grant = &account->grants[i];
        if (grant->stage == FS_GRANT_COMING && grant->from <= at) {
            grant->stage = FS_GRANT_OPEN;
            grant->left = within_bounds(account, grant->amount);
            add(account, (fs_entry){at, FS_ENTRY_GRANT, grant->left}, grant);
        }
    }
    pay_debt(account, at);
}

void fs_account_advance(fs_credit_account *account, int64_t until)
{
    for (int64_t at; (at = fs_account_next_change(account)) <= until && at != INT64_MAX;)
        make_changes(account, at);
}

int64_t fs_account_enter(fs_credit_account *account, fs_entry entry)
{
    fs_account_advance(account, entry.at);
    int64_t own = own_part(account);
    int64_t amount = within_bounds(account, entry.amount);
    account->budget.balance += amount;
    if (entry.type == FS_ENTRY_CHARGE) {
        int64_t own_ends = own > account->budget.amount ? INT64_MAX : account->budget.next_refill;
        spend(account, entry.at, FS_MAX(own_ends, 1) - 1, -amount, TO_CHARGE);
    } else if (entry.type == FS_ENTRY_REFUND) {
        refund(account, entry.at, FS_MAX(amount, 0) + FS_MIN(own, 0));
    }
    pay_debt(account, entry.at);
    return amount;
}

/* Whether each refill from now on outlasts its period, whatever the grants do. */
static bool is_sustained(const fs_credit_account *account, int64_t now, int64_t per_hour)
{
    const fs_budget *budget = &account->budget;
    int64_t following = fs_budget_next_refill(budget->refill, budget->next_refill);
    if (budget->next_refill == INT64_MAX || following == INT64_MAX)
        return false;
    int64_t period = following - budget->next_refill;
    int64_t longest = period + period / 8; /* a month of 28 days may stand for one of 31 */
    return fs_budget_accrue(per_hour, 0, longest) < budget->amount &&
           fs_budget_accrue(per_hour, now, budget->next_refill) < own_part(account);
}

int64_t fs_account_runs_out(fs_credit_account *account, int64_t now, int64_t per_hour)
{
    account->record = NULL;
    for (int64_t at = now, next; at < now + HORIZON; at = next) {
        fs_account_advance(account, at);
        int64_t balance = account->budget.balance;
        if (balance <= 0)
            return at;
        if (is_sustained(account, at, per_hour))
            break;
        next = FS_MIN(fs_account_next_change(account), now + HORIZON);
        int64_t charge = fs_budget_accrue(per_hour, at, next);
        if (charge > balance)
            return at + (int64_t)((fs_wide)balance * HOUR / per_hour);
        fs_account_enter(account, (fs_entry){at, FS_ENTRY_CHARGE, -charge});
    }
    return INT64_MAX;
}

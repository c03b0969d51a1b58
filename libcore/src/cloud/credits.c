#include "cloud/credits.h"

#include "base/sorted.h"
#include "policy/budget_periods.h"

/* Above every cap and budget, and small enough for an int64_t. */
#define MAX_COST ((fs_wide)(4 * FS_MAX_CREDITS) * FS_MILLION)

/*   cost = (price per server + sum of price per unit x amount) x the flavor's factor
 *
 * rounded to the nearest millionth. */
int64_t fs_cost(const fs_price *price, const fs_server_spec *spec)
{
    if ((!price->unit_count && !price->server.whole && !price->server.fraction) ||
        !spec->price_factor)
        return 0;
    fs_wide whole = price->server.whole;
    fs_wide fraction = price->server.fraction;
    for (const fs_unit_price *unit = price->units; unit < price->units + price->unit_count;
         unit++) {
        int64_t amount = fs_amounts_get(&spec->resources, unit->class);
        fraction += unit->credits.fraction * amount;
        whole += (fs_wide)unit->credits.whole * amount + fraction / FS_PRICE_ONE;
        fraction %= FS_PRICE_ONE;
    }
    if (whole > MAX_COST / spec->price_factor)
        return (int64_t)MAX_COST;
    fs_wide cost = whole * spec->price_factor +
                   (fraction * spec->price_factor + FS_PRICE_ONE / 2) / FS_PRICE_ONE;
    return (int64_t)FS_MIN(cost, MAX_COST);
}

void fs_credits_add(const fs_group_user *owner, fs_wide in_use, fs_wide due)
{
    for (fs_credit_balance *balance = NULL;
         (balance = fs_group_user_next_balance(owner, balance));) {
        balance->in_use += in_use;
        balance->due += due;
    }
}

bool fs_balance_over_cap(const fs_credit_balance *balance, fs_wide in_use)
{
    return balance->settings && balance->settings->in_use != FS_UNLIMITED &&
           in_use > balance->settings->in_use;
}

bool fs_balance_has_budget(const fs_credit_balance *balance, fs_charge charge)
{
    return balance->settings && balance->settings->budget != FS_UNLIMITED &&
           balance->settings->charge == charge;
}

/* An hourly budget must cover one more hour of the running and the new servers. */
bool fs_balance_over_budget(const fs_credit_balance *balance, fs_wide more_in_use, fs_wide more_due)
{
    if (fs_balance_has_budget(balance, FS_BY_THE_HOUR))
        return more_in_use > 0 &&
               balance->spent + balance->in_use + more_in_use > balance->settings->budget;
    return fs_balance_has_budget(balance, FS_AT_LAUNCH) && more_due > 0 &&
           balance->spent + balance->due + more_due > balance->settings->budget;
}

static json_t *write_credits(fs_wide millionths)
{
    return json_real((double)FS_MIN(millionths, 2 * MAX_COST) / FS_MILLION);
}

json_t *fs_balance_write(const fs_credit_balance *balance)
{
    const fs_credit_settings *settings = balance->settings;
    json_t *cap = settings->in_use == FS_UNLIMITED ? json_null() : write_credits(settings->in_use);
    json_t *budget =
        settings->budget == FS_UNLIMITED
            ? json_null()
            : json_pack("{s:I, s:s, s:s, s:s, s:I}", "millionths", (json_int_t)settings->budget,
                        "refill", fs_refill_name(settings->refill), "charge",
                        settings->charge == FS_AT_LAUNCH ? "launch" : "hour", "when_empty",
                        settings->shelves_when_empty ? "shelve" : "wait", "grace",
                        (json_int_t)settings->grace);
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "in_use", write_credits(balance->in_use), "due",
                     write_credits(balance->due), "spent", write_credits(balance->spent), "cap",
                     cap, "budget", budget);
}

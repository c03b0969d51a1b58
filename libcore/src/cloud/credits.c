#include "cloud/credits.h"

#include "base/sorted.h"
#include "policy/budget_periods.h"

#define MAX_COST ((fs_wide)(4 * FS_MAX_CREDITS) * FS_MILLION)
#define BILLION 1000000000L

/*   cost = (price per server + sum of price per unit x amount) x the flavor's factor
 *
 * rounded to the nearest millionth. */
int64_t fs_cost(const fs_price *price, const fs_claim *claim)
{
    fs_wide sum = price->server;
    for (size_t i = 0; i < price->units.count; i++) {
        const fs_quantity *unit = &price->units.items[i];
        sum += (fs_wide)unit->value * fs_amounts_get(&claim->resources, unit->class);
    }
    if (!sum || !claim->price_factor)
        return 0;
    if (sum > MAX_COST * BILLION / claim->price_factor)
        return (int64_t)MAX_COST;
    return (int64_t)((sum * claim->price_factor + BILLION / 2) / BILLION);
}

void fs_credits_add(const fs_seat *seat, fs_wide in_use, fs_wide due)
{
    for (fs_purse *purse = NULL; (purse = fs_seat_next_purse(seat, purse));) {
        purse->in_use += in_use;
        purse->due += due;
    }
}

bool fs_purse_over_cap(const fs_purse *purse, fs_wide in_use)
{
    return purse->allowance && purse->allowance->in_use != FS_UNLIMITED &&
           in_use > purse->allowance->in_use;
}

bool fs_purse_has_budget(const fs_purse *purse, fs_charge charge)
{
    return purse->allowance && purse->allowance->budget != FS_UNLIMITED &&
           purse->allowance->charge == charge;
}

/* An hourly budget must cover one more hour of the running and the new servers. */
bool fs_purse_over_budget(const fs_purse *purse, fs_wide more_in_use, fs_wide more_due)
{
    if (fs_purse_has_budget(purse, FS_BY_THE_HOUR))
        return more_in_use > 0 &&
               purse->spent + purse->in_use + more_in_use > purse->allowance->budget;
    return fs_purse_has_budget(purse, FS_AT_LAUNCH) && more_due > 0 &&
           purse->spent + purse->due + more_due > purse->allowance->budget;
}

static json_t *write_credits(fs_wide millionths)
{
    return json_real((double)FS_MIN(millionths, 2 * MAX_COST) / FS_MILLION);
}

json_t *fs_purse_write(const fs_purse *purse)
{
    const fs_allowance *terms = purse->allowance;
    json_t *cap = terms->in_use == FS_UNLIMITED ? json_null() : write_credits(terms->in_use);
    json_t *budget = terms->budget == FS_UNLIMITED
                         ? json_null()
                         : json_pack("{s:I, s:s, s:s}", "millionths", (json_int_t)terms->budget,
                                     "refill", fs_refill_name(terms->refill), "charge",
                                     terms->charge == FS_AT_LAUNCH ? "launch" : "hour");
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "in_use", write_credits(purse->in_use), "due",
                     write_credits(purse->due), "spent", write_credits(purse->spent), "cap", cap,
                     "budget", budget);
}

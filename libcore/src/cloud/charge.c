#include "cloud/charge.h"

#include "cloud/credits.h"
#include "cloud/guarantee.h"

void fs_pool_charge(fs_pool *pool, const fs_seat *seat, const fs_claim *claim, int64_t times,
                    bool up)
{
    const fs_amounts *resources = &claim->resources;
    fs_account *leaf = pool->accounts[seat->group];
    int64_t cost = fs_cost(&pool->policy->price, claim);
    if (cost)
        fs_credits_add(seat, (fs_wide)cost * times,
                       (fs_wide)fs_budget_due(cost, claim->paid) * times);
    for (fs_account *account = leaf; account; account = account->parent) {
        fs_amounts_add(resources, times, account->charged);
        if (up)
            fs_amounts_add(resources, times, account->used);
    }
    if (!up)
        return;
    fs_amounts_add(resources, times, pool->used);
    fs_amounts_add(resources, times, pool->seat_use[seat->index]);
    for (size_t i = 0; i < resources->count; i++)
        fs_held_add(pool, leaf, resources->items[i].class, resources->items[i].value * times);
}

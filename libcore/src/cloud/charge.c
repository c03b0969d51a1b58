#include "cloud/charge.h"

#include "cloud/credits.h"
#include "cloud/guarantee.h"

void fs_pool_charge(fs_pool *pool, const fs_group_user *owner, const fs_server_spec *spec,
                    int64_t times, bool up)
{
    const fs_amounts *resources = &spec->resources;
    fs_group_usage *leaf = pool->usages[owner->group];
    int64_t cost = fs_cost(&pool->policy->price, spec);
    if (cost)
        fs_credits_add(owner, (fs_wide)cost * times,
                       (fs_wide)fs_budget_due(cost, spec->paid) * times);
    for (fs_group_usage *usage = leaf; usage; usage = usage->parent) {
        fs_amounts_add(resources, times, usage->charged);
        if (up)
            fs_amounts_add(resources, times, usage->used);
    }
    if (!up)
        return;
    fs_amounts_add(resources, times, pool->used);
    fs_amounts_add(resources, times, pool->user_use[owner->index]);
    for (size_t i = 0; i < resources->count; i++)
        fs_committed_add(pool, leaf, resources->items[i].class, resources->items[i].value * times);
}

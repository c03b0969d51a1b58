#include "policy/read_credits.h"

#include "base/sorted.h"
#include "policy/minutes.h"

#include <string.h>

static bool read_when_empty(const fs_node *budget, fs_credit_settings *settings)
{
    const fs_node *when_empty = FS_KEY(budget, "when_empty");
    int shelves = 0;
    if (!fs_node_choice(when_empty, "wait, shelve", &shelves) ||
        !fs_node_stored_duration(FS_KEY(budget, "grace"), 0, &settings->grace))
        return false;
    settings->shelves_when_empty = shelves;
    return !shelves || settings->charge == FS_BY_THE_HOUR ||
           fs_node_fail(when_empty, "shelve needs \"charge\": \"hour\", because a server that is "
                                    "charged at launch has paid in full");
}

static bool read_credit_settings(const fs_node *node, fs_credit_settings *settings)
{
    const fs_node *budget = FS_KEY(node, "budget");
    const fs_node *amount = FS_KEY(budget, "amount");
    int refill = FS_NEVER;
    int charge = FS_AT_LAUNCH;
    settings->in_use = settings->budget = FS_UNLIMITED;
    if (!FS_POLICY_RECORD(node, "in_use, budget") ||
        !fs_node_millionths(FS_KEY(node, "in_use"), 0, FS_MAX_CREDITS, &settings->in_use) ||
        !FS_POLICY_RECORD(budget, "amount, refill, charge, when_empty, grace") ||
        (budget->json && !fs_node_required(amount)) ||
        !fs_node_millionths(amount, 0, FS_MAX_CREDITS, &settings->budget) ||
        !fs_node_choice(FS_KEY(budget, "refill"), FS_REFILLS, &refill) ||
        !fs_node_choice(FS_KEY(budget, "charge"), FS_CHARGES, &charge))
        return false;
    settings->refill = (fs_refill)refill;
    settings->charge = (fs_charge)charge;
    return read_when_empty(budget, settings);
}

static bool read_settings_table(const fs_policy *policy, const fs_node *node, bool of_users,
                                fs_credit_settings_table *out)
{
    out->items = FS_NEW(node->arena, fs_credit_settings, json_object_size(node->json));
    if (!out->items || !fs_node_map(node))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value) {
        const fs_node *child = FS_KEY(node, key);
        fs_credit_settings *settings = &out->items[out->count++];
        char folded[FS_FOLDED_SIZE];
        settings->name = of_users ? fs_arena_copy(node->arena, fs_fold(key, folded)) : key;
        if (!settings->name || !read_credit_settings(child, settings) ||
            !(of_users || !strcmp(key, "*") || fs_policy_need_group(policy, child, key)))
            return false;
    }
    const char *twice = FS_SORT(out->items, out->count);
    return !twice || fs_node_fail(node, "names %s twice", twice);
}

bool fs_policy_read_credits(fs_policy *policy, const fs_node *node)
{
    return FS_POLICY_RECORD(node, "users, groups") &&
           read_settings_table(policy, FS_KEY(node, "users"), true, &policy->user_credits) &&
           read_settings_table(policy, FS_KEY(node, "groups"), false, &policy->group_credits);
}

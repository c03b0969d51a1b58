#include "policy/read_settings.h"

#include "base/ratio.h"
#include "base/sorted.h"
#include "policy/idle.h"
#include "policy/read_bookings.h"
#include "policy/time_limits.h"

#include <inttypes.h>
#include <string.h>

static bool check_against_limit(const fs_node *node, const fs_group_settings *settings)
{
    for (size_t i = 0; i < settings->guarantee.count; i++) {
        const fs_quantity *promised = &settings->guarantee.items[i];
        const fs_quantity *limit = fs_quantities_get(&settings->limit, promised->class);
        if (limit && limit->percent == promised->percent && promised->value > limit->value)
            return fs_node_fail(FS_KEY(node, "guarantee"), "%s is above the group's limit",
                                promised->name);
    }
    return true;
}

static bool read_shares(const fs_node *node, int64_t *millionths)
{
    return fs_node_millionths(node, 1e-6, 1e9, millionths);
}

static bool read_boost(const fs_policy *policy, const fs_node *node, fs_boost *boost)
{
    return !node->json || (FS_POLICY_RECORD(node, "shares, from, until, time_zone") &&
                           fs_node_required(FS_KEY(node, "shares")) &&
                           read_shares(FS_KEY(node, "shares"), &boost->shares) &&
                           fs_period_read(node, &policy->zones, &boost->from, &boost->until));
}

static bool read_settings(fs_policy *policy, const fs_node *node, fs_group_settings *settings)
{
    settings->name = node->key;
    settings->shares = FS_MILLION;
    return (!strcmp(node->key, "*") || fs_policy_need_group(policy, node, node->key)) &&
           FS_POLICY_RECORD(node, "shares, boost, limit, guarantee, lend, priority, user_limit, "
                                  "time_limit, idle, keep_shelved, may_book") &&
           fs_idle_read(policy, FS_KEY(node, "idle"), &settings->idle) &&
           fs_keep_shelved_read(policy, FS_KEY(node, "keep_shelved"), &settings->keep_shelved) &&
           fs_may_book_read(policy, FS_KEY_OR_NONE(node, "may_book"), &settings->may_book) &&
           fs_node_quantities(FS_KEY_OR_NONE(node, "user_limit"), &policy->classes,
                              &settings->user_limit) &&
           fs_time_limit_read(policy, FS_KEY(node, "time_limit"), &settings->time_limit) &&
           read_shares(FS_KEY(node, "shares"), &settings->shares) &&
           read_boost(policy, FS_KEY(node, "boost"), &settings->boost) &&
           fs_node_quantities(FS_KEY_OR_NONE(node, "limit"), &policy->classes, &settings->limit) &&
           fs_node_quantities(FS_KEY_OR_NONE(node, "guarantee"), &policy->classes,
                              &settings->guarantee) &&
           fs_node_flag(FS_KEY(node, "lend"), &settings->lend) &&
           fs_node_whole(FS_KEY(node, "priority"), -1e9, 1e9, &settings->priority) &&
           check_against_limit(node, settings);
}

/* Adds each absolute guarantee in a class to the nearest ancestor that states one. */
static bool check_children(const fs_policy *policy, const fs_node *node, const fs_pool_policy *pool,
                           size_t class, int64_t *sums)
{
    for (const fs_group_settings *settings = pool->settings;
         settings < pool->settings + pool->term_count; settings++) {
        const fs_quantity *own = fs_quantities_get(&settings->guarantee, class);
        if (!own || own->percent)
            continue;
        const fs_group *group = FS_FIND(policy->groups, policy->group_count, settings->name);
        const fs_quantity *stated = NULL;
        while (group && !stated && (group = group->parent))
            stated = fs_quantities_get(&fs_policy_settings(pool, group)->guarantee, class);
        if (stated && !stated->percent &&
            (sums[group - policy->groups] += own->value) > stated->value)
            return fs_node_fail(FS_KEY(node, group->name),
                                "its children's guarantees add up to more than its own of %" PRId64
                                " %s",
                                stated->value, stated->name);
    }
    return true;
}

bool fs_policy_read_settings(fs_policy *policy, const fs_node *node, fs_pool_policy *pool)
{
    pool->settings = FS_NEW(node->arena, fs_group_settings, json_object_size(node->json));
    if (!pool->settings || !fs_node_map(node))
        return false;
    const char *name;
    json_t *value;
    pool->shortest_term = fs_shortest_term(&pool->time_limit);
    pool->longest_term = FS_MAX(pool->time_limit.most, pool->time_limit.usual);
    json_object_foreach (node->json, name, value) {
        fs_group_settings *settings = &pool->settings[pool->term_count++];
        if (!read_settings(policy, FS_KEY(node, name), settings))
            return false;
        pool->has_guarantees |= settings->guarantee.count > 0;
        pool->has_boosts |= settings->boost.shares > 0;
        pool->has_lenders |= settings->lend;
        int64_t term = fs_shortest_term(&settings->time_limit);
        pool->shortest_term = FS_MIN(pool->shortest_term, term);
        term = FS_MAX(settings->time_limit.most, settings->time_limit.usual);
        pool->longest_term = FS_MAX(pool->longest_term, term);
        pool->has_limits |= settings->limit.count || settings->user_limit.count;
    }
    FS_SORT(pool->settings, pool->term_count);

    bool ok = true;
    for (size_t c = 0; ok && pool->has_guarantees && c < policy->classes.count; c++) {
        fs_arena scratch = {.error = node->arena->error};
        int64_t *sums = FS_NEW(&scratch, int64_t, policy->group_count);
        ok = sums && check_children(policy, node, pool, c, sums);
        fs_arena_release(&scratch);
    }
    return ok;
}

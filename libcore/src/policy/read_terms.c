#include "policy/read_terms.h"

#include "base/ratio.h"
#include "base/sorted.h"
#include "policy/read_bookings.h"
#include "policy/time_limits.h"

#include <inttypes.h>
#include <string.h>

static bool check_against_limit(const fs_node *node, const fs_terms *terms)
{
    for (size_t i = 0; i < terms->guarantee.count; i++) {
        const fs_quantity *promised = &terms->guarantee.items[i];
        const fs_quantity *limit = fs_quantities_get(&terms->limit, promised->class);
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

static bool read_terms(fs_policy *policy, const fs_node *node, fs_terms *terms)
{
    terms->name = node->key;
    terms->shares = FS_MILLION;
    return (!strcmp(node->key, "*") || fs_policy_need_group(policy, node, node->key)) &&
           FS_POLICY_RECORD(node, "shares, boost, limit, guarantee, lend, priority, user_limit, "
                                  "time_limit, may_book") &&
           fs_may_book_read(policy, FS_KEY(node, "may_book"), &terms->may_book) &&
           fs_node_quantities(FS_KEY(node, "user_limit"), &policy->classes, &terms->user_limit) &&
           fs_time_limit_read(policy, FS_KEY(node, "time_limit"), &terms->time_limit) &&
           read_shares(FS_KEY(node, "shares"), &terms->shares) &&
           read_boost(policy, FS_KEY(node, "boost"), &terms->boost) &&
           fs_node_quantities(FS_KEY(node, "limit"), &policy->classes, &terms->limit) &&
           fs_node_quantities(FS_KEY(node, "guarantee"), &policy->classes, &terms->guarantee) &&
           fs_node_flag(FS_KEY(node, "lend"), &terms->lend) &&
           fs_node_whole(FS_KEY(node, "priority"), -1e9, 1e9, &terms->priority) &&
           check_against_limit(node, terms);
}

/* Adds each absolute guarantee in a class to the nearest ancestor that states one. */
static bool check_children(const fs_policy *policy, const fs_node *node, const fs_pool_policy *pool,
                           size_t class, int64_t *sums)
{
    for (const fs_terms *terms = pool->terms; terms < pool->terms + pool->term_count; terms++) {
        const fs_quantity *own = fs_quantities_get(&terms->guarantee, class);
        if (!own || own->percent)
            continue;
        const fs_group *group = FS_FIND(policy->groups, policy->group_count, terms->name);
        const fs_quantity *stated = NULL;
        while (group && !stated && (group = group->parent))
            stated = fs_quantities_get(&fs_policy_terms(pool, group)->guarantee, class);
        if (stated && !stated->percent &&
            (sums[group - policy->groups] += own->value) > stated->value)
            return fs_node_fail(FS_KEY(node, group->name),
                                "its children's guarantees add up to more than its own of %" PRId64
                                " %s",
                                stated->value, stated->name);
    }
    return true;
}

bool fs_policy_read_terms(fs_policy *policy, const fs_node *node, fs_pool_policy *pool)
{
    pool->terms = FS_NEW(node->arena, fs_terms, json_object_size(node->json));
    if (!pool->terms || !fs_node_map(node))
        return false;
    const char *name;
    json_t *value;
    pool->shortest_term = fs_term_of(&pool->time_limit, 0, 0).length;
    pool->longest_term = FS_MAX(pool->time_limit.most, pool->time_limit.usual);
    json_object_foreach (node->json, name, value) {
        fs_terms *terms = &pool->terms[pool->term_count++];
        if (!read_terms(policy, FS_KEY(node, name), terms))
            return false;
        pool->has_guarantees |= terms->guarantee.count > 0;
        pool->has_boosts |= terms->boost.shares > 0;
        pool->has_lenders |= terms->lend;
        int64_t term = fs_term_of(&terms->time_limit, 0, 0).length;
        pool->shortest_term = FS_MIN(pool->shortest_term, term);
        term = FS_MAX(terms->time_limit.most, terms->time_limit.usual);
        pool->longest_term = FS_MAX(pool->longest_term, term);
        pool->has_limits |= terms->limit.count || terms->user_limit.count;
    }
    FS_SORT(pool->terms, pool->term_count);

    bool ok = true;
    for (size_t c = 0; ok && pool->has_guarantees && c < policy->classes.count; c++) {
        fs_arena scratch = {.error = node->arena->error};
        int64_t *sums = FS_NEW(&scratch, int64_t, policy->group_count);
        ok = sums && check_children(policy, node, pool, c, sums);
        fs_arena_release(&scratch);
    }
    return ok;
}

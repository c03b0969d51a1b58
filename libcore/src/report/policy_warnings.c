/* These read the policy's JSON, where a key that is left out differs from one that is null: null
 * says "none, and meant". Everything is visited by name, so the order of keys does not matter. */
#include "report/policy_warnings.h"

#include "base/ratio.h"
#include "base/sorted.h"
#include "policy/minutes.h"

#include <string.h>

#define WHOLE (100 * (int64_t)FS_MILLION)

static bool warn_of_time(const fs_node *node, const fs_warning_list *warnings)
{
    char place[FS_PLACE_SIZE];
    if (!fs_node_has_capital_m(node))
        return true;
    fs_node_place(node, place);
    json_t *whole = json_string(place); /* NULL if a long place was cut within a character */
    const char *shown = whole ? place : node->key;
    json_decref(whole);
    return fs_warn(warnings, "ambiguous_time",
                   json_sprintf("%s: \"%s\" is read as minutes, but a capital M is " FS_AMBIGUOUS,
                                shown, json_string_value(node->json)),
                   json_pack("{s:s}", "place", shown));
}

/* Of the keys that fs_node_stored_duration() reads. */
static bool warn_of_times(const fs_node *node, const fs_warning_list *warnings)
{
    static const char *const keys[][2] = {
        {"time_limit", "default"}, {"time_limit", "max"}, {"time_limit", "notice"},
        {"history", "half_life"},  {"may_book", "ahead"}, {"budget", "grace"},
        {"reserve_after", NULL},   {"reserve_for", NULL}, {"for", NULL},
        {"release_after", NULL},
    };
    for (size_t i = 0; i < FS_COUNT(keys); i++) {
        const fs_node *outer = FS_KEY(node, keys[i][0]);
        if (outer->json && !warn_of_time(keys[i][1] ? FS_KEY(outer, keys[i][1]) : outer, warnings))
            return false;
    }
    return true;
}

static bool warn_of_times_in_each(const fs_node *map, const fs_warning_list *warnings)
{
    size_t count = 0;
    const char *name;
    json_t *value;
    const char **names = FS_NEW(map->arena, const char *, json_object_size(map->json));
    if (!names)
        return false;
    json_object_foreach (map->json, name, value)
        names[count++] = name;
    FS_SORT(names, count);
    for (size_t i = 0; i < count; i++)
        if (!warn_of_times(FS_KEY(map, names[i]), warnings))
            return false;
    return true;
}

static bool warn_of_no_aggregates(const fs_node *node, const fs_pool_policy *pool,
                                  const fs_warning_list *warnings)
{
    return pool->aggregates.count || !strcmp(pool->name, FS_DEFAULT_POOL) ||
           json_is_null(FS_KEY(node, "aggregates")->json) ||
           fs_warn(warnings, "pool_without_aggregates",
                   json_sprintf("pool %s names no aggregates, so it has no hosts; write "
                                "\"aggregates\": null if that is meant",
                                pool->name),
                   json_pack("{s:s}", "pool", pool->name));
}

/* A group that is listed takes nothing from "*". One warning stands for all that lose a key. */
static bool warn_of_lost_key(const fs_policy *policy, const fs_node *groups, const char *key,
                             const fs_warning_list *warnings)
{
    const char *pool = groups->parent->key;
    if (!fs_unless_null(json_object_get(json_object_get(groups->json, "*"), key)))
        return true;
    json_t *losers = json_array();
    bool ok = losers != NULL;
    for (const fs_group *it = policy->groups; ok && it < policy->groups + policy->group_count;
         it++) {
        const json_t *own = json_object_get(groups->json, it->name);
        if (own && !it->parent && !it->is_exempt && !json_object_get(own, key))
            ok = !json_array_append_new(losers, json_string(it->name));
    }
    size_t count = json_array_size(losers);
    const char *first = json_string_value(json_array_get(losers, 0));
    json_t *who = count > 1 ? json_sprintf("%s and %zu more", first, count - 1) : NULL;
    ok = ok && (count < 2 || who) &&
         (!count ||
          fs_warn(warnings, "star_setting_lost",
                  json_sprintf("in pool %s, the %s of \"*\" does not apply to %s, since a listed "
                               "group has only its own keys; repeat it, or write \"%s\": null",
                               pool, key, who ? json_string_value(who) : first, key),
                  json_pack("{s:s, s:s, s:O}", "pool", pool, "key", key, "groups", losers)));
    json_decref(who);
    json_decref(losers);
    return ok;
}

/* A guarantee of cores brings the same part of the memory, and the reverse. */
static const fs_quantity *guarantee_of(const fs_policy *policy, const fs_pool_policy *pool,
                                       const fs_group *group, size_t class)
{
    const fs_group_settings *settings = fs_policy_settings(pool, group);
    if (!settings->guarantee.count || (!strcmp(settings->name, "*") && pool->access.given &&
                                       !fs_names_has(&pool->access, group->name)))
        return NULL;
    const fs_quantity *own = fs_quantities_get(&settings->guarantee, class);
    size_t cores = fs_class_find(&policy->classes, "VCPU");
    size_t memory = fs_class_find(&policy->classes, "MEMORY_MB");
    if (own || (class != cores && class != memory))
        return own;
    return fs_quantities_get(&settings->guarantee, class == cores ? memory : cores);
}

/* Adds each percentage to the nearest ancestor that states a guarantee, or else to the pool, whose
 * sum follows those of the groups. */
static void add_percentages(const fs_policy *policy, const fs_pool_policy *pool, size_t class,
                            int64_t *sums)
{
    memset(sums, 0, (policy->group_count + 1) * sizeof *sums);
    for (const fs_group *it = policy->groups; it < policy->groups + policy->group_count; it++) {
        const fs_quantity *own = guarantee_of(policy, pool, it, class);
        const fs_group *above = it->parent;
        if (!own || !own->percent || !it->is_inhabited)
            continue;
        while (above && !guarantee_of(policy, pool, above, class))
            above = above->parent;
        sums[above ? (size_t)(above - policy->groups) : policy->group_count] += own->value;
    }
}

static bool warn_of_sum(const fs_pool_policy *pool, const char *parent, const char *class,
                        int64_t sum, int64_t most, const fs_warning_list *warnings)
{
    return fs_warn(
        warnings, "guarantees_too_large",
        json_sprintf("the guarantees%s%s in %s add up to %.15g%% of its %s, and will "
                     "shrink to %.15g%%",
                     parent ? " below " : "", parent ? parent : "", pool->name,
                     (double)sum / FS_MILLION, class, (double)most / FS_MILLION),
        json_pack("{s:s, s:s?, s:s}", "pool", pool->name, "parent", parent, "class", class));
}

/* Once for the pool and once for each parent, in the first class by name. */
static bool warn_of_percentages(const fs_policy *policy, const fs_pool_policy *pool,
                                fs_arena *arena, const fs_warning_list *warnings)
{
    int64_t *sums = FS_NEW(arena, int64_t, policy->group_count + 1);
    bool *is_told = FS_NEW(arena, bool, policy->group_count + 1);
    fs_classes named = policy->classes;
    FS_SORT(named.names, named.count);
    for (size_t i = 0; sums && is_told && i < named.count; i++) {
        size_t class = fs_class_find(&policy->classes, named.names[i]);
        add_percentages(policy, pool, class, sums);
        for (size_t g = 0; g <= policy->group_count; g++) {
            const fs_group *parent = g < policy->group_count ? &policy->groups[g] : NULL;
            const fs_quantity *own =
                parent && sums[g] ? guarantee_of(policy, pool, parent, class) : NULL;
            int64_t most = own && own->percent ? own->value : WHOLE;
            if (sums[g] <= most || is_told[g])
                continue;
            is_told[g] = true;
            if (!warn_of_sum(pool, parent ? parent->name : NULL, named.names[i], sums[g], most,
                             warnings))
                return false;
        }
    }
    return sums && is_told;
}

static bool warn_of_pool(const fs_policy *policy, const fs_node *node, const fs_pool_policy *pool,
                         const fs_warning_list *warnings)
{
    const fs_node *groups = FS_KEY(node, "groups");
    return warn_of_no_aggregates(node, pool, warnings) &&
           (!pool->has_guarantees || warn_of_percentages(policy, pool, node->arena, warnings)) &&
           warn_of_lost_key(policy, groups, "limit", warnings) &&
           warn_of_lost_key(policy, groups, "user_limit", warnings) &&
           warn_of_lost_key(policy, groups, "may_book", warnings) &&
           warn_of_times(node, warnings) && warn_of_times_in_each(groups, warnings) &&
           warn_of_times_in_each(FS_KEY(node, "bookings"), warnings);
}

static bool has_price(const fs_price *price)
{
    bool has = price->server.whole || price->server.fraction;
    for (size_t i = 0; i < price->unit_count; i++)
        has |= price->units[i].credits.whole || price->units[i].credits.fraction;
    return has;
}

static bool warn_of_no_price(const fs_policy *policy, const fs_node *pools,
                             const fs_warning_list *warnings)
{
    bool is_meant = !policy->user_credits.count && !policy->group_credits.count;
    for (const fs_pool_policy *it = policy->pools; it < policy->pools + policy->pool_count; it++)
        is_meant |= has_price(&it->price) ||
                    json_is_null(json_object_get(json_object_get(pools->json, it->name), "price"));
    return is_meant ||
           fs_warn(warnings, "credits_without_price",
                   json_string("no pool has a price, so the credits limit nothing; give one a "
                               "price, or write \"price\": null if that is meant"),
                   json_object());
}

bool fs_policy_warnings_write(const fs_policy *policy, fs_arena *arena,
                              const fs_warning_list *warnings)
{
    const fs_node root = {policy->json, .arena = arena};
    const fs_node *pools = FS_KEY(&root, "pools");
    const fs_node *credits = FS_KEY(&root, "credits");
    for (const fs_pool_policy *it = policy->pools; it < policy->pools + policy->pool_count; it++)
        if (!warn_of_pool(policy, FS_KEY(pools, it->name), it, warnings))
            return false;
    return warn_of_no_price(policy, pools, warnings) &&
           warn_of_times_in_each(FS_KEY(credits, "groups"), warnings) &&
           warn_of_times_in_each(FS_KEY(credits, "users"), warnings);
}

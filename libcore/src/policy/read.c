/* Reads and checks a policy: its group tree and its pools. */
#include "base/ratio.h"
#include "base/sorted.h"
#include "policy/former_names.h"
#include "policy/idle.h"
#include "policy/minutes.h"
#include "policy/read_bookings.h"
#include "policy/read_credits.h"
#include "policy/read_settings.h"
#include "policy/time_limits.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_HALF_LIFE (7L * 86400)
#define DEFAULT_HISTORY_WEIGHT (FS_MILLION / 2)
#define DEFAULT_RESERVE_AFTER (10L * 60)
#define DEFAULT_MOVES_AT_ONCE 2
#define MAX_MOVES_AT_ONCE 1000
#define DEFAULT_RESERVE_FOR (6L * 3600)

/* The sum of the sizes of the list or object `key` in each member of a map. */
static size_t count_listed(const fs_node *map, const char *key)
{
    size_t total = 0;
    const char *name;
    json_t *member;
    json_object_foreach (map->json, name, member)
        total += json_array_size(json_object_get(member, key)) +
                 json_object_size(json_object_get(member, key));
    return total;
}

static bool add_links(fs_arena *arena, const fs_names *names, size_t owner, fs_link *links,
                      size_t *count)
{
    char folded[FS_FOLDED_SIZE];
    for (size_t i = 0; i < names->count; i++) {
        const char *name = fs_arena_copy(arena, fs_fold(names->items[i], folded));
        if (!name)
            return false;
        links[(*count)++] = (fs_link){name, owner};
    }
    return true;
}

static bool read_group(fs_policy *policy, const fs_node *node, fs_group *group)
{
    const char *parent_name = NULL;
    fs_names projects = {0};
    if (!strcmp(group->name, "*"))
        return fs_node_fail(node, "\"*\" cannot name a group; it belongs in a pool's groups");
    if (!FS_POLICY_RECORD(node, "parent, projects, exempt, was") ||
        !fs_node_flag(FS_KEY(node, "exempt"), &group->is_exempt) ||
        !fs_node_name(FS_KEY(node, "parent"), &parent_name) ||
        !fs_node_names(FS_KEY(node, "projects"), &projects))
        return false;

    group->has_projects = projects.count > 0;
    if (!add_links(node->arena, &projects, (size_t)(group - policy->groups), policy->projects,
                   &policy->project_count))
        return false;
    if (!parent_name)
        return true;
    fs_group *parent = fs_policy_need_group(policy, FS_KEY(node, "parent"), parent_name);
    if (parent)
        parent->has_children = true;
    group->parent = parent;
    return parent != NULL;
}

static bool check_group(const fs_node *node, fs_group *group)
{
    if (group->has_children && group->has_projects)
        return fs_node_fail(node, "has both projects and child groups; give the projects a child "
                                  "group of their own");
    for (const fs_group *above = group->parent; above; above = above->parent) {
        if (above == group)
            return fs_node_fail(FS_KEY(node, "parent"), "a cycle: %s leads back to %s",
                                group->parent->name, group->name);
        group->is_exempt |= above->is_exempt;
        if (++group->depth >= FS_MAX_DEPTH)
            return fs_node_fail(FS_KEY(node, "parent"),
                                "leads into a cycle, or to a tree of more than %d levels",
                                FS_MAX_DEPTH);
    }
    return true;
}

/* A leaf without the key `projects` stands for the project of its own name. */
static void mark_inhabited(fs_policy *policy, const fs_node *node, const fs_group *leaf)
{
    if (leaf->has_children || (!leaf->has_projects && FS_KEY(node, "projects")->json))
        return;
    for (const fs_group *at = leaf; at; at = at->parent)
        policy->groups[at - policy->groups].is_inhabited = true;
}

static bool check_projects(fs_policy *policy, const fs_node *groups)
{
    const char *twice = FS_SORT(policy->projects, policy->project_count);
    if (!twice)
        return true;
    const fs_link *link = policy->projects;
    while (strcmp(link->name, twice) != 0)
        link++;
    const fs_node *second = FS_KEY(groups, policy->groups[link[1].owner].name);
    return fs_node_fail(FS_KEY(second, "projects"), "project \"%s\" is also in group %s", twice,
                        policy->groups[link[0].owner].name);
}

static bool read_groups(fs_policy *policy, const fs_node *node)
{
    policy->groups = FS_NEW(node->arena, fs_group, json_object_size(node->json));
    policy->projects = FS_NEW(node->arena, fs_link, count_listed(node, "projects"));
    if (!policy->groups || !policy->projects || !fs_node_map(node))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (node->json, name, value)
        policy->groups[policy->group_count++].name = name;
    FS_SORT(policy->groups, policy->group_count);

    fs_group *end = policy->groups + policy->group_count;
    for (fs_group *group = policy->groups; group < end; group++)
        if (!read_group(policy, FS_KEY(node, group->name), group))
            return false;
    for (fs_group *group = policy->groups; group < end; group++)
        if (!check_group(FS_KEY(node, group->name), group))
            return false;
    for (fs_group *group = policy->groups; group < end; group++)
        mark_inhabited(policy, FS_KEY(node, group->name), group);
    return check_projects(policy, node);
}

static bool read_history(const fs_node *node, fs_pool_policy *pool)
{
    if (!node->json)
        return true;
    pool->history_weight = DEFAULT_HISTORY_WEIGHT;
    pool->half_life = DEFAULT_HALF_LIFE;
    return FS_POLICY_RECORD(node, "half_life, weight") &&
           fs_node_stored_duration(FS_KEY(node, "half_life"), 1, &pool->half_life) &&
           fs_node_millionths(FS_KEY(node, "weight"), 0, 1, &pool->history_weight);
}

static bool read_migrate(const fs_node *node, fs_pool_policy *pool)
{
    pool->migrates = node->json != NULL;
    pool->moves_at_once = DEFAULT_MOVES_AT_ONCE;
    return FS_POLICY_RECORD(node, "at_once") &&
           fs_node_whole(FS_KEY(node, "at_once"), 1, MAX_MOVES_AT_ONCE, &pool->moves_at_once);
}

static bool read_pool(fs_policy *policy, const fs_node *node, fs_pool_policy *pool)
{
    pool->reserve_after = DEFAULT_RESERVE_AFTER;
    pool->has_reserve_after = FS_KEY(node, "reserve_after")->json != NULL;
    pool->reserve_for = DEFAULT_RESERVE_FOR;
    if (!FS_POLICY_RECORD(
            node, "aggregates, access, headroom, history, reserve_after, reserve_for, price, "
                  "time_limit, idle, keep_shelved, migrate, groups, bookings") ||
        !read_migrate(FS_KEY_OR_NONE(node, "migrate"), pool) ||
        !fs_idle_read(policy, FS_KEY(node, "idle"), &pool->idle) ||
        !fs_keep_shelved_read(policy, FS_KEY(node, "keep_shelved"), &pool->keep_shelved) ||
        !fs_policy_read_bookings(policy, FS_KEY(node, "bookings"), pool) ||
        !fs_time_limit_read(policy, FS_KEY(node, "time_limit"), &pool->time_limit) ||
        !fs_node_stored_duration(FS_KEY(node, "reserve_after"), 0, &pool->reserve_after) ||
        !fs_node_stored_duration(FS_KEY(node, "reserve_for"), 0, &pool->reserve_for) ||
        !fs_price_read(FS_KEY_OR_NONE(node, "price"), &policy->classes, &pool->price) ||
        !fs_node_names(FS_KEY_OR_NONE(node, "aggregates"), &pool->aggregates) ||
        !fs_node_names(FS_KEY(node, "access"), &pool->access) ||
        !fs_node_quantities(FS_KEY(node, "headroom"), &policy->classes, &pool->headroom) ||
        !read_history(FS_KEY(node, "history"), pool) ||
        !fs_policy_read_settings(policy, FS_KEY(node, "groups"), pool))
        return false;
    for (size_t i = 0; i < pool->access.count; i++)
        if (!fs_policy_need_group(policy, FS_KEY(node, "access"), pool->access.items[i]))
            return false;
    return add_links(node->arena, &pool->aggregates, (size_t)(pool - policy->pools),
                     policy->aggregates, &policy->aggregate_count);
}

static bool read_pools(fs_policy *policy, const fs_node *node)
{
    if (json_object_size(node->json) > FS_MAX_POOLS)
        return fs_node_fail(node, "more than the limit of %d pools", FS_MAX_POOLS);
    policy->pools = FS_NEW(node->arena, fs_pool_policy, json_object_size(node->json) + 1);
    policy->aggregates = FS_NEW(node->arena, fs_link, count_listed(node, "aggregates"));
    policy->bookings = FS_NEW(node->arena, fs_booking, count_listed(node, "bookings"));
    if (!policy->pools || !policy->aggregates || !policy->bookings || !fs_node_map(node))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (node->json, name, value)
        policy->pools[policy->pool_count++].name = name;
    if (!json_object_get(node->json, FS_DEFAULT_POOL))
        policy->pools[policy->pool_count++].name = FS_DEFAULT_POOL;
    FS_SORT(policy->pools, policy->pool_count);

    for (size_t i = 0; i < policy->pool_count; i++)
        if (!read_pool(policy, FS_KEY(node, policy->pools[i].name), &policy->pools[i]))
            return false;
    FS_SORT(policy->aggregates, policy->aggregate_count);
    const char *twice = FS_SORT(policy->bookings, policy->booking_count);
    return !twice || fs_node_fail(node, "two bookings have the id %s", twice);
}

static bool read_zones(fs_policy *policy, fs_text zones)
{
    fs_node root;
    bool ok = fs_node_parse(&root, zones, FS_MAX_POLICY_BYTES, &policy->arena) &&
              fs_zones_read(&root, &policy->zones);
    policy->zones_json = root.json;
    return ok;
}

fs_policy *fs_policy_create(fs_text json, fs_error *error)
{
    return fs_policy_create_with_zones(json, (fs_text){"{}", 2}, error);
}

fs_policy *fs_policy_create_with_zones(fs_text json, fs_text zones, fs_error *error)
{
    fs_policy *policy = calloc(1, sizeof *policy);
    if (!policy) {
        fs_out_of_memory(error);
        return NULL;
    }
    policy->arena.error = error;
    fs_node root;
    bool ok = fs_node_parse(&root, json, FS_MAX_POLICY_BYTES, &policy->arena) &&
              read_zones(policy, zones) &&
              FS_POLICY_RECORD(&root, "version, groups, pools, credits") &&
              fs_node_version(&root) && read_groups(policy, FS_KEY(&root, "groups")) &&
              fs_policy_read_former_names(policy, FS_KEY(&root, "groups")) &&
              read_pools(policy, FS_KEY(&root, "pools")) &&
              fs_policy_read_credits(policy, FS_KEY(&root, "credits"));
    policy->json = root.json;
    policy->arena.error = NULL;
    if (ok)
        return policy;
    fs_policy_destroy(policy);
    return NULL;
}

void fs_policy_destroy(fs_policy *policy)
{
    if (!policy)
        return;
    json_decref(policy->json);
    json_decref(policy->zones_json);
    fs_arena_release(&policy->arena);
    free(policy);
}

/* report/deficits.c writes what this reads, and describes it. */
#include "snapshot/read_deficits.h"

#include "base/sorted.h"

enum { DEFICIT, FAIR_SHARE, DUE, USE, USERS };

static size_t count_entries(json_t *pools)
{
    size_t count = 0;
    const char *pool;
    const char *group;
    json_t *groups;
    json_t *entry;
    json_object_foreach (pools, pool, groups)
        json_object_foreach (groups, group, entry)
            count += 1 + json_object_size(json_array_get(entry, USERS));
    return count;
}

static bool read_entry(fs_snapshot *snapshot, const fs_node *list, fs_deficit_facts facts)
{
    fs_deficit_facts *it = &snapshot->deficits[snapshot->deficit_count++];
    *it = facts;
    return fs_node_list(list) &&
           fs_node_number(FS_AT(list, DEFICIT), -FS_MAX_AMOUNT, FS_MAX_AMOUNT, &it->deficit) &&
           fs_node_number(FS_AT(list, DUE), 0, FS_MAX_AMOUNT, &it->due) &&
           fs_node_number(FS_AT(list, USE), 0, FS_MAX_AMOUNT, &it->use);
}

/* A server that names no user has the user "". */
static bool read_group(fs_snapshot *snapshot, const fs_node *list, fs_deficit_facts facts,
                       bool is_leaf)
{
    const fs_node *users = FS_AT(list, USERS);
    json_t *value;
    if (!read_entry(snapshot, list, facts))
        return false;
    if (users->json && !json_is_object(users->json))
        return fs_node_map(users);
    json_object_foreach (is_leaf ? users->json : NULL, facts.user, value)
        if ((*facts.user && !fs_name_check(users, facts.user)) ||
            !read_entry(snapshot, &(fs_node){value, users, facts.user, 0, list->arena}, facts))
            return false;
    return true;
}

static bool read_pool(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *groups)
{
    fs_deficit_facts facts = {.pool = FS_FIND(policy->pools, policy->pool_count, groups->key)};
    json_t *value;
    if (!fs_node_map(groups))
        return false;
    json_object_foreach (facts.pool ? groups->json : NULL, facts.group, value) {
        const fs_group *declared = FS_FIND(policy->groups, policy->group_count, facts.group);
        if (!read_group(snapshot, &(fs_node){value, groups, facts.group, 0, groups->arena}, facts,
                        !declared || !declared->has_children))
            return false;
    }
    return true;
}

bool fs_snapshot_read_deficits(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *root)
{
    const fs_node *node = FS_KEY(root, "deficits");
    const fs_node *pools = FS_KEY(node, "pools");
    const char *name;
    json_t *value;
    snapshot->writes_deficits = true;
    snapshot->deficits = FS_NEW(root->arena, fs_deficit_facts, count_entries(pools->json));
    if (!snapshot->deficits || !fs_node_record(node, "age, pools") || !fs_node_map(pools) ||
        !fs_node_number(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &snapshot->deficits_age) ||
        !fs_node_flag(FS_KEY(root, "write_deficits"), &snapshot->writes_deficits))
        return false;
    json_object_foreach (pools->json, name, value)
        if (!read_pool(snapshot, policy, FS_KEY(pools, name)))
            return false;
    return true;
}

#include "snapshot/read_history.h"

#include "base/sorted.h"

#include <stdlib.h>

static bool read_averages(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node,
                          const fs_pool_policy *pool)
{
    const fs_group *group = FS_FIND(policy->groups, policy->group_count, node->key);
    if (group && group->has_children)
        return fs_node_fail(node, "has child groups, and history is given for leaf groups");
    if (!fs_node_map(node))
        return false;
    const char *key;
    json_t *json;
    json_object_foreach (node->json, key, json) {
        const fs_node *child = FS_KEY(node, key);
        fs_average *average = &snapshot->averages[snapshot->average_count++];
        double value = 0;
        if (!fs_node_class(child, &snapshot->classes, &average->class) ||
            !fs_node_number(child, 0, FS_MAX_AMOUNT, &value) ||
            !fs_snapshot_count(snapshot, child, average->class, (fs_wide)value))
            return false;
        average->pool = pool;
        average->group = node->key;
        average->millionths = (fs_wide)(value * FS_MILLION + 0.5);
    }
    return true;
}

static size_t count_averages(json_t *history)
{
    size_t count = 0;
    const char *key;
    const char *name;
    json_t *groups;
    json_t *amounts;
    json_object_foreach (history, key, groups)
        json_object_foreach (groups, name, amounts)
            count += json_object_size(amounts);
    return count;
}

static bool read_history(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *node)
{
    snapshot->averages = FS_NEW(node->arena, fs_average, count_averages(node->json));
    if (!snapshot->averages || !fs_node_map(node))
        return false;
    const char *key;
    const char *name;
    json_t *groups;
    json_t *amounts;
    json_object_foreach (node->json, key, groups) {
        const fs_node *child = FS_KEY(node, key);
        const fs_pool_policy *pool = fs_snapshot_pool(policy, child, key);
        if (!pool || !fs_node_map(child))
            return false;
        json_object_foreach (groups, name, amounts)
            if (!read_averages(snapshot, policy, FS_KEY(child, name), pool))
                return false;
    }
    return true;
}

static bool read_spendings(fs_snapshot *snapshot, const fs_node *node, bool of_users)
{
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value) {
        fs_spending *spending = &snapshot->spendings[snapshot->spending_count++];
        *spending = (fs_spending){key, of_users, 0};
        if (!fs_node_millionths(FS_KEY(node, key), -9 * FS_MAX_CREDITS, 9 * FS_MAX_CREDITS,
                                &spending->millionths))
            return false;
    }
    return fs_node_map(node);
}

static bool read_spent(fs_snapshot *snapshot, const fs_node *node)
{
    const fs_node *users = FS_KEY(node, "users");
    const fs_node *groups = FS_KEY(node, "groups");
    snapshot->spendings = FS_NEW(node->arena, fs_spending,
                                 json_object_size(users->json) + json_object_size(groups->json));
    return snapshot->spendings && fs_node_record(node, "users, groups") &&
           read_spendings(snapshot, users, true) && read_spendings(snapshot, groups, false);
}

/* `pool` is allowed so that a plan's reservations can be given back as they are. */
static bool read_reservation(const fs_snapshot *snapshot, const fs_node *node,
                             fs_reservation_facts *reservation)
{
    const char *id = "";
    if (!fs_node_record(node, "for, hosts, age, tried, had_turn, pool") ||
        !fs_node_required_name(FS_KEY(node, "for"), &id))
        return false;
    reservation->request = FS_FIND(snapshot->requests, snapshot->request_count, id);
    return fs_node_required(FS_KEY(node, "hosts")) &&
           fs_snapshot_set(snapshot, FS_KEY(node, "hosts"), &reservation->hosts) &&
           fs_snapshot_set(snapshot, FS_KEY(node, "tried"), &reservation->tried) &&
           fs_node_names(FS_KEY(node, "had_turn"), &reservation->had_turn) &&
           fs_node_number(FS_KEY(node, "age"), 0, FS_MAX_AMOUNT, &reservation->age);
}

/* The oldest first, whatever the order of the list. */
static int compare_reservations(const void *left, const void *right)
{
    const fs_reservation_facts *a = left;
    const fs_reservation_facts *b = right;
    if (a->age != b->age)
        return FS_ORDER(b->age, a->age);
    if (a->request != b->request)
        return FS_ORDER((uintptr_t)a->request, (uintptr_t)b->request);
    return FS_ORDER(a->hosts.count ? a->hosts.hosts[0] : 0, b->hosts.count ? b->hosts.hosts[0] : 0);
}

static bool read_reservations(fs_snapshot *snapshot, const fs_node *list)
{
    size_t count = snapshot->reservation_count = json_array_size(list->json);
    snapshot->reservations = FS_NEW(list->arena, fs_reservation_facts, count);
    if (!snapshot->reservations || !fs_node_list(list))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_reservation(snapshot, FS_AT(list, i), &snapshot->reservations[i]))
            return false;
    qsort(snapshot->reservations, count, sizeof *snapshot->reservations, compare_reservations);
    return true;
}

bool fs_snapshot_read_history(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *root)
{
    return read_history(snapshot, policy, FS_KEY(root, "history")) &&
           read_spent(snapshot, FS_KEY(root, "spent")) &&
           read_reservations(snapshot, FS_KEY(root, "reservations"));
}

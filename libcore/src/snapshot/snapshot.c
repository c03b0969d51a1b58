#include "snapshot/snapshot.h"

#include "base/sorted.h"

#define MAX_TOTAL (INT64_C(1) << 62)

bool fs_amounts_equal(const fs_amounts *a, const fs_amounts *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = a->items[i].class == b->items[i].class && a->items[i].value == b->items[i].value;
    return same;
}

uint64_t fs_amounts_hash(const fs_amounts *amounts, uint64_t seed)
{
    for (size_t i = 0; i < amounts->count; i++)
        seed = (seed + (uint64_t)amounts->items[i].value) * UINT64_C(0x9E3779B97F4A7C15);
    return seed >> 40;
}

bool fs_requests_alike(const fs_request *a, const fs_request *b)
{
    return a->count == b->count && a->hosts == b->hosts &&
           fs_amounts_equal(&a->spec.resources, &b->spec.resources);
}

bool fs_snapshot_count(fs_snapshot *snapshot, const fs_node *place, size_t class, fs_wide amount)
{
    if (snapshot->totals[class] + amount > MAX_TOTAL)
        return fs_node_fail(place, "the snapshot's amounts of this class add up to more than 2^62");
    snapshot->totals[class] += (int64_t)amount;
    return true;
}

bool fs_snapshot_amounts(fs_snapshot *snapshot, const fs_node *node, int64_t copies,
                         fs_amounts *out)
{
    if (!node->json)
        return true;
    fs_amount *items = FS_NEW(node->arena, fs_amount, json_object_size(node->json));
    if (!items || !fs_node_map(node))
        return false;
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach (node->json, key, value) {
        const fs_node child = {value, node, key, 0, node->arena};
        fs_amount *amount = &items[count++];
        if (!fs_node_class(&child, &snapshot->classes, &amount->class) ||
            !fs_node_whole(&child, 0, FS_MAX_AMOUNT, &amount->value) ||
            !fs_snapshot_count(snapshot, &child, amount->class, (fs_wide)amount->value * copies))
            return false;
        amount->name = snapshot->classes.names[amount->class];
    }
    const char *twice = FS_SORT(items, count);
    *out = (fs_amounts){.items = items};
    for (size_t i = 0; i < count; i++)
        if (items[i].value)
            items[out->count++] = items[i];
    return !twice || fs_node_fail(node, "names %s twice", twice);
}

const fs_pool_policy *fs_snapshot_pool(const fs_policy *policy, const fs_node *place,
                                       const char *name)
{
    const fs_pool_policy *pool = FS_FIND(policy->pools, policy->pool_count, name);
    if (!pool)
        fs_node_fail(place, "the policy has no pool \"%s\"", name);
    return pool;
}

const fs_host_facts *fs_snapshot_host(const fs_snapshot *snapshot, const fs_node *place,
                                      const char *name)
{
    const fs_host_facts *host = FS_FIND(snapshot->hosts, snapshot->host_count, name);
    if (!host)
        fs_node_fail(place, "there is no host \"%s\" under hosts", name);
    return host;
}

bool fs_host_set_has(const fs_host_set *set, size_t host)
{
    size_t low = 0;
    for (size_t high = set->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(set->hosts[middle] <= host ? &low : &high) = middle;
    }
    return set->count && set->hosts[low] == host;
}

bool fs_snapshot_set(const fs_snapshot *snapshot, const fs_node *node, fs_host_set *set)
{
    fs_names names = {0};
    if (!fs_node_names(node, &names))
        return false;
    *set = (fs_host_set){set->name, names.count, FS_NEW(node->arena, size_t, names.count)};
    for (size_t i = 0; set->hosts && i < names.count; i++) {
        const fs_host_facts *host = fs_snapshot_host(snapshot, node, names.items[i]);
        if (!host)
            return false;
        set->hosts[i] = (size_t)(host - snapshot->hosts);
    }
    return set->hosts != NULL;
}

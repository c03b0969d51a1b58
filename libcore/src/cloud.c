#include "cloud.h"

#include "names.h"

#include <string.h>

static int64_t *new_amounts(const fs_cloud *cloud, size_t arrays)
{
    return FS_NEW(cloud->arena, int64_t, arrays * cloud->snapshot->class_count);
}

static const fs_group *history_group(const fs_policy *policy, const char *name)
{
    const fs_group *group = FS_FIND(policy->groups, policy->group_count, name);
    return group ? group : fs_policy_find_group(policy, name);
}

/* Every project that the policy leaves out is a top-level group of its own. */
static bool add_own_groups(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    fs_group *own =
        FS_NEW(cloud->arena, fs_group,
               snapshot->server_count + snapshot->request_count + snapshot->average_count);
    if (!own)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < snapshot->server_count; i++)
        if (!fs_policy_find_group(cloud->policy, snapshot->servers[i].claim.project))
            own[count++].name = snapshot->servers[i].claim.project;
    for (size_t i = 0; i < snapshot->request_count; i++)
        if (!fs_policy_find_group(cloud->policy, snapshot->requests[i].claim.project))
            own[count++].name = snapshot->requests[i].claim.project;
    for (size_t i = 0; i < snapshot->average_count; i++)
        if (!history_group(cloud->policy, snapshot->averages[i].group))
            own[count++].name = snapshot->averages[i].group;
    FS_SORT(own, count);

    size_t unique = 0;
    for (size_t i = 0; i < count; i++)
        if (!unique || strcmp(own[i].name, own[unique - 1].name) != 0)
            own[unique++] = own[i];
    cloud->own_groups = own;
    cloud->group_count = cloud->policy->group_count + unique;
    return true;
}

size_t fs_cloud_group_of(const fs_cloud *cloud, const char *project)
{
    size_t declared = cloud->policy->group_count;
    const fs_group *group = fs_policy_find_group(cloud->policy, project);
    if (group)
        return (size_t)(group - cloud->policy->groups);
    group = FS_FIND(cloud->own_groups, cloud->group_count - declared, project);
    return declared + (size_t)(group - cloud->own_groups);
}

static bool add_hosts(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    size_t classes = snapshot->class_count;
    int64_t *amounts = new_amounts(cloud, 3 * snapshot->host_count);
    if (!amounts)
        return false;
    for (size_t i = 0; i < snapshot->host_count; i++, amounts += 3 * classes) {
        const fs_host_facts *facts = &snapshot->hosts[i];
        fs_host *host = &cloud->hosts[i];
        const fs_pool_policy *pool = fs_policy_find_pool(cloud->policy, facts->aggregates.items,
                                                         facts->aggregates.count, &host->rival);
        host->facts = facts;
        host->pool = &cloud->pools[pool - cloud->policy->pools];
        host->pool->own.count++;
        host->occupied = facts->used.count > 0;
        host->capacity = amounts;
        host->used = amounts + classes;
        host->max_unit = amounts + 2 * classes;
        fs_amounts_add(&facts->capacity, 1, host->capacity);
        fs_amounts_add(&facts->used, 1, host->used);
        fs_amounts_add(&facts->max_unit, 1, host->max_unit);
        for (size_t c = 0; c < classes; c++)
            if (!host->max_unit[c])
                host->max_unit[c] = host->capacity[c];
    }
    return true;
}

/* Capacity is that of the hosts that are up, less the headroom, unless the snapshot states it. */
static void count_capacity(const fs_snapshot *snapshot, fs_pool *pool)
{
    if (snapshot->capacities[pool->index].items) {
        fs_amounts_add(&snapshot->capacities[pool->index], 1, pool->capacity);
        return;
    }
    for (size_t i = 0; i < pool->own.count; i++) {
        const fs_host_facts *host = &snapshot->hosts[pool->own.hosts[i]];
        if (host->up)
            fs_amounts_add(&host->capacity, 1, pool->capacity);
    }
    const fs_quantities *headrooms = &pool->policy->headroom;
    for (size_t c = 0; c < snapshot->class_count; c++) {
        const fs_quantity *headroom =
            FS_FIND(headrooms->items, headrooms->count, snapshot->classes[c]);
        int64_t kept = headroom ? fs_quantity_ceil(headroom, pool->capacity[c]) : 0;
        pool->capacity[c] = kept < pool->capacity[c] ? pool->capacity[c] - kept : 0;
    }
}

static bool add_pools(fs_cloud *cloud)
{
    for (size_t i = 0; i < cloud->policy->pool_count; i++) {
        fs_pool *pool = &cloud->pools[i];
        pool->policy = &cloud->policy->pools[i];
        pool->index = i;
        pool->capacity = new_amounts(cloud, 1);
        pool->used = new_amounts(cloud, 1);
        pool->all_hosts = cloud->hosts;
        pool->own.hosts = FS_NEW(cloud->arena, size_t, pool->own.count);
        pool->accounts = FS_NEW(cloud->arena, fs_account *, cloud->group_count);
        if (!pool->capacity || !pool->used || !pool->own.hosts || !pool->accounts)
            return false;
        pool->own.count = 0;
    }
    for (size_t i = 0; i < cloud->snapshot->host_count; i++) {
        fs_pool *pool = cloud->hosts[i].pool;
        pool->own.hosts[pool->own.count++] = i;
    }
    for (size_t i = 0; i < cloud->policy->pool_count; i++)
        count_capacity(cloud->snapshot, &cloud->pools[i]);
    return true;
}

static void set_limits(const fs_snapshot *snapshot, const fs_pool *pool, fs_account *account)
{
    const fs_quantities *limits = &account->terms->limit;
    for (size_t c = 0; c < snapshot->class_count; c++) {
        const fs_quantity *limit = FS_FIND(limits->items, limits->count, snapshot->classes[c]);
        account->limit[c] = limit ? fs_quantity_ceil(limit, pool->capacity[c]) : FS_UNLIMITED;
        account->absolute_limit[c] = limit && !limit->percent ? limit->value : FS_UNLIMITED;
    }
}

fs_account *fs_cloud_open_account(fs_cloud *cloud, fs_pool *pool, size_t group)
{
    if (pool->accounts[group])
        return pool->accounts[group];
    const fs_policy *policy = cloud->policy;
    size_t classes = cloud->snapshot->class_count;
    fs_account *account = FS_NEW(cloud->arena, fs_account, 1);
    int64_t *amounts = new_amounts(cloud, 4);
    fs_wide *average = FS_NEW(cloud->arena, fs_wide, classes);
    if (!account || !amounts || !average)
        return NULL;
    *account = (fs_account){
        .group = group < policy->group_count ? &policy->groups[group]
                                             : &cloud->own_groups[group - policy->group_count],
        .index = group,
        .used = amounts,
        .charged = amounts + classes,
        .limit = amounts + 2 * classes,
        .absolute_limit = amounts + 3 * classes,
        .average = average,
    };
    if (account->group->parent) {
        size_t parent = (size_t)(account->group->parent - policy->groups);
        account->parent = fs_cloud_open_account(cloud, pool, parent);
        if (!account->parent)
            return NULL;
    }
    account->terms = fs_policy_terms(pool->policy, account->group);
    account->has_access =
        !pool->policy->access.given || (account->parent && account->parent->has_access) ||
        (group < policy->group_count && fs_names_has(&pool->policy->access, account->group->name));
    set_limits(cloud->snapshot, pool, account);
    pool->accounts[group] = account;
    return account;
}

void fs_pool_charge(fs_pool *pool, size_t group, const fs_amounts *resources, int64_t times,
                    bool up)
{
    if (up)
        fs_amounts_add(resources, times, pool->used);
    for (fs_account *account = pool->accounts[group]; account; account = account->parent) {
        fs_amounts_add(resources, times, account->charged);
        if (up)
            fs_amounts_add(resources, times, account->used);
    }
}

fs_pool *fs_cloud_locate(const fs_cloud *cloud, const fs_server *server, bool *up)
{
    *up = server->host ? server->host->up : server->up;
    return server->host ? cloud->hosts[server->host - cloud->snapshot->hosts].pool
                        : &cloud->pools[server->pool - cloud->policy->pools];
}

static bool add_server(fs_cloud *cloud, const fs_server *server)
{
    bool up;
    fs_pool *pool = fs_cloud_locate(cloud, server, &up);
    size_t group = fs_cloud_group_of(cloud, server->claim.project);
    if (!fs_cloud_open_account(cloud, pool, group))
        return false;
    fs_pool_charge(pool, group, &server->claim.resources, 1, up);
    if (server->host) {
        fs_host *host = &cloud->hosts[server->host - cloud->snapshot->hosts];
        fs_amounts_add(&server->claim.resources, 1, host->used);
        host->occupied = true;
    }
    return true;
}

static bool add_average(fs_cloud *cloud, const fs_average *average)
{
    const fs_group *declared = history_group(cloud->policy, average->group);
    size_t group = declared ? (size_t)(declared - cloud->policy->groups)
                            : fs_cloud_group_of(cloud, average->group);
    fs_pool *pool = &cloud->pools[average->pool - cloud->policy->pools];
    fs_account *account = fs_cloud_open_account(cloud, pool, group);
    if (!account)
        return false;
    for (; account; account = account->parent)
        account->average[average->class] += average->millionths;
    return true;
}

bool fs_cloud_build(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                    fs_arena *arena)
{
    *cloud = (fs_cloud){
        .policy = policy,
        .snapshot = snapshot,
        .arena = arena,
        .pools = FS_NEW(arena, fs_pool, policy->pool_count),
        .hosts = FS_NEW(arena, fs_host, snapshot->host_count),
        .jobs = FS_NEW(arena, fs_job, snapshot->request_count),
    };
    bool ok = cloud->pools && cloud->hosts && cloud->jobs && add_own_groups(cloud) &&
              add_hosts(cloud) && add_pools(cloud);
    for (size_t i = 0; ok && i < snapshot->server_count; i++)
        ok = add_server(cloud, &snapshot->servers[i]);
    for (size_t i = 0; ok && i < snapshot->average_count; i++)
        ok = add_average(cloud, &snapshot->averages[i]);
    for (size_t i = 0; ok && i < snapshot->request_count; i++)
        cloud->jobs[i] =
            (fs_job){.request = &snapshot->requests[i],
                     .group = fs_cloud_group_of(cloud, snapshot->requests[i].claim.project)};
    return ok;
}

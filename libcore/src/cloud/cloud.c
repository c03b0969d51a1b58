#include "cloud/cloud.h"

#include "base/sorted.h"

int64_t *fs_cloud_new_amounts(const fs_cloud *cloud, size_t arrays)
{
    return FS_NEW(cloud->arena, int64_t, arrays * cloud->classes);
}

const bool *fs_cloud_mark_aggregates(const fs_cloud *cloud)
{
    const fs_policy *policy = cloud->policy;
    bool *has_host = FS_NEW(cloud->arena, bool, policy->aggregate_count);
    for (size_t h = 0; has_host && h < cloud->snapshot->host_count; h++) {
        const fs_names *names = &cloud->snapshot->hosts[h].aggregates;
        for (size_t i = 0; i < names->count; i++) {
            const fs_link *link = fs_policy_find_aggregate(policy, names->items[i]);
            if (link)
                has_host[link - policy->aggregates] = true;
        }
    }
    return has_host;
}

const fs_amounts *fs_pool_classes(fs_pool *pool)
{
    const fs_cloud *cloud = pool->cloud;
    fs_amounts *it = &pool->classes;
    if (it->items)
        return it;
    it->items = FS_NEW(cloud->arena, fs_amount, cloud->classes);
    for (size_t c = 0; it->items && c < cloud->classes; c++)
        if (pool->capacity[c])
            it->items[it->count++] = (fs_amount){cloud->snapshot->classes.names[c], c, 1};
    if (it->items)
        FS_SORT(it->items, it->count);
    return it;
}

fs_planner *fs_cloud_planner(fs_cloud *cloud, fs_planner **planner)
{
    cloud->planners.arena = cloud->arena;
    cloud->planners.effort = &cloud->effort;
    if (!*planner)
        *planner = fs_planner_create(&cloud->planners);
    return *planner;
}

static void log_host(fs_host_log *log, const fs_host *host)
{
    log->places[log->count++ % host->pool->own.count] = host->place;
}

void fs_host_changed(fs_host *host, bool is_gain)
{
    fs_pool *pool = host->pool;
    host->version++;
    pool->version++;
    pool->room_version += is_gain;
    log_host(&pool->changes, host);
    if (is_gain)
        log_host(&pool->gains, host);
}

void fs_member_changed(fs_pool *pool, const fs_group_user *owner, bool has_new_use)
{
    fs_member *member = &pool->members[owner->index];
    if (!member->has_changed)
        pool->changed_members[pool->changed_count++] = owner->index;
    member->has_changed = true;
    member->has_new_use |= has_new_use;
}

#include "report/warnings.h"

#include "base/sorted.h"

#include <inttypes.h>

static bool warn_of_empty_aggregates(const fs_cloud *cloud, json_t *warnings)
{
    const fs_policy *policy = cloud->policy;
    bool *has_host = FS_NEW(cloud->arena, bool, policy->aggregate_count);
    if (!has_host)
        return false;
    for (size_t h = 0; h < cloud->snapshot->host_count; h++) {
        const fs_names *names = &cloud->snapshot->hosts[h].aggregates;
        for (size_t i = 0; i < names->count; i++) {
            const fs_link *link = fs_policy_find_aggregate(policy, names->items[i]);
            if (link)
                has_host[link - policy->aggregates] = true;
        }
    }
    for (const fs_pool_policy *pool = policy->pools; pool < policy->pools + policy->pool_count;
         pool++)
        for (size_t i = 0; i < pool->aggregates.count; i++) {
            const char *name = pool->aggregates.items[i];
            if (!has_host[fs_policy_find_aggregate(policy, name) - policy->aggregates] &&
                json_array_append_new(
                    warnings,
                    json_sprintf("pool %s names the aggregate \"%s\", and no host is in it",
                                 pool->name, name)))
                return false;
        }
    return true;
}

static bool warn_of_hosts_in_two_pools(const fs_cloud *cloud, json_t *warnings)
{
    for (size_t i = 0; i < cloud->snapshot->host_count; i++) {
        const fs_host *host = &cloud->hosts[i];
        const char *pool = host->pool->policy->name;
        if (host->other_pool &&
            json_array_append_new(
                warnings, json_sprintf("host %s is in aggregates of the pools %s and %s, and "
                                       "counts for %s",
                                       host->facts->name, pool, host->other_pool->name, pool)))
            return false;
    }
    return true;
}

/* By name, so that the order of the policy's keys does not matter. */
static bool warn_of_missing_classes(const fs_cloud *cloud, json_t *warnings)
{
    fs_classes named = cloud->policy->classes;
    FS_SORT(named.names, named.count);
    for (size_t i = 0; cloud->snapshot->host_count && i < named.count; i++) {
        size_t c = fs_class_find(&cloud->policy->classes, named.names[i]);
        size_t host = 0;
        while (host < cloud->snapshot->host_count && !cloud->hosts[host].capacity[c])
            host++;
        if (host == cloud->snapshot->host_count &&
            json_array_append_new(
                warnings, json_sprintf("the policy names %s, and no host has any", named.names[i])))
            return false;
    }
    return true;
}

static bool warn_of_shortfall(const fs_pool *pool, const fs_group_usage *usage, json_t *warnings)
{
    const fs_quantities *named = &usage->terms->guarantee;
    for (size_t i = 0; i < named->count; i++) {
        size_t c = named->items[i].class;
        if (usage->guarantee[c] < usage->promised[c] &&
            json_array_append_new(warnings, json_sprintf("%s's guarantee of %" PRId64
                                                         " %s in %s has shrunk to %" PRId64,
                                                         usage->group->name, usage->promised[c],
                                                         named->items[i].name, pool->policy->name,
                                                         usage->guarantee[c])))
            return false;
    }
    return true;
}

bool fs_warnings_write(const fs_cloud *cloud, json_t *warnings)
{
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++)
        for (size_t g = 0; pool->policy->has_guarantees && g < cloud->owners.group_count; g++)
            if (pool->usages[g] && !warn_of_shortfall(pool, pool->usages[g], warnings))
                return false;
    return warn_of_empty_aggregates(cloud, warnings) &&
           warn_of_hosts_in_two_pools(cloud, warnings) && warn_of_missing_classes(cloud, warnings);
}

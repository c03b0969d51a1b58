#include "hosts.h"

#include "pack.h"

/* The hosts to look at. Those of a request's own set may be in other pools. */
static const fs_host_set *candidates(const fs_pool *pool, const fs_job *job)
{
    return job->request->hosts ? job->request->hosts : &pool->own;
}

bool fs_hosts_any(const fs_pool *pool, const fs_job *job)
{
    const fs_host_set *set = candidates(pool, job);
    for (size_t i = 0; i < set->count; i++)
        if (pool->all_hosts[set->hosts[i]].pool == pool)
            return true;
    return false;
}

int64_t fs_host_slots(const fs_host *host, const fs_job *job, fs_when when)
{
    const fs_amounts *resources = &job->request->claim.resources;
    int64_t slots = job->request->count;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        int64_t room = host->capacity[need->class] - (when == FS_NOW ? host->used[need->class] : 0);
        if (need->value > room || need->value > host->max_unit[need->class])
            return 0;
        if (need->value * slots > room)
            slots = room / need->value;
    }
    return when == FS_EVER || host->facts->up ? slots : 0;
}

/* The servers of a job are all alike, so counting slots is exact. */
bool fs_hosts_fit(const fs_pool *pool, const fs_job *job, fs_when when)
{
    const fs_host_set *set = candidates(pool, job);
    int64_t missing = job->request->count;
    for (size_t i = 0; i < set->count && missing > 0; i++) {
        const fs_host *host = &pool->all_hosts[set->hosts[i]];
        if (host->pool == pool)
            missing -= fs_host_slots(host, job, when);
    }
    return missing <= 0;
}

/* Of equal hosts, the first by name. */
static fs_host *best_host(const fs_cloud *cloud, const fs_pool *pool, const fs_job *job)
{
    fs_demand demand;
    fs_demand_init(&demand, cloud->snapshot->class_count, &job->request->claim.resources,
                   pool->capacity, pool->used);
    const fs_host_set *set = candidates(pool, job);
    fs_host *best = NULL;
    fs_fit best_fit = {0};
    for (size_t i = 0; i < set->count; i++) {
        fs_host *host = &pool->all_hosts[set->hosts[i]];
        if (host->pool != pool || !fs_host_slots(host, job, FS_NOW))
            continue;
        fs_fit fit = fs_fit_of(&demand, host->capacity, host->used, host->occupied);
        if (!best || fs_fit_compare(&fit, &best_fit) < 0) {
            best = host;
            best_fit = fit;
        }
    }
    return best;
}

bool fs_hosts_place(fs_cloud *cloud, fs_pool *pool, fs_job *job)
{
    const fs_amounts *resources = &job->request->claim.resources;
    job->placed = FS_NEW(cloud->arena, fs_host *, (size_t)job->request->count);
    if (!job->placed)
        return false;
    job->pool = pool;
    for (int64_t i = 0; i < job->request->count; i++) {
        fs_host *host = best_host(cloud, pool, job);
        job->placed[i] = host;
        host->occupied = true;
        fs_amounts_add(resources, 1, host->used);
        fs_pool_charge(pool, job->group, resources, 1, true);
    }
    return true;
}

#include "hosts/place.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/server_groups.h"
#include "hosts/index.h"

bool fs_hosts_any(fs_pool *pool, const fs_job *job)
{
    const fs_shape *shape = job->request->hosts ? fs_shape_of(pool, job) : NULL;
    const fs_host_set *set = fs_hosts_allowed(pool, job);
    for (size_t i = 0; !shape && i < set->count; i++)
        if (pool->cloud->hosts[set->hosts[i]].pool == pool)
            return true;
    return shape && shape->has_hosts;
}

static int64_t indexed_slots(const fs_pool *pool, const fs_job *job, const fs_shape *shape,
                             fs_when when)
{
    if (when == FS_EVER)
        return shape->ever;
    bool may_use_reserved = when == FS_UNRESERVED || pool->reservation.job == job;
    return shape->now + (may_use_reserved ? shape->reserved : 0);
}

/* The servers of a job are all alike, so counting slots is exact. */
bool fs_hosts_fit(fs_pool *pool, const fs_job *job, fs_when when)
{
    int64_t missing = job->missing;
    const fs_shape *shape = when == FS_OFFERED ? NULL : fs_shape_of(pool, job);
    if (shape && indexed_slots(pool, job, shape, when) < missing)
        return false;
    if (shape && !fs_company_is_strict(job->company))
        return true;
    const fs_host_set *set = fs_hosts_allowed(pool, job);
    fs_company_show(job->company);
    for (size_t i = 0; i < set->count && missing > 0; i++) {
        const fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        if (host->pool == pool)
            missing -= fs_host_slots(host, job, when);
    }
    return missing <= 0;
}

static int64_t expected_members(const fs_job *job)
{
    const fs_company *company = job->company;
    return company && company->size ? FS_MAX(company->size - company->members, job->missing) : 0;
}

/* Of equal hosts, the first by name. */
static fs_host *best_host(fs_pool *pool, const fs_job *job)
{
    bool is_plain = !job->company && pool->reservation.job != job;
    const fs_shape *shape = is_plain ? fs_shape_of(pool, job) : NULL;
    if (shape)
        return shape->best_host;
    fs_appetite appetites[FS_MAX_CLASSES];
    fs_demand demand = {pool->cloud->classes, &job->request->claim.resources, appetites,
                        fs_company_affinity(job->company), .expected = expected_members(job)};
    fs_demand_weigh(&demand, pool->capacity, pool->used);
    fs_company_show(job->company);
    const fs_host_set *set = fs_hosts_allowed(pool, job);
    fs_host *best = NULL;
    fs_fit best_fit = {0};
    for (size_t i = 0; i < set->count; i++) {
        fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        if (host->pool != pool || !fs_host_slots(host, job, FS_NOW))
            continue;
        fs_fit fit = fs_host_fit(host, &demand, job->company);
        if (!best || fs_fit_compare(&fit, &best_fit) < 0) {
            best = host;
            best_fit = fit;
        }
    }
    return best;
}

void fs_host_charge(fs_host *host, const fs_seat *seat, const fs_claim *claim, int64_t times)
{
    host->servers += times;
    fs_amounts_add(&claim->resources, times, host->used);
    fs_pool_charge(host->pool, seat, claim, times, true);
    fs_host_changed(host);
}

static bool move_member(fs_company *company, fs_host *host, int64_t times)
{
    if (!company)
        return true;
    fs_company_shelter(company, -1);
    bool ok = fs_company_add(company, host, times);
    company->is_young = true;
    fs_company_shelter(company, 1);
    return ok;
}

bool fs_host_take(fs_host *host, fs_job *job)
{
    int64_t count = job->request->count;
    if (!job->placed)
        job->placed = FS_NEW(host->pool->cloud->arena, fs_host *, (size_t)count);
    if (!job->placed)
        return false;
    job->pool = host->pool;
    job->placed[count - job->missing--] = host;
    fs_host_charge(host, job->seat, &job->request->claim, 1);
    return move_member(job->company, host, 1);
}

bool fs_hosts_place(fs_pool *pool, fs_job *job)
{
    fs_company_expect(job->company, job->missing);
    while (job->missing)
        if (!fs_host_take(best_host(pool, job), job))
            return false;
    return true;
}

bool fs_hosts_place_on(fs_pool *pool, fs_job *job, const fs_places *places)
{
    for (size_t i = 0; i < places->count; i++)
        if (!fs_host_take(&pool->cloud->hosts[places->hosts[i]], job))
            return false;
    return true;
}

void fs_hosts_unplace(fs_job *job)
{
    for (; job->missing < job->request->count; job->missing++) {
        fs_host *host = job->placed[job->request->count - job->missing - 1];
        fs_host_charge(host, job->seat, &job->request->claim, -1);
        move_member(job->company, host, -1);
    }
}

#include "round/reclaim.h"

#include "cloud/deficit.h"
#include "hosts/room.h"
#include "round/owed.h"

#include <math.h>

const fs_share *fs_share_stuck(const fs_pool *pool, const fs_request_state *request)
{
    double size = fs_request_part(pool, request);
    const fs_share *stuck = NULL;
    for (const fs_share *at = pool->members[request->owner->index].share; at && at->parent;
         at = at->parent) {
        if (fs_share_taken(pool, at, NULL) > at->most + fs_deficit_bonus(at, size) + FS_SAME_PART)
            return NULL;
        if (!stuck && fs_deficit_is_stuck(at, size))
            stuck = at;
    }
    return stuck;
}

static bool has_surplus(const fs_share *share)
{
    return share->deficit < 0 && share->use > share->due;
}

static fs_share *user_of(const fs_run *run)
{
    return run->pool->members[run->owner->index].share;
}

static void survey_host(const fs_host *host)
{
    double total = 0;
    for (const fs_run *run = host->runs; run; run = run->next) {
        double part = fs_part_of(host->pool, &run->spec->resources, 1);
        total += part;
        for (fs_share *at = user_of(run); at && at->parent; at = at->parent)
            at->parent->surplus_on_host += has_surplus(at) ? part : 0;
    }
    for (const fs_run *run = host->runs; run; run = run->next)
        for (fs_share *at = user_of(run); at && at->parent; at = at->parent)
            if (2 * at->parent->surplus_on_host - total > -FS_SAME_PART && has_surplus(at))
                at->parent->surplus_size = fmin(at->parent->surplus_size, at->next_size);
    for (const fs_run *run = host->runs; run; run = run->next)
        for (fs_share *at = user_of(run); at; at = at->parent)
            at->surplus_on_host = 0;
}

void fs_surplus_survey(fs_pool *pool)
{
    for (fs_share *at = pool->share; at;) {
        at->surplus_size = INFINITY;
        fs_share *next = at->first_child;
        for (; at && !next; at = at->parent)
            next = at->next_sibling;
        at = next;
    }
    for (size_t i = 0; i < pool->own.count; i++)
        survey_host(&pool->cloud->hosts[pool->own.hosts[i]]);
}

/* Whether the server is of a sibling that has a surplus, and asks for smaller servers. */
static bool is_surplus(const fs_run *run, const fs_share *stuck)
{
    const fs_share *at = user_of(run);
    while (at && at->parent != stuck->parent)
        at = at->parent;
    return at && has_surplus(at) && at->next_size < stuck->next_size;
}

static bool is_mostly_surplus(const fs_host *host, const fs_share *stuck)
{
    double lead = 0;
    for (const fs_run *run = host->runs; run; run = run->next)
        lead +=
            fs_part_of(host->pool, &run->spec->resources, 1) * (is_surplus(run, stuck) ? 1 : -1);
    return lead > 0;
}

/* The hosts that the request may use and that pass the test, or NULL if there are none. */
static const fs_host_set *select_hosts(fs_pool *pool, const fs_request_state *request,
                                       const fs_share *stuck, const fs_host_set *among)
{
    fs_cloud *cloud = pool->cloud;
    const fs_host_set *allowed = fs_hosts_allowed(pool, request);
    fs_host_set *set = NULL;
    for (size_t i = 0; i < allowed->count; i++) {
        const fs_host *host = &cloud->hosts[allowed->hosts[i]];
        if (host->pool != pool ||
            !(stuck ? is_mostly_surplus(host, stuck) : fs_host_set_has(among, allowed->hosts[i])))
            continue;
        if (!set && (set = FS_NEW(cloud->arena, fs_host_set, 1)))
            set->hosts = FS_NEW(cloud->arena, size_t, among ? among->count : allowed->count - i);
        if (!set || !set->hosts)
            return NULL;
        set->hosts[set->count++] = allowed->hosts[i];
    }
    cloud->effort += (int64_t)allowed->count;
    return set;
}

const fs_host_set *fs_hosts_to_reclaim(fs_pool *pool, const fs_request_state *request,
                                       const fs_share *stuck)
{
    return select_hosts(pool, request, stuck, NULL);
}

const fs_host_set *fs_hosts_still_allowed(fs_pool *pool, const fs_request_state *request,
                                          const fs_host_set *hosts)
{
    return select_hosts(pool, request, NULL, hosts);
}

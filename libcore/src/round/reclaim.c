#include "round/reclaim.h"

#include "cloud/deficit.h"
#include "hosts/room.h"
#include "round/owed.h"

/* The lowest of the user and its groups that is stuck, if none of them is above its share. */
static const fs_share *find_stuck(const fs_pool *pool, const fs_request_state *request)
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

/* Whether the server is of a sibling that has a surplus, and is above its share. */
static bool is_surplus(const fs_run *run, const fs_share *stuck)
{
    const fs_share *at = run->pool->members[run->owner->index].share;
    while (at && at->parent != stuck->parent)
        at = at->parent;
    return at && at->deficit < 0 && at->use > at->due && at->next_size < stuck->next_size;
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

const fs_host_set *fs_hosts_to_reclaim(fs_pool *pool, const fs_request_state *request)
{
    const fs_share *stuck = find_stuck(pool, request);
    return stuck ? select_hosts(pool, request, stuck, NULL) : NULL;
}

const fs_host_set *fs_hosts_still_allowed(fs_pool *pool, const fs_request_state *request,
                                          const fs_host_set *hosts)
{
    return select_hosts(pool, request, NULL, hosts);
}

#include "hosts/place.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/server_groups.h"
#include "hosts/devices.h"
#include "hosts/index.h"

bool fs_hosts_any(fs_pool *pool, const fs_request_state *request)
{
    const fs_shape *shape = request->facts->hosts ? fs_shape_of(pool, request) : NULL;
    const fs_host_set *set = fs_hosts_allowed(pool, request);
    for (size_t i = 0; !shape && i < set->count; i++)
        if (pool->cloud->hosts[set->hosts[i]].pool == pool)
            return true;
    return shape && shape->has_hosts;
}

static int64_t indexed_slots(const fs_pool *pool, const fs_request_state *request,
                             const fs_shape *shape, fs_when when)
{
    if (when == FS_EVER)
        return shape->ever;
    bool may_use_reserved = when == FS_UNRESERVED || pool->reservation.request == request;
    return shape->now + (may_use_reserved ? shape->reserved : 0);
}

/* The servers of a request are all alike, so counting slots is exact. */
bool fs_hosts_fit(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    int64_t missing = request->missing;
    const fs_shape *shape = when == FS_OFFERED ? NULL : fs_shape_of(pool, request);
    if (shape && indexed_slots(pool, request, shape, when) < missing)
        return false;
    if (shape && !fs_server_group_is_strict(request->server_group))
        return true;
    const fs_host_set *set = fs_hosts_allowed(pool, request);
    fs_server_group_load_counts(request->server_group);
    for (size_t i = 0; i < set->count && missing > 0; i++) {
        const fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        if (host->pool == pool)
            missing -= fs_host_slots(host, request, when);
    }
    return missing <= 0;
}

/* NULL unless the index alone tells where the request may go now. */
static const fs_shape *plain_shape(fs_pool *pool, const fs_request_state *request)
{
    bool is_plain = !request->server_group && pool->reservation.request != request;
    return is_plain ? fs_shape_of(pool, request) : NULL;
}

static fs_host *indexed_host(fs_pool *pool, const fs_request_state *request)
{
    const fs_shape *shape = plain_shape(pool, request);
    return shape ? shape->best_host : NULL;
}

/* Most requests take one host without devices, and need no look at the others. */
static bool is_clear_of_devices(fs_pool *pool, const fs_request_state *request)
{
    if (!pool->device_count)
        return true;
    const fs_host *host = request->missing == 1 ? indexed_host(pool, request) : NULL;
    return host && !fs_devices_on(host);
}

bool fs_hosts_spare_devices(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    return is_clear_of_devices(pool, request) ||
           fs_devices_allow(pool, request, when,
                            when == FS_NOW ? plain_shape(pool, request) : NULL);
}

static int64_t expected_members(const fs_request_state *request)
{
    const fs_server_group_state *server_group = request->server_group;
    return server_group && server_group->size
               ? FS_MAX(server_group->size - server_group->members, request->missing)
               : 0;
}

/* Of equal hosts, the first by name. Unless `slots` is NULL, only those that have one left. */
static fs_host *best_host(fs_pool *pool, const fs_request_state *request, const int64_t *slots)
{
    fs_host *indexed = indexed_host(pool, request);
    if (indexed && (!slots || slots[indexed->place]))
        return indexed;
    fs_class_demand per_class[FS_MAX_CLASSES];
    fs_demand demand = {pool->cloud->classes, &request->facts->spec.resources, per_class,
                        fs_server_group_affinity(request->server_group),
                        .expected = expected_members(request)};
    fs_demand_weigh(&demand, pool->capacity, pool->used);
    fs_server_group_load_counts(request->server_group);
    const fs_host_set *set = fs_hosts_allowed(pool, request);
    fs_host *best = NULL;
    fs_fit best_fit = {0};
    for (size_t i = 0; i < set->count; i++) {
        fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        if (host->pool != pool || (slots && !slots[host->place]) ||
            !fs_host_slots(host, request, FS_NOW))
            continue;
        fs_fit fit = fs_host_fit(host, &demand, request->server_group);
        if (!best || fs_fit_compare(&fit, &best_fit) < 0) {
            best = host;
            best_fit = fit;
        }
    }
    return best;
}

void fs_host_charge(fs_host *host, const fs_group_user *owner, const fs_server_spec *spec,
                    int64_t times)
{
    host->servers += times;
    fs_amounts_add(&spec->resources, times, host->used);
    fs_pool_charge(host->pool, owner, spec, times, true);
    fs_host_changed(host);
}

static bool move_member(fs_server_group_state *server_group, fs_host *host, int64_t times)
{
    if (!server_group)
        return true;
    fs_server_group_mark_hosts(server_group, -1);
    bool ok = fs_server_group_add(server_group, host, times);
    server_group->is_young = true;
    fs_server_group_mark_hosts(server_group, 1);
    return ok;
}

bool fs_host_take(fs_host *host, fs_request_state *request)
{
    int64_t count = request->facts->count;
    if (!request->placed)
        request->placed = FS_NEW(host->pool->cloud->arena, fs_host *, (size_t)count);
    if (!request->placed)
        return false;
    request->pool = host->pool;
    request->placed[count - request->missing--] = host;
    fs_host_charge(host, request->owner, &request->facts->spec, 1);
    return move_member(request->server_group, host, 1);
}

bool fs_hosts_place(fs_pool *pool, fs_request_state *request)
{
    fs_server_group_expect(request->server_group, request->missing);
    int64_t *slots =
        is_clear_of_devices(pool, request) ? NULL : fs_devices_slots(pool, request, FS_NOW);
    while (request->missing) {
        fs_host *host = best_host(pool, request, slots);
        if (slots)
            slots[host->place]--;
        if (!fs_host_take(host, request))
            return false;
    }
    return true;
}

bool fs_hosts_place_on(fs_pool *pool, fs_request_state *request, const fs_places *places)
{
    for (size_t i = 0; i < places->count; i++)
        if (!fs_host_take(&pool->cloud->hosts[places->hosts[i]], request))
            return false;
    return true;
}

bool fs_hosts_place_again(fs_request_state *request)
{
    for (int64_t i = 0; i < request->facts->count; i++)
        if (!fs_host_take(request->placed[i], request))
            return false;
    return true;
}

void fs_hosts_unplace(fs_request_state *request)
{
    for (; request->missing < request->facts->count; request->missing++) {
        fs_host *host = request->placed[request->facts->count - request->missing - 1];
        fs_host_charge(host, request->owner, &request->facts->spec, -1);
        move_member(request->server_group, host, -1);
    }
}

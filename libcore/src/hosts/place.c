#include "hosts/place.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/devices.h"
#include "hosts/index.h"

#include <math.h>
#include <stdio.h>

bool fs_hosts_any(fs_pool *pool, const fs_request_state *request)
{
    if (!request->facts->hosts)
        return pool->own.count > 0;
    const fs_candidates *candidates = fs_candidates_of(pool, request->size);
    fs_host_scan scan = fs_scan_begin(pool, request, false);
    return candidates ? candidates->has_hosts : fs_scan_next(&scan) != NULL;
}

bool fs_hosts_have_other_room(fs_pool *pool, const fs_request_state *request, const fs_host *host)
{
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    for (const fs_host *other; (other = fs_scan_next(&scan));)
        if (other != host && fs_host_room(other, &request->facts->spec.resources, FS_NOW))
            return true;
    return false;
}

/* The servers of a request are all alike, so counting slots is exact. */
bool fs_hosts_fit(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    int64_t missing = request->missing;
    bool is_shared = when == FS_EVER || (when == FS_NOW && fs_request_is_ordinary(request));
    fs_candidates *candidates = is_shared ? fs_candidates_of(pool, request->size) : NULL;
    if (candidates) {
        fs_run run = {.end = INFINITY};
        if (when == FS_NOW && pool->host_span_count)
            run = fs_request_run(pool, request);
        bool fits = when == FS_EVER ? fs_candidates_ever_fit(candidates, missing)
                                    : fs_candidates_fit(candidates, &run, missing);
        if (!fits || !fs_server_group_is_strict(request->server_group))
            return fits;
    }
    if (fs_server_group_is_strict(request->server_group))
        fs_server_group_load_counts(request->server_group);
    fs_host_scan scan = fs_scan_begin(pool, request, when < FS_OFFERED);
    for (const fs_host *host; missing > 0 && (host = fs_scan_next(&scan));)
        missing -= fs_host_slots(host, request, when);
    return missing <= 0;
}

static fs_demand demand_of(const fs_pool *pool, const fs_request_state *request,
                           fs_class_demand *per_class)
{
    const fs_server_group_state *server_group = request->server_group;
    fs_demand demand = {pool->cloud->classes, &request->facts->spec.resources, per_class,
                        .affinity = fs_server_group_affinity(server_group)};
    if (server_group && server_group->size)
        demand.expected = FS_MAX(server_group->size - server_group->members, request->missing);
    fs_demand_weigh(&demand, pool->capacity, pool->used);
    return demand;
}

static bool can_take(const fs_host *host, const fs_request_state *request, const int64_t *slots)
{
    return (!slots || slots[host->place]) && fs_host_slots(host, request, FS_NOW);
}

fs_host *fs_hosts_best(fs_pool *pool, const fs_request_state *request, const int64_t *slots)
{
    fs_host *best = NULL;
    if (!request->server_group && fs_index_best_host(pool, request, slots, &best))
        return best;
    fs_class_demand per_class[FS_MAX_CLASSES];
    fs_demand demand = demand_of(pool, request, per_class);
    fs_server_group_load_counts(request->server_group);
    fs_fit best_fit = {0};
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    for (fs_host *host; (host = fs_scan_next(&scan));) {
        if (!can_take(host, request, slots))
            continue;
        fs_fit fit = fs_host_fit(host, &demand, request->server_group);
        if (!best || fs_fit_compare(&fit, &best_fit) < 0) {
            best = host;
            best_fit = fit;
        }
    }
    return best;
}

/* Most requests take one host without devices, and need no look at the others. */
static bool is_clear_of_devices(fs_pool *pool, const fs_request_state *request)
{
    if (!pool->device_count || !fs_devices_restrict(pool, request))
        return true;
    bool is_plain = request->missing == 1 && !request->server_group && request->size;
    const fs_host *host = is_plain ? fs_hosts_best(pool, request, NULL) : NULL;
    return host && !fs_devices_on(host);
}

bool fs_hosts_spare_devices(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    return is_clear_of_devices(pool, request) || fs_devices_allow(pool, request, when);
}

static void charge(const fs_request_state *request, int64_t number, int64_t times)
{
    fs_run run = fs_request_placed_run(request, number);
    fs_run_charge(&run, times);
}

bool fs_host_take(fs_host *host, fs_request_state *request)
{
    int64_t count = request->facts->count;
    if (!request->placed)
        request->placed = FS_NEW(host->pool->cloud->arena, fs_host *, (size_t)count);
    if (!request->placed)
        return false;
    request->pool = host->pool;
    request->placed[count - request->missing] = host;
    charge(request, count - request->missing--, 1);
    return fs_server_group_join(request->server_group, host);
}

/* For a request that has been found to fit, and does not. The caller's process must survive. */
static bool report_misfit(const fs_pool *pool, const fs_request_state *request)
{
    fs_arena *arena = pool->cloud->arena;
    arena->failed = true;
    arena->error->kind = FS_ERROR_INPUT;
    snprintf(arena->error->text, sizeof arena->error->text,
             "request %s: no host has the room that was counted, which is a fault in libcore",
             request->facts->spec.id);
    return false;
}

typedef struct {
    const fs_request_state *request;
    const int64_t *slots;
    fs_demand demand;
    fs_arena scratch;
    fs_heap hosts; /* that can take another server, the best first */
} ranking;

static bool offer_host(ranking *it, fs_host *host)
{
    if (!can_take(host, it->request, it->slots))
        return true;
    fs_fit fit = fs_host_fit(host, &it->demand, it->request->server_group);
    double key = ldexp((double)fit.by_members, FS_SCORE_BITS) + (double)fit.score;
    return fs_heap_push(&it->hosts, (fs_heap_entry){key, host->place, host, NULL}, &it->scratch);
}

/* Members that keep apart change only the score of the host that they take. */
static bool spread(fs_pool *pool, fs_request_state *request, int64_t *slots)
{
    fs_class_demand per_class[FS_MAX_CLASSES];
    ranking it = {request, slots, demand_of(pool, request, per_class),
                  .scratch = fs_scratch_open(pool->cloud->arena)};
    fs_server_group_load_counts(request->server_group);
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    bool ok = true;
    for (fs_host *host; ok && (host = fs_scan_next(&scan));)
        ok = offer_host(&it, host);
    while (ok && request->missing && it.hosts.count) {
        fs_host *host = fs_heap_take(&it.hosts, 0).item;
        if (slots)
            slots[host->place]--;
        ok = fs_host_take(host, request) && offer_host(&it, host);
    }
    fs_scratch_close(&it.scratch, pool->cloud->arena);
    return ok && (!request->missing || report_misfit(pool, request));
}

static bool place(fs_pool *pool, fs_request_state *request)
{
    fs_server_group_expect(request->server_group, request->missing);
    int64_t *slots =
        is_clear_of_devices(pool, request) ? NULL : fs_devices_slots(pool, request, FS_NOW);
    int affinity = fs_server_group_affinity(request->server_group);
    if (affinity < 0 && request->missing > 1)
        return spread(pool, request, slots);
    for (fs_host *host = NULL; request->missing;) {
        if (!host || affinity <= 0 || !can_take(host, request, slots))
            host = fs_hosts_best(pool, request, slots);
        if (!host)
            return report_misfit(pool, request);
        if (slots)
            slots[host->place]--;
        if (!fs_host_take(host, request))
            return false;
    }
    return true;
}

/* An exempt request takes reserved room only if there is no other. */
bool fs_hosts_place(fs_pool *pool, fs_request_state *request)
{
    if (request->rooms)
        return fs_hosts_place_again(request);
    if (request->is_exempt) {
        request->takes_reserved = false;
        request->takes_reserved =
            !fs_hosts_fit(pool, request, FS_NOW) || !fs_hosts_spare_devices(pool, request, FS_NOW);
    }
    bool ok = place(pool, request);
    request->takes_reserved = request->is_exempt;
    return ok;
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

void fs_host_give_back(fs_request_state *request)
{
    int64_t number = request->facts->count - ++request->missing;
    charge(request, number, -1);
    fs_server_group_move(request->server_group, request->placed[number], -1);
}

void fs_hosts_unplace(fs_request_state *request)
{
    while (request->missing < request->facts->count)
        fs_host_give_back(request);
}

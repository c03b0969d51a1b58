#include "round/kept.h"

#include "cloud/charge.h"
#include "cloud/guarantee.h"
#include "cloud/preemptible.h"
#include "cloud/runs.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/devices.h"
#include "hosts/span_totals.h"
#include "round/entitlement.h"
#include "round/started.h"
#include "round/victims.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

fs_kept *fs_kept_of(fs_round *round, fs_pool *pool)
{
    if (!round->kept)
        round->kept = FS_NEW(round->arena, fs_kept, round->cloud->policy->pool_count);
    fs_kept *kept = round->kept ? &round->kept[pool->index] : NULL;
    if (!kept || kept->pool)
        return kept;
    size_t most = round->is_first ? round->cloud->snapshot->request_count
                                  : round->queues->lines.request_count;
    *kept =
        (fs_kept){round, pool, 0, FS_NEW(round->arena, fs_request_state *, most),
                  .scratch = FS_NEW(round->arena, fs_preemptible *, 3 * pool->preemptible_count)};
    return kept->requests && kept->scratch ? kept : NULL;
}

/* For a request that is not counted in the pool. Room that has been promised, which is what
 * FS_UNRESERVED stands for here, comes before all that has been held in the total since. */
static bool totals_admit(const fs_request_state *request, fs_when when)
{
    return !fs_admit_totals(request->pool, request).cause &&
           (when == FS_UNRESERVED || !fs_admit_beside_spans(request->pool, request));
}

/* `slots` is from fs_devices_slots(). With NULL, guaranteed devices do not count. */
static bool try_hosts(fs_request_state *request, fs_when when, int64_t *slots)
{
    bool fits = totals_admit(request, when);
    for (int64_t i = 0; fits && i < request->facts->count; i++) {
        fs_host *host = request->placed[i];
        fs_server_group_load_counts(request->server_group);
        fits = (!slots || slots[host->place]-- > 0) && fs_host_slots(host, request, when) &&
               fs_host_take(host, request);
    }
    if (!fits)
        fs_hosts_unplace(request);
    return fits;
}

static bool try_beside_devices(fs_request_state *request, fs_when when)
{
    return try_hosts(request, when, fs_devices_slots(request->pool, request, when));
}

bool fs_kept_try_hosts(fs_request_state *request)
{
    return try_beside_devices(request, FS_UNRESERVED);
}

bool fs_kept_try_room(fs_request_state *request)
{
    return try_hosts(request, FS_UNRESERVED, NULL);
}

bool fs_kept_try_anywhere(fs_pool *pool, fs_request_state *request)
{
    return !fs_admit_pool(pool, request, FS_NOW).cause && fs_hosts_place(pool, request);
}

void fs_kept_set_victims_taken(const fs_kept *kept, bool taken)
{
    for (size_t i = 0; i < kept->count; i++)
        for (fs_preemptible *it = kept->requests[i]->victims; it; it = it->next_victim)
            fs_preemptible_set_taken(it, taken);
}

void fs_kept_unplace(const fs_kept *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        fs_hosts_unplace(kept->requests[i]);
}

void fs_kept_place(const fs_kept *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        fs_hosts_place_again(kept->requests[i]);
}

void fs_kept_unplace_and_recount(const fs_kept *kept)
{
    fs_kept_unplace(kept);
    for (size_t i = 0; i < kept->count; i++)
        for (int64_t n = 0; n < kept->requests[i]->facts->count; n++)
            fs_host_recount(kept->requests[i]->placed[n]);
    fs_totals_recount_all(kept->pool);
}

static bool meets_every_span(const fs_request_state *request)
{
    fs_run run = fs_request_run(request->pool, request);
    const fs_span *span = request->pool->spans;
    while (span && fs_span_meets(span, &run))
        span = span->next;
    return !span;
}

/* A request that outlasts the beginning of every span is counted as its servers will be. */
void fs_kept_recount(const fs_kept *kept)
{
    if (!kept->pool->spans || !kept->pool->is_tight)
        return;
    for (size_t i = 0; i < kept->count; i++)
        if (!meets_every_span(kept->requests[i]))
            fs_hosts_unplace(kept->requests[i]);
    fs_totals_recount_all(kept->pool);
    for (size_t i = 0; i < kept->count; i++)
        if (kept->requests[i]->missing)
            fs_hosts_place_again(kept->requests[i]);
}

void fs_kept_shorten_ends(fs_kept *kept)
{
    const fs_cloud *cloud = kept->pool->cloud;
    double *end = kept->term_ends =
        FS_NEW(kept->round->arena, double, kept->pool->preemptible_count);
    for (size_t i = 0; end && i < kept->count; i++)
        for (fs_preemptible *it = kept->requests[i]->victims; it; it = it->next_victim) {
            *end++ = it->run->end;
            fs_run_move_end(it->run, fmin(it->run->end, cloud->now + fs_end_lag(cloud, true)));
        }
}

void fs_kept_restore_ends(fs_kept *kept)
{
    const double *end = kept->term_ends;
    for (size_t i = 0; end && i < kept->count; i++)
        for (fs_preemptible *it = kept->requests[i]->victims; it; it = it->next_victim)
            fs_run_move_end(it->run, *end++);
    kept->term_ends = NULL;
}

static bool totals_allow(const fs_request_state *request, fs_when when)
{
    const fs_request *facts = request->facts;
    fs_run run = fs_request_run(request->pool, request);
    fs_pool_charge(&run, -facts->count);
    bool allow = totals_admit(request, when);
    fs_pool_charge(&run, facts->count);
    return allow;
}

static bool is_on(const fs_request_state *request, const fs_host *host)
{
    for (int64_t i = 0; i < request->facts->count; i++)
        if (request->placed[i] == host)
            return true;
    return false;
}

/* Lifts the requests off a host, and lists them in `moved` and their hosts in `saved`. */
static void lift_from(const fs_kept *kept, const fs_host *host, fs_kept *moved, fs_host **saved)
{
    moved->count = 0;
    for (size_t i = 0; i < kept->count; i++) {
        fs_request_state *request = kept->requests[i];
        if (!is_on(request, host))
            continue;
        moved->requests[moved->count++] = request;
        memcpy(saved, request->placed, (size_t)request->facts->count * sizeof *saved);
        saved += request->facts->count;
        fs_hosts_unplace(request);
    }
}

static void move_back(const fs_kept *moved, fs_host **saved)
{
    fs_kept_unplace(moved);
    for (size_t i = 0; i < moved->count; i++) {
        fs_request_state *request = moved->requests[i];
        memcpy(request->placed, saved, (size_t)request->facts->count * sizeof *saved);
        saved += request->facts->count;
    }
    fs_kept_place(moved);
}

/* Returns the index of a request that has no room, or the count if all have room. */
static size_t place_in_order(const fs_kept *moved)
{
    for (size_t i = 0; i < moved->count; i++)
        if (moved->requests[i]->missing)
            try_beside_devices(moved->requests[i], FS_NOW);
    for (size_t i = 0; i < moved->count; i++)
        if (moved->requests[i]->missing && !fs_kept_try_anywhere(moved->pool, moved->requests[i]))
            return i;
    return moved->count;
}

/* A request that can go nowhere else may have lost its hosts to one that can, so it gets a second
 * try in which it comes first. */
static bool find_room_for(const fs_kept *moved, fs_host **saved)
{
    size_t misfit = place_in_order(moved);
    if (misfit == moved->count || misfit == 0)
        return misfit == moved->count;
    move_back(moved, saved);
    fs_kept_unplace(moved);
    if (!try_beside_devices(moved->requests[misfit], FS_NOW))
        return false;
    return place_in_order(moved) == moved->count;
}

/* Guaranteed devices depend on all hosts, so only then are the hosts tried again. */
static fs_request_state *find_misfit(const fs_kept *kept)
{
    for (size_t i = 0; i < kept->count; i++) {
        fs_request_state *request = kept->requests[i];
        if (request->missing)
            continue;
        if (!totals_allow(request, FS_UNRESERVED))
            return request;
        if (!kept->pool->device_count)
            continue;
        fs_hosts_unplace(request);
        if (!fs_kept_try_hosts(request)) {
            fs_hosts_place_again(request);
            return request;
        }
    }
    return NULL;
}

bool fs_kept_all_fit(const fs_kept *kept)
{
    return !find_misfit(kept);
}

/* Whether some guarantee would be idle again without this request, which is placed. */
static bool uses_a_guarantee(const fs_request_state *request)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    const fs_group_usage *leaf = request->pool->usages[request->owner->group];
    for (const fs_amount *it = resources->items; it < resources->items + resources->count; it++) {
        int64_t less = -it->value * request->facts->count;
        if (fs_committed_growth(leaf, NULL, FS_UNLENT, it->class, less) != less)
            return true;
    }
    return false;
}

/* A cancellation frees room, which harms no other request. But it may leave a guarantee idle, and
 * then more cores are kept beside devices. Trying every set of cancellations would take too long,
 * so this tries each alone and then all in turn. */
fs_request_state *fs_kept_find_dependent(const fs_kept *kept)
{
    fs_request_state *dependent = NULL;
    for (int stay_cancelled = 0; stay_cancelled < 2 && kept->pool->device_count; stay_cancelled++)
        for (size_t i = 0; !dependent && i < kept->count && kept->round->effort > 0; i++) {
            fs_request_state *request = kept->requests[i];
            if (!uses_a_guarantee(request))
                continue;
            fs_hosts_unplace(request);
            kept->round->effort -=
                (int64_t)(kept->count * kept->pool->own.count / FS_HOSTS_PER_EFFORT);
            dependent = find_misfit(kept);
            if (!stay_cancelled)
                fs_hosts_place_again(request);
        }
    for (size_t i = 0; i < kept->count; i++)
        if (kept->requests[i]->missing)
            fs_hosts_place_again(kept->requests[i]);
    return dependent;
}

fs_request_state *fs_kept_find_unfair(const fs_kept *kept)
{
    for (size_t i = kept->count; i-- > 0;) {
        fs_request_state *request = kept->requests[i];
        if (!request->victims)
            continue;
        fs_hosts_unplace(request);
        fs_preemptible *victim = request->victims;
        for (; victim && fs_entitlement_holds(request, victim); victim = victim->next_victim)
            kept->round->effort--;
        fs_hosts_place_again(request);
        if (victim)
            return request;
    }
    return NULL;
}

/* A quick answer for a large multi-create: no other request is on the host, the host is too full,
 * and no other host has room. */
static bool is_stuck(const fs_kept *kept, const fs_host *host)
{
    const fs_request_state *only = NULL;
    for (size_t i = 0; i < kept->count; i++)
        if (is_on(kept->requests[i], host)) {
            if (only)
                return false;
            only = kept->requests[i];
        }
    bool is_too_full = false;
    for (size_t i = 0; only && i < only->facts->spec.resources.count; i++) {
        size_t c = only->facts->spec.resources.items[i].class;
        is_too_full |= host->used[c] > host->capacity[c];
    }
    return is_too_full && !fs_hosts_have_other_room(kept->pool, only, host);
}

/* A span without a date gains just what the victim frees today, unless it is on the same host. */
static bool needs_recount(const fs_preemptible *victim)
{
    const fs_span *span = victim->host->pool->spans;
    while (span && span->has_no_date)
        span = span->next;
    return span || victim->host->host_spans;
}

/* No victim is spared at the cost of a reservation. */
static bool try_to_spare(const fs_kept *kept, fs_preemptible *victim, fs_kept *moved,
                         fs_host **saved)
{
    fs_preemptible_set_taken(victim, false);
    bool may_stay =
        totals_allow(victim->leaving_for, FS_UNRESERVED) && !is_stuck(kept, victim->host);
    bool recounts = may_stay && needs_recount(victim);
    if (recounts)
        fs_kept_recount(kept);
    if (may_stay && totals_allow(victim->leaving_for, FS_NOW)) {
        lift_from(kept, victim->host, moved, saved);
        if (find_room_for(moved, saved) && fs_kept_all_fit(kept)) {
            fs_preemptible_unassign(victim);
            fs_kept_recount(kept);
            return true;
        }
        move_back(moved, saved);
    }
    fs_preemptible_set_taken(victim, true);
    if (recounts)
        fs_kept_recount(kept);
    return false;
}

void fs_kept_spare_victims(const fs_kept *kept)
{
    fs_preemptible **victims = kept->scratch;
    size_t count = 0;
    size_t servers = 0;
    for (size_t i = 0; i < kept->count; i++) {
        servers += (size_t)kept->requests[i]->facts->count;
        for (fs_preemptible *it = kept->requests[i]->victims; it; it = it->next_victim)
            victims[count++] = it;
    }
    qsort(victims, count, sizeof *victims, fs_victims_compare_to_spare);
    fs_kept moved = {.pool = kept->pool,
                     .requests = FS_NEW(kept->round->arena, fs_request_state *, kept->count)};
    fs_host **saved = FS_NEW(kept->round->arena, fs_host *, servers);
    fs_kept_recount(kept);
    for (bool again = moved.requests && saved; again;) {
        again = false;
        for (size_t i = 0; i < count && !kept->pool->cloud->arena->failed; i++)
            if (victims[i]->leaving_for && try_to_spare(kept, victims[i], &moved, saved)) {
                kept->round->max_victims += !victims[i]->was_named;
                again = true;
            }
    }
}

bool fs_kept_has_victims(const fs_kept *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        if (kept->requests[i]->victims)
            return true;
    return false;
}

void fs_kept_drop(fs_kept *kept, const fs_request_state *request)
{
    size_t i = 0;
    while (kept->requests[i] != request)
        i++;
    memmove(&kept->requests[i], &kept->requests[i + 1],
            (--kept->count - i) * sizeof *kept->requests);
}

void fs_kept_started(fs_kept *kept, fs_request_state *request)
{
    fs_started(kept->round, request);
    fs_kept_drop(kept, request);
}

/* While victims remain, a request may fit today only by taking reserved room. */
void fs_kept_start_ready(fs_kept *kept)
{
    fs_when when = fs_kept_has_victims(kept) ? FS_NOW : FS_UNRESERVED;
    for (size_t i = 0; i < kept->count;)
        if (!kept->requests[i]->victims && try_beside_devices(kept->requests[i], when))
            fs_kept_started(kept, kept->requests[i]);
        else
            i++;
}

/* With both victims and requests counted, starts each request that has no victims and has room on
 * other hosts. */
static void start_elsewhere(fs_kept *kept)
{
    for (size_t i = 0; i < kept->count;) {
        fs_request_state *request = kept->requests[i];
        fs_hosts_unplace(request);
        if (!request->victims && fs_kept_try_anywhere(kept->pool, request)) {
            fs_kept_started(kept, request);
        } else {
            fs_hosts_place_again(request);
            i++;
        }
    }
}

bool fs_kept_start_any(fs_kept *kept)
{
    size_t before = kept->count;
    fs_kept_set_victims_taken(kept, false);
    fs_kept_unplace_and_recount(kept);
    fs_kept_start_ready(kept);
    fs_kept_place(kept);
    start_elsewhere(kept);
    return kept->count < before;
}

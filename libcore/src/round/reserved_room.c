/* Where a reservation's date and hosts are found. A lack of memory shows in the cloud's arena. */
#include "round/reserved_room.h"

#include "base/caches.h"
#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"
#include "hosts/devices.h"
#include "hosts/place.h"
#include "hosts/soonest.h"
#include "hosts/span_totals.h"

#include <math.h>

/* With more hosts than this that have gained room, it is as quick to search them all. */
#define FEW_GAINS 32

/* The hosts and the total may have room at different times. This bounds the search for a time
 * that suits both. */
#define MAX_TRIES 32
#define HOUR 3600.0

static fs_wish wish_for(fs_pool *pool, const fs_request_state *request)
{
    const int64_t *allowed = fs_devices_slots(pool, request, FS_EVER);
    fs_server_group_load_counts(request->server_group);
    fs_run run = fs_request_run(pool, request);
    return (fs_wish){pool,
                     {&request->facts->spec.resources, .gone = FS_ENDED_GONE},
                     run.end - pool->cloud->now,
                     request->facts->count,
                     request,
                     allowed,
                     fs_hosts_allowed(pool, request),
                     run.yields};
}

static fs_wish wish_of(const fs_reservation *reservation)
{
    fs_wish wish = wish_for(reservation->span.pool, reservation->request);
    wish.room.span = &reservation->span;
    wish.hosts = reservation->only ? reservation->only : wish.hosts;
    return wish;
}

static bool may_use(const fs_wish *wish, const fs_host *host)
{
    const fs_pool *pool = wish->pool;
    return wish->hosts == &pool->own
               ? host->pool == pool
               : fs_host_set_has(wish->hosts, (size_t)(host - pool->cloud->hosts));
}

static int64_t hold(fs_span *span, fs_host *host, int64_t slots, int64_t missing)
{
    int64_t servers = FS_MIN(slots, missing);
    if (servers > 0)
        fs_span_hold(span, host, servers);
    return missing - FS_MAX(servers, 0);
}

/* Stores how many servers each of the wish's hosts is to hold. Room that is free already is taken
 * last, because others can use it. */
static void share_out(const fs_wish *wish, double time, int64_t *servers)
{
    int64_t missing = wish->count;
    for (int takes_free = 0; takes_free < 2; takes_free++)
        for (size_t i = 0; i < wish->hosts->count && missing > 0; i++) {
            const fs_host *host = &wish->pool->cloud->hosts[wish->hosts->hosts[i]];
            int64_t slots = fs_wish_slots(wish, host, time, FS_ENDED_GONE) - servers[i];
            if (slots && !takes_free)
                slots -= fs_wish_slots(wish, host, time, FS_NONE_GONE);
            servers[i] += FS_MIN(slots, missing);
            missing -= FS_MIN(slots, missing);
        }
}

static bool holds_already(const fs_span *span, const fs_wish *wish, const int64_t *servers)
{
    for (size_t i = 0; i < wish->hosts->count; i++) {
        const fs_host_span *held =
            servers[i] ? fs_host_span_of(span, &span->cloud->hosts[wish->hosts->hosts[i]]) : NULL;
        if (servers[i] != (held ? held->servers : 0))
            return false;
    }
    return true;
}

/* Returns whether the span's hosts have changed. */
static bool hold_at(fs_span *span, const fs_wish *wish, double time)
{
    fs_cloud *cloud = span->cloud;
    fs_arena scratch = fs_scratch_open(cloud->arena);
    int64_t *servers = FS_NEW(&scratch, int64_t, wish->hosts->count);
    if (servers)
        share_out(wish, time, servers);
    bool moves = servers && !holds_already(span, wish, servers);
    if (moves)
        fs_span_let_go(span);
    for (size_t i = 0; moves && i < wish->hosts->count; i++)
        if (servers[i])
            fs_span_hold(span, &cloud->hosts[wish->hosts->hosts[i]], servers[i]);
    fs_scratch_close(&scratch, cloud->arena);
    return moves;
}

/* The last date that a reservation may have. A user can choose an end that is years away, and room
 * must not wait for that. So the date is within a month, or within a week for a multi-create, whose
 * room stands idle meanwhile. A policy with longer terms moves this as far. */
static double horizon_of(const fs_wish *wish)
{
    const fs_pool *pool = wish->pool;
    double days = wish->count > 1 ? 7 : 31;
    return pool->cloud->now + fs_end_lag(pool->cloud, true) +
           fmax(days * FS_DAY, (double)pool->policy->longest_term);
}

/* The wish within what the guaranteed devices allow at that time. */
static fs_wish beside_devices(fs_wish wish, double time)
{
    wish.allowed = fs_devices_slots_at(wish.pool, wish.request, time);
    return wish;
}

static bool spares_devices(const fs_wish *wish, double time)
{
    fs_wish then = beside_devices(*wish, time);
    return !then.allowed || fs_wish_soonest(&then, time, time) == time;
}

/* The first time at which the hosts and the total have room, beside the guaranteed devices. */
static double soonest(const fs_reservation *reservation, const fs_wish *wish, double from,
                      double latest)
{
    for (int tries = 0; !isinf(from) && tries < MAX_TRIES; tries++) {
        double on_hosts = fs_wish_soonest(wish, from, fmin(latest, horizon_of(wish)));
        if (isinf(on_hosts))
            break;
        from = on_hosts == from ? from : fs_total_soonest(reservation, on_hosts, wish->length);
        if (from != on_hosts)
            continue;
        if (spares_devices(wish, from))
            return from;
        from = fs_total_soonest(reservation, fs_devices_next_end(wish->pool, from), wish->length);
    }
    return INFINITY;
}

/* Narrows the wish to the hosts that have gained room since the reservation was planned, if those
 * are known. No other host can have become sooner. */
static void narrow(const fs_reservation *reservation, fs_wish *wish, fs_host_set *gained)
{
    const fs_pool *pool = reservation->span.pool;
    if (!reservation->is_planned ||
        pool->gains.count - reservation->gains > FS_MIN(pool->own.count, FEW_GAINS))
        return;
    for (size_t gain = reservation->gains; gain < pool->gains.count; gain++) {
        size_t host = pool->own.hosts[pool->gains.places[gain % pool->own.count]];
        size_t slot = gained->count;
        if (fs_host_set_has(gained, host) || !may_use(wish, &pool->cloud->hosts[host]))
            continue;
        for (gained->count++; slot > 0 && gained->hosts[slot - 1] > host; slot--)
            gained->hosts[slot] = gained->hosts[slot - 1];
        gained->hosts[slot] = host;
    }
    wish->hosts = gained;
}

/* Where a reservation can go, and when. */
typedef struct {
    double time;
    bool stays;        /* on the host that it has */
    fs_host_set among; /* or else it takes the first of these that have room then */
    size_t few[FEW_GAINS];
} finding;

static bool is_home_unchanged(const fs_reservation *reservation)
{
    const fs_span *span = &reservation->span;
    return reservation->is_planned && span->host_spans && !span->has_no_date &&
           span->host_spans->host->version == reservation->home_version;
}

/* One server stays on its host unless another is strictly sooner. */
static void find_for_one(const fs_reservation *reservation, fs_wish wish, double from,
                         finding *found)
{
    const fs_span *span = &reservation->span;
    size_t own = (size_t)(span->host_spans->host - span->cloud->hosts);
    fs_wish at_home = wish;
    at_home.hosts = &(fs_host_set){.count = may_use(&wish, span->host_spans->host), .hosts = &own};
    double time = is_home_unchanged(reservation) && !span->pool->is_tight && span->from > from
                      ? span->from
                      : soonest(reservation, &at_home, from, INFINITY);
    fs_host_set gained = {.hosts = found->few};
    if (time <= reservation->planned_for && !wish.room.overtakes)
        narrow(reservation, &wish, &gained);
    double sooner = time > from && wish.hosts->count
                        ? soonest(reservation, &wish, from, nextafter(time, 0))
                        : INFINITY;
    found->time = fmin(time, sooner);
    found->stays = time <= sooner;
    found->among = *wish.hosts;
}

/* Nothing is sooner than a host that has room for one server now. */
static bool find_free_host(const fs_span *span, fs_wish at_once, finding *found)
{
    const fs_wish *wish = &at_once;
    double now = span->cloud->now;
    const fs_host *host = span->host_spans ? span->host_spans->host : NULL;
    fs_host_scan scan = fs_scan_begin(span->pool, wish->request, true);
    bool stays = host && fs_host_room(host, span->size, FS_NOW) && may_use(wish, host) &&
                 fs_wish_slots(wish, host, now, FS_NONE_GONE);
    while (!stays && (host = fs_scan_next(&scan)) &&
           !(may_use(wish, host) && fs_wish_slots(wish, host, now, FS_NONE_GONE)))
        continue;
    if (!host)
        return false;
    found->time = now;
    found->stays = stays;
    found->few[0] = (size_t)(host - span->cloud->hosts);
    found->among = (fs_host_set){.count = 1, .hosts = found->few};
    return true;
}

static void find(const fs_reservation *reservation, const fs_wish *wish, double earliest,
                 finding *found)
{
    fs_pool *pool = wish->pool;
    found->time = INFINITY;
    found->stays = false;
    found->among = *wish->hosts;
    if (wish->count == 1 && earliest == pool->cloud->now &&
        find_free_host(&reservation->span, beside_devices(*wish, earliest), found))
        return;
    /* With no end in the pool, its date may still follow from the term of another reservation. */
    if (!fs_pool_has_dates(pool) && isinf(fs_reservation_date(reservation)) &&
        (wish->count == 1 || !fs_hosts_fit(pool, wish->request, FS_NOW)))
        return;
    if (wish->count == 1 && reservation->span.host_spans)
        find_for_one(reservation, *wish, earliest, found);
    else
        found->time = soonest(reservation, wish, earliest, INFINITY);
}

static bool has_room_for(const fs_reservation *reservation, const fs_wish *wish, double time)
{
    return fs_wish_soonest(wish, time, time) == time &&
           fs_total_soonest(reservation, time, wish->length) == time;
}

/* Where repeating windows leave no gap for its whole term, it takes the first gap for its least
 * term, and as much of that gap as there is, to the hour. */
static bool find_shorter(fs_reservation *reservation, fs_wish *wish, finding *found)
{
    fs_pool *pool = wish->pool;
    int64_t least =
        pool->cloud->booking_count ? fs_request_least_term(pool, reservation->request) : 0;
    if (!least)
        return false;
    double step = fmin(wish->length, FS_WEEK);
    wish->length = (double)least + fs_end_lag(pool->cloud, wish->yields);
    reservation->is_planned = false;
    find(reservation, wish, fs_total_soonest(reservation, pool->cloud->now, wish->length), found);
    fs_wish longer = *wish;
    longer.hosts = &found->among;
    for (int64_t hours = (int64_t)((step - wish->length) / HOUR);
         hours > 0 && !isinf(found->time);) {
        int64_t half = (hours + 1) / 2;
        longer.length = wish->length + (double)half * HOUR;
        bool fits = has_room_for(reservation, &longer, found->time);
        wish->length = fits ? longer.length : wish->length;
        hours = fits ? hours - half : half - 1;
    }
    found->stays = false;
    return true;
}

static void move_to(fs_span *span, fs_wish wish, const finding *found)
{
    bool has_new_times =
        span->has_no_date || span->from != found->time || span->until != found->time + wish.length;
    wish.hosts = &found->among;
    bool has_new_hosts = !found->stays && hold_at(span, &wish, found->time);
    if (!has_new_hosts && !has_new_times)
        return;
    for (fs_host_span *it = span->host_spans; it; it = it->next_of_span) {
        fs_host_changed(it->host, !has_new_hosts);
        for (size_t i = 0; i < span->size->count; i++)
            it->held[i] = it->servers * span->size->items[i].value;
    }
    span->from = found->time;
    span->until = found->time + wish.length;
    span->has_no_date = false;
    fs_span_recount(span);
}

/* A reservation leaves the later ones their room as long as it can keep its own date. If it cannot,
 * or has just been put before them, it goes first, and they move when their turn comes. */
bool fs_reserve_soonest(fs_reservation *reservation)
{
    fs_span *span = &reservation->span;
    fs_pool *pool = span->pool;
    fs_wish wish = wish_of(reservation);
    double earliest = fs_total_soonest(reservation, pool->cloud->now, wish.length);
    double date = span->host_spans ? fmax(span->from, pool->cloud->now) : -INFINITY;
    finding found;
    find(reservation, &wish, earliest, &found);
    wish.room.overtakes = span->next && !span->has_no_date && found.time > date;
    if (wish.room.overtakes)
        find(reservation, &wish, earliest, &found);
    bool is_shortened = isinf(found.time) && find_shorter(reservation, &wish, &found);
    for (fs_host_span *it = span->host_spans; it; it = it->next_of_span)
        if (wish.count > 1 || !is_home_unchanged(reservation))
            fs_host_span_recount(it);
    if (!isinf(found.time))
        move_to(span, beside_devices(wish, found.time), &found);
    /* If the total has set the time, any host may be next. */
    reservation->is_planned = FS_USES_CACHES && found.time > earliest && !is_shortened &&
                              (!isinf(found.time) || !fs_pool_has_dates(pool)) &&
                              !pool->device_count && !reservation->request->server_group &&
                              !wish.room.overtakes;
    reservation->planned_for = found.time;
    reservation->gains = pool->gains.count;
    reservation->home_version = span->host_spans ? span->host_spans->host->version : 0;
    return !isinf(found.time);
}

static int64_t slots_when_empty(const fs_wish *wish, const fs_host *host)
{
    const fs_host_span *first = host->host_spans;
    if (!first || (first->span == wish->room.span && !first->next_on_host))
        return fs_wish_most(wish, host);
    return fs_wish_slots(wish, host, wish->pool->cloud->now, FS_ALL_GONE);
}

/* What the reservations before this one hold of a class on the host. */
static int64_t reserved_before(const fs_span *span, const fs_host *host, size_t class)
{
    int64_t sum = 0;
    for (const fs_host_span *it = host->host_spans; it; it = it->next_on_host)
        if (it->span->kind == FS_RESERVATION && fs_span_precedes(it->span, span) &&
            fs_span_is_within(span, it->span))
            sum += it->servers * fs_amounts_get(it->span->size, class);
    return sum;
}

/* The largest fraction of so many servers that the host lacks, in any class. It is capped, so that
 * it cannot outweigh a host's rank. */
static double shortfall_of(const fs_host *host, const fs_span *span, int64_t servers)
{
    const fs_amounts *resources = span->size;
    double largest = 0;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        double room = (double)(host->capacity[need->class] - host->used[need->class] -
                               reserved_before(span, host, need->class));
        largest = FS_MAX(largest, 1 - room / ((double)need->value * (double)servers));
    }
    return FS_MIN(largest, (double)FS_MILLION);
}

/* The span's own hosts come first, then those that have not been tried, then the closest to
 * fitting. */
static void rank_hosts(const fs_wish *wish, fs_heap *heap, fs_arena *scratch)
{
    fs_cloud *cloud = wish->pool->cloud;
    const fs_span *span = wish->room.span;
    fs_heap_entry best = {.key = INFINITY};
    for (size_t i = 0; i < wish->hosts->count; i++) {
        fs_host *host = &cloud->hosts[wish->hosts->hosts[i]];
        if (wish->count == 1 && !host->host_spans &&
            2 * FS_MILLION * (double)host->history + shortfall_of(host, span, 1) >= best.key)
            continue;
        int64_t slots = slots_when_empty(wish, host);
        if (!slots)
            continue;
        double rank = fs_host_span_of(span, host) ? -1 : (double)host->history;
        fs_heap_entry entry = {2 * FS_MILLION * rank + shortfall_of(host, span, slots), host->place,
                               host, NULL};
        if (wish->count > 1)
            fs_heap_push(heap, entry, scratch);
        else if (entry.key < best.key)
            best = entry;
    }
    if (best.item)
        fs_heap_push(heap, best, scratch);
    cloud->effort += 1 + (int64_t)wish->hosts->count / 8;
}

/* Beside guaranteed devices it is not known how much must come free, so the whole host is held. */
static void hold_device_hosts(const fs_wish *wish)
{
    const fs_amounts *size = wish->room.span->size;
    for (fs_host_span *it = wish->room.span->host_spans; it && wish->allowed; it = it->next_of_span)
        for (size_t i = 0; fs_devices_on(it->host) && i < size->count; i++)
            it->held[i] = it->host->capacity[size->items[i].class];
}

/* Takes the room that is free now, and then the hosts in the order of rank_hosts(). Returns whether
 * there was room for all. */
static bool hold_closest(fs_span *span, const fs_wish *wish)
{
    fs_cloud *cloud = span->cloud;
    fs_arena scratch = fs_scratch_open(cloud->arena);
    fs_heap ranked = {0};
    int64_t missing = wish->count;
    rank_hosts(wish, &ranked, &scratch);
    fs_span_let_go(span);
    for (size_t i = 0; i < wish->hosts->count && wish->count > 1 && missing > 0; i++) {
        fs_host *host = &cloud->hosts[wish->hosts->hosts[i]];
        missing = hold(span, host, fs_wish_slots(wish, host, cloud->now, FS_NONE_GONE), missing);
    }
    while (missing > 0 && ranked.count) {
        fs_host *host = fs_heap_take(&ranked, 0).item;
        const fs_host_span *held = fs_host_span_of(span, host);
        missing =
            hold(span, host, slots_when_empty(wish, host) - (held ? held->servers : 0), missing);
    }
    fs_scratch_close(&scratch, cloud->arena);
    return missing <= 0;
}

/* One that has gathered nothing for `reserve_for` loses nothing by going where room has come free.
 * Going sooner would keep every gap idle. */
static bool should_leave(const fs_reservation *it, const fs_wish *wish, const fs_host *own)
{
    const fs_span *span = &it->span;
    if (span->scope || span->cloud->now - it->gained_at < (double)span->pool->policy->reserve_for ||
        shortfall_of(own, span, 1) < 1)
        return false;
    for (size_t i = 0; i < wish->hosts->count; i++) {
        const fs_host *host = &span->cloud->hosts[wish->hosts->hosts[i]];
        if (host != own && host->history == FS_FRESH && shortfall_of(host, span, 1) < 1 &&
            slots_when_empty(wish, host))
            return true;
    }
    return false;
}

bool fs_reserve_closest(fs_reservation *reservation)
{
    fs_span *span = &reservation->span;
    fs_wish wish = wish_of(reservation);
    wish.length = INFINITY;
    wish.room.overtakes = true;
    bool had_date = !span->has_no_date;
    span->from = span->cloud->now;
    span->until = INFINITY;
    span->has_no_date = true;
    fs_host *own = span->host_spans ? span->host_spans->host : NULL;
    bool stays = wish.count == 1 && own && may_use(&wish, own) && slots_when_empty(&wish, own);
    if (stays && should_leave(reservation, &wish, own)) {
        fs_span_let_go(span);
        stays = false;
    }
    if (stays && !had_date && !wish.allowed)
        return true;
    if (stays && had_date)
        fs_host_changed(own, true);
    if (!stays && !hold_closest(span, &wish)) {
        fs_span_let_go(span);
        return false;
    }
    hold_device_hosts(&wish);
    fs_span_recount(span);
    return true;
}

void fs_reserve_as_restored(fs_reservation *reservation)
{
    fs_span *span = &reservation->span;
    if (!fs_group_user_open(span->pool, reservation->request->owner))
        return;
    fs_wish wish = wish_of(reservation);
    if (span->has_no_date)
        hold_device_hosts(&wish);
    else
        span->until = span->from + wish.length;
    fs_span_recount(span);
}

bool fs_could_reserve(fs_pool *pool, const fs_request_state *request, bool on_one_host)
{
    fs_wish wish = wish_for(pool, request);
    int64_t missing = wish.count;
    for (size_t i = 0; i < wish.hosts->count && missing > 0; i++) {
        int64_t slots = fs_wish_most(&wish, &pool->cloud->hosts[wish.hosts->hosts[i]]);
        missing -= on_one_host && slots < wish.count ? 0 : slots;
    }
    return missing <= 0;
}

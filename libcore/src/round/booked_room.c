#include "round/booked_room.h"

#include "base/sorted.h"
#include "cloud/moves.h"
#include "cloud/preemptible.h"
#include "cloud/server_groups.h"
#include "cloud/standing.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"
#include "hosts/future_room.h"
#include "hosts/place.h"
#include "hosts/span_totals.h"
#include "round/bookings.h"
#include "round/victims.h"

#include <stdlib.h>

static bool fits_in(fs_booking_state *booking, const fs_request_state *request)
{
    fs_request_state booked = *request;
    booked.booking = booking;
    return fs_booking_admits(booking, request) &&
           !fs_admit_pool(booking->pool, &booked, FS_NOW).cause;
}

bool fs_booked_room_try(fs_booking_state *booking, fs_request_state *request)
{
    bool fits = fits_in(booking, request);
    if (fits)
        request->booking = booking;
    return fits;
}

static bool is_better(const fs_pool *pool, const fs_request_state *a, const fs_request_state *b)
{
    fs_ratio first = fs_dominant_use(pool, pool->members[a->owner->index].used);
    fs_ratio second = fs_dominant_use(pool, pool->members[b->owner->index].used);
    int order = fs_ratio_compare(&first, &second);
    return (order ? order : fs_compare_waits(a, b)) < 0;
}

/* The servers of a multi-create that go into one booking's room, or into free room. */
typedef struct request_part {
    fs_request_state state;
    fs_request facts;
    struct request_part *earlier;
} request_part;

typedef struct {
    const fs_round *round;
    fs_pool *pool;
    fs_request_state *request;
    int64_t missing;
    request_part *last;
    fs_booking_state *first_to_close;
    int64_t length; /* of the term, which ends with that window */
} mix;

static int64_t slots_in(fs_booking_state *booking, const fs_request_state *request)
{
    fs_request_state booked = *request;
    booked.booking = booking;
    int64_t slots = 0;
    const fs_host_set *allowed = request->facts->hosts;
    fs_server_group_load_counts(request->server_group);
    for (const fs_host_span *it = booking->open.host_spans; it; it = it->next_of_span)
        if (!allowed || fs_host_set_has(allowed, (size_t)(it->host - booking->open.cloud->hosts)))
            slots += fs_host_slots(it->host, &booked, FS_NOW);
    return slots;
}

/* With a booking of NULL, in free room. */
static void place_part(mix *it, fs_booking_state *booking, int64_t count)
{
    request_part *part = count ? FS_NEW(it->round->arena, request_part, 1) : NULL;
    if (!part)
        return;
    *part = (request_part){*it->request, *it->request->facts, it->last};
    part->state.facts = &part->facts;
    part->state.missing = part->facts.count = count;
    part->state.booking = booking;
    part->facts.user_deletes = false; /* so that its plan counts on no more than a shelve */
    part->facts.min_time_limit = 0;
    part->state.length = booking ? 0 : it->length;
    part->state.placed = FS_NEW(it->round->arena, fs_host *, (size_t)count);
    if (!part->state.placed || fs_admit_pool(it->pool, &part->state, FS_NOW).cause ||
        !fs_hosts_place(it->pool, &part->state))
        return;
    it->last = part;
    it->missing -= count;
    if (booking && (!it->first_to_close || booking->until < it->first_to_close->until)) {
        it->first_to_close = booking;
        it->length = fs_request_term(it->pool, &part->state).length;
    }
}

static bool adopt_parts(const mix *it)
{
    fs_request_state *request = it->request;
    fs_arena *arena = it->pool->cloud->arena;
    size_t count = (size_t)request->facts->count;
    request->placed = FS_NEW(arena, fs_host *, count);
    request->rooms = FS_NEW(arena, fs_booking_state *, count);
    request->booking = it->first_to_close;
    if (it->length < fs_request_term(it->pool, request).length)
        request->length = it->length;
    for (const request_part *part = it->last; part && !arena->failed; part = part->earlier)
        for (int64_t i = 0; i < part->facts.count; i++) {
            request->placed[--count] = part->state.placed[i];
            request->rooms[count] = part->state.booking;
        }
    return !arena->failed;
}

/* Whether a multi-create fits in this booking's room together with that of its holder's others, and
 * free room. If it does, and `keeps` is set, it is given those `rooms` and hosts. */
static bool fits_mixed(const fs_round *round, fs_booking_state *booking, fs_request_state *request,
                       bool keeps)
{
    const fs_cloud *cloud = round->cloud;
    mix it = {round, booking->pool, request, .missing = request->facts->count};
    if (it.missing == 1 || !fs_booking_admits(booking, request))
        return false;
    place_part(&it, booking, FS_MIN(slots_in(booking, request), it.missing));
    for (fs_booking_state *other = cloud->bookings;
         it.last && it.missing && other < cloud->bookings + cloud->booking_count; other++)
        if (other != booking && other->pool == it.pool && fs_booking_admits(other, request))
            place_part(&it, other, FS_MIN(slots_in(other, request), it.missing));
    if (it.last && it.missing) { /* free room is not to be had for longer than by anybody else */
        it.length = FS_MIN(it.length, fs_request_term(it.pool, request).most);
        place_part(&it, NULL, it.missing);
    }
    for (request_part *part = it.last; part; part = part->earlier)
        fs_hosts_unplace(&part->state);
    return !it.missing && (!keeps || adopt_parts(&it));
}

fs_request_state *fs_booked_room_next(const fs_round *round, fs_booking_state *booking)
{
    const fs_lines *lines = &round->queues->lines;
    double since = booking->from - FS_EARLY_FOR_WINDOW;
    fs_request_state *best = NULL;
    for (size_t i = 0; booking->open.host_spans && i < lines->user_count; i++) {
        const fs_user_lines *user = lines->users[i];
        bool is_holder = fs_booking_is_for(booking, user->owner);
        for (const fs_line *line = is_holder ? user->lines : NULL; line; line = line->next) {
            fs_request_state *request = line->last->since >= since ? line->first : NULL;
            while (request && request->since < since)
                request = request->behind;
            if (request && (!best || is_better(booking->pool, request, best)) &&
                (fits_in(booking, request) || fits_mixed(round, booking, request, false)))
                best = request;
        }
    }
    return !best || fs_booked_room_try(booking, best) || fits_mixed(round, booking, best, true)
               ? best
               : NULL;
}

/* The end of the first window that keeps the request from a host with room, or from the total. */
static double first_window_end(fs_pool *pool, const fs_request_state *request)
{
    fs_run run = fs_request_run(pool, request);
    const fs_span *first = fs_totals_in_the_way(&run, request->facts->count, NULL, FS_RESERVATION);
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    for (const fs_host *host; (host = fs_scan_next(&scan));)
        for (const fs_host_span *it = host->host_spans; it; it = it->next_on_host)
            if (it->span->booking && (!first || it->span->until < first->until) &&
                fs_host_span_blocks(it, &run))
                first = it->span;
    return first ? first->until - fs_span_lag(first) : 0;
}

/* In whole hours, or below an hour in steps of five minutes, so that the text seldom changes. */
fs_verdict fs_booked_room_explain(fs_verdict verdict, const fs_request_state *request)
{
    static const int64_t steps[] = {3600, 300};
    if (verdict.cause != FS_BOOKED)
        return verdict;
    fs_pool *pool = &verdict.pool->cloud->pools[verdict.pool->index];
    int64_t whole = fs_request_term(pool, request).length;
    verdict.booked_until = first_window_end(pool, request);
    for (size_t i = 0; i < FS_COUNT(steps) && !verdict.longest_term && !request->facts->keeps_term;
         i++)
        if (steps[i] < whole && fs_admit_for(pool, request, verdict.when, steps[i]))
            verdict.longest_term = fs_admit_longest(pool, request, verdict.when, steps[i],
                                                    i ? FS_MIN(whole, steps[0]) : whole, steps[i]);
    return verdict;
}

static void add_amounts(const fs_span *span, const fs_preemptible *server, int64_t times,
                        int64_t *amounts)
{
    for (size_t i = 0; i < span->size->count; i++)
        amounts[i] += times * fs_amounts_get(&server->spec->resources, span->size->items[i].class);
}

static bool is_needed(const fs_span *span, const fs_preemptible *server, const int64_t *spare)
{
    for (size_t i = 0; i < span->size->count; i++)
        if (spare[i] < fs_amounts_get(&server->spec->resources, span->size->items[i].class))
            return true;
    return false;
}

/* Whether the server would still be there when the window opens, unless it is preempted. */
static bool must_be_named(const fs_span *span, const fs_preemptible *server)
{
    return fs_preemptible_when_busy(server) && fs_run_may_be_taken(server->run) &&
           server->run->booking != span->booking && !fs_run_is_booked_at(server->run, span->from) &&
           (fs_span_meets(span, server->run) || server->has_yielded);
}

/* The bookings of members may name half of an hour's victims, so that others can still preempt. */
static int64_t left_for_members(const fs_round *round)
{
    const fs_snapshot *snapshot = round->cloud->snapshot;
    return snapshot->victims_per_hour / 2 - snapshot->members_victims - round->members_victims;
}

/* Over the rate limit, only those that have had notice remain victims. */
static void obey_rate_limit(fs_round *round, const fs_span *span, fs_preemptible **servers,
                            size_t count)
{
    int64_t most = round->max_victims;
    if (span->booking->user)
        most = FS_MIN(most, left_for_members(round));
    int64_t named = 0;
    for (size_t i = 0; i < count; i++)
        named += servers[i]->cleared_for && !servers[i]->was_named;
    for (size_t i = 0; i < count; i++) {
        if (named > most && !servers[i]->was_named)
            servers[i]->cleared_for = NULL;
        round->has_cleared |= servers[i]->cleared_for != NULL;
    }
    named = named > most ? 0 : named;
    round->max_victims -= named;
    round->members_victims += span->booking->user ? named : 0;
}

/* Starts from a host without its preemptible servers, and keeps each that there is room for. Nobody
 * is named for room that a server which cannot be preempted would still block. */
static void clear_host(fs_round *round, const fs_host_span *host_span, fs_preemptible **servers)
{
    const fs_span *span = host_span->span;
    int64_t spare[FS_MAX_CLASSES];
    size_t count = 0;
    for (size_t i = 0; i < span->size->count; i++)
        spare[i] = host_span->spare[i];
    for (fs_preemptible *it = host_span->host->preemptibles; it; it = it->next) {
        if (!must_be_named(span, it))
            continue;
        if (fs_span_meets(span, it->run))
            add_amounts(span, it, 1, spare);
        if (!it->leaving_for && !it->cleared_for)
            servers[count++] = it;
    }
    int64_t lost = 0;
    for (size_t i = 0; i < span->size->count; i++)
        lost =
            FS_MAX(lost, (span->size->items[i].value - 1 - spare[i]) / span->size->items[i].value);
    if (lost >= host_span->servers)
        return;
    for (size_t i = 0; i < span->size->count; i++)
        spare[i] += lost * span->size->items[i].value;
    qsort(servers, count, sizeof *servers, fs_victims_compare_to_spare);
    for (size_t i = 0; i < count; i++)
        if (is_needed(span, servers[i], spare))
            servers[i]->cleared_for = span->booking;
        else
            add_amounts(span, servers[i], -1, spare);
    obey_rate_limit(round, span, servers, count);
}

/* Puts a server back into the total if what is spare there has room for it. */
static bool put_back(fs_future_total *total, const fs_span *span, const fs_preemptible *server,
                     int64_t *spare)
{
    int64_t growth[FS_MAX_CLASSES];
    for (size_t i = 0; i < span->size->count; i++) {
        size_t c = span->size->items[i].class;
        growth[i] = fs_future_total_growth(total, span->pool->usages[server->owner->group], NULL, c,
                                           fs_amounts_get(&server->spec->resources, c));
        if (growth[i] > spare[i])
            return false;
    }
    for (size_t i = 0; i < span->size->count; i++)
        spare[i] -= growth[i];
    fs_future_total_take_out(total, server->run, -1);
    return true;
}

/* Takes out of the total every server that the window could do away with. Lists those that have not
 * been named yet, and returns their number. */
static size_t take_out_all(fs_future_total *total, const fs_span *span, fs_preemptible **servers)
{
    size_t count = 0;
    for (size_t place = 0; place < span->pool->own.count; place++)
        for (fs_preemptible *it = fs_pool_host(span->pool, place)->preemptibles; it;
             it = it->next) {
            if (it->leaving_for || !must_be_named(span, it))
                continue;
            if (it->run->end > span->from)
                fs_future_total_take_out(total, it->run, 1);
            if (!it->cleared_for)
                servers[count++] = it;
        }
    return count;
}

/* Clears the pool's total, where headroom or idle guarantees may leave the window too little
 * although its hosts are clear. Once its holder has filled the room, no further server is named. */
static void clear_total(fs_round *round, const fs_span *span, fs_preemptible **servers)
{
    fs_future_total total;
    size_t count =
        fs_future_total_open(&total, span->pool) ? take_out_all(&total, span, servers) : 0;
    int64_t spare[FS_MAX_CLASSES];
    bool would_help = count > 0;
    bool has_room_left = false;
    if (would_help)
        fs_total_spare_in(&total, span, spare);
    for (size_t i = 0; would_help && i < span->size->count; i++) {
        would_help = spare[i] >= 0;
        has_room_left |= span->total_held[i] > 0;
    }
    qsort(servers, count, sizeof *servers, fs_victims_compare_to_spare);
    for (size_t i = 0; would_help && i < count; i++)
        if (!put_back(&total, span, servers[i], spare) && (has_room_left || servers[i]->was_named))
            servers[i]->cleared_for = span->booking;
    fs_future_total_close(&total);
    obey_rate_limit(round, span, servers, count);
    span->cloud->effort += (int64_t)count;
}

void fs_booked_room_clear(fs_round *round)
{
    const fs_cloud *cloud = round->cloud;
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++) {
        fs_preemptible **servers = NULL;
        for (const fs_span *span = pool->spans; span && pool->preemptible_count;
             span = span->next) {
            if (span->kind != FS_BOOKING || span->admits_preemptible)
                continue;
            servers =
                servers ? servers : FS_NEW(round->arena, fs_preemptible *, pool->preemptible_count);
            for (const fs_host_span *it = span->host_spans; it && servers; it = it->next_of_span)
                clear_host(round, it, servers);
            if (servers && span->has_total && !fs_total_is_free(span))
                clear_total(round, span, servers);
        }
    }
}

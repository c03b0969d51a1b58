/* The search lifts the spans whose windows meet, and places them again by backtracking. The span
 * with the least room to spare goes next. It tries its best hosts first, each with as many servers
 * as fit and then with fewer. Within its effort the search misses no solution. */
#include "round/booking_search.h"

#include "base/sorted.h"
#include "cloud/fair_share.h"
#include "round/booked_bounds.h"
#include "round/booking_hosts.h"
#include "round/detours.h"

#include <math.h>
#include <stdlib.h>

/* A few milliseconds. A large cloud gets enough to look at each host a few times. */
#define LEAST_EFFORT 20000
#define LOOKS_PER_HOST 8
/* Spans that are lifted together. More could not be searched with that effort. */
#define MAX_MEMBERS 32

typedef struct {
    fs_lifted lifted;
    bool took_detours;
    double overbooked; /* before the search */
} member;

typedef struct {
    fs_arena scratch;
    unsigned ignored;
    int64_t effort;
    size_t count;
    member members[MAX_MEMBERS];
} search;

typedef struct {
    fs_host *host;
    int64_t slots, slots_after; /* on this host, and on all that rank after it */
    double rank;
} option;

int64_t fs_booking_search_effort(const fs_cloud *cloud)
{
    return FS_MAX(LEAST_EFFORT, LOOKS_PER_HOST * (int64_t)cloud->snapshot->host_count);
}

/* The slots that the span has beyond those that it lacks, counted up to `enough`. */
static int64_t slack_of(search *it, const fs_span *span, unsigned ignored, int64_t enough)
{
    const fs_host_set *set = fs_booking_hosts(span->booking);
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, ignored);
    int64_t slack = -fs_span_missing(span);
    for (size_t i = 0; i < set->count && slack < enough; i++, it->effort--) {
        const fs_host *host = &span->cloud->hosts[set->hosts[i]];
        slack += host->pool == span->pool ? fs_room_slots(host, &question) : 0;
    }
    return slack;
}

static bool had_host(const fs_lifted *lifted, const fs_host *host)
{
    for (size_t i = 0; i < lifted->count; i++)
        if (&lifted->span->cloud->hosts[lifted->places[i].host] == host)
            return true;
    return false;
}

static int compare_options(const void *left, const void *right)
{
    const option *a = left;
    const option *b = right;
    return a->rank != b->rank ? FS_ORDER(a->rank, b->rank)
                              : FS_ORDER(a->host->place, b->host->place);
}

/* The hosts that it had come first, and for a member's booking next those of its kin. The list ends
 * with an option that has no host. */
static option *list_options(search *it, const fs_lifted *lifted, fs_arena *arena)
{
    const fs_span *span = lifted->span;
    const fs_host_set *set = fs_booking_hosts(span->booking);
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, it->ignored);
    option *options = FS_NEW(arena, option, set->count + 1);
    size_t count = 0;
    for (size_t i = 0; options && i < set->count; i++, it->effort--) {
        fs_host *host = &span->cloud->hosts[set->hosts[i]];
        int64_t slots = host->pool == span->pool ? fs_room_slots(host, &question) : 0;
        if (!slots)
            continue;
        double rank = span->booking->user && fs_booked_on(host, span, true)
                          ? -1
                          : fs_booking_rank(&question, host, slots);
        options[count++] = (option){host, slots, .rank = had_host(lifted, host) ? -2 : rank};
    }
    if (options)
        qsort(options, count, sizeof *options, compare_options);
    for (size_t i = count; i-- > 1;)
        options[i - 1].slots_after = options[i].slots_after + options[i].slots;
    return options;
}

static bool place_next(search *it);

static bool place_on(search *it, fs_span *span, const option *first, int64_t missing)
{
    if (!missing)
        return place_next(it);
    for (const option *at = first; at->host && at->slots + at->slots_after >= missing; at++) {
        bool had_host = fs_host_span_of(span, at->host) != NULL;
        for (int64_t servers = FS_MIN(at->slots, missing);
             servers >= FS_MAX(missing - at->slots_after, 1) && it->effort-- > 0; servers--) {
            if (!fs_span_hold(span, at->host, servers))
                return false;
            if (place_on(it, span, at + 1, missing - servers))
                return true;
            if (had_host)
                fs_span_hold(span, at->host, -servers);
            else
                fs_span_leave_host(span);
        }
    }
    return false;
}

static bool is_acceptable(search *it)
{
    for (const member *each = it->members; each < it->members + it->count; each++) {
        const fs_booking_state *booking = each->lifted.span->booking;
        it->effort -= booking->user ? (int64_t)booking->pool->own.count : 0;
        if (fs_overbooking_of(booking).part > each->overbooked)
            return false;
    }
    fs_pool *pool = it->members->lifted.span->pool;
    bool are_sure = fs_detours_find(pool, it->ignored);
    for (const fs_span *span = pool->spans; !are_sure && span && span->booking; span = span->next)
        if (span->takes_detours) {
            it->effort -= (int64_t)pool->own.count;
            fs_extras_drop(span->booking);
        }
    return are_sure;
}

static bool place_next(search *it)
{
    const member *tightest = NULL;
    int64_t least = INT64_MAX;
    for (const member *each = it->members; each < it->members + it->count && least >= 0; each++) {
        const fs_span *span = each->lifted.span;
        int64_t missing = fs_span_missing(span);
        int64_t slack = missing
                            ? slack_of(it, span, it->ignored, FS_MIN(least, missing + MAX_MEMBERS))
                            : INT64_MAX;
        tightest = slack < least ? each : tightest;
        least = FS_MIN(least, slack);
    }
    if (!tightest)
        return is_acceptable(it);
    if (least < 0 || it->effort <= 0)
        return false;
    fs_span *span = tightest->lifted.span;
    fs_arena own = fs_scratch_open(&it->scratch);
    const option *options = list_options(it, &tightest->lifted, &own);
    bool is_placed = options && place_on(it, span, options, fs_span_missing(span));
    fs_scratch_close(&own, &it->scratch);
    return is_placed;
}

static bool has_all_its_room(const fs_span *span)
{
    return span->kind == FS_BOOKING && span->host_spans && !span->booking->missing &&
           !fs_span_missing(span);
}

static void enlist(search *it, fs_span *span)
{
    for (size_t i = 0; i < it->count; i++)
        if (it->members[i].lifted.span == span)
            return;
    it->members[it->count++] =
        (member){{.span = span}, span->takes_detours, .overbooked = INFINITY};
}

/* Those that meet the first, then those that meet these, and so on. */
static void enlist_neighbours(search *it)
{
    for (size_t i = 0; i < it->count; i++) {
        const fs_span *span = it->members[i].lifted.span;
        fs_times times = fs_span_times(span);
        for (fs_span *other = span->pool->spans; other && it->count < MAX_MEMBERS;
             other = other->next) {
            fs_times theirs = fs_span_times(other);
            if (fs_times_may_meet(&times, &theirs) && has_all_its_room(other))
                enlist(it, other);
        }
    }
}

static void lift_all(search *it)
{
    for (member *each = it->members; each < it->members + it->count; each++)
        each->lifted = fs_booking_lift(each->lifted.span, &it->scratch);
}

static bool finish(search *it, bool is_placed)
{
    fs_pool *pool = it->members->lifted.span->pool;
    for (const member *each = it->members; !is_placed && each < it->members + it->count; each++) {
        each->lifted.span->takes_detours = each->took_detours;
        fs_booking_put_back(&each->lifted, NULL);
    }
    for (const member *each = it->members; each < it->members + it->count; each++) {
        fs_lifted_recount(&each->lifted);
        each->lifted.span->booking->has_made_way |= is_placed;
        if (is_placed)
            fs_booking_remember(each->lifted.span->booking);
    }
    if (!is_placed)
        fs_detours_find(pool, it->ignored);
    fs_scratch_close(&it->scratch, pool->cloud->arena);
    return is_placed;
}

/* Whether it could have its room if all other bookings were out of its way. */
static bool has_hope(search *it, fs_span *span)
{
    bool took_detours = span->takes_detours;
    fs_lifted lifted = fs_booking_lift(span, &it->scratch);
    span->takes_detours = span->repeats != NULL;
    bool has = slack_of(it, span, it->ignored | FS_BOOKING, 0) >= 0;
    span->takes_detours = took_detours;
    fs_booking_put_back(&lifted, NULL);
    return has;
}

bool fs_booking_fit_in(fs_span *span, unsigned ignored, int64_t *effort)
{
    if (*effort <= 0)
        return false;
    search it = {fs_scratch_open(span->cloud->arena), ignored, .effort = *effort};
    enlist(&it, span);
    if (has_hope(&it, span))
        enlist_neighbours(&it);
    else
        it.effort = FS_MIN(it.effort, 0);
    for (member *each = it.members + 1; each < it.members + it.count; each++)
        each->overbooked = fs_overbooking_of(each->lifted.span->booking).part;
    lift_all(&it);
    /* Half of the effort is kept for a second search, in which later windows may take detours. */
    int64_t kept = it.effort / 2;
    it.effort -= kept;
    bool is_placed = it.effort > 0 && place_next(&it);
    bool has_more = false;
    it.effort = FS_MAX(it.effort, 0) + kept;
    for (const member *each = it.members; !is_placed && each < it.members + it.count; each++) {
        has_more |= each->lifted.span->repeats && !each->took_detours;
        each->lifted.span->takes_detours = each->lifted.span->repeats != NULL;
    }
    is_placed = is_placed || (has_more && it.effort > 0 && place_next(&it));
    int64_t spent =
        kept > 0 ? *effort - it.effort : (int64_t)fs_booking_hosts(span->booking)->count;
    span->cloud->effort += spent / 2;
    *effort -= spent;
    return finish(&it, is_placed);
}

static int compare_starts(const void *left, const void *right)
{
    const fs_span *a = ((const member *)left)->lifted.span;
    const fs_span *b = ((const member *)right)->lifted.span;
    return fs_span_precedes(a, b) ? -1 : fs_span_precedes(b, a);
}

static int compare_sizes(const void *left, const void *right)
{
    const fs_span *a = ((const member *)left)->lifted.span;
    const fs_span *b = ((const member *)right)->lifted.span;
    int order = FS_ORDER(fs_part_of(b->pool, b->size, 1), fs_part_of(a->pool, a->size, 1));
    return order ? order : compare_starts(left, right);
}

static bool place_in_order(search *it, int (*compare)(const void *, const void *))
{
    qsort(it->members, it->count, sizeof *it->members, compare);
    for (const member *each = it->members; each < it->members + it->count; each++)
        fs_booking_lift(each->lifted.span, &it->scratch);
    for (const member *each = it->members; each < it->members + it->count; each++) {
        fs_booking_hold_elsewhere(each->lifted.span, 0);
        if (fs_span_missing(each->lifted.span))
            return false;
    }
    return is_acceptable(it);
}

/* A later window can always use the room of an earlier one, and small servers that of large ones.
 */
bool fs_bookings_regroup(fs_booking_state *booking)
{
    search it = {.scratch = fs_scratch_open(booking->open.cloud->arena)};
    for (fs_span *span = booking->pool->spans; span && it.count < MAX_MEMBERS; span = span->next)
        if (has_all_its_room(span) && span->booking->user && span->booking->top == booking->top)
            enlist(&it, span);
    if (!it.count)
        return false;
    for (member *each = it.members; each < it.members + it.count; each++)
        each->overbooked = each->lifted.span->booking == booking
                               ? 0
                               : fs_overbooking_of(each->lifted.span->booking).part;
    lift_all(&it);
    return finish(&it, place_in_order(&it, compare_starts) || place_in_order(&it, compare_sizes));
}

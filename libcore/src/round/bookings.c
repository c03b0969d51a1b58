/* Bookings get room in three steps, each in the order of the policy and then of their making: on
 * the hosts that they had; on any others where it is sure; and for what is then missing, on the
 * hosts that are closest to fitting, so that at least nothing new gets in the way. */
#include "round/bookings.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "hosts/soonest.h"
#include "hosts/span_totals.h"
#include "round/admit.h"

#include <math.h>
#include <stdlib.h>

static double window_after(const fs_cloud *cloud, const fs_booking_state *it, double time)
{
    return fs_schedule_next(&it->facts->schedule, time + cloud->epoch) - cloud->epoch;
}

const fs_span *fs_booking_span(const fs_booking_state *booking)
{
    return booking->open.host_spans || booking->open.given_up ? &booking->open : &booking->next;
}

bool fs_booking_is_for(const fs_booking_state *booking, const fs_group_user *owner)
{
    return booking->pool && (!booking->user || booking->user == owner->user_balance) &&
           fs_group_usage_is_below(booking->pool->usages[owner->group], booking->group);
}

bool fs_booking_admits(const fs_booking_state *booking, const fs_request_state *request)
{
    if (!booking->is_open || booking->is_released || request->since < booking->from ||
        request->facts->keeps_term || request->from || !fs_booking_is_for(booking, request->owner))
        return false;
    bool uses_it = false;
    for (size_t i = 0; i < booking->size.count; i++)
        uses_it |=
            fs_amounts_get(&request->facts->spec.resources, booking->size.items[i].class) > 0;
    return uses_it;
}

static bool is_within(const fs_booking_state *it, const fs_request *request)
{
    for (const fs_amount *each = it->size.items; each < it->size.items + it->size.count; each++)
        if (fs_amounts_get(&request->spec.resources, each->class) * request->count >
            each->value * it->facts->count)
            return false;
    return true;
}

static bool could_use(fs_booking_state *it, const fs_request_state *request)
{
    if (!fs_booking_admits(it, request) || !is_within(it, request->facts))
        return false;
    fs_request_state booked = *request;
    booked.booking = it;
    fs_verdict verdict = fs_admit_totals(it->pool, &booked);
    return !verdict.cause || verdict.cause == FS_TOO_EARLY || verdict.cause == FS_PAUSED ||
           fs_lacks_room(&verdict);
}

/* Whether a request that could use the room has waited for it since before `time`. */
static bool is_awaited(const fs_round *round, fs_booking_state *it, double time)
{
    const fs_lines *lines = &round->queues->lines;
    for (size_t i = 0; i < lines->user_count; i++) {
        const fs_user_lines *user = lines->users[i];
        for (const fs_line *line = fs_booking_is_for(it, user->owner) ? user->lines : NULL; line;
             line = line->next) {
            const fs_request_state *request = line->last;
            while (request && request->since >= time)
                request = request->ahead;
            if (request && could_use(it, request))
                return true;
        }
    }
    return false;
}

/* A holder whose requests wait for the room is using it, also while no round runs. */
static void note_use(fs_round *round, fs_booking_state *it)
{
    double now = round->cloud->now;
    bool was_released = it->is_released;
    it->is_released = false;
    if (it->is_in_use)
        it->last_used = now;
    double release = fs_window_release(it->from, it->last_used, it->facts->release_after);
    bool is_overdue = it->is_open && it->pool && !it->runs && release <= now;
    it->is_released = is_overdue && (was_released || !is_awaited(round, it, release));
    it->is_in_use = it->is_open && !it->is_released &&
                    (it->runs || is_overdue || is_awaited(round, it, INFINITY));
    if (it->is_in_use)
        it->last_used = now;
    else if (it->is_open && it->facts->release_after != FS_UNLIMITED)
        fs_round_due(round, release);
}

static void begin_span(fs_span *span, double from, bool repeats)
{
    const fs_cloud *cloud = span->cloud;
    const fs_snapshot *snapshot = cloud->snapshot;
    const fs_schedule *schedule = &span->booking->facts->schedule;
    span->from = fmax(from, cloud->now);
    span->until = from + (double)schedule->length + fs_span_lag(span);
    span->repeats = repeats && schedule->repeat ? &span->booking->recurrence : NULL;
    if (span->repeats && !span->repeats->rule)
        span->booking->recurrence = fs_booking_recurrence(span->booking, fs_span_lag(span));
    span->admits_preemptible =
        span->kind == FS_BOOKING &&
        cloud->now < from - snapshot->preemption_notice - snapshot->shelve_takes;
}

static void drop(fs_span *span)
{
    fs_span_drop(span);
    if (!isinf(span->from))
        fs_span_unlist(span);
}

void fs_booking_let_go(fs_booking_state *it)
{
    fs_span_let_go(&it->open);
    fs_span_let_go(&it->next);
    drop(&it->open);
    drop(&it->next);
}

static void find_windows(const fs_cloud *cloud, fs_booking_state *it, double time)
{
    it->from = it->pool || it->open.kind == FS_DRAIN ? window_after(cloud, it, time) : INFINITY;
    it->until = it->from + (double)it->facts->schedule.length;
    it->is_open = it->from <= cloud->now;
    it->missing = 0;
}

static void begin_spans(const fs_cloud *cloud, fs_booking_state *it)
{
    begin_span(&it->open, it->is_open && !it->is_released ? it->from : INFINITY, false);
    begin_span(&it->next, it->is_open ? window_after(cloud, it, it->until) : it->from, true);
}

static const fs_host_set *hosts_of(const fs_booking_state *it)
{
    return it->hosts ? it->hosts : &it->pool->own;
}

static bool may_use(const fs_booking_state *it, const fs_host *host)
{
    return host->pool == it->pool &&
           (!it->hosts || fs_names_has(&it->facts->hosts, host->facts->name));
}

static void drain(fs_span *span)
{
    const fs_host_set *set = span->booking->hosts;
    for (size_t i = 0; !isinf(span->from) && i < set->count; i++)
        fs_span_hold(span, &span->cloud->hosts[set->hosts[i]], 0);
}

/* Holds the room that the holder's servers are in, rounded up to whole booked servers. `held` is
 * what they leave of that. */
static void hold_used(fs_span *span)
{
    const fs_amounts *size = span->size;
    for (const fs_run *run = span->booking->runs; run && !isinf(span->from);
         run = run->next_booked) {
        fs_host_span *host_span =
            run->host && !run->is_down ? fs_span_hold(span, run->host, 0) : NULL;
        for (size_t i = 0; host_span && i < size->count; i++) {
            host_span->held[i] -= fs_amounts_get(&run->spec->resources, size->items[i].class);
            if (host_span->held[i] < 0)
                fs_span_hold(span, run->host,
                             (size->items[i].value - 1 - host_span->held[i]) /
                                 size->items[i].value);
        }
    }
}

static int64_t hold(fs_span *span, fs_host *host, int64_t slots, int64_t missing)
{
    int64_t servers = FS_MIN(slots, missing);
    if (servers <= 0)
        return missing;
    fs_span_hold(span, host, servers);
    return missing - servers;
}

static void hold_as_before(fs_span *span)
{
    const fs_booking_state *it = span->booking;
    int64_t missing = fs_span_missing(span);
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, FS_RESERVATION);
    for (size_t i = 0; i < it->place_count && missing > 0; i++) {
        fs_host *host = &span->cloud->hosts[it->places[i].host];
        const fs_host_span *held = fs_host_span_of(span, host);
        int64_t slots = may_use(it, host) ? fs_room_slots(host, &question) : 0;
        missing = hold(span, host,
                       FS_MIN(slots, it->places[i].servers - (held ? held->servers : 0)), missing);
    }
}

/* Lower is better. Sure room ranks from -0.5 to 0.5 if it needs no preemption, and at 2.5 or more
 * if it does. Within each, a window to come prefers room that servers use until then, and an open
 * one room that is free. Room that is not sure ranks by how much stays on the host. */
static double rank_of(const fs_room_question *question, const fs_host *host, int64_t slots)
{
    const fs_span *span = question->span;
    if (question->gone == FS_ALL_GONE) {
        double staying = 0;
        for (const fs_run *run = host->runs; run; run = run->next)
            if (run->end > span->from && !run->is_preemptible)
                staying +=
                    (double)fs_amounts_get(&run->spec->resources, span->size->items[0].class) + 1;
        return staying / (double)slots;
    }
    fs_room_question other = *question;
    other.ignored = FS_RESERVATION;
    other.gone = FS_ENDED_GONE;
    double unharmed = (double)(host->preemptibles ? fs_room_slots(host, &other) : slots);
    other.gone = FS_NONE_GONE;
    double free_now = (double)fs_room_slots(host, &other);
    double busy_first = span->from > span->cloud->now ? free_now : -free_now;
    return (unharmed < (double)slots ? 4 - unharmed / (double)slots : 0) +
           busy_first / (double)slots / 2;
}

/* Room that is not sure takes nothing from a booking that begins later, whatever servers stay. */
static int64_t slots_on(const fs_host *host, const fs_room_question *question)
{
    int64_t slots = fs_room_slots(host, question);
    for (const fs_host_span *it = question->gone == FS_ALL_GONE ? host->host_spans : NULL;
         it && slots; it = it->next_on_host) {
        const fs_span *later = it->span;
        if (later->kind != FS_BOOKING || !fs_span_precedes(question->span, later) ||
            later->from >= question->times.until || later->booking == question->span->booking)
            continue;
        fs_room_question beside = *question;
        beside.gone = FS_PREEMPTIBLE_GONE;
        beside.times = (fs_times){later->from, fmin(later->until, question->times.until), NULL};
        int64_t left = fs_room_slots(host, &beside);
        slots = FS_MIN(slots, left);
    }
    return slots;
}

static void hold_best(fs_span *span, const fs_room_question *question)
{
    fs_cloud *cloud = span->cloud;
    int64_t missing = fs_span_missing(span);
    if (!missing)
        return;
    const fs_host_set *set = hosts_of(span->booking);
    /* No host ranks better than 0 for a window to come, and of equal hosts the first is taken. */
    int64_t missing_from_best = missing;
    fs_arena scratch = fs_scratch_open(cloud->arena);
    fs_heap ranked = {0};
    for (size_t i = 0; i < set->count && missing_from_best > 0; i++) {
        fs_host *host = &cloud->hosts[set->hosts[i]];
        int64_t slots = host->pool == span->pool ? slots_on(host, question) : 0;
        if (!slots)
            continue;
        double rank = rank_of(question, host, slots);
        missing_from_best -= rank == 0 && span->from > cloud->now ? slots : 0;
        fs_heap_push(&ranked, (fs_heap_entry){rank, host->place, host, NULL}, &scratch);
    }
    while (missing > 0 && ranked.count) {
        fs_host *host = fs_heap_take(&ranked, 0).item;
        missing = hold(span, host, slots_on(host, question), missing);
    }
    fs_scratch_close(&scratch, cloud->arena);
    cloud->effort += (int64_t)set->count / 2;
}

static void hold_elsewhere(fs_span *span, unsigned ignored)
{
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, ignored);
    hold_best(span, &question);
}

/* A clash in a later window is no reason to give up the next one. */
static void hold_unsure(fs_span *span)
{
    fs_booking_state *booking = span->booking;
    booking->missing = FS_MAX(booking->missing, fs_span_missing(span) + span->given_up);
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, FS_RESERVATION);
    question.times.repeats = NULL;
    hold_best(span, &question);
    question.gone = FS_ALL_GONE;
    hold_best(span, &question);
}

static int compare_places(const void *left, const void *right)
{
    return FS_ORDER(((const fs_host_span_facts *)left)->host,
                    ((const fs_host_span_facts *)right)->host);
}

static void remember(const fs_cloud *cloud, fs_booking_state *it)
{
    size_t most = FS_MIN(cloud->snapshot->host_count, (size_t)it->facts->count);
    it->place_count = 0;
    for (const fs_host_span *held = fs_booking_span(it)->host_spans; held && it->place_count < most;
         held = held->next_of_span)
        it->places[it->place_count++] =
            (fs_host_span_facts){(size_t)(held->host - cloud->hosts), .servers = held->servers};
    qsort(it->places, it->place_count, sizeof *it->places, compare_places);
}

bool fs_is_in_the_way(const fs_host_span *host_span, const fs_run *run)
{
    const fs_span *span = host_span->span;
    if ((run->end <= span->from && !(run->yields && span->kind == FS_DRAIN)) ||
        (span->kind != FS_DRAIN && (run->is_preemptible || run->booking == span->booking)))
        return false;
    bool is_short = span->kind == FS_DRAIN;
    for (size_t i = 0; i < span->size->count; i++)
        is_short |= host_span->spare[i] < 0 &&
                    fs_amounts_get(&run->spec->resources, span->size->items[i].class);
    return is_short;
}

static bool is_at_risk(const fs_booking_state *it)
{
    for (const fs_host_span *held = fs_booking_span(it)->host_spans; held && !it->pool;
         held = held->next_of_span)
        for (const fs_run *run = held->host->runs; run; run = run->next)
            if (fs_is_in_the_way(held, run))
                return true;
    return it->missing || (it->pool && fs_total_is_short(fs_booking_span(it)));
}

/* When the booking must next be placed. Until then every server that starts leaves its room alone.
 */
static double settled_until(fs_round *round, const fs_booking_state *it)
{
    const fs_snapshot *snapshot = round->cloud->snapshot;
    double clearing = it->next.from - snapshot->preemption_notice - snapshot->shelve_takes;
    fs_round_due(round, it->until);
    fs_round_due(round, it->from);
    fs_round_due(round, clearing);
    return it->pool && (it->is_open || it->is_at_risk)
               ? round->cloud->now
               : fmin(clearing, it->is_open ? it->until : INFINITY);
}

static void list(fs_span *span)
{
    if (!isinf(span->from))
        fs_span_list(span);
}

/* The last to begin is listed first, so that each goes to the head of its pool's list. */
static void list_all(fs_cloud *cloud, fs_booking_state *first, const fs_booking_state *end)
{
    fs_arena scratch = fs_scratch_open(cloud->arena);
    fs_heap latest = {0};
    for (fs_booking_state *it = first; it < end; it++)
        for (int i = 0; i < 2; i++) {
            fs_span *span = i ? &it->next : &it->open;
            if (!isinf(span->from))
                fs_heap_push(&latest,
                             (fs_heap_entry){-span->from, SIZE_MAX - span->number, span, NULL},
                             &scratch);
        }
    while (latest.count)
        fs_span_list(fs_heap_take(&latest, 0).item);
    fs_scratch_close(&scratch, cloud->arena);
}

static void place_all(fs_round *round, fs_booking_state *first, fs_booking_state *end)
{
    fs_cloud *cloud = round->cloud;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        fs_planner_clear(pool->planner);
        while (pool->spans && pool->spans->booking)
            pool->spans = pool->spans->next;
    }
    cloud->effort += 2 * (end - first);
    for (fs_booking_state *it = end; it-- > first;) {
        fs_span_drop(&it->next);
        fs_span_drop(&it->open);
    }
    for (fs_booking_state *it = first; it < end; it++) {
        find_windows(cloud, it, cloud->now);
        note_use(round, it);
        begin_spans(cloud, it);
        if (it->open.kind == FS_DRAIN) {
            drain(&it->open);
            drain(&it->next);
        } else {
            hold_used(&it->open);
        }
    }
    list_all(cloud, first, end);
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        fs_totals_make_way(pool);
    for (fs_booking_state *it = first; it < end; it++) {
        hold_as_before(&it->open);
        hold_as_before(&it->next);
    }
    for (fs_booking_state *it = first; it < end; it++) {
        hold_elsewhere(&it->open, FS_RESERVATION);
        hold_elsewhere(&it->next, FS_RESERVATION);
    }
    for (fs_booking_state *it = first; it < end; it++) {
        hold_unsure(&it->open);
        hold_unsure(&it->next);
        remember(cloud, it);
    }
}

static void recount_hosts(fs_pool *pool)
{
    for (const fs_span *span = pool->spans; span; span = span->next)
        for (fs_host_span *it = span->host_spans; it; it = it->next_of_span)
            fs_host_span_recount(it);
    for (fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        it->is_planned = false;
}

void fs_bookings_settle(fs_round *round, size_t count)
{
    fs_cloud *cloud = round->cloud;
    bool is_due = count && cloud->bookings_due <= cloud->now;
    if (is_due)
        place_all(round, cloud->bookings, cloud->bookings + count);
    for (size_t p = 0; count && p < cloud->policy->pool_count; p++) {
        if (is_due)
            recount_hosts(&cloud->pools[p]);
        fs_totals_recount_all(&cloud->pools[p]);
    }
    cloud->bookings_due = INFINITY;
    for (fs_booking_state *it = cloud->bookings; it < cloud->bookings + count; it++) {
        if (is_due)
            it->is_at_risk = is_at_risk(it);
        cloud->bookings_due = fmin(cloud->bookings_due, settled_until(round, it));
    }
}

bool fs_booking_try(fs_cloud *cloud, fs_booking_state *booking, double time)
{
    find_windows(cloud, booking, time);
    begin_spans(cloud, booking);
    list(&booking->open);
    list(&booking->next);
    if (!booking->pool) {
        drain(&booking->open);
        drain(&booking->next);
        booking->is_at_risk = is_at_risk(booking);
        return true;
    }
    hold_elsewhere(&booking->open, 0);
    hold_elsewhere(&booking->next, 0);
    bool is_placed = !isinf(booking->from) && !fs_span_missing(&booking->open) &&
                     !fs_span_missing(&booking->next);
    bool is_sure = is_placed;
    if (is_placed) {
        fs_span_recount(&booking->open);
        fs_span_recount(&booking->next);
        fs_totals_recount_all(booking->pool);
    }
    for (const fs_span *span = booking->pool->spans; is_sure && span; span = span->next)
        if (span->booking == booking || (span->booking && !span->booking->is_at_risk))
            is_sure = !fs_total_is_short(span);
    if (!is_sure && is_placed) {
        fs_booking_let_go(booking);
        fs_totals_recount_all(booking->pool);
    } else if (!is_sure) {
        drop(&booking->open);
        drop(&booking->next);
    }
    return is_sure;
}

/* Bookings get room in four steps, each in the order of the policy and then of their making: on the
 * hosts that they had; on any others where it is sure; where others can make way; and for what is
 * then missing, on the hosts that are closest to fitting. One that was at risk gains nothing at the
 * cost of one that was not, on hosts or in the total. */
#include "round/bookings.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "hosts/span_totals.h"
#include "round/admit.h"
#include "round/booking_hosts.h"
#include "round/booking_search.h"
#include "round/detours.h"
#include "round/drains.h"

#include <math.h>

static double window_after(const fs_cloud *cloud, const fs_booking_state *it, double time)
{
    return fs_schedule_next(&it->facts->schedule, time + cloud->epoch) - cloud->epoch;
}

bool fs_booking_is_for(const fs_booking_state *booking, const fs_group_user *owner)
{
    return booking->pool && (!booking->user || booking->user == owner->user_balance) &&
           fs_group_usage_is_below(booking->pool->usages[owner->group], booking->group);
}

bool fs_booking_admits(const fs_booking_state *booking, const fs_request_state *request)
{
    if (!booking->is_open || booking->is_released ||
        request->since < booking->from - FS_EARLY_FOR_WINDOW || request->facts->keeps_term ||
        request->from || !fs_booking_is_for(booking, request->owner) ||
        booking->until - booking->open.cloud->now < (double)request->facts->min_time_limit)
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
    span->takes_detours = false;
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
    fs_extras_drop(it);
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

bool fs_is_in_the_way(const fs_host_span *host_span, const fs_run *run)
{
    const fs_span *span = host_span->span;
    if ((run->is_stand_in && (!run->is_vacating || span->kind != FS_DRAIN)) ||
        (run->end <= span->from && !(run->yields && span->kind == FS_DRAIN)) ||
        (span->kind != FS_DRAIN && (run->is_preemptible || run->booking == span->booking)))
        return false;
    bool is_short = span->kind == FS_DRAIN;
    for (size_t i = 0; i < span->size->count; i++)
        is_short |= host_span->spare[i] < 0 &&
                    fs_amounts_get(&run->spec->resources, span->size->items[i].class);
    return is_short;
}

bool fs_booking_is_at_risk(const fs_booking_state *it)
{
    if (it->facts->clear != FS_LEAVES)
        return false; /* until it is being cleared, and some server cannot be */
    for (const fs_host_span *held = fs_booking_span(it)->host_spans; held && !it->pool;
         held = held->next_of_span)
        for (const fs_run *run = held->host->runs; run; run = run->next)
            if (fs_is_in_the_way(held, run))
                return true;
    bool lacks_later_windows = it->facts->schedule.repeat && !it->next.repeats;
    return it->missing || lacks_later_windows ||
           (it->pool && fs_total_is_short(fs_booking_span(it)));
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

void fs_booking_begin(fs_booking_state *it, double time)
{
    find_windows(it->open.cloud, it, time);
    begin_spans(it->open.cloud, it);
    if (!isinf(it->open.from))
        fs_span_list(&it->open);
    if (!isinf(it->next.from))
        fs_span_list(&it->next);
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

/* A span that lacks room gives up the rest while those before it are fitted in. */
static void fit_in_all(fs_cloud *cloud, fs_booking_state *first, const fs_booking_state *end)
{
    fs_arena scratch = fs_scratch_open(cloud->arena);
    fs_lifted *lacking = NULL;
    size_t count = 0;
    for (fs_booking_state *it = first; it < end; it++)
        for (int i = 0; i < 2; i++) {
            fs_span *span = i ? &it->next : &it->open;
            if (fs_span_missing(span) && !lacking)
                lacking = FS_NEW(&scratch, fs_lifted, 2 * (size_t)(end - it));
            if (fs_span_missing(span) && lacking)
                lacking[count++] = fs_booking_lift(span, &scratch);
        }
    int64_t effort = fs_booking_search_effort(cloud);
    for (size_t i = 0; i < count; i++) {
        fs_span *span = lacking[i].span;
        if (!fs_booking_fit_in(span, FS_RESERVATION, &effort)) {
            fs_booking_hold_as_before(span, FS_RESERVATION);
            fs_booking_hold_elsewhere(span, FS_RESERVATION);
        }
    }
    fs_scratch_close(&scratch, cloud->arena);
}

static void hold_all(fs_cloud *cloud, fs_booking_state *first, const fs_booking_state *end)
{
    for (int at_risk = 0; at_risk < 2; at_risk++)
        for (fs_booking_state *it = first; it < end; it++)
            if (it->is_at_risk == at_risk) {
                fs_booking_hold_as_before(&it->open, FS_RESERVATION);
                fs_booking_hold_as_before(&it->next, FS_RESERVATION);
            }
    for (fs_booking_state *it = first; it < end; it++) {
        fs_booking_hold_elsewhere(&it->open, FS_RESERVATION);
        fs_booking_hold_elsewhere(&it->next, FS_RESERVATION);
    }
    fit_in_all(cloud, first, end);
    for (fs_booking_state *it = first; it < end; it++) {
        fs_booking_hold_unsure(&it->open);
        fs_booking_hold_unsure(&it->next);
        fs_booking_remember(it);
        it->has_made_way = false;
    }
}

/* Lets go of the room for so many servers, in the total too. Its holder's servers keep theirs. */
static void cede(fs_span *span, int64_t servers)
{
    int64_t without_host = FS_MIN(servers, span->given_up - span->ceded);
    span->ceded += without_host;
    servers -= without_host;
    fs_arena scratch = fs_scratch_open(span->cloud->arena);
    fs_lifted lifted = fs_booking_lift(span, &scratch);
    for (size_t i = 0; i < lifted.count; i++) {
        const fs_host_span *used =
            fs_host_span_of(span, &span->cloud->hosts[lifted.places[i].host]);
        int64_t less = FS_MIN(servers, lifted.places[i].servers - (used ? used->servers : 0));
        lifted.places[i].servers -= less;
        span->given_up += less;
        span->ceded += less;
        servers -= less;
    }
    fs_booking_put_back(&lifted, NULL);
    fs_scratch_close(&scratch, span->cloud->arena);
    span->booking->missing = FS_MAX(span->booking->missing, span->given_up);
}

/* The span gives up what a later one lacks in the total. If they meet only in its later windows, it
 * gives up those instead. Returns false if that would not help. */
static bool leave_total_to(fs_span *span, const fs_span *later)
{
    fs_times own = fs_span_times(span);
    fs_times theirs = fs_span_times(later);
    int64_t lack[FS_MAX_CLASSES];
    if (!fs_times_may_meet(&own, &theirs) || !fs_total_find_lack(later, lack))
        return false;
    int64_t servers = 0;
    for (size_t i = 0; i < later->size->count; i++) {
        int64_t each = fs_amounts_get(span->size, later->size->items[i].class);
        servers = FS_MAX(servers, each ? (lack[i] + each - 1) / each : 0);
    }
    own.repeats = NULL;
    if (servers && fs_times_may_meet(&own, &theirs)) {
        cede(span, servers);
    } else if (servers) {
        fs_extras_drop(span->booking);
        span->takes_detours = false;
        span->repeats = NULL;
        fs_span_reschedule(span);
    }
    return servers > 0;
}

/* A booking counts only the earlier ones in the total. So one that was at risk may have taken the
 * room of a later one that was not. Returns whether any has had to give room back. */
static bool keep_totals(fs_pool *pool)
{
    bool has_changed = false;
    bool follows_risk = false;
    for (const fs_span *sure = pool->spans; sure && sure->booking; sure = sure->next) {
        if (sure->kind != FS_BOOKING || !sure->has_total)
            continue;
        follows_risk |= sure->booking->is_at_risk;
        if (!follows_risk || sure->booking->is_at_risk || !fs_total_is_short(sure))
            continue;
        for (fs_span *span = pool->spans; span != sure; span = span->next)
            if (span->kind == FS_BOOKING && span->has_total && span->booking->is_at_risk &&
                leave_total_to(span, sure)) {
                fs_totals_recount_all(pool);
                has_changed = true;
            }
    }
    return has_changed;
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
        for (fs_span *extra = it->extras; extra; extra = extra->next_extra)
            fs_span_drop(extra);
        fs_booking_forget_extras(it);
        fs_span_drop(&it->next);
        fs_span_drop(&it->open);
    }
    for (fs_booking_state *it = first; it < end; it++) {
        find_windows(cloud, it, cloud->now);
        note_use(round, it);
        begin_spans(cloud, it);
        if (it->open.kind == FS_DRAIN)
            fs_drain_hold(it);
        else
            fs_booking_hold_used(&it->open);
    }
    list_all(cloud, first, end);
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        fs_totals_make_way(pool);
    hold_all(cloud, first, end);
}

static void recount_hosts(fs_pool *pool)
{
    for (const fs_span *span = pool->spans; span; span = span->next) {
        for (fs_host_span *it = span->host_spans; it; it = it->next_of_span)
            fs_host_span_recount(it);
        for (fs_span *it = span->takes_detours ? span->booking->extras : NULL; it;
             it = it->next_extra)
            fs_span_recount(it);
    }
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
        if (is_due && keep_totals(&cloud->pools[p])) {
            recount_hosts(&cloud->pools[p]);
            fs_totals_recount_all(&cloud->pools[p]);
        }
    }
    cloud->bookings_due = INFINITY;
    for (fs_booking_state *it = cloud->bookings; it < cloud->bookings + count; it++) {
        if (is_due)
            it->is_at_risk = fs_booking_is_at_risk(it);
        cloud->bookings_due = fmin(cloud->bookings_due, settled_until(round, it));
    }
}

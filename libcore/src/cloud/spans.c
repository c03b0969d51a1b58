#include "cloud/spans.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/terms.h"

#include <math.h>
#include <string.h>

bool fs_span_init(fs_span *span, fs_cloud *cloud, fs_span_kind kind, size_t number)
{
    int64_t *amounts = span->total_held ? span->total_held : fs_cloud_new_amounts(cloud, 4);
    *span = (fs_span){kind, number, cloud, .total_held = amounts,
                      .total_spare = amounts ? amounts + cloud->classes : NULL};
    span->guarantee_spare = amounts ? amounts + 2 * cloud->classes : NULL;
    span->total_peak = amounts ? amounts + 3 * cloud->classes : NULL;
    return amounts != NULL;
}

fs_span *fs_booking_add_extra(fs_booking_state *booking, fs_span_kind kind, fs_pool *pool,
                              fs_times times)
{
    fs_cloud *cloud = pool->cloud;
    fs_span *span = cloud->spare_spans ? cloud->spare_spans : FS_NEW(cloud->arena, fs_span, 1);
    if (!span)
        return NULL;
    cloud->spare_spans = span->next_extra;
    if (!fs_span_init(span, cloud, kind, booking->next.number))
        return NULL;
    span->pool = pool;
    span->size = &booking->size;
    span->from = times.from;
    span->until = times.until;
    span->repeats = times.repeats;
    span->booking = booking;
    span->is_detour = kind == FS_BOOKING;
    span->next_extra = booking->extras;
    return booking->extras = span;
}

void fs_booking_forget_extras(fs_booking_state *booking)
{
    for (fs_span *span; (span = booking->extras);) {
        booking->extras = span->next_extra;
        span->next_extra = span->cloud->spare_spans;
        span->cloud->spare_spans = span;
    }
}

/* Of two that repeat, the more frequent gives way. */
bool fs_span_gives_way(const fs_span *span, const fs_span *other)
{
    if (!span->takes_detours || !other->booking || other->booking == span->booking ||
        other->is_detour ||
        (other->repeats &&
         other->booking->facts->schedule.repeat <= span->booking->facts->schedule.repeat))
        return false;
    fs_times times = fs_span_times(other);
    return !fs_times_may_meet(&(fs_times){span->from, span->until, NULL}, &times);
}

bool fs_span_precedes(const fs_span *a, const fs_span *b)
{
    if (a->kind != b->kind)
        return a->kind < b->kind;
    /* Open windows all begin now, and keep the order that they had while they waited. */
    if (a->kind == FS_BOOKING && a == &a->booking->open && b == &b->booking->open &&
        a->booking->from != b->booking->from)
        return a->booking->from < b->booking->from;
    bool goes_by_time = a->kind == FS_BOOKING || a->kind == FS_LOSS;
    return goes_by_time && a->from != b->from ? a->from < b->from : a->number < b->number;
}

double fs_span_lag(const fs_span *span)
{
    return span->kind != FS_BOOKING
               ? 0
               : fs_end_lag(span->cloud, span->booking->facts->at_end == FS_YIELD);
}

/* The planner needs a pattern, so it also keeps room for the later windows that are skipped. */
static double next_start(const void *rule, double time)
{
    const fs_schedule *schedule = rule;
    return fs_schedule_next_regular(schedule, time + (double)schedule->length);
}

static double next_shift(const void *clock, double time)
{
    const fs_zone *zone = clock;
    for (size_t i = 1; i < zone->count; i++)
        if ((double)zone->offsets[i].from > time)
            return (double)zone->offsets[i].from;
    return INFINITY;
}

static double drift_of(const fs_zone *zone)
{
    int64_t least = zone ? zone->offsets[0].offset : 0;
    int64_t most = least;
    for (size_t i = 1; zone && i < zone->count; i++) {
        least = FS_MIN(least, zone->offsets[i].offset);
        most = FS_MAX(most, zone->offsets[i].offset);
    }
    return (double)(most - least);
}

fs_recurrence fs_booking_recurrence(const fs_booking_state *booking, double lag)
{
    const fs_cloud *cloud = booking->open.cloud;
    const fs_schedule *schedule = &booking->facts->schedule;
    fs_recurrence it = {
        .next = next_start,
        .next_shift = next_shift,
        .rule = schedule,
        .period = schedule->repeat == FS_EACH_DAY ? FS_DAY : FS_WEEK,
        .origin = cloud->epoch,
        .length = (double)schedule->length + lag,
        .last = schedule->last == FS_UNLIMITED ? INFINITY : (double)schedule->last - cloud->epoch,
        .clock = schedule->zone && schedule->zone->count > 1 ? schedule->zone : NULL,
        .drift = drift_of(schedule->zone)};
    fs_recurrence_index(&it, fs_schedule_next_regular(schedule, cloud->epoch + cloud->now) -
                                 cloud->epoch);
    return it;
}

double fs_span_next_end(const fs_span *span, double time)
{
    fs_times times = fs_span_times(span);
    return fs_times_window(&times, time).until;
}

bool fs_span_binds(const fs_span *span, const fs_group_user *owner)
{
    return !span->scope ||
           (owner && (!span->scope_user || span->scope_user == owner->user_balance) &&
            fs_group_usage_is_below(span->pool->usages[owner->group], span->scope->index));
}

bool fs_span_is_within(const fs_span *span, const fs_span *wider)
{
    return !wider->scope ||
           (span->scope && (!wider->scope_user || wider->scope_user == span->scope_user) &&
            fs_group_usage_is_below(span->scope, wider->scope->index));
}

bool fs_span_meets(const fs_span *span, const fs_run *run)
{
    if (run->booking && run->booking == span->booking)
        return span == &span->booking->open;
    if (span->kind == FS_DRAIN && run->yields)
        return !isinf(span->from);
    if (span->kind == FS_BOOKING && fs_run_is_booked_at(run, span->from))
        return true;
    return run->end > span->from && !(span->admits_preemptible && run->is_preemptible);
}

size_t fs_span_item(const fs_span *span, size_t class)
{
    for (size_t i = 0; i < span->size->count; i++)
        if (span->size->items[i].class == class)
            return i;
    return FS_ABSENT;
}

bool fs_booking_holds(const fs_booking_state *booking, size_t class)
{
    return booking && fs_amounts_get(&booking->size, class);
}

bool fs_host_span_waits_for(const fs_host_span *host_span, const fs_run *run)
{
    const fs_amounts *size = host_span->span->size;
    for (size_t i = 0; host_span->span->has_no_date && i < size->count; i++) {
        size_t c = size->items[i].class;
        int64_t used = fs_amounts_get(&run->spec->resources, c);
        if (used && used + host_span->held[i] > host_span->host->capacity[c])
            return true;
    }
    return false;
}

fs_host_span *fs_host_span_of(const fs_span *span, const fs_host *host)
{
    fs_host_span *host_span = host->host_spans;
    while (host_span && host_span->span != span)
        host_span = host_span->next_on_host;
    return host_span;
}

static void add_span(const fs_host_span *host_span)
{
    const fs_span *span = host_span->span;
    fs_planner_add(fs_cloud_planner(span->cloud, &host_span->host->planner),
                   &(fs_planner_span){span, fs_span_times(span),
                                      span->kind == FS_DRAIN ? NULL : span->size, host_span->held});
    host_span->host->version++;
}

static fs_host_span *new_host_span(fs_span *span, fs_host *host)
{
    fs_cloud *cloud = span->cloud;
    fs_host_span *it =
        cloud->spare_host_spans ? cloud->spare_host_spans : FS_NEW(cloud->arena, fs_host_span, 1);
    int64_t *amounts = it && it->held ? it->held : fs_cloud_new_amounts(cloud, 2);
    if (!it || !amounts)
        return NULL;
    cloud->spare_host_spans = it->next_of_span;
    fs_host_span **link = &host->host_spans;
    while (*link && span->kind == FS_RESERVATION && fs_span_precedes((*link)->span, span))
        link = &(*link)->next_on_host;
    *it = (fs_host_span){span, host, 0, amounts, amounts + cloud->classes, *link, span->host_spans};
    memset(amounts, 0, 2 * cloud->classes * sizeof *amounts);
    host->pool->host_span_count++;
    add_span(it);
    return *link = span->host_spans = it;
}

fs_host_span *fs_span_hold(fs_span *span, fs_host *host, int64_t servers)
{
    fs_host_span *host_span = fs_host_span_of(span, host);
    if (!host_span)
        host_span = new_host_span(span, host);
    if (!host_span)
        return NULL;
    for (size_t i = 0; i < span->size->count; i++)
        host_span->held[i] += servers * span->size->items[i].value;
    host_span->servers += servers;
    return host_span;
}

void fs_span_set_total(fs_span *span, bool has_total)
{
    fs_pool *pool = span->pool;
    if (span->has_total)
        fs_planner_remove(pool->planner, span);
    if (has_total)
        fs_planner_add(fs_cloud_planner(span->cloud, &pool->planner),
                       &(fs_planner_span){span, fs_span_times(span), span->size, span->total_held});
    span->has_total = has_total;
}

void fs_span_reschedule(fs_span *span)
{
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span) {
        fs_planner_remove(it->host->planner, span);
        add_span(it);
    }
    fs_span_set_total(span, span->has_total);
}

fs_host *fs_span_leave_host(fs_span *span)
{
    fs_host_span *host_span = span->host_spans;
    fs_host *host = host_span->host;
    fs_host_span **link = &host->host_spans;
    while (*link != host_span)
        link = &(*link)->next_on_host;
    *link = host_span->next_on_host;
    span->host_spans = host_span->next_of_span;
    host_span->next_of_span = span->cloud->spare_host_spans;
    span->cloud->spare_host_spans = host_span;
    host->pool->host_span_count--;
    fs_planner_remove(host->planner, span);
    fs_host_changed(host, true);
    return host;
}

void fs_span_drop(fs_span *span)
{
    fs_span_set_total(span, false);
    span->given_up = span->ceded = 0;
    while (span->host_spans)
        fs_span_leave_host(span);
}

int64_t fs_span_missing(const fs_span *span)
{
    int64_t missing = isinf(span->from) || span->kind == FS_DRAIN
                          ? 0
                          : span->booking->facts->count - span->given_up;
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span)
        missing -= it->servers;
    return FS_MAX(missing, 0);
}

void fs_span_list(fs_span *span)
{
    if (!span->pool)
        return;
    fs_span **link = &span->pool->spans;
    while (*link && fs_span_precedes(*link, span))
        link = &(*link)->next;
    span->next = *link;
    *link = span;
}

void fs_span_unlist(const fs_span *span)
{
    fs_span **link = span->pool ? &span->pool->spans : NULL;
    while (link && *link && *link != span)
        link = &(*link)->next;
    if (link && *link)
        *link = span->next;
}

fs_reservation *fs_reservation_next(const fs_pool *pool, const fs_reservation *after)
{
    fs_span *span = after ? after->span.next : pool->spans;
    while (span && span->kind != FS_RESERVATION)
        span = span->next;
    return (fs_reservation *)span;
}

double fs_reservation_date(const fs_reservation *reservation)
{
    const fs_span *span = &reservation->span;
    return span->host_spans && !span->has_no_date ? fmax(span->from, span->cloud->now) : INFINITY;
}

/* Booked room has been counted by its own span and by those after it. */
bool fs_span_has_counted(const fs_span *span, const fs_run *run, size_t class)
{
    const fs_span *booked = run->booking ? &run->booking->open : NULL;
    return booked && !fs_span_precedes(span, booked) && fs_span_item(booked, class) != FS_ABSENT &&
           (span == booked || (span->booking != run->booking && span->from < booked->until));
}

const fs_group_usage *fs_span_common_group(const fs_span *span, const fs_group_usage *leaf)
{
    const fs_group_usage *common = span->leaf ? leaf : NULL;
    while (common && !fs_group_usage_is_below(span->leaf, common->index))
        common = common->parent;
    return common;
}

int64_t fs_span_shared_growth(const fs_span *span, const fs_group_usage *leaf, size_t class,
                              int64_t more)
{
    const fs_group_usage *common =
        span->pool->policy->has_guarantees ? fs_span_common_group(span, leaf) : NULL;
    return common ? fs_committed_growth(leaf, common, FS_UNLENT, class, more) : 0;
}

void fs_host_spans_charge(const fs_run *run, int64_t times)
{
    for (fs_host_span *it = run->host->host_spans; it; it = it->next_on_host) {
        const fs_span *span = it->span;
        bool is_own = run->booking && span == &run->booking->open;
        if (!fs_span_meets(span, run) || fs_host_span_waits_for(it, run))
            continue;
        for (size_t i = 0; i < span->size->count; i++) {
            size_t c = span->size->items[i].class;
            if (is_own || !fs_span_has_counted(span, run, c))
                (is_own ? it->held : it->spare)[i] -=
                    times * fs_amounts_get(&run->spec->resources, c);
        }
    }
}

double fs_run_frees_room_at(const fs_run *run)
{
    if (!run->booking)
        return run->end;
    const fs_cloud *cloud = run->pool->cloud;
    const fs_schedule *schedule = &run->booking->facts->schedule;
    double from = fs_schedule_next(schedule, cloud->epoch + cloud->now) - cloud->epoch;
    double until = from + (double)schedule->length + fs_span_lag(&run->booking->open);
    return from <= cloud->now ? fmax(run->end, until) : run->end;
}

void fs_run_plan(const fs_run *run)
{
    fs_planner_add_running(fs_cloud_planner(run->pool->cloud, &run->host->planner), run,
                           &run->spec->resources, fs_run_frees_room_at(run));
}

void fs_run_unplan(const fs_run *run)
{
    fs_planner_remove_running(run->host->planner, run, run->booking ? INFINITY : run->end);
}

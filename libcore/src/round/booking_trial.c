#include "round/booking_trial.h"

#include "base/sorted.h"
#include "cloud/runs.h"
#include "hosts/span_totals.h"
#include "round/booking_search.h"
#include "round/bookings.h"
#include "round/detours.h"
#include "round/drains.h"

#include <math.h>
#include <string.h>

static bool hold(fs_span *span, int64_t *effort)
{
    fs_booking_hold_as_before(span, 0);
    fs_booking_hold_elsewhere(span, 0);
    fs_span_recount(span);
    return !fs_span_missing(span) || fs_booking_fit_in(span, 0, effort);
}

/* The totals that other bookings could count on must stay enough, too. */
static bool are_totals_enough(const fs_booking_state *booking)
{
    fs_totals_recount_all(booking->pool);
    for (const fs_span *span = booking->pool->spans; span; span = span->next)
        if (span->kind == FS_BOOKING && (span->booking == booking || !span->booking->is_at_risk) &&
            fs_total_is_short(span))
            return false;
    return true;
}

bool fs_booking_try(fs_cloud *cloud, fs_booking_state *booking, double time,
                    fs_overbooking *overbooking)
{
    int64_t effort = fs_booking_search_effort(cloud);
    fs_booking_begin(booking, time);
    if (!booking->pool) {
        fs_drain_hold(booking);
        for (size_t p = 0; booking->extras && p < cloud->policy->pool_count; p++)
            fs_totals_recount_all(&cloud->pools[p]);
        booking->is_at_risk = fs_booking_is_at_risk(booking);
        return true;
    }
    fs_booking_hold_used(&booking->open);
    bool is_sure = !isinf(booking->from) && hold(&booking->open, &effort) &&
                   hold(&booking->next, &effort) && fs_detours_find(booking->pool, 0) &&
                   are_totals_enough(booking);
    fs_overbooking over = is_sure ? fs_overbooking_of(booking) : (fs_overbooking){0};
    if (over.part > 0 && fs_bookings_regroup(booking))
        over = fs_overbooking_of(booking);
    if (overbooking)
        *overbooking = over;
    booking->is_at_risk = false;
    if (is_sure && over.part <= 0)
        return true;
    fs_booking_let_go(booking);
    fs_detours_find(booking->pool, FS_RESERVATION);
    fs_totals_recount_all(booking->pool);
    return false;
}

static bool may_stay(const fs_run *run, double from, double until)
{
    fs_room_question question = {
        &run->spec->resources, {from, until, NULL}, .gone = FS_PREEMPTIBLE_GONE};
    return until <= from || fs_room_slots(run->host, &question);
}

static bool follow(fs_run *run, double old_end, double end)
{
    if (!run->host || run->is_down)
        return true;
    if (!may_stay(run, fmax(old_end, run->end), end))
        return false;
    fs_run_move_end(run, run->end + 1 >= old_end ? fmax(run->end, end) : run->end);
    return true;
}

/* The servers of a multi-create that got free room end with the window too. */
static bool follow_in_free_room(const fs_booking_state *booking, double old_end, double end)
{
    const fs_cloud *cloud = booking->open.cloud;
    for (size_t i = 0; i < cloud->snapshot->server_count; i++) {
        const char *beside = cloud->snapshot->servers[i].beside;
        fs_run *run = cloud->server_runs[i];
        if (beside && !strcmp(beside, booking->id) && run->end + 1 >= old_end &&
            !follow(run, old_end, end))
            return false;
    }
    return true;
}

bool fs_booking_has_outgrown(const fs_booking_state *booking, const fs_booking *facts)
{
    const fs_cloud *cloud = booking->open.cloud;
    double now = cloud->epoch + cloud->now;
    if (facts->count >= booking->facts->count || fs_schedule_next(&facts->schedule, now) > now)
        return false;
    for (const fs_amount *it = booking->size.items; it < booking->size.items + booking->size.count;
         it++) {
        int64_t used = 0;
        for (const fs_run *run = booking->runs; run; run = run->next_booked)
            used += fs_amounts_get(&run->spec->resources, it->class);
        if (used > it->value * facts->count)
            return true;
    }
    return false;
}

bool fs_booking_change(fs_booking_state *booking, const fs_booking *facts)
{
    fs_cloud *cloud = booking->open.cloud;
    double lag = fs_span_lag(&booking->open);
    double old_end = booking->until + lag;
    double from = fs_schedule_next(&facts->schedule, cloud->epoch + cloud->now) - cloud->epoch;
    double end = from + (double)facts->schedule.length + lag;
    bool stays_open = booking->is_open && from <= cloud->now;
    fs_booking_let_go(booking);
    booking->paid_count = stays_open && fabs(from - booking->from) < 1 ? booking->facts->count : 0;
    booking->facts = facts;
    booking->recurrence = (fs_recurrence){0};
    if (!booking->paid_count) {
        booking->is_released = false;
        booking->last_used = from <= cloud->now ? cloud->now : booking->last_used;
    }
    for (fs_run *run = booking->runs, *next; run; run = next) {
        next = run->next_booked;
        if (!stays_open) {
            fs_run_leave_booking(run);
            run->outstays = booking->user != NULL;
            run->pool->has_outstayers |= run->outstays;
        } else if (!follow(run, old_end, end)) {
            return false;
        }
    }
    if (stays_open && !follow_in_free_room(booking, old_end, end))
        return false;
    size_t most = FS_MIN(cloud->snapshot->host_count, (size_t)facts->count);
    for (fs_booking_places *it = booking->places; it < booking->places + FS_COUNT(booking->places);
         it++) {
        fs_booking_places resized = {0, FS_NEW(cloud->arena, fs_host_span_facts, most)};
        if (!resized.items)
            return false;
        for (; resized.count < FS_MIN(it->count, most); resized.count++)
            resized.items[resized.count] = it->items[resized.count];
        *it = resized;
    }
    return true;
}

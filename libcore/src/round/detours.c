#include "round/detours.h"

#include "base/sorted.h"
#include "round/booking_hosts.h"

#include <math.h>

/* A month of daily windows. Later ones are looked at as they come closer. */
#define MAX_WINDOWS 32

void fs_extras_drop(fs_booking_state *booking)
{
    for (fs_span *span = booking->extras; span; span = span->next_extra) {
        fs_span_let_go(span);
        if (span->kind == FS_LOSS)
            fs_span_unlist(span);
    }
    fs_booking_forget_extras(booking);
}

/* The span's first window that ends after `time`. */
static fs_times window_after(const fs_span *span, double time)
{
    const fs_schedule *schedule = &span->booking->facts->schedule;
    double epoch = span->cloud->epoch;
    double from = fs_schedule_next(schedule, epoch + time - fs_span_lag(span)) - epoch;
    return (fs_times){from, from + (double)schedule->length + fs_span_lag(span), NULL};
}

/* The start of its first window after `time` that meets the other span. One that repeats comes
 * round in a week, so it is not followed further. */
static double first_clash(const fs_span *span, const fs_span *other, double time)
{
    fs_times theirs = fs_span_times(other);
    double horizon = other->repeats ? fmax(other->from, span->until) + FS_WEEK : other->until;
    fs_times own = window_after(span, fmax(time, other->from));
    while (own.from < horizon && !fs_times_may_meet(&own, &theirs))
        own = window_after(span, own.until + 1);
    return own.from < horizon ? own.from : INFINITY;
}

static double next_clash(const fs_span *span, double time)
{
    double first = INFINITY;
    for (const fs_host_span *own = span->host_spans; own; own = own->next_of_span)
        for (const fs_host_span *it = own->host->host_spans; it; it = it->next_on_host)
            if (fs_span_gives_way(span, it->span))
                first = fmin(first, first_clash(span, it->span, time));
    return first;
}

/* The window keeps as much on the usual hosts as it can. */
static bool hold_window(const fs_span *span, fs_times window, unsigned ignored)
{
    fs_booking_state *booking = span->booking;
    fs_span *detour = fs_booking_add_extra(booking, FS_BOOKING, span->pool, window);
    if (!detour)
        return false;
    detour->admits_preemptible = true;
    detour->given_up = span->given_up;
    fs_room_question question = fs_room_for(detour, FS_PREEMPTIBLE_GONE, ignored);
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span) {
        int64_t slots = fs_room_slots(it->host, &question);
        if (slots)
            fs_span_hold(detour, it->host, FS_MIN(slots, it->servers));
    }
    fs_booking_hold_elsewhere(detour, ignored);
    fs_span_recount(detour);
    return !fs_span_missing(detour);
}

bool fs_detours_find(fs_pool *pool, unsigned ignored)
{
    bool are_sure = true;
    for (const fs_span *span = pool->spans; span && span->booking; span = span->next)
        if (span->kind == FS_BOOKING && span->repeats)
            fs_extras_drop(span->booking);
    for (const fs_span *span = pool->spans; span && span->booking; span = span->next) {
        double time = span->until + 1;
        for (int i = 0; span->takes_detours && i < MAX_WINDOWS; i++) {
            double from = next_clash(span, time);
            if (isinf(from))
                break;
            fs_times window = window_after(span, from + fs_span_lag(span));
            are_sure &= hold_window(span, window, ignored);
            time = window.until + 1;
        }
    }
    return are_sure;
}

#include "round/booking_hosts.h"

#include "base/sorted.h"

#include <math.h>
#include <stdlib.h>

/* Between the ranks of sure room with and without preemption. */
#define FOR_UNNEEDED_DEVICES 1.5

const fs_span *fs_booking_span(const fs_booking_state *booking)
{
    return booking->open.host_spans || booking->open.given_up ? &booking->open : &booking->next;
}

const fs_host_set *fs_booking_hosts(const fs_booking_state *booking)
{
    return booking->hosts ? booking->hosts : &booking->pool->own;
}

static bool may_use(const fs_booking_state *it, const fs_host *host)
{
    return host->pool == it->pool &&
           (!it->hosts || fs_host_set_has(it->hosts, (size_t)(host - host->pool->cloud->hosts)));
}

static bool has_unneeded_devices(const fs_booking_state *booking, const fs_host *host)
{
    return host->device_classes > booking->device_classes;
}

void fs_booking_hold_used(fs_span *span)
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

void fs_booking_hold_as_before(fs_span *span, unsigned ignored)
{
    const fs_booking_state *it = span->booking;
    int64_t missing = fs_span_missing(span);
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, ignored);
    const fs_booking_places *places = &it->places[span != &it->open];
    for (size_t i = 0; i < places->count && missing > 0; i++) {
        fs_host *host = &span->cloud->hosts[places->items[i].host];
        const fs_host_span *held = fs_host_span_of(span, host);
        int64_t slots = may_use(it, host) ? fs_room_slots(host, &question) : 0;
        missing =
            hold(span, host, FS_MIN(slots, places->items[i].servers - (held ? held->servers : 0)),
                 missing);
    }
}

/* Lower is better. Sure room ranks from -0.5 to 0.5 if it needs no preemption, and at 2.5 or more
 * if it does. Within each, a window to come prefers room that servers use until then, and an open
 * one room that is free. Room that is not sure ranks by how much stays on the host. */
double fs_booking_rank(const fs_room_question *question, const fs_host *host, int64_t slots)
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
           busy_first / (double)slots / 2 +
           FOR_UNNEEDED_DEVICES * has_unneeded_devices(span->booking, host);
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
    const fs_host_set *set = fs_booking_hosts(span->booking);
    /* No host ranks better than 0 for a window to come, and of equal hosts the first is taken. */
    int64_t missing_from_best = missing;
    fs_arena scratch = fs_scratch_open(cloud->arena);
    fs_heap ranked = {0};
    for (size_t i = 0; i < set->count && missing_from_best > 0; i++) {
        fs_host *host = &cloud->hosts[set->hosts[i]];
        int64_t slots = host->pool == span->pool ? slots_on(host, question) : 0;
        if (!slots)
            continue;
        double rank = fs_booking_rank(question, host, slots);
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

int64_t fs_booked_on(const fs_host *host, const fs_span *span, bool only_kin)
{
    int64_t most = 0;
    for (const fs_host_span *it = host->host_spans; it; it = it->next_on_host) {
        const fs_span *other = it->span;
        if (other == span || other->kind != FS_BOOKING ||
            (only_kin && other->booking->top != span->booking->top))
            continue;
        for (const fs_amount *each = span->size->items;
             each < span->size->items + span->size->count; each++) {
            int64_t booked = it->servers * fs_amounts_get(other->size, each->class);
            if (booked > most * each->value)
                most = (booked + each->value - 1) / each->value;
        }
    }
    return most;
}

/* Room that is kept for another window anyway costs nobody anything more. */
static void hold_shared(fs_span *span, fs_room_question question, bool only_kin)
{
    const fs_host_set *set = fs_booking_hosts(span->booking);
    int64_t missing = fs_span_missing(span);
    question.gone = only_kin ? FS_PREEMPTIBLE_GONE : FS_ENDED_GONE;
    for (size_t i = 0; i < set->count && missing > 0; i++) {
        fs_host *host = &span->cloud->hosts[set->hosts[i]];
        if (host->pool != span->pool || !host->host_spans ||
            (!only_kin && has_unneeded_devices(span->booking, host)))
            continue;
        int64_t shared = fs_booked_on(host, span, only_kin);
        const fs_host_span *held = shared ? fs_host_span_of(span, host) : NULL;
        shared -= held ? held->servers : 0;
        int64_t slots = shared > 0 ? fs_room_slots(host, &question) : 0;
        missing = hold(span, host, FS_MIN(shared, slots), missing);
    }
}

void fs_booking_hold_elsewhere(fs_span *span, unsigned ignored)
{
    fs_room_question question = fs_room_for(span, FS_PREEMPTIBLE_GONE, ignored);
    if (fs_span_missing(span) && span->booking->user)
        hold_shared(span, question, true);
    if (fs_span_missing(span) && span->from > span->cloud->now)
        hold_shared(span, question, false);
    hold_best(span, &question);
}

/* A clash in a later window is no reason to give up the next one. */
void fs_booking_hold_unsure(fs_span *span)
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

void fs_booking_remember(fs_booking_state *it)
{
    const fs_cloud *cloud = it->open.cloud;
    size_t most = FS_MIN(cloud->snapshot->host_count, (size_t)it->facts->count);
    for (size_t n = 0; n < FS_COUNT(it->places); n++) {
        const fs_span *span = n && it->next.host_spans ? &it->next : fs_booking_span(it);
        fs_booking_places *own = &it->places[n];
        own->count = 0;
        for (const fs_host_span *held = span->host_spans; held && own->count < most;
             held = held->next_of_span)
            own->items[own->count++] =
                (fs_host_span_facts){(size_t)(held->host - cloud->hosts), .servers = held->servers};
        qsort(own->items, own->count, sizeof *own->items, compare_places);
    }
}

static void leave_hosts(fs_span *span)
{
    while (span->host_spans)
        fs_span_leave_host(span);
    if (span == &span->booking->open)
        fs_booking_hold_used(span);
}

fs_lifted fs_booking_lift(fs_span *span, fs_arena *scratch)
{
    size_t count = 0;
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span)
        count++;
    fs_lifted lifted = {span, 0, FS_NEW(scratch, fs_host_span_facts, count)};
    for (const fs_host_span *it = span->host_spans; it && lifted.places; it = it->next_of_span)
        lifted.places[lifted.count++] =
            (fs_host_span_facts){(size_t)(it->host - span->cloud->hosts), .servers = it->servers};
    leave_hosts(span);
    return lifted;
}

void fs_booking_put_back(const fs_lifted *lifted, const fs_host *but_for)
{
    fs_span *span = lifted->span;
    leave_hosts(span);
    for (size_t i = lifted->count; i-- > 0;) {
        fs_host *host = &span->cloud->hosts[lifted->places[i].host];
        const fs_host_span *held = fs_host_span_of(span, host);
        int64_t servers = lifted->places[i].servers - (held ? held->servers : 0);
        if (host != but_for && servers > 0)
            fs_span_hold(span, host, servers);
    }
}

void fs_lifted_recount(const fs_lifted *lifted)
{
    for (size_t i = 0; i < lifted->count; i++)
        fs_host_recount(&lifted->span->cloud->hosts[lifted->places[i].host]);
    fs_span_recount(lifted->span);
}

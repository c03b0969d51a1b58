#include "hosts/future_room.h"

#include "base/sorted.h"
#include "cloud/device_guarantees.h"

#include <math.h>

typedef struct {
    const fs_room_question *room;
    const fs_host_span *undated; /* the host's first reservation without a date that counts */
} host_question;

static bool counts_for_room(const void *owner, const void *context)
{
    const fs_span *other = owner;
    const fs_room_question *question = ((const host_question *)context)->room;
    const fs_span *span = question->span;
    if (other == span)
        return span->kind != FS_RESERVATION;
    if (other->kind & question->ignored)
        return false;
    if (span && span->booking &&
        (fs_span_gives_way(span, other) || (!span->is_detour && fs_span_gives_way(other, span))))
        return false;
    if (!span || span->kind != FS_RESERVATION)
        return !other->scope && !(span && span->booking && span->booking == other->booking);
    if (!fs_span_binds(other, ((const fs_reservation *)span)->request->owner))
        return false;
    return fs_span_precedes(other, span) || !(question->overtakes || other->has_no_date) ||
           !fs_span_binds(span, ((const fs_reservation *)other)->request->owner);
}

/* A booking's own servers keep their room in the open window, and leave before the next. */
static fs_assumed_end end_for_room(const void *owner, const void *context)
{
    const fs_run *run = owner;
    const host_question *it = context;
    const fs_room_question *question = it->room;
    const fs_span *span = question->span;
    if (run->is_vacating && question->after_moves)
        return FS_HAS_ENDED;
    if (span && run->booking && run->booking == span->booking)
        return fs_span_meets(span, run) ? FS_NEVER_ENDS : FS_HAS_ENDED;
    if (question->gone == FS_ALL_GONE)
        return FS_HAS_ENDED;
    if (run == question->staying || (it->undated && fs_host_span_waits_for(it->undated, run)))
        return FS_NEVER_ENDS;
    bool is_taken = question->gone == FS_PREEMPTIBLE_GONE && run->is_preemptible &&
                    !fs_run_is_booked_at(run, question->times.from);
    return is_taken ? FS_HAS_ENDED : FS_ENDS_ON_TIME;
}

static void find_free(const fs_host *host, const fs_amounts *size, int64_t *free)
{
    for (size_t i = 0; i < size->count; i++)
        free[i] = host->capacity[size->items[i].class] - host->used[size->items[i].class];
}

/* A reservation without a date never runs beside the servers that it waits for. Together they take
 * the larger of their amounts, not the sum. */
static void add_shared_room(const fs_host_span *undated, const fs_amounts *size, int64_t *free)
{
    for (size_t i = 0; i < size->count; i++) {
        size_t item = fs_span_item(undated->span, size->items[i].class);
        int64_t awaited = 0;
        for (const fs_run *run = undated->host->runs; run && item != FS_ABSENT; run = run->next)
            if (!run->is_taken && fs_host_span_waits_for(undated, run))
                awaited += fs_amounts_get(&run->spec->resources, size->items[i].class);
        free[i] += awaited ? FS_MIN(awaited, undated->held[item]) : 0;
    }
}

static fs_planner_question ask(const fs_host *host, host_question *it, int64_t *free)
{
    const fs_room_question *question = it->room;
    const fs_span *span = question->span;
    bool has_undated = question->gone != FS_ALL_GONE && !(question->ignored & FS_RESERVATION);
    for (const fs_host_span *host_span = has_undated ? host->host_spans : NULL;
         host_span && !it->undated; host_span = host_span->next_on_host)
        if (host_span->span->has_no_date && host_span->span->from <= question->times.from &&
            counts_for_room(host_span->span, it))
            it->undated = host_span;
    find_free(host, question->size, free);
    if (it->undated)
        add_shared_room(it->undated, question->size, free);
    bool has_exceptions =
        (question->after_moves && (host->pool->stand_ins || question->is_trial)) || it->undated ||
        question->staying || question->gone == FS_ALL_GONE ||
        (question->gone == FS_PREEMPTIBLE_GONE && host->preemptibles) ||
        (span && span->booking && span->booking->runs);
    return (fs_planner_question){question->size,
                                 free,
                                 question->times,
                                 question->gone == FS_NONE_GONE ? -INFINITY : INFINITY,
                                 has_exceptions ? end_for_room : NULL,
                                 counts_for_room,
                                 it};
}

static bool can_ever_take(const fs_host *host, const fs_amounts *size, int64_t servers)
{
    for (const fs_amount *need = size->items; need < size->items + size->count; need++)
        if (need->value > host->max_unit[need->class] ||
            (fs_wide)need->value * servers > host->capacity[need->class])
            return false;
    return host->facts->up;
}

fs_room_question fs_room_for(const fs_span *span, fs_gone gone, unsigned ignored)
{
    return (fs_room_question){span->size,   fs_span_times(span),
                              gone,         ignored,
                              .span = span, .after_moves = span->booking != NULL};
}

int64_t fs_room_slots(const fs_host *host, const fs_room_question *question)
{
    const fs_amounts *size = question->size;
    if (!can_ever_take(host, size, 1))
        return 0;
    int64_t least[FS_MAX_CLASSES];
    host_question it = {question, NULL};
    fs_planner_question asked = ask(host, &it, least);
    fs_planner_available(host->planner, &asked, least);
    int64_t slots = FS_MAX_WAITING_SERVERS;
    for (size_t i = 0; i < size->count && slots; i++)
        slots =
            least[i] < size->items[i].value ? 0 : FS_MIN(slots, least[i] / size->items[i].value);
    return slots;
}

bool fs_room_is_short(const fs_host_span *host_span)
{
    int64_t least[FS_MAX_CLASSES];
    fs_room_question question = fs_room_for(host_span->span, FS_ENDED_GONE, FS_RESERVATION);
    host_question it = {&question, NULL};
    fs_planner_question asked = ask(host_span->host, &it, least);
    fs_planner_available(host_span->host->planner, &asked, least);
    for (size_t i = 0; i < question.size->count; i++)
        if (least[i] < 0)
            return true;
    return false;
}

double fs_room_earliest(const fs_host *host, const fs_room_question *question, int64_t servers,
                        double latest)
{
    const fs_amounts *size = question->size;
    if (!can_ever_take(host, size, servers))
        return INFINITY;
    int64_t free[FS_MAX_CLASSES];
    int64_t need[FS_MAX_CLASSES];
    for (size_t i = 0; i < size->count; i++)
        need[i] = size->items[i].value * servers;
    host_question it = {question, NULL};
    fs_planner_question asked = ask(host, &it, free);
    return fs_planner_earliest(host->planner, &asked, need, latest);
}

static double date_of(const fs_span *span)
{
    return span->has_no_date ? -INFINITY : fmax(span->from, span->cloud->now);
}

/* On a host, reservations count those with an earlier date. So a server is bound only by the
 * reservations that begin before it ends. One with a scope counts all that bind more widely. */
static bool counts_for_spare(const void *owner, const void *context)
{
    const fs_span *other = owner;
    const fs_span *span = ((const fs_host_span *)context)->span;
    if (other == span || other->kind == FS_DRAIN ||
        (span->booking && other->booking == span->booking) || !fs_span_is_within(span, other))
        return false;
    if (other->kind != FS_RESERVATION || span->kind != FS_RESERVATION)
        return fs_span_precedes(other, span);
    if (!fs_span_is_within(other, span))
        return true;
    return date_of(other) != date_of(span) ? date_of(other) < date_of(span)
                                           : fs_span_precedes(other, span);
}

static fs_assumed_end end_for_spare(const void *owner, const void *context)
{
    const fs_host_span *host_span = context;
    return fs_span_meets(host_span->span, owner) && !fs_host_span_waits_for(host_span, owner)
               ? FS_NEVER_ENDS
               : FS_HAS_ENDED;
}

void fs_host_span_recount(fs_host_span *host_span)
{
    int64_t *spare = host_span->spare;
    const fs_span *span = host_span->span;
    const fs_host *host = host_span->host;
    bool has_exceptions = span->has_no_date || (span->booking && span->booking->runs) ||
                          (span->admits_preemptible && host->preemptibles);
    find_free(host, span->size, spare);
    for (size_t i = 0; i < span->size->count; i++)
        spare[i] -= FS_MAX(host_span->held[i], 0);
    fs_planner_question question = {span->size,
                                    spare,
                                    fs_span_times(span),
                                    span->from,
                                    has_exceptions ? end_for_spare : NULL,
                                    counts_for_spare,
                                    host_span};
    if (span->size->count)
        fs_planner_available(host->planner, &question, spare);
    fs_pool *pool = host->pool;
    pool->room_version++;
    pool->version++;
    pool->cloud->effort++;
}

/* Only the spans within the scope of the one that has changed can have counted it. */
static void recount_beside(const fs_host *host, const fs_span *changed)
{
    for (fs_host_span *it = host->host_spans; it; it = it->next_on_host)
        if (fs_span_is_within(it->span, changed))
            fs_host_span_recount(it);
}

void fs_host_recount(const fs_host *host)
{
    for (fs_host_span *it = host->host_spans; it; it = it->next_on_host)
        fs_host_span_recount(it);
}

void fs_span_recount(fs_span *span)
{
    fs_span_reschedule(span);
    for (const fs_host_span *host_span = span->host_spans; host_span;
         host_span = host_span->next_of_span)
        recount_beside(host_span->host, span);
}

void fs_span_let_go(fs_span *span)
{
    while (span->host_spans)
        recount_beside(fs_span_leave_host(span), span);
    fs_span_drop(span);
}

static int64_t slots_within(const fs_span *span, const int64_t *amounts, const fs_run *run,
                            bool is_own)
{
    int64_t slots = FS_MAX_WAITING_SERVERS;
    for (size_t i = 0; i < span->size->count; i++) {
        size_t c = span->size->items[i].class;
        int64_t need = fs_amounts_get(&run->spec->resources, c);
        if (need && (is_own || !run->booking || !fs_span_has_counted(span, run, c)))
            slots = amounts[i] < need ? 0 : FS_MIN(slots, amounts[i] / need);
    }
    return slots;
}

/* A reservation's date also counts on the cores that guaranteed devices will keep on its host. */
static int64_t spare_slots(const fs_host_span *host_span, const fs_run *run)
{
    const fs_span *span = host_span->span;
    if (span->kind != FS_RESERVATION || !span->pool->device_count || run->booking)
        return slots_within(span, host_span->spare, run, false);
    int64_t spare[FS_MAX_CLASSES];
    for (size_t i = 0; i < span->size->count; i++)
        spare[i] = host_span->spare[i] -
                   fs_device_guarantees_keep(host_span->host, run, span->size->items[i].class);
    return slots_within(span, spare, run, false);
}

bool fs_host_span_blocks(const fs_host_span *host_span, const fs_run *run)
{
    const fs_span *span = host_span->span;
    return fs_span_meets(span, run) && (span->kind == FS_DRAIN || !spare_slots(host_span, run));
}

/* A reservation goes before the later ones that have no date. */
static bool goes_before(const fs_span *own, const fs_span *span)
{
    return own && span->has_no_date && own->pool == span->pool && fs_span_precedes(own, span) &&
           fs_span_binds(own, ((const fs_reservation *)span)->request->owner);
}

/* Where the server's own reservation is, others have counted that, so what is spare for them is too
 * little. The question that gave the reservation its date has the answer. */
static int64_t slots_at_home(const fs_host *host, const fs_run *run, const fs_span *own,
                             unsigned ignored)
{
    fs_room_question question = fs_room_for(own, FS_ENDED_GONE, ignored);
    question.times = (fs_times){own->cloud->now, run->end, NULL};
    return fs_room_slots(host, &question);
}

int64_t fs_host_spans_slots(const fs_host *host, const fs_run *run, const fs_span *own,
                            unsigned ignored)
{
    int64_t slots = FS_MAX_WAITING_SERVERS;
    bool is_home = false;
    bool is_shared = false;
    if (run->booking) {
        const fs_host_span *booked = fs_host_span_of(&run->booking->open, host);
        slots = booked ? slots_within(booked->span, booked->held, run, true) : 0;
    }
    for (const fs_host_span *it = host->host_spans; it && (slots || own); it = it->next_on_host) {
        const fs_span *span = it->span;
        is_home |= span == own;
        if (span == own || (span->kind & ignored) || !fs_span_meets(span, run) ||
            !fs_span_binds(span, run->owner) || goes_before(own, span))
            continue;
        if (span->kind == FS_DRAIN)
            return 0;
        int64_t left = spare_slots(it, run);
        slots = FS_MIN(slots, left);
        is_shared = true;
    }
    int64_t at_home =
        is_home && is_shared && !run->booking && fs_amounts_equal(&run->spec->resources, own->size)
            ? slots_at_home(host, run, own, ignored)
            : 0;
    return FS_MAX(slots, at_home);
}

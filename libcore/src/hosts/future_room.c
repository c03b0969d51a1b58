#include "hosts/future_room.h"

#include "base/sorted.h"

#include <math.h>

typedef struct {
    const fs_room_question *room;
    const fs_holding *undated; /* the host's first reservation without a date that counts */
} host_question;

static bool counts_for_room(const void *owner, const void *context)
{
    const fs_claim *other = owner;
    const fs_room_question *question = ((const host_question *)context)->room;
    const fs_claim *claim = question->claim;
    if (other == claim)
        return claim->kind != FS_RESERVATION;
    if (other->kind & question->ignored)
        return false;
    if (!claim || claim->kind != FS_RESERVATION)
        return !other->scope && !(claim && claim->booking && claim->booking == other->booking);
    if (!fs_claim_binds(other, ((const fs_reservation *)claim)->request->owner))
        return false;
    return fs_claim_precedes(other, claim) || !(question->overtakes || other->has_no_date) ||
           !fs_claim_binds(claim, ((const fs_reservation *)other)->request->owner);
}

/* A booking's own servers keep their room in the open window, and leave before the next. */
static fs_assumed_end end_for_room(const void *owner, const void *context)
{
    const fs_run *run = owner;
    const host_question *it = context;
    const fs_room_question *question = it->room;
    const fs_claim *claim = question->claim;
    if (claim && run->booking && run->booking == claim->booking)
        return fs_claim_meets(claim, run) ? FS_NEVER_ENDS : FS_HAS_ENDED;
    if (question->gone == FS_ALL_GONE)
        return FS_HAS_ENDED;
    if (run == question->staying || (it->undated && fs_holding_waits_for(it->undated, run)))
        return FS_NEVER_ENDS;
    return question->gone == FS_PREEMPTIBLE_GONE && run->is_preemptible ? FS_HAS_ENDED
                                                                        : FS_ENDS_ON_TIME;
}

static void find_free(const fs_host *host, const fs_amounts *size, int64_t *free)
{
    for (size_t i = 0; i < size->count; i++)
        free[i] = host->capacity[size->items[i].class] - host->used[size->items[i].class];
}

/* A reservation without a date never runs beside the servers that it waits for. Together they take
 * the larger of their amounts, not the sum. */
static void add_shared_room(const fs_holding *undated, const fs_amounts *size, int64_t *free)
{
    for (size_t i = 0; i < size->count; i++) {
        size_t item = fs_claim_item(undated->claim, size->items[i].class);
        int64_t awaited = 0;
        for (const fs_run *run = undated->host->runs; run && item != FS_ABSENT; run = run->next)
            if (!run->is_taken && fs_holding_waits_for(undated, run))
                awaited += fs_amounts_get(&run->spec->resources, size->items[i].class);
        free[i] += awaited ? FS_MIN(awaited, undated->held[item]) : 0;
    }
}

static fs_planner_question ask(const fs_host *host, host_question *it, int64_t *free)
{
    const fs_room_question *question = it->room;
    const fs_claim *claim = question->claim;
    bool has_undated = question->gone != FS_ALL_GONE && !(question->ignored & FS_RESERVATION);
    for (const fs_holding *holding = has_undated ? host->holdings : NULL; holding && !it->undated;
         holding = holding->next_on_host)
        if (holding->claim->has_no_date && holding->claim->from <= question->times.from &&
            counts_for_room(holding->claim, it))
            it->undated = holding;
    find_free(host, question->size, free);
    if (it->undated)
        add_shared_room(it->undated, question->size, free);
    bool has_exceptions = it->undated || question->staying || question->gone == FS_ALL_GONE ||
                          (question->gone == FS_PREEMPTIBLE_GONE && host->preemptibles) ||
                          (claim && claim->booking && claim->booking->runs);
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

fs_room_question fs_room_for(const fs_claim *claim, fs_gone gone, unsigned ignored)
{
    return (fs_room_question){claim->size, fs_claim_times(claim), gone, ignored, .claim = claim};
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

static double date_of(const fs_claim *claim)
{
    return claim->has_no_date ? -INFINITY : fmax(claim->from, claim->cloud->now);
}

/* On a host, reservations count those with an earlier date. So a server is bound only by the
 * reservations that begin before it ends. One with a scope counts all that bind more widely. */
static bool counts_for_spare(const void *owner, const void *context)
{
    const fs_claim *other = owner;
    const fs_claim *claim = ((const fs_holding *)context)->claim;
    if (other == claim || other->kind == FS_DRAIN ||
        (claim->booking && other->booking == claim->booking) || !fs_claim_is_within(claim, other))
        return false;
    if (other->kind != FS_RESERVATION || claim->kind != FS_RESERVATION)
        return fs_claim_precedes(other, claim);
    if (!fs_claim_is_within(other, claim))
        return true;
    return date_of(other) != date_of(claim) ? date_of(other) < date_of(claim)
                                            : fs_claim_precedes(other, claim);
}

static fs_assumed_end end_for_spare(const void *owner, const void *context)
{
    const fs_holding *holding = context;
    return fs_claim_meets(holding->claim, owner) && !fs_holding_waits_for(holding, owner)
               ? FS_NEVER_ENDS
               : FS_HAS_ENDED;
}

void fs_holding_recount(fs_holding *holding)
{
    int64_t *spare = holding->spare;
    const fs_claim *claim = holding->claim;
    const fs_host *host = holding->host;
    bool has_exceptions = claim->has_no_date || (claim->booking && claim->booking->runs) ||
                          (claim->admits_preemptible && host->preemptibles);
    find_free(host, claim->size, spare);
    for (size_t i = 0; i < claim->size->count; i++)
        spare[i] -= FS_MAX(holding->held[i], 0);
    fs_planner_question question = {claim->size,
                                    spare,
                                    fs_claim_times(claim),
                                    claim->from,
                                    has_exceptions ? end_for_spare : NULL,
                                    counts_for_spare,
                                    holding};
    if (claim->size->count)
        fs_planner_available(host->planner, &question, spare);
    fs_pool *pool = host->pool;
    pool->easings++;
    pool->version++;
    pool->cloud->effort++;
}

void fs_host_recount(const fs_host *host)
{
    for (fs_holding *holding = host->holdings; holding; holding = holding->next_on_host)
        fs_holding_recount(holding);
}

void fs_claim_recount(fs_claim *claim)
{
    fs_claim_reschedule(claim);
    for (const fs_holding *holding = claim->holdings; holding; holding = holding->next_of_claim)
        fs_host_recount(holding->host);
}

void fs_claim_let_go(fs_claim *claim)
{
    while (claim->holdings)
        fs_host_recount(fs_claim_leave_host(claim));
    fs_claim_drop(claim);
}

static int64_t slots_within(const fs_claim *claim, const int64_t *amounts, const fs_run *run,
                            bool is_own)
{
    int64_t slots = FS_MAX_WAITING_SERVERS;
    for (size_t i = 0; i < claim->size->count; i++) {
        size_t c = claim->size->items[i].class;
        int64_t need = fs_amounts_get(&run->spec->resources, c);
        if (need && (is_own || !run->booking || !fs_claim_has_counted(claim, run, c)))
            slots = amounts[i] < need ? 0 : FS_MIN(slots, amounts[i] / need);
    }
    return slots;
}

/* A reservation goes before the later ones that have no date. */
static bool goes_before(const fs_claim *own, const fs_claim *claim)
{
    return own && claim->has_no_date && own->pool == claim->pool && fs_claim_precedes(own, claim) &&
           fs_claim_binds(own, ((const fs_reservation *)claim)->request->owner);
}

/* Where the server's own reservation is, others have counted that, so what is spare for them is too
 * little. The question that gave the reservation its date has the answer. */
static int64_t slots_at_home(const fs_host *host, const fs_run *run, const fs_claim *own,
                             unsigned ignored)
{
    fs_room_question question = fs_room_for(own, FS_ENDED_GONE, ignored);
    question.times = (fs_times){own->cloud->now, run->end, NULL};
    return fs_room_slots(host, &question);
}

int64_t fs_holdings_slots(const fs_host *host, const fs_run *run, const fs_claim *own,
                          unsigned ignored)
{
    int64_t slots = FS_MAX_WAITING_SERVERS;
    bool is_home = false;
    bool is_shared = false;
    if (run->booking) {
        const fs_holding *booked = fs_holding_of(&run->booking->open, host);
        slots = booked ? slots_within(booked->claim, booked->held, run, true) : 0;
    }
    for (const fs_holding *it = host->holdings; it && (slots || own); it = it->next_on_host) {
        const fs_claim *claim = it->claim;
        is_home |= claim == own;
        if (claim == own || (claim->kind & ignored) || !fs_claim_meets(claim, run) ||
            !fs_claim_binds(claim, run->owner) || goes_before(own, claim))
            continue;
        if (claim->kind == FS_DRAIN)
            return 0;
        int64_t left = slots_within(claim, it->spare, run, false);
        slots = FS_MIN(slots, left);
        is_shared = true;
    }
    int64_t at_home =
        is_home && is_shared && !run->booking ? slots_at_home(host, run, own, ignored) : 0;
    return FS_MAX(slots, at_home);
}

/* The servers that would not end in time move, the largest first, ahead of all that wait. One that
 * finds no room has it saved up on the host where it comes soonest. With `shelve`, each that has no
 * move yet gets notice, unless the window would be over before that runs out. */
#include "round/clearing.h"

#include "base/sorted.h"
#include "cloud/server_groups.h"
#include "hosts/room.h"
#include "round/bookings.h"
#include "round/destinations.h"

#include <math.h>
#include <stdlib.h>

/* Saving up room looks at every host. So a round does it for a few servers, or for more if the
 * hosts are few. The others still get the room that comes free before any request does. */
#define LEAST_AWAITED 16
#define HOSTS_SEARCHED 16384
/* Later than any end, in seconds. */
#define NO_DATE 1e12

static double shortfall_of(const fs_host *host, const fs_amounts *size)
{
    double largest = 0;
    for (const fs_amount *need = size->items; need < size->items + size->count; need++)
        largest =
            fmax(largest, 1 - (double)(host->capacity[need->class] - host->used[need->class]) /
                                  (double)need->value);
    return largest;
}

/* Where the room comes soonest, or else is closest to being there. NULL if the server ends first.
 */
static fs_host *host_to_await(const fs_mover *mover, const fs_run *run)
{
    fs_cloud *cloud = run->pool->cloud;
    const fs_host_set *set = fs_hosts_allowed(run->pool, &mover->request);
    fs_room_question question = {&run->spec->resources,
                                 {cloud->now, fmax(run->end, cloud->now + 1), NULL},
                                 .ignored = FS_RESERVATION};
    fs_host *best = NULL;
    double best_time = INFINITY;
    fs_server_group_load_counts(run->server_group);
    for (size_t i = 0; i < set->count; i++) {
        fs_host *host = &cloud->hosts[set->hosts[i]];
        question.gone = FS_ALL_GONE;
        if (host->pool != run->pool || host == run->host ||
            !fs_host_slots_when_empty(host, &mover->request) || !fs_room_slots(host, &question))
            continue;
        question.gone = FS_ENDED_GONE;
        double time = fs_room_earliest(host, &question, 1, fmin(best_time, run->end));
        if (isinf(time))
            time = NO_DATE * (1 + shortfall_of(host, question.size));
        best = time < best_time ? host : best;
        best_time = fmin(time, best_time);
    }
    cloud->effort += (int64_t)set->count;
    return best;
}

/* It takes reserved room only if there is no other. */
static void move_off(fs_run *run, const char *id)
{
    fs_mover mover;
    fs_mover_init(&mover, run);
    fs_host *to = fs_destination_of(&mover, run->pool, NULL);
    mover.request.takes_reserved = true;
    if (!to && fs_reservation_next(run->pool, NULL))
        to = fs_destination_of(&mover, run->pool, NULL);
    fs_move *move = to && to != run->host ? fs_move_plan(run, to, id) : NULL;
    if (move)
        fs_move_begin_if_free(move);
}

static void await_room(fs_run *run, const char *id)
{
    fs_mover mover;
    fs_mover_init(&mover, run);
    fs_host *host = host_to_await(&mover, run);
    if (host)
        fs_move_await(run, host, id);
}

static int compare_clearings(const void *left, const void *right)
{
    return fs_move_compare(&((const fs_clearing *)left)->run, &((const fs_clearing *)right)->run);
}

static void list_servers(const fs_round *round, fs_booking_state *drain, const fs_span *span)
{
    size_t most = 0;
    for (const fs_host_span *it = span->host_spans; it; it = it->next_of_span)
        most += (size_t)it->host->servers;
    drain->clearing = FS_NEW(round->arena, fs_clearing, most);
    for (const fs_host_span *it = span->host_spans; it && drain->clearing; it = it->next_of_span)
        for (fs_run *run = it->host->runs; run; run = run->next)
            if (!run->is_stand_in && fs_is_in_the_way(it, run))
                drain->clearing[drain->clearing_count++] =
                    (fs_clearing){run, fs_may_move(run, true),
                                  .is_stopped = run->facts && run->facts->is_stopped};
    if (drain->clearing)
        qsort(drain->clearing, drain->clearing_count, sizeof *drain->clearing, compare_clearings);
}

static bool may_shelve(const fs_clearing *it)
{
    const fs_run *run = it->run;
    const fs_move_facts *moving = run->facts ? run->facts->moving : NULL;
    bool is_taken_by_another = run->preemptible && run->preemptible->leaving_for;
    return !it->is_stopped && fs_host_answers(run) && !(moving && moving->cannot_be_shelved) &&
           !is_taken_by_another && !run->pool->usages[run->owner->group]->group->is_exempt;
}

/* The seconds of notice that the server is still owed. If a notice that was withdrawn is needed
 * again for the same window, the time that its user was told of stands, so that nobody can put it
 * off. */
static double notice_owed(const fs_booking_state *drain, const fs_run *run, double shelves_at)
{
    const fs_cloud *cloud = run->pool->cloud;
    const fs_move_facts *moving = run->facts ? run->facts->moving : NULL;
    double whole = (double)drain->facts->notice;
    if (run->shelved_at > 0 &&
        run->shelved_at >= shelves_at) /* by an earlier round on a timeline */
        return fmax(run->shelved_at - cloud->now, 0);
    if (!moving || !moving->notice.is_given)
        return whole;
    double left = fmax(moving->notice.ends_in - cloud->now, 0);
    if (moving->notice.window <= 0)
        return left;
    bool is_same_window = fabs(moving->notice.window - cloud->epoch - drain->from) < 1;
    return is_same_window ? fmin(fmax(left, cloud->snapshot->preemption_notice), whole) : whole;
}

static void give_notice(fs_round *round, const fs_booking_state *drain, fs_clearing *it,
                        double shelves_at)
{
    const fs_cloud *cloud = round->cloud;
    it->notice = notice_owed(drain, it->run, shelves_at);
    it->is_late = cloud->now + it->notice >= drain->until;
    it->is_shelved = !it->is_late;
    if (it->is_late)
        return;
    it->run->drained_in = cloud->rounds;
    it->run->shelved_at = fmax(cloud->now + it->notice, shelves_at);
    fs_round_due(round, it->run->shelved_at);
}

static void clear(fs_round *round, fs_booking_state *drain, const fs_span *span, bool gives_notice)
{
    const fs_cloud *cloud = round->cloud;
    size_t awaited = 0;
    list_servers(round, drain, span);
    fs_clearing *end = drain->clearing + drain->clearing_count;
    for (const fs_clearing *it = drain->clearing; it < end && cloud->snapshot->may_move; it++)
        if (it->may_move && it->run->drained_in != cloud->rounds)
            move_off(it->run, drain->id);
    drain->is_at_risk = false;
    for (fs_clearing *it = drain->clearing; it < end; it++) {
        fs_run *run = it->run;
        if (run->move && !run->move->awaits_room)
            continue;
        if (it->may_move && cloud->snapshot->may_move &&
            awaited++ < FS_MAX(LEAST_AWAITED, HOSTS_SEARCHED / run->pool->own.count))
            await_room(run, drain->id);
        bool will_be_shelved = drain->facts->clear == FS_CLEARS_BY_SHELVING && may_shelve(it);
        if (will_be_shelved && gives_notice && run->drained_in != cloud->rounds)
            give_notice(round, drain, it, span->from - cloud->snapshot->shelve_takes);
        drain->is_at_risk |= it->is_late || (!will_be_shelved && !it->is_stopped);
    }
}

void fs_drains_clear(fs_round *round, size_t count)
{
    fs_cloud *cloud = round->cloud;
    for (fs_booking_state *it = cloud->bookings; it < cloud->bookings + count; it++) {
        const fs_span *span = it->is_open ? &it->open : &it->next;
        it->clearing_count = 0;
        if (it->facts->clear == FS_LEAVES || isinf(span->from))
            continue;
        double shelves_at = span->from - cloud->snapshot->shelve_takes;
        double notice_at = shelves_at - (double)it->facts->notice;
        double moves_at = fmin(span->from - FS_DAY, notice_at);
        fs_round_due(round, moves_at);
        fs_round_due(round, notice_at);
        fs_round_due(round, shelves_at);
        it->is_at_risk = false;
        if (moves_at <= cloud->now)
            clear(round, it, span, notice_at <= cloud->now);
    }
}

void fs_drain_preview(fs_round *round, fs_booking_state *drain)
{
    drain->clearing_count = 0;
    if (drain->facts->clear != FS_LEAVES)
        clear(round, drain, drain->is_open ? &drain->open : &drain->next, true);
}

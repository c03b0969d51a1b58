#include "round/moves.h"

#include "base/sorted.h"
#include "cloud/terms.h"
#include "hosts/place.h"
#include "hosts/span_totals.h"
#include "round/admit.h"
#include "round/booking_hosts.h"
#include "round/demand.h"
#include "round/move_search.h"
#include "round/reserve.h"
#include "round/reserved_room.h"
#include "round/save_up.h"

#include <math.h>

/* Each search looks at all of the pool's servers, so a round makes only a few in vain. */
#define MAX_FAILURES 8

/* In the order in which they were planned. */
static void begin_latest(const fs_round *round, size_t count)
{
    fs_move **moves = FS_NEW(round->arena, fs_move *, count);
    fs_move *move = round->cloud->moves;
    for (size_t i = count; moves && i-- > 0; move = move->next)
        moves[i] = move;
    for (size_t i = 0; moves && i < count; i++)
        fs_move_begin_if_free(moves[i]);
}

/* Returns whether the span has all its room now. */
static bool move_for_window(fs_round *round, fs_span *span)
{
    if (isinf(span->from))
        return true;
    if (span->given_up || span->takes_detours || fs_total_is_short(span))
        return span->takes_detours;
    fs_lifted lifted = fs_booking_lift(span, round->arena);
    fs_booking_hold_as_before(span, FS_RESERVATION);
    fs_booking_hold_elsewhere(span, FS_RESERVATION);
    fs_lifted_recount(&lifted);
    fs_move_goal goal = {round,
                         span->pool,
                         span->booking->id,
                         fs_room_for(span, FS_PREEMPTIBLE_GONE, FS_RESERVATION),
                         fs_booking_hosts(span->booking),
                         .count = fs_span_missing(span)};
    size_t moves = goal.count ? fs_moves_search(&goal) : 0;
    fs_booking_hold_elsewhere(span, FS_RESERVATION);
    bool has_room = !fs_span_missing(span);
    if (has_room) {
        begin_latest(round, moves);
    } else {
        fs_moves_undo_latest(span->cloud, moves);
        fs_booking_put_back(&lifted, NULL);
    }
    fs_lifted_recount(&lifted);
    return has_room;
}

void fs_moves_for_bookings(fs_round *round, size_t count)
{
    fs_cloud *cloud = round->cloud;
    size_t failures = 0;
    for (fs_booking_state *it = cloud->bookings;
         it < cloud->bookings + count && failures < MAX_FAILURES; it++) {
        if (!it->missing || !it->pool->policy->migrates || !cloud->snapshot->may_move)
            continue;
        bool has_room = move_for_window(round, &it->open);
        has_room = move_for_window(round, &it->next) && has_room;
        failures += !has_room;
        cloud->bookings_due = cloud->now;
        it->missing = has_room ? 0 : it->missing;
        it->is_at_risk = !has_room;
        fs_booking_remember(it);
        fs_totals_recount_all(it->pool);
    }
}

static double date_of(const fs_reservation *it)
{
    return it->span.has_no_date ? INFINITY : it->span.from;
}

/* When the last of the moves that are planned or under way in the pool will be over. */
static double moves_end(const fs_pool *pool)
{
    double end = pool->cloud->now;
    for (const fs_move *move = pool->cloud->moves; move; move = move->next)
        if (!move->awaits_room && move->stand_in->pool == pool)
            end = fmax(end, move->stand_in->end);
    return end;
}

/* While its pool has no turn free, only a request whose moves have begun goes on, or one that might
 * otherwise preempt. */
static bool may_move_for(fs_pool *pool, const fs_reservation *it)
{
    const fs_request_state *request = it->request;
    if (!fs_binds_all(it) || request->stage != FS_WAITING || request->facts->is_probe ||
        date_of(it) <= fmax(pool->cloud->now + FS_MOVE_SECONDS, moves_end(pool)) ||
        (pool->moves_under_way >= pool->policy->moves_at_once && !pool->preemptible_count &&
         !fs_moves_are_for(pool->cloud, request->facts->spec.id)))
        return false;
    return !fs_admit_totals(pool, request).cause && !fs_admit_beside_spans(pool, request) &&
           !fs_hosts_fit(pool, request, FS_NOW);
}

/* Of the latest moves, takes back those from hosts that the span has not taken after all. Returns
 * how many are left. */
static size_t undo_unused(const fs_span *span, size_t count)
{
    size_t left = count;
    for (fs_move *move = span->cloud->moves, *next; count; count--, move = next) {
        next = move->next;
        if (!fs_host_span_of(span, move->stand_in->host)) {
            fs_move_undo(move);
            left--;
        }
    }
    return left;
}

/* Begins the moves that were planned last, or takes them back. The reservation follows. */
static void conclude(const fs_round *round, fs_reservation *it, size_t moves, bool are_kept)
{
    size_t kept = are_kept ? undo_unused(&it->span, moves) : 0;
    if (are_kept)
        begin_latest(round, kept);
    else
        fs_moves_undo_latest(round->cloud, moves);
    it->is_planned &= kept && kept == moves;
    fs_reservation_replan(it);
    fs_totals_recount(it->span.pool);
}

static bool move_for_request(fs_round *round, fs_pool *pool, fs_reservation *it)
{
    fs_cloud *cloud = round->cloud;
    const fs_request_state *request = it->request;
    fs_room_question room = fs_room_for(&it->span, FS_ENDED_GONE, 0);
    room.times = (fs_times){cloud->now, fs_request_end(pool, request) + FS_MOVE_SECONDS, NULL};
    double date = date_of(it);
    size_t moves =
        fs_moves_search(&(fs_move_goal){round, pool, request->facts->spec.id, room,
                                        it->only ? it->only : fs_hosts_allowed(pool, request),
                                        request->facts->count, .request = request});
    if (!moves)
        return false;
    it->is_planned = false;
    bool is_sooner =
        moves_end(pool) < date && fs_reserve_soonest(it) && it->span.from <= moves_end(pool);
    conclude(round, it, moves, is_sooner);
    return is_sooner;
}

/* Whether its hosts will lack room at its date, as they do once its planned moves are taken back.
 */
static bool has_lost_room(const fs_reservation *it)
{
    for (const fs_host_span *held = it->span.has_no_date ? NULL : it->span.host_spans; held;
         held = held->next_of_span)
        for (size_t i = 0; i < it->span.size->count; i++)
            if (held->spare[i] < 0)
                return true;
    return false;
}

static fs_host_set hosts_of(const fs_span *span, fs_arena *arena)
{
    size_t count = 0;
    for (const fs_host_span *held = span->host_spans; held; held = held->next_of_span)
        count++;
    fs_host_set set = {.hosts = FS_NEW(arena, size_t, count)};
    for (const fs_host_span *held = span->host_spans; held && set.hosts; held = held->next_of_span)
        set.hosts[set.count++] = (size_t)(held->host - span->cloud->hosts);
    return set;
}

/* It asks for the room at its date, so the servers that have backfilled it need not move. */
static void resume(fs_round *round, fs_pool *pool, fs_reservation *it)
{
    const fs_request_state *request = it->request;
    double now = round->cloud->now;
    double promised = fmax(it->span.from, now);
    fs_host_set hosts = hosts_of(&it->span, round->arena);
    /* Looking at every host is costly, and without ends or windows waiting gives no date. */
    bool may_wait = pool->ends.count || round->cloud->booking_count;
    it->is_planned = false;
    if (may_wait && (!fs_reservation_replan(it) || date_of(it) <= promised))
        return;
    double date = may_wait ? date_of(it) : INFINITY;
    fs_room_question room = fs_room_for(&it->span, FS_ENDED_GONE, 0);
    room.times = (fs_times){promised, promised + (fs_request_end(pool, request) - now), NULL};
    fs_move_goal goal = {round,
                         pool,
                         request->facts->spec.id,
                         room,
                         &hosts,
                         request->facts->count,
                         request,
                         .checks_devices = true};
    size_t moves = fs_moves_search(&goal);
    goal.fills_gaps = true;
    moves = moves ? moves : fs_moves_search(&goal);
    it->is_planned = false;
    conclude(round, it, moves, moves && fs_reserve_soonest(it) && it->span.from < date);
}

void fs_moves_resume(fs_round *round, fs_pool *pool)
{
    if (!pool->policy->migrates || !round->cloud->snapshot->may_move)
        return;
    for (fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        if (fs_binds_all(it) && it->request->stage == FS_WAITING && !it->request->facts->is_probe &&
            has_lost_room(it) && fs_lacks_only_room(pool, it->request))
            resume(round, pool, it);
}

void fs_moves_for_requests(fs_round *round, fs_pool *pool)
{
    const fs_request_state *failed[MAX_FAILURES];
    size_t failures = 0;
    if (!pool->policy->migrates || !round->cloud->snapshot->may_move)
        return;
    for (fs_reservation *it = NULL;
         failures < MAX_FAILURES && (it = fs_reservation_next(pool, it));) {
        bool is_hopeless = false;
        for (size_t i = 0; i < failures; i++)
            is_hopeless |= fs_requests_alike(failed[i]->facts, it->request->facts) &&
                           failed[i]->server_group == it->request->server_group &&
                           fs_request_end(pool, failed[i]) <= fs_request_end(pool, it->request);
        if (!is_hopeless && may_move_for(pool, it) && !move_for_request(round, pool, it) &&
            !fs_moves_are_for(round->cloud, it->request->facts->spec.id))
            failed[failures++] = it->request;
    }
}

bool fs_moves_may_help(fs_pool *pool, const fs_request_state *request)
{
    return pool->policy->migrates && pool->cloud->snapshot->may_move &&
           !fs_admit_totals(pool, request).cause;
}

bool fs_reserve_by_moves(fs_round *round, fs_pool *pool, fs_request_state *request)
{
    fs_reservation *it = !request->reservation && fs_moves_may_help(pool, request) &&
                                 fs_limits_allow_reservation(pool, request)
                             ? fs_reservation_create(pool, request, (fs_scope){0})
                             : NULL;
    if (!it)
        return false;
    if (fs_reservation_replan(it) && may_move_for(pool, it) && move_for_request(round, pool, it))
        return true;
    fs_reservation_release(it);
    fs_totals_recount(pool);
    return false;
}

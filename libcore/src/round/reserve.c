/* A reservation with a date lasts until its request starts.
 *
 * One without a date waits for servers that may never end. It runs out when its hosts have freed
 * nothing for a turn, and those hosts are then set aside until all others have been tried. If much
 * of the pool stood idle in vain, the pool rests: for a while it keeps little idle. */
#include "round/reserve.h"

#include "base/sorted.h"
#include "cloud/deficit.h"
#include "hosts/future_room.h"
#include "hosts/span_totals.h"
#include "round/demand.h"
#include "round/reserved_room.h"
#include "round/save_up.h"

#include <math.h>

/* The filter reads every reservation for every new server. */
#define MAX_RESERVATIONS 64

/* Reservations go by these ranks, and then by age. */
enum { PROMOTED, FOR_ALL, FOR_GROUP, FOR_USER, RANK_SHIFT = 48 };

static size_t rank_of(const fs_request_state *request, fs_scope scope)
{
    if (scope.group)
        return scope.is_only_user ? FOR_USER : FOR_GROUP;
    return request && request->facts->promoted ? PROMOTED : FOR_ALL;
}

/* Room that is reserved against everyone counts as used by the user and its groups. */
static void count_as_used(const fs_reservation *it, int64_t times)
{
    const fs_span *span = &it->span;
    if (!it->request || span->scope)
        return;
    for (fs_share *at = fs_share_of_user(span->pool, it->request->owner); at; at = at->parent)
        fs_amounts_add(span->size, times * it->request->facts->count, at->reserved);
    fs_member_changed(span->pool, it->request->owner, true);
}

fs_reservation *fs_reservation_create(fs_pool *pool, fs_request_state *request, fs_scope scope)
{
    fs_cloud *cloud = pool->cloud;
    fs_reservation *it = cloud->spare_reservations ? cloud->spare_reservations
                                                   : FS_NEW(cloud->arena, fs_reservation, 1);
    size_t number = rank_of(request, scope) << RANK_SHIFT | cloud->reservations_made++;
    if (!it || !fs_span_init(&it->span, cloud, FS_RESERVATION, number))
        return NULL;
    cloud->spare_reservations = it->next_spare;
    *it = (fs_reservation){it->span,
                           request,
                           cloud->now,
                           .due_at = INFINITY,
                           .gained_at = cloud->now,
                           .idle_at = cloud->now,
                           .turn = (double)pool->policy->reserve_for};
    it->span.pool = pool;
    it->span.from = cloud->now;
    it->span.until = INFINITY;
    it->span.scope = scope.group;
    if (request) {
        it->span.size = &request->facts->spec.resources;
        it->span.leaf = pool->usages[request->owner->group];
        it->span.scope_user = scope.is_only_user ? request->owner->user_balance : NULL;
        request->reservation = it;
    }
    fs_span_list(&it->span);
    count_as_used(it, 1);
    return it;
}

void fs_reservation_release(fs_reservation *reservation)
{
    fs_cloud *cloud = reservation->span.cloud;
    count_as_used(reservation, -1);
    fs_span_let_go(&reservation->span);
    fs_span_unlist(&reservation->span);
    reservation->request->reservation = NULL;
    reservation->next_spare = cloud->spare_reservations;
    cloud->spare_reservations = reservation;
}

void fs_reservation_note_turn(fs_pool *pool, fs_request_state *request)
{
    fs_turn *turn = FS_NEW(pool->cloud->arena, fs_turn, 1);
    if (turn) {
        *turn = (fs_turn){request, pool->had_turn};
        pool->had_turn = turn;
    }
}

static void forget_hosts(fs_pool *pool)
{
    for (size_t place = 0; pool->has_tried_hosts && place < pool->own.count; place++)
        fs_pool_host(pool, place)->history = FS_FRESH;
    pool->has_tried_hosts = false;
}

/* So much has stood idle in vain over so many seconds. The rest lasts until the average is down to
 * half of what may stand idle, which leaves the other half to ordinary reservations, and then as
 * long as a request takes to become overdue. */
static void rest(fs_pool *pool, double idled, double seconds)
{
    double now = pool->cloud->now;
    double from = pool->rests_until > now
                      ? fmax(pool->rests_until - FS_OVERDUE_AFTER, now - seconds)
                      : now - seconds;
    pool->rests_until = fmax(from + idled / (FS_MOST_IDLE / 2), now) + FS_OVERDUE_AFTER;
}

void fs_reservation_abandon(fs_pool *pool, fs_abandoned it)
{
    if (it.idle > FS_MOST_IDLE)
        rest(pool, it.idled, it.age);
    if (!pool->abandoned.is_set || it.idle > pool->abandoned.idle)
        pool->abandoned = it;
}

static bool takes_over_turn(const fs_reservation *it)
{
    const fs_abandoned *last = &it->span.pool->abandoned;
    return last->is_set && (last->idle > FS_MOST_IDLE) == (it->idle > FS_MOST_IDLE);
}

void fs_reservations_close_turns(fs_pool *pool)
{
    pool->abandoned.is_set = false;
    if (fs_reservation_next(pool, NULL))
        return;
    pool->had_turn = NULL;
    forget_hosts(pool);
}

/* A request for more than half of the pool leaves it emptied for others. */
fs_pool *fs_reservation_end(fs_request_state *request)
{
    if (!request->reservation)
        return NULL;
    fs_pool *pool = request->reservation->span.pool;
    const fs_reservation *it = request->reservation;
    double now = pool->cloud->now;
    if (request->stage == FS_STARTED && !pool->ends.count && !it->span.scope &&
        request->since > pool->emptied_for && fs_request_part(pool, request) > 0.5 &&
        fs_request_is_wide(pool, request))
        pool->emptied_for = it->made_at;
    if (request->stage == FS_FAILED && it->span.has_no_date && !it->span.scope_user)
        fs_reservation_abandon(pool,
                               (fs_abandoned){true, now - it->made_at, it->gained_at, it->idle,
                                              it->idled + it->idle * (now - it->idle_at)});
    const fs_reservation *next = it->span.has_total ? fs_reservation_next(pool, it) : NULL;
    fs_reservation_release(request->reservation);
    if (next)
        fs_totals_recount_from(pool, next);
    return pool;
}

/* The part of the pool that is free on its hosts and waits for it. */
static double find_idle(const fs_reservation *it)
{
    const fs_span *span = &it->span;
    double servers = 0;
    for (const fs_host_span *host_span = span->host_spans; host_span;
         host_span = host_span->next_of_span) {
        double here = (double)host_span->servers;
        for (size_t i = 0; i < span->size->count; i++) {
            const fs_amount *need = &span->size->items[i];
            int64_t room =
                host_span->host->capacity[need->class] - host_span->host->used[need->class];
            here = FS_MIN(here, (double)FS_MAX(room, 0) / (double)need->value);
        }
        servers += here;
    }
    return span->scope_user ? 0 : servers * fs_part_of(span->pool, span->size, 1);
}

static void follow_idle(fs_reservation *it)
{
    double now = it->span.cloud->now;
    double idle = find_idle(it);
    it->idled += it->idle * (now - it->idle_at);
    it->idle_at = now;
    if ((it->idle >= 0 && idle > it->idle + FS_SAME_PART) || !it->span.has_no_date)
        it->gained_at = now;
    it->idle = idle;
}

static bool is_too_idle(const fs_pool *pool)
{
    double idle = 0;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        idle += it->span.has_no_date ? it->idle : 0;
    return idle > FS_MOST_IDLE + FS_SAME_PART;
}

/* Whether it may keep more than that idle for a whole turn. */
static bool may_empty_pool(const fs_reservation *it)
{
    const fs_request_state *request = it->request;
    return !it->span.scope_user &&
           (request->facts->promoted || it->made_at - request->since >= FS_OVERDUE_AFTER ||
            fs_request_is_wide(it->span.pool, request));
}

/* Whether the pool is too idle for the ordinary reservations to keep their whole turns. */
static bool cuts_turns(const fs_pool *pool)
{
    if (!is_too_idle(pool))
        return false;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        if (it->span.has_no_date && it->idle > FS_MOST_IDLE && may_empty_pool(it))
            return false;
    return true;
}

/* Even with a date it runs out, if that has passed and its room does not come free. */
static double runs_out_at(const fs_reservation *it, bool is_cut)
{
    double least = (double)it->span.pool->policy->reserve_for;
    if (!it->span.has_no_date)
        return it->due_at + least;
    return it->gained_at + (is_cut && !may_empty_pool(it) ? least : fmax(it->turn, least));
}

bool fs_reservation_replan(fs_reservation *it)
{
    fs_pool *pool = it->span.pool;
    bool had_total = it->span.has_total;
    bool has_date = fs_reserve_soonest(it);
    it->due_at =
        has_date && it->span.from <= pool->cloud->now ? fmin(it->due_at, it->span.from) : INFINITY;
    if (!has_date && !fs_reserve_closest(it))
        return false;
    if (had_total && !it->span.has_total) /* it has changed hosts; the later ones must count it */
        fs_span_set_total(&it->span, true);
    follow_idle(it);
    return true;
}

static bool is_on_tried_host(const fs_span *span)
{
    const fs_host_span *it = span->host_spans;
    while (it && it->host->history == FS_FRESH)
        it = it->next_of_span;
    return it != NULL;
}

/* Whether a new reservation without a date may keep its room idle. The last days of a rest do not
 * bind one that may empty the pool. */
static bool may_idle(const fs_reservation *it)
{
    fs_pool *pool = it->span.pool;
    const fs_request_state *request = it->request;
    double now = pool->cloud->now;
    if (request->facts->promoted)
        return true;
    bool is_wide = fs_request_is_wide(pool, request);
    if (is_wide && request->since > pool->emptied_for && fs_wide_request_due(request) > now)
        return false;
    if (may_empty_pool(it) && (now >= pool->rests_until - FS_OVERDUE_AFTER ||
                               (it->idle > FS_MOST_IDLE && takes_over_turn(it))))
        return true;
    return !is_wide &&
           ((now >= pool->rests_until && request->facts->count == 1) || !is_too_idle(pool));
}

/* The longer a request has waited, the longer servers seem to run, and so the longer is its turn.
 */
static bool grant_here(fs_pool *pool, fs_request_state *request, fs_scope scope,
                       const fs_host_set *only)
{
    if (!scope.group && !fs_limits_allow_reservation(pool, request))
        return false;
    bool had_one = request->reservation != NULL;
    if (had_one)
        fs_reservation_release(request->reservation);
    fs_reservation *it = fs_reservation_create(pool, request, scope);
    if (!it)
        return false;
    it->only = only;
    it->turn = fmin(pool->cloud->now - request->line->first->since, FS_OVERDUE_AFTER);
    if (fs_request_is_wide(pool, request))
        it->turn = fmax(it->turn, fs_wide_request_due(request) - request->since);
    bool is_held = fs_reservation_replan(it);
    bool is_blind = it->span.has_no_date && !scope.is_only_user;
    is_held &= !is_blind || may_idle(it);
    if (is_held && is_blind && takes_over_turn(it)) {
        it->gained_at = pool->abandoned.gained_at;
        pool->abandoned.is_set = false;
    }
    if (!is_held)
        fs_reservation_release(it);
    else if (is_blind && is_on_tried_host(&it->span))
        forget_hosts(pool);
    if (is_held || had_one)
        fs_totals_recount_from(pool, had_one ? NULL : it);
    return is_held;
}

/* A request counts in one pool, where servers with no end may keep it waiting. So its reservation
 * may go on to the next pool that could take it, where its group has none yet. */
static bool move_to_next_pool(fs_pool *home, fs_request_state *request, bool needs_date)
{
    size_t count = home->cloud->policy->pool_count;
    for (size_t step = 1; step < count; step++) {
        fs_pool *pool = &home->cloud->pools[(home->index + step) % count];
        if (!pool->own.count || !pool->policy->reserve_for ||
            (needs_date && !fs_pool_has_dates(pool)) || !fs_lacks_only_room(pool, request))
            continue;
        const fs_share *share = pool->usages[request->owner->group]->share;
        fs_abandoned abandoned = pool->abandoned;
        if ((share && fs_part_in(pool, share->reserved) > 0 && !request->facts->promoted) ||
            !grant_here(pool, request, (fs_scope){0}, NULL))
            continue;
        if (needs_date && request->reservation->span.has_no_date) {
            fs_reservation_release(request->reservation);
            fs_totals_recount(pool);
            pool->abandoned = abandoned;
            continue;
        }
        if (request->facts->promoted)
            fs_reservations_review(pool);
        return true;
    }
    return false;
}

static void run_out(fs_reservation *it, bool is_cut)
{
    fs_pool *pool = it->span.pool;
    double now = pool->cloud->now;
    fs_request_state *request = it->request;
    bool binds_all = !it->span.scope && !it->only;
    if (it->span.has_no_date && (is_cut || it->idle > FS_MOST_IDLE))
        rest(pool, it->idled, now - it->made_at);
    for (const fs_host_span *host_span = it->span.host_spans; host_span;
         host_span = host_span->next_of_span)
        host_span->host->history = FS_TRIED;
    pool->has_tried_hosts = true;
    fs_reservation_note_turn(pool, request);
    fs_reservation_release(it);
    if (binds_all)
        move_to_next_pool(pool, request, false);
}

/* Servers of its own group that end by its date may be using its part of a limit or a cap. */
static bool is_behind_backfill(const fs_reservation *it)
{
    fs_pool *pool = it->span.pool;
    if (it->span.from <= pool->cloud->now || !fs_queues_has(pool, it->request))
        return false;
    for (const fs_host_span *host_span = it->span.host_spans; host_span;
         host_span = host_span->next_of_span)
        if (!host_span->host->facts->up)
            return false;
    fs_verdict verdict = fs_admit_totals(pool, it->request);
    return it->span.host_spans && (verdict.need || verdict.cause == FS_OVER_CAP);
}

static void review(fs_reservation *it)
{
    fs_pool *pool = it->span.pool;
    fs_request_state *request = it->request;
    bool may_stay = pool->policy->reserve_for && request->facts->may_reserve;
    if (request->stage == FS_PREEMPTING)
        fs_span_let_go(&it->span); /* its room is kept */
    else if (may_stay && is_behind_backfill(it))
        it->is_planned = false;
    else if (!may_stay || !fs_lacks_only_room(pool, request) || !fs_reservation_replan(it))
        fs_reservation_release(it);
}

void fs_reservations_review(fs_pool *pool)
{
    size_t users = 0;
    if (!fs_reservation_next(pool, NULL))
        return;
    for (fs_reservation *it = fs_reservation_next(pool, NULL), *next; it; it = next) {
        next = fs_reservation_next(pool, it);
        if (it->span.scope_user && ++users > FS_USERS_KEPT)
            fs_reservation_release(it);
        else
            review(it);
    }
    bool is_cut = cuts_turns(pool);
    for (fs_reservation *it = fs_reservation_next(pool, NULL), *next; it; it = next) {
        next = fs_reservation_next(pool, it);
        if (it->span.host_spans && !it->span.scope_user &&
            runs_out_at(it, is_cut) <= pool->cloud->now) {
            run_out(it, is_cut);
            next = fs_reservation_next(pool, NULL); /* others may have moved meanwhile */
        }
    }
    fs_totals_recount(pool);
}

static bool has_dates_elsewhere(const fs_pool *home)
{
    const fs_cloud *cloud = home->cloud;
    bool has = false;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        has |= p != home->index && fs_pool_has_dates(&cloud->pools[p]);
    return has;
}

bool fs_reservation_grant(fs_pool *pool, fs_request_state *request, fs_scope scope,
                          const fs_host_set *only)
{
    fs_abandoned abandoned = pool->abandoned;
    bool is_held = grant_here(pool, request, scope, only);
    if (scope.group || only || (is_held && !request->reservation->span.has_no_date) ||
        !has_dates_elsewhere(pool))
        return is_held;
    bool has_moved = move_to_next_pool(pool, request, true);
    if (!has_moved && request->reservation)
        return is_held;
    pool->abandoned = abandoned;
    fs_totals_recount(pool);
    return has_moved || (is_held && grant_here(pool, request, scope, NULL));
}

bool fs_reservations_may_grow(const fs_pool *pool)
{
    size_t count = 0;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        count += !it->span.scope_user;
    return count < MAX_RESERVATIONS;
}

double fs_reservations_due(const fs_pool *pool)
{
    double now = pool->cloud->now;
    double due = pool->rests_until > now ? pool->rests_until : INFINITY;
    bool is_cut = cuts_turns(pool);
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));) {
        double time = it->span.from > now ? it->span.from : runs_out_at(it, is_cut);
        due = time > now && !it->span.scope_user ? fmin(due, time) : due;
    }
    return due;
}

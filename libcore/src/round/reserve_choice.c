/* Each user offers its oldest request that is due. These get a reservation, in this order:
 *
 *   1. every request that is owed room: promoted ones, guaranteed ones, and then by standing;
 *   2. one whose group is stuck below its share, on hosts of those who are above theirs;
 *   3. the oldest request, if it is overdue and no overdue request has one;
 *   4. the best request whose group is below its fair share, if the pool has no reservation;
 *   5. the others, but only against their own users' later requests.
 *
 * A user whose request has got one offers its next, once all users have been heard. */
#include "round/reserve_choice.h"

#include "base/caches.h"
#include "base/sorted.h"
#include "cloud/deficit.h"
#include "cloud/guarantee.h"
#include "cloud/standing.h"
#include "round/demand.h"
#include "round/moves.h"
#include "round/reclaim.h"
#include "round/reserve.h"
#include "round/reserved_room.h"

#include <math.h>
#include <stdlib.h>

/* Each try searches the pool's hosts. So each step makes a few, or more if the hosts are few. */
#define LEAST_TRIES 16
#define HOSTS_SEARCHED 16384
/* For the same reason, it holds back the later requests of only so many users. */
#define MAX_USERS 16
/* As many servers as are likely to end between two rounds. */
#define ENOUGH_FOR_SMALLEST 4

typedef struct {
    fs_request_state *request;
    const fs_user_lines *user;
    size_t depth;
    double *order; /* lower first: its urgency, and the standings from the top of the tree down */
} offer;

typedef struct {
    fs_round *round;
    fs_pool *pool;
    size_t count;
    offer *offers;
    double least_size; /* of the users' next requests */
    size_t tries;
} choice;

static bool can_start_anywhere(const fs_cloud *cloud, const fs_request_state *request)
{
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        if (fs_queues_has(pool, request) && !fs_admit_shortened(pool, request, FS_NOW).cause)
            return true;
    return false;
}

static bool needs_reservation(fs_pool *pool, const fs_request_state *request)
{
    if (request->reservation)
        return request->reservation->span.pool == pool;
    return request->facts->may_reserve && fs_lacks_only_room(pool, request) &&
           !can_start_anywhere(pool->cloud, request) && fs_could_reserve(pool, request, false);
}

static bool may_get_date(fs_pool *pool, const fs_request_state *request)
{
    return fs_pool_has_dates(pool) || fs_moves_may_help(pool, request);
}

static bool is_offered(fs_round *round, fs_pool *pool, const fs_request_state *request)
{
    if (!request->facts->may_reserve || !fs_queues_has(pool, request))
        return false;
    double due = fs_request_due_or_paid(pool, request);
    if (!request->reservation && fs_wide_request_due(request) > fmax(due, pool->cloud->now) &&
        fs_request_is_wide(pool, request)) {
        fs_round_due(round, fs_wide_request_due(request));
        due = may_get_date(pool, request) ? due : fs_wide_request_due(request);
    }
    fs_round_due(round, due);
    return due <= pool->cloud->now && needs_reservation(pool, request);
}

/* The user's oldest due request that needs a reservation or a wider one, or NULL. It is older than
 * `before`, which may be NULL. */
static fs_request_state *oldest_due(fs_round *round, fs_pool *pool, const fs_user_lines *user,
                                    const fs_request_state *before)
{
    if (user->first != before && !fs_binds_all(user->first->reservation) &&
        is_offered(round, pool, user->first))
        return user->first;
    fs_request_state *oldest = NULL;
    fs_lines_prefetch(user);
    for (const fs_line *line = user->lines; line; line = line->next, pool->cloud->effort++) {
        fs_request_state *request = line->first;
        while (request && fs_binds_all(request->reservation))
            request = request->behind;
        if (request && request != user->first &&
            (!before || fs_compare_waits(request, before) < 0) && is_offered(round, pool, request))
            before = oldest = request;
    }
    return oldest;
}

static bool has_had_turn(const fs_pool *pool, const fs_request_state *request)
{
    const fs_turn *turn = pool->had_turn;
    while (turn && turn->request != request)
        turn = turn->next;
    return turn != NULL;
}

static void rank(const choice *it, offer *each)
{
    const fs_pool *pool = it->pool;
    const fs_request_state *request = each->request;
    const fs_group_usage *leaf = pool->usages[request->owner->group];
    each->depth = (size_t)leaf->group->depth + 3;
    if (!each->order)
        each->order = FS_NEW(it->round->arena, double, each->depth);
    if (!each->order)
        return;
    each->order[0] = has_had_turn(pool, request) - 2 * fs_is_covered(pool, request, NULL) -
                     4 * request->facts->promoted;
    for (const fs_group_usage *at = leaf; at; at = at->parent)
        each->order[at->group->depth + 1] = fs_group_turn(pool, at, request).value;
    each->order[each->depth - 1] = fs_user_turn(pool, request).value;
}

static int compare_offers(const void *left, const void *right)
{
    const offer *a = left;
    const offer *b = right;
    for (size_t i = 0; i < FS_MAX(a->depth, b->depth); i++) {
        int order = FS_ORDER(i < a->depth ? a->order[i] : 0, i < b->depth ? b->order[i] : 0);
        if (order)
            return order;
    }
    return fs_compare_waits(a->request, b->request);
}

/* Drops the users who have nothing more to offer, and sorts the others. */
static void sort_offers(choice *it)
{
    size_t kept = 0;
    for (size_t i = 0; i < it->count; i++)
        if (it->offers[i].request) {
            rank(it, &it->offers[i]);
            it->offers[kept++] = it->offers[i];
        }
    it->count = it->round->arena->failed ? 0 : kept;
    qsort(it->offers, it->count, sizeof *it->offers, compare_offers);
}

static bool may_try(choice *it)
{
    return it->tries++ < FS_MAX(LEAST_TRIES, HOSTS_SEARCHED / it->pool->own.count);
}

static bool grant(choice *it, offer *each, fs_scope scope)
{
    fs_request_state *request = each->request;
    if (!may_try(it) || !(fs_reservation_grant(it->pool, request, scope, NULL) ||
                          (!scope.group && fs_reserve_by_moves(it->round, it->pool, request))))
        return false;
    if (!scope.is_only_user && has_had_turn(it->pool, request))
        it->pool->had_turn = NULL;
    if (request->facts->promoted)
        fs_reservations_review(it->pool);
    if (!scope.group)
        each->request = oldest_due(it->round, it->pool, each->user, NULL);
    return true;
}

static bool is_wider(fs_scope scope, const fs_reservation *present)
{
    const fs_span *span = present ? &present->span : NULL;
    return !scope.is_only_user &&
           (!span || span->scope_user || !scope.group ||
            (span->scope && scope.group->group->depth < span->scope->group->depth));
}

/* The smallest requests take every gap anyway, so a few reservations are enough for them. */
static bool has_enough(const choice *it, const fs_request_state *request)
{
    double size = fs_request_part(it->pool, request);
    return size <= it->least_size &&
           fs_part_in(it->pool, it->pool->members[request->owner->index].share->reserved) >=
               ENOUGH_FOR_SMALLEST * size - FS_SAME_PART;
}

static void grant_to_owed(choice *it)
{
    for (bool has_granted = true; has_granted;) {
        has_granted = false;
        sort_offers(it);
        for (offer *each = it->offers; each < it->offers + it->count; each++) {
            fs_scope scope = fs_request_owed(it->pool, each->request);
            if (is_wider(scope, each->request->reservation) &&
                (each->request->facts->promoted ||
                 (fs_reservations_may_grow(it->pool) && !has_enough(it, each->request))))
                has_granted |= grant(it, each, scope);
        }
    }
}

/* When the oldest request with a reservation that binds everyone began to wait, or infinity. */
static double reserved_since(const fs_pool *pool)
{
    double since = INFINITY;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        since = it->span.scope ? since : fmin(since, it->request->since);
    return since;
}

static void grant_to_best(choice *it)
{
    for (offer *each = it->offers; each < it->offers + it->count && isinf(reserved_since(it->pool));
         each++)
        if (each->request && fs_request_is_behind(it->pool, each->request) &&
            (may_get_date(it->pool, each->request) || !fs_request_is_wide(it->pool, each->request)))
            grant(it, each, (fs_scope){0});
}

static void grant_to_overdue(choice *it)
{
    double overdue = it->pool->cloud->now - FS_OVERDUE_AFTER;
    offer *oldest = NULL;
    for (offer *each = it->offers; each < it->offers + it->count; each++)
        if (each->request && (!oldest || each->request->since < oldest->request->since))
            oldest = each;
    if (!oldest || reserved_since(it->pool) <= overdue)
        return;
    fs_round_due(it->round, oldest->request->since + FS_OVERDUE_AFTER);
    if (oldest->request->since <= overdue)
        grant(it, oldest, (fs_scope){0});
}

static size_t count_of_users(const fs_pool *pool)
{
    size_t count = 0;
    for (const fs_reservation *each = NULL; (each = fs_reservation_next(pool, each));)
        count += each->span.scope_user != NULL;
    return count;
}

/* The filter cannot make these when it meets a user's new request, so a few are made ahead. */
static void grant_to_users(choice *it)
{
    size_t count = count_of_users(it->pool);
    for (offer *each = it->offers; each < it->offers + it->count && count < FS_USERS_KEPT; each++)
        if (each->request && !each->request->reservation)
            count += grant(it, each, (fs_scope){it->pool->usages[each->user->owner->group], true});
}

/* Its group may have a surplus, but no larger than being overdue would make up for. */
static bool may_follow(fs_pool *pool, const fs_request_state *request)
{
    const fs_share *share = pool->usages[request->owner->group]->share;
    return request->since <= pool->emptied_for && fs_request_is_wide(pool, request) &&
           (!share || share->deficit >= -FS_OVERDUE_AFTER * fs_request_part(pool, request)) &&
           needs_reservation(pool, request);
}

/* Emptying a pool is costly, so it is done once for all the wide requests that wait. Each takes the
 * room of the one before, the largest first. */
static void grant_to_next_wide(const fs_lines *lines, fs_pool *pool)
{
    if (isinf(pool->emptied_for))
        return;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        if (!it->span.scope && fs_request_is_wide(pool, it->request))
            return;
    fs_request_state *largest = NULL;
    for (size_t i = 0; i < lines->user_count; i++)
        for (const fs_line *line = lines->users[i]->lines; line; line = line->next) {
            int order = largest ? FS_ORDER(fs_request_part(pool, largest),
                                           fs_request_part(pool, line->first))
                                : -1;
            if ((order ? order : fs_compare_waits(line->first, largest)) < 0 &&
                may_follow(pool, line->first))
                largest = line->first;
        }
    if (!largest || !fs_reservation_grant(pool, largest, (fs_scope){0}, NULL))
        pool->emptied_for = -INFINITY;
}

/* The last of its line holds it, because the first ones start in other room meanwhile. */
static void grant_to_stuck(choice *it)
{
    for (const fs_reservation *each = NULL; (each = fs_reservation_next(it->pool, each));)
        if (each->only)
            return;
    bool is_surveyed = false;
    for (const offer *each = it->offers; each < it->offers + it->count; each++) {
        fs_request_state *last = each->request->line->last;
        const fs_share *stuck =
            last == each->request || last->reservation ? NULL : fs_share_stuck(it->pool, last);
        if (!stuck)
            continue;
        if (!is_surveyed)
            fs_surplus_survey(it->pool);
        is_surveyed = true;
        if ((FS_USES_CACHES && stuck->next_size <= stuck->parent->surplus_size) || !may_try(it))
            continue;
        const fs_host_set *hosts = fs_hosts_to_reclaim(it->pool, last, stuck);
        if (hosts && fs_reservation_grant(it->pool, last, (fs_scope){0}, hosts))
            return;
    }
}

static void grant_all(fs_round *round, fs_pool *pool)
{
    const fs_lines *lines = &round->queues->lines;
    choice it = {round, pool, .offers = FS_NEW(round->arena, offer, lines->user_count),
                 .least_size = 1};
    if (!it.offers)
        return;
    for (size_t i = 0; i < lines->user_count; i++) {
        const fs_user_lines *user = lines->users[i];
        const fs_share *share = pool->members[user->owner->index].share;
        if (!share || share->next_size == 0)
            continue;
        it.offers[it.count++] = (offer){oldest_due(round, pool, user, NULL), user, 0, NULL};
        it.least_size = fmin(it.least_size, share->next_size);
    }
    grant_to_next_wide(lines, pool);
    grant_to_owed(&it);
    it.tries = 0;
    grant_to_stuck(&it);
    it.tries = 0;
    grant_to_overdue(&it);
    grant_to_best(&it);
    grant_to_users(&it);
    for (const offer *each = it.offers; each < it.offers + it.count; each++)
        if (each->request)
            fs_round_due(round, fs_request_owed_at(pool, each->request));
}

/* A round that has not counted the demand makes no new ones. */
void fs_reservations_settle(fs_round *round, fs_pool *pool)
{
    fs_reservations_review(pool);
    if (round->queues->rounds_uncounted)
        return;
    if (pool->policy->reserve_for && pool->share && pool->share->askers)
        grant_all(round, pool);
    fs_reservations_close_turns(pool);
}

bool fs_reserve_for_older(fs_round *round, fs_pool *pool, const fs_request_state *request)
{
    const fs_user_lines *user = request->line->user;
    if (!pool->policy->reserve_for || request == user->first || request->reservation ||
        count_of_users(pool) >= MAX_USERS)
        return false;
    fs_request_state *older = oldest_due(round, pool, user, request);
    return older && !older->reservation &&
           fs_reservation_grant(pool, older, (fs_scope){pool->usages[user->owner->group], true},
                                NULL);
}

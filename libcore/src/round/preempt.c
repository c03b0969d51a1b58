/* Each request is served on the pool as it will be once the victims so far have gone. So it first
 * gets the room that they leave over, and takes only what it still lacks. */
#include "round/preempt.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"
#include "cloud/moves.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "hosts/future_room.h"
#include "hosts/span_totals.h"
#include "round/entitlement.h"
#include "round/kept.h"
#include "round/reserve.h"
#include "round/review.h"
#include "round/victims.h"

/* How many servers a round may look at, in all its searches together. This bounds the time of a
 * round however long the queue is. Requests that get no try wait for the next. */
#define EFFORT 2000000

/* Two requests can each undo the other's right to its victims. So a request that has been served
 * and then sent back gets one more try in a round, and no third. */
#define MAX_DROPS 2

/* Whether `a` must fail because `b`, of the same group, has: it asks for the same, for no less
 * time. Which idle servers a request may take depends on its user. */
static bool is_alike(const fs_pool *pool, const fs_request_state *a, const fs_request_state *b)
{
    return b && (a->owner == b->owner || !pool->has_idle_servers) && !a->server_group &&
           !b->server_group && !a->reservation && fs_requests_alike(a->facts, b->facts) &&
           (!pool->host_span_count || fs_request_end(pool, a) >= fs_request_end(pool, b));
}

/* A request shares the victims' room only if it could take one of them itself: a victim on its own
 * hosts, if there are any. Other requests get what is left once the victims have gone. No
 * preemptible request goes ahead of such a request, which could preempt it at once. */
static bool may_share(const fs_kept *kept, const fs_request_state *request)
{
    if (kept->has_claimant && request->facts->spec.preemptible)
        return false;
    bool has_own = false;
    for (int64_t i = 0; i < request->facts->count; i++)
        for (fs_preemptible *it = request->placed[i]->preemptibles; it; it = it->next) {
            kept->round->effort--;
            has_own |= it->taken;
            if (it->taken && fs_entitlement_holds(request, it))
                return true;
        }
    for (size_t i = 0; !has_own && i < kept->count; i++)
        for (fs_preemptible *it = kept->requests[i]->victims; it; it = it->next_victim) {
            kept->round->effort--;
            if (fs_entitlement_holds(request, it))
                return true;
        }
    return false;
}

/* A victim may free nothing for a window, if its group will be back within its guarantee by then.
 * So the totals are counted anew, with the victims gone and the request placed. */
static bool leaves_bookings_their_totals(fs_pool *pool, const fs_request_state *request)
{
    fs_run run = fs_request_run(pool, request);
    int64_t lack[FS_MAX_CLASSES];
    for (const fs_span *span = pool->policy->has_guarantees ? pool->spans : NULL;
         span && span->booking; span = span->next)
        if (span->kind == FS_BOOKING && span->has_total && !span->booking->is_at_risk &&
            fs_span_meets(span, &run) && fs_total_find_lack(span, lack))
            return false;
    return true;
}

/* Adds a request that has been placed, unless its victims are over the rate limit, a booking would
 * lose its room, or an earlier request would lose its room or its right to a victim. */
static bool keep(fs_kept *kept, fs_request_state *request)
{
    int64_t named = 0;
    for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        named += !victim->was_named;
    kept->requests[kept->count++] = request;
    if (named <= kept->round->max_victims && !fs_kept_find_unfair(kept) &&
        leaves_bookings_their_totals(kept->pool, request) &&
        (!kept->pool->device_count || (fs_kept_all_fit(kept) && !fs_kept_find_dependent(kept)))) {
        kept->round->max_victims -= named;
        fs_round_set_stage(kept->round, request, FS_PREEMPTING);
        return true;
    }
    kept->count--;
    return false;
}

static bool could_victims_help(const fs_verdict *verdict)
{
    return fs_lacks_room(verdict) || fs_idle_servers_may_help(verdict);
}

/* No victim is taken to fill the idle guarantee of a lender that waits, so the search ignores
 * reclaims. The request is then served only if it leaves that guarantee alone. */
static bool serve(fs_kept *kept, fs_request_state *request)
{
    fs_pool *pool = kept->pool;
    pool->first_view = FS_UNLENT;
    fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
    bool has_room = !verdict.cause || (could_victims_help(&verdict) &&
                                       fs_victims_find(kept, request, !fs_lacks_room(&verdict)));
    bool has_victims = request->victims != NULL;
    if (has_victims)
        fs_kept_recount(kept);
    pool->first_view = FS_WITH_RECLAIMS;
    has_room = has_room && fs_kept_try_anywhere(pool, request);
    pool->first_view = FS_UNLENT;
    fs_hosts_unplace(request);
    bool may_stay = has_room && (request->victims || may_share(kept, request));
    kept->has_claimant |= has_room && !may_stay;
    bool is_served = may_stay && fs_hosts_place_again(request) && keep(kept, request);
    pool->first_view = FS_WITH_RECLAIMS;
    if (!is_served) {
        fs_hosts_unplace(request);
        fs_victims_release(request);
        if (has_victims)
            fs_kept_recount(kept);
    }
    return is_served;
}

/* As when requests start, a lender stops lending once a request inside its guarantee is passed
 * over for lack of room. */
static bool serve_or_reclaim(fs_kept *kept, fs_request_state *request)
{
    bool may_preempt =
        request->facts->may_preempt && !request->is_exempt && !request->facts->is_probe &&
        !(request->reservation && fs_moves_are_for(kept->pool->cloud, request->facts->spec.id)) &&
        (request->times_dropped < MAX_DROPS || request->dropped_at != kept->pool->cloud->now);
    if (may_preempt && serve(kept, request))
        return true;
    fs_verdict verdict = fs_admit_pool(kept->pool, request, FS_NOW);
    return fs_lacks_room(&verdict) && fs_lenders_reclaim(kept->pool, request) && may_preempt &&
           serve(kept, request);
}

static void serve_all(fs_kept *kept)
{
    fs_round *round = kept->round;
    const fs_arena *arena = round->cloud->arena;
    const fs_request_state **failed =
        FS_NEW(round->arena, const fs_request_state *, round->cloud->owners.group_count);
    kept->has_claimant = false;
    fs_lenders_resume(kept->pool);
    fs_queues_rewind(round->queues, kept->pool, FS_EVERY_GROUP);
    for (fs_request_state *request; failed && !arena->failed && round->effort > 0 &&
                                    (request = fs_queues_best(round->queues, kept->pool));) {
        bool is_hopeless = is_alike(kept->pool, request, failed[request->owner->group]);
        if (!is_hopeless && serve_or_reclaim(kept, request))
            continue;
        fs_verdict verdict =
            is_hopeless ? FS_NO_VERDICT : fs_admit_pool(kept->pool, request, FS_NOW);
        if (request->facts->may_preempt && (!verdict.cause || could_victims_help(&verdict)))
            failed[request->owner->group] = request;
        fs_queues_pass_over(round->queues, kept->pool);
    }
    for (const fs_reservation *it = NULL;
         failed && !arena->failed && (it = fs_reservation_next(kept->pool, it));)
        if (it->request->is_queued && !it->span.scope && !it->span.has_no_date &&
            it->span.from <= round->cloud->now + fs_end_lag(round->cloud, true))
            serve_or_reclaim(kept, it->request);
}

/* A request that has room kept needs no reserved room as well, in this pool or another. */
static void let_reserved_room_go(const fs_kept *kept)
{
    for (size_t i = 0; i < kept->count; i++) {
        fs_reservation *reservation = kept->requests[i]->reservation;
        if (reservation && reservation->span.host_spans && fs_kept_has_victims(kept)) {
            fs_span_let_go(&reservation->span);
            kept->round->kept[reservation->span.pool->index].needs_review = true;
        }
    }
}

static void review(fs_kept *kept)
{
    do {
        kept->needs_review = false;
        fs_kept_review(kept);
        let_reserved_room_go(kept);
    } while (kept->needs_review);
}

/* A later request's victims may leave room for one that was passed over, so this repeats.
 * Afterwards the same lenders are reclaiming as before. */
static void preempt_in(fs_kept *kept)
{
    fs_pool *pool = kept->pool;
    size_t groups = pool->policy->has_guarantees ? pool->cloud->owners.group_count : 0;
    bool *reclaiming = FS_NEW(kept->round->arena, bool, groups);
    if (!reclaiming)
        return;
    for (size_t g = 0; g < groups; g++)
        reclaiming[g] = pool->usages[g] && pool->usages[g]->reclaiming;
    fs_kept_set_victims_taken(kept, true);
    bool has_changed = kept->count > 0;
    if (has_changed) {
        fs_kept_unplace_and_recount(kept);
        fs_kept_place(kept);
        fs_kept_recount(kept);
    }
    for (;;) {
        size_t before = kept->count;
        serve_all(kept);
        fs_lenders_resume(pool);
        if (kept->count == before && !(kept->count && kept->needs_review))
            break;
        has_changed = true;
        review(kept);
    }
    /* serve() has kept these requests out of what lenders want back, so they may start now. */
    while (has_changed && !pool->cloud->arena->failed && fs_kept_start_any(kept))
        review(kept);
    for (size_t g = 0; g < groups; g++)
        if (pool->usages[g])
            fs_lender_set_reclaiming(pool, pool->usages[g], reclaiming[g]);
}

static bool has_named_servers(const fs_pool *pool)
{
    for (size_t i = 0; i < pool->own.count; i++)
        for (const fs_preemptible *it = pool->cloud->hosts[pool->own.hosts[i]].preemptibles; it;
             it = it->next)
            if (it->was_named)
                return true;
    return false;
}

/* Preemptible servers are numbered as they are made. */
static size_t first_new_number(const fs_round *round)
{
    size_t first = SIZE_MAX;
    for (const fs_request_state *it = round->started; it; it = it->next_started)
        for (const fs_run *run = it->runs; run; run = run->next_of_request)
            if (run->preemptible)
                first = FS_MIN(first, run->preemptible->number);
    return first;
}

static bool add_in(fs_round *round, fs_pool *pool)
{
    fs_kept *kept = fs_kept_of(round, pool);
    if (!kept)
        return false;
    fs_kept_restore_ends(kept);
    kept->first_new = first_new_number(round);
    /* More preemptible servers may have started since the list was made. */
    if (round->is_first || kept->needs_review)
        kept->scratch = FS_NEW(round->arena, fs_preemptible *, 3 * pool->preemptible_count);
    if (kept->scratch && (round->max_victims > 0 || has_named_servers(pool)))
        preempt_in(kept);
    if (round->arena->failed || round->cloud->arena->failed)
        return false;
    fs_kept_unplace(kept);
    bool has_victims = fs_kept_has_victims(kept);
    for (size_t i = 0; i < kept->count; i++) {
        fs_request_state *request = kept->requests[i];
        fs_verdict verdict = fs_verdict_refine(fs_admit_pool(pool, request, FS_NOW), request);
        fs_round_set_verdict(
            round, request,
            (fs_verdict){verdict.cause ? verdict.cause : FS_NO_ROOM, FS_NOW, .pool = pool});
        fs_round_set_stage(round, request, has_victims ? FS_PREEMPTING : FS_WAITING);
    }
    if (has_victims)
        fs_kept_place(kept);
    else
        kept->count = 0;
    return true;
}

/* A request that has let its reserved room go may have been sent back to the queue since. */
static void reserve_again(fs_pool *pool)
{
    for (fs_reservation *it = fs_reservation_next(pool, NULL), *next; it; it = next) {
        next = fs_reservation_next(pool, it);
        if (it->span.host_spans || it->request->stage != FS_WAITING)
            continue;
        if (!fs_reservation_replan(it))
            fs_reservation_release(it);
        fs_totals_recount(pool);
    }
}

/* Credits span pools, so the requests of one pool stay placed while the others are served. */
bool fs_preemptions_add(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    round->effort = EFFORT;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].preemptible_count &&
            (round->kept || round->queues->lines.request_count) && !add_in(round, &cloud->pools[p]))
            return false;
    for (size_t p = 0; round->kept && p < cloud->policy->pool_count; p++)
        if (round->kept[p].count && round->kept[p].needs_review && !add_in(round, &cloud->pools[p]))
            return false;
    for (size_t p = 0; round->kept && p < cloud->policy->pool_count; p++) {
        reserve_again(&cloud->pools[p]);
        round->preempting_count += round->kept[p].count;
    }
    cloud->effort += (EFFORT - round->effort) / 2;
    if (!round->kept || !round->preempting_count)
        return !cloud->arena->failed;
    round->preempting = FS_NEW(round->arena, fs_request_state *, round->preempting_count);
    for (size_t p = 0, count = 0; round->preempting && p < cloud->policy->pool_count; p++) {
        fs_kept_unplace(&round->kept[p]);
        for (size_t i = 0; i < round->kept[p].count; i++)
            round->preempting[count++] = round->kept[p].requests[i];
    }
    return round->preempting && !cloud->arena->failed;
}

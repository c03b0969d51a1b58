#include "round/round.h"

#include "base/caches.h"
#include "cloud/guarantee.h"
#include "cloud/standing.h"
#include "round/booked_room.h"
#include "round/bookings.h"
#include "round/demand.h"
#include "round/preempt.h"
#include "round/reserve.h"
#include "round/reserve_choice.h"
#include "round/restore.h"
#include "round/resume.h"
#include "round/save_up.h"

/* Says that a request may now be able to start where it could not. */
static void ease(fs_round *round)
{
    round->needs_rewind = true;
    round->cloud->easings++;
}

/* The pool's best request that can start there now. Use only grows during a round, so a request
 * that is passed over could not start later in it either, unless a reservation ends, its lender
 * stops lending, or a guarantee of devices comes to keep less. */
static fs_request_state *next_request(fs_round *round, fs_pool *pool)
{
    for (;;) {
        fs_request_state *request = fs_queues_best(round->queues, pool);
        if (!request)
            return NULL;
        fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
        if (!verdict.cause && fs_reserve_for_older(round, pool, request))
            continue;
        if (!verdict.cause)
            return request;
        if (fs_lacks_room(&verdict) && fs_lenders_reclaim(pool, request))
            ease(round);
        else
            fs_queues_pass_over(round->queues, pool);
    }
}

/* The request's first choice among the pools where it can start, which include `best`. */
static fs_pool *find_preferred(const fs_round *round, const fs_request_state *request,
                               fs_pool *best)
{
    const fs_cloud *cloud = round->cloud;
    bool are_alike =
        cloud->are_pools_alike && !request->server_group && !request->line->user->has_guarantee;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        /* Then only a lower standing could make it prefer a later pool. */
        if (are_alike && p > best->index &&
            !fs_standing_now(best, best->usages[request->owner->group])->over)
            break;
        if (pool == best || !pool->own.count ||
            !(round->needs_rewind || fs_queues_may_fit(round->queues, pool, request)) ||
            !fs_prefers_pool(request, pool, best) || !fs_queues_has(pool, request))
            continue;
        if (fs_admit_pool(pool, request, FS_NOW).cause)
            fs_queues_note_refusal(round->queues, pool, request);
        else
            best = pool;
    }
    return best;
}

/* Starts only make the other pools less attractive, so a choice stands until its own pool changes.
 * A server group's members, and credits, reach across pools. */
static fs_pool *preferred_pool(const fs_round *round, fs_request_state *request, fs_pool *best)
{
    const fs_cloud *cloud = round->cloud;
    fs_pool_choice *last = &request->choice;
    if (!FS_USES_CACHES || !last->pool || last->version != last->pool->version ||
        last->easings != cloud->easings || request->server_group ||
        (!cloud->are_pools_alike && fs_admit_pool(last->pool, request, FS_NOW).cause)) {
        best = find_preferred(round, request, best);
        *last = (fs_pool_choice){best, best->version, cloud->easings};
    }
    return last->pool;
}

static bool start(fs_round *round, fs_pool *pool, fs_request_state *request)
{
    if (!fs_hosts_place(pool, request))
        return false;
    fs_round_started(round, request);
    if (fs_savings_end(round->cloud, request) || pool->device_count || request->facts->is_probe)
        ease(round);
    fs_pool *reopened = fs_reservation_end(request);
    if (reopened) {
        round->cloud->easings++;
        fs_queues_rewind(round->queues, reopened, FS_STARTABLE);
    }
    return !round->cloud->arena->failed;
}

/* Starts one request. A request starts only where it is next, so that it jumps no pool's queue. If
 * it would rather be in another pool, that pool's next request gets the turn, and so on. Should
 * this lead in a circle, the last request stays where it is next. */
static bool start_one(fs_round *round, fs_pool *pool, fs_request_state *request)
{
    bool visited[FS_MAX_POOLS + 1] = {false};
    for (;;) {
        visited[pool->index] = true;
        fs_pool *preferred = preferred_pool(round, request, pool);
        fs_request_state *next = visited[preferred->index] ? NULL : next_request(round, preferred);
        if (!next)
            break;
        pool = preferred;
        request = next;
    }
    return start(round, pool, request);
}

/* A long queue may have passed over a request with a reservation along with its line. And one whose
 * room is there, but is wanted back by a lender, would keep that from the lender for ever. */
static bool start_reserved(fs_round *round, fs_pool *pool)
{
    for (fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));) {
        fs_request_state *request = it->request;
        if (!request->is_queued || it->span.scope || it->span.has_no_date ||
            it->span.from > round->cloud->now)
            continue;
        fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
        if (!verdict.cause)
            return start(round, pool, request);
        if (verdict.cause == FS_GUARANTEED_TO_OTHERS && pool->reclaimers) {
            fs_savings_end(round->cloud, request);
            fs_reservation_release(it);
            ease(round);
            break;
        }
    }
    return true;
}

static bool start_booked(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    for (fs_booking_state *it = cloud->bookings; it < cloud->bookings + cloud->booking_count; it++)
        for (fs_request_state *request; (request = fs_booked_room_next(round, it));) {
            if (!start(round, it->pool, request))
                return false;
            it->is_in_use = true;
            it->last_used = cloud->now;
        }
    return true;
}

/* Booked room goes only to requests that nothing else can start. */
static bool start_all(fs_round *round)
{
    fs_pool *pools = round->cloud->pools;
    fs_pool *end = pools + round->cloud->policy->pool_count;
    const fs_request_state *before = NULL;
    for (ease(round); before != round->last_started || round->needs_rewind;) {
        for (fs_pool *pool = pools; round->needs_rewind && pool < end; pool++)
            fs_queues_rewind(round->queues, pool, FS_STARTABLE);
        round->needs_rewind = false;
        before = round->last_started;
        for (fs_pool *pool = pools; pool < end; pool++) {
            for (fs_request_state *request; (request = next_request(round, pool));)
                if (!start_one(round, pool, request))
                    return false;
            if (!start_reserved(round, pool))
                return false;
        }
        if (before == round->last_started && !round->needs_rewind && !start_booked(round))
            return false;
    }
    return !round->cloud->arena->failed;
}

/* Without these, no pool can give a reason that comes before a lack of room. */
static bool has_other_reasons(const fs_pool *pool, const fs_request_state *request)
{
    const fs_policy *policy = pool->cloud->policy;
    return pool->policy->has_limits || policy->user_credits.count || policy->group_credits.count ||
           request->facts->paused.count;
}

fs_verdict fs_round_verdict(const fs_round *round, const fs_request_state *request)
{
    fs_verdict now = FS_NO_VERDICT;
    fs_verdict ever = {.cause = FS_NO_HOSTS, .when = FS_EVER};
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        fs_pool *pool = &round->cloud->pools[p];
        if (now.cause <= FS_NO_ROOM && !has_other_reasons(pool, request))
            continue;
        if (fs_queues_has(pool, request))
            fs_verdict_keep(&now, fs_verdict_refine(fs_admit_pool(pool, request, FS_NOW), request));
        else if (!now.pool)
            fs_verdict_keep(&ever, fs_admit_pool(pool, request, FS_EVER));
    }
    for (size_t p = 0; !now.pool && p < round->cloud->policy->pool_count; p++)
        now = fs_admit_empty_pool(&round->cloud->pools[p], request);
    return now.pool ? now : ever;
}

static bool has_hope(const fs_cloud *cloud, const fs_request_state *request)
{
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (fs_queues_has(&cloud->pools[p], request))
            return true;
    return false;
}

/* A request that the plan does not list needs only to be told from a hopeless one. */
static void explain(const fs_round *round, fs_request_state *request)
{
    static const fs_verdict unlisted = {.cause = FS_NO_ROOM};
    const fs_cloud *cloud = round->cloud;
    fs_line *line = request->line;
    if (!cloud->snapshot->forecast && request->facts->is_row && !request->is_exempt &&
        has_hope(cloud, request))
        request->verdict = &unlisted;
    else if (request->reservation || cloud->savings)
        fs_round_set_verdict(round, request, fs_round_verdict(round, request));
    else if (line->verdict)
        request->verdict = line->verdict;
    else
        line->verdict = fs_round_set_verdict(round, request, fs_round_verdict(round, request));
}

bool fs_round_begin(fs_round *round, fs_cloud *cloud)
{
    *round = (fs_round){cloud, cloud->arena, fs_queues_create(cloud, false),
                        cloud->snapshot->max_victims, .is_first = true};
    return round->queues && fs_queues_add_all(round->queues, cloud->snapshot->request_count -
                                                                 cloud->snapshot->probe_count);
}

bool fs_round_settle(fs_round *round, size_t bookings)
{
    fs_cloud *cloud = round->cloud;
    round->due = fs_queues_next_early(round->queues);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_lenders_resume(&cloud->pools[p]);
    fs_bookings_settle(round, bookings);
    if (round->is_first)
        fs_restore_for_round(round);
    if (cloud->arena->failed || (round->is_first && !fs_preemptions_resume(round)))
        return false;
    fs_savings_settle(round);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_round_due(round, fs_boosts_follow(&cloud->pools[p]));
    fs_demand_before_round(round);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].own.count)
            fs_reservations_settle(round, &cloud->pools[p]);
    fs_savings_for_reservations(cloud);
    return !cloud->arena->failed;
}

/* 1. Settle the bookings, carry on with the preemptions of earlier rounds, and settle the rest of
 *    what is held.
 * 2. Start what can start.
 * 3. Preempt for what cannot, and for bookings. */
bool fs_round_run(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    if (!fs_round_settle(round, cloud->booking_count) || !start_all(round))
        return false;
    for (size_t i = 0; round->explains && i < cloud->snapshot->request_count; i++)
        if (cloud->requests[i].stage == FS_WAITING)
            explain(round, &cloud->requests[i]);
    if (round->arena->failed || !fs_preemptions_add(round))
        return false;
    fs_booked_room_clear(round);
    fs_demand_after_round(round);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_round_due(round, fs_reservations_due(&cloud->pools[p]));
    return !round->arena->failed && !cloud->arena->failed;
}

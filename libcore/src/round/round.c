#include "round/round.h"

#include "cloud/guarantee.h"
#include "round/preempt.h"
#include "round/reserve.h"
#include "round/resume.h"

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
        if (!verdict.cause)
            return request;
        if (fs_lacks_room(&verdict) && fs_lenders_reclaim(pool, request))
            round->needs_rewind = true;
        else
            fs_queues_pass_over(round->queues, pool);
    }
}

/* The request's first choice among the pools where it can start, which include `best`. */
static fs_pool *preferred_pool(const fs_round *round, const fs_request_state *request,
                               fs_pool *best)
{
    const fs_cloud *cloud = round->cloud;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        if (pool != best && fs_queues_has(round->queues, pool, request) &&
            fs_prefers_pool(request, pool, best) && !fs_admit_pool(pool, request, FS_NOW).cause)
            best = pool;
    }
    return best;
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
    if (!fs_hosts_place(pool, request))
        return false;
    fs_round_started(round, request);
    fs_queues_remove(round->queues, request);
    round->needs_rewind |= pool->device_count > 0;
    const fs_pool *reopened = fs_reservation_end(round->cloud, request);
    if (reopened)
        fs_queues_rewind(round->queues, reopened);
    return true;
}

static bool start_all(fs_round *round)
{
    fs_pool *pools = round->cloud->pools;
    fs_pool *end = pools + round->cloud->policy->pool_count;
    round->needs_rewind = true;
    for (size_t before = SIZE_MAX; before != round->start_count || round->needs_rewind;) {
        for (fs_pool *pool = pools; round->needs_rewind && pool < end; pool++)
            fs_queues_rewind(round->queues, pool);
        round->needs_rewind = false;
        before = round->start_count;
        for (fs_pool *pool = pools; pool < end; pool++)
            for (fs_request_state *request = next_request(round, pool); request;
                 request = next_request(round, pool))
                if (!start_one(round, pool, request))
                    return false;
    }
    return true;
}

static fs_verdict find_verdict(const fs_round *round, const fs_request_state *request)
{
    fs_verdict now = FS_NO_VERDICT;
    fs_verdict ever = {.cause = FS_NO_HOSTS, .when = FS_EVER};
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        fs_pool *pool = &round->cloud->pools[p];
        if (fs_queues_has(round->queues, pool, request))
            fs_verdict_keep(&now, fs_admit_pool(pool, request, FS_NOW));
        else if (!now.pool)
            fs_verdict_keep(&ever, fs_admit_pool(pool, request, FS_EVER));
    }
    for (size_t p = 0; !now.pool && p < round->cloud->policy->pool_count; p++)
        now = fs_admit_empty_pool(&round->cloud->pools[p], request);
    return now.pool ? now : ever;
}

bool fs_round_run(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    round->queues = fs_queues_build(cloud, round->requests, round->request_count, round->arena);
    round->starts = FS_NEW(round->arena, fs_request_state *, round->request_count);
    round->verdicts = FS_NEW(round->arena, fs_verdict, round->request_count);
    if (!round->queues || !round->starts || !round->verdicts)
        return false;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_lenders_resume(&cloud->pools[p]);

    /* 1. Carry on with the preemptions of earlier rounds.
     * 2. Settle each pool's reservation.
     * 3. Start what can start.
     * 4. Preempt for what cannot. */
    if (!fs_preemptions_resume(round) || !fs_reservations_settle(round) || !start_all(round))
        return false;
    for (size_t i = 0; i < round->request_count; i++)
        if (round->requests[i]->stage == FS_WAITING)
            round->verdicts[i] = find_verdict(round, round->requests[i]);
    return fs_preemptions_add(round);
}

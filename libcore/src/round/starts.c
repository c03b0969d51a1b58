#include "round/starts.h"

#include "base/caches.h"
#include "cloud/guarantee.h"
#include "cloud/standing.h"
#include "cloud/terms.h"
#include "round/booked_room.h"
#include "round/make_way.h"
#include "round/reserve.h"
#include "round/reserve_choice.h"
#include "round/save_up.h"
#include "round/started.h"

/* Each pool has one next request, so with this many entries few of them share one. */
#define CHOICES_PER_POOL 16

/* The pool that a request has preferred, with that pool's `version` and the `reopenings` then. */
typedef struct {
    const fs_request_state *request;
    fs_pool *pool;
    size_t version, reopenings;
} pool_choice;

typedef struct {
    fs_round *round;
    bool needs_rewind;    /* a request that was passed over may be able to start now */
    size_t reopenings;    /* how often a request may have become able to start where it was not */
    pool_choice *choices; /* by the request's number, once one is needed */
    bool has_made_way;    /* bookings have, when they were last asked to */
    const fs_request_state *started_before_way;
} starter;

static void reopen(starter *it)
{
    it->needs_rewind = true;
    it->reopenings++;
}

/* The pool's best request that can start there now. Use only grows during a round, so a request
 * that is passed over could not start later in it either, unless a reservation ends, its lender
 * stops lending, or a guarantee of devices comes to keep less. */
static fs_request_state *next_request(starter *it, fs_pool *pool)
{
    for (;;) {
        fs_request_state *request = fs_queues_best(it->round->queues, pool);
        if (!request)
            return NULL;
        fs_verdict verdict = fs_admit_shortened(pool, request, FS_NOW);
        if (!verdict.cause && fs_reserve_for_older(it->round, pool, request))
            continue;
        if (!verdict.cause)
            return request;
        if (fs_lacks_room(&verdict) && fs_lenders_reclaim(pool, request))
            reopen(it);
        else
            fs_queues_pass_over(it->round->queues, pool);
    }
}

/* The request's first choice among the pools where it can start, which include `best`. Those that
 * give it its whole term come first. */
static fs_pool *find_preferred(const starter *it, const fs_request_state *request, fs_pool *best)
{
    const fs_cloud *cloud = it->round->cloud;
    bool are_alike =
        cloud->are_pools_alike && !request->server_group && !request->line->user->has_guarantee;
    bool is_shortened = cloud->policy->pool_count > 1 && fs_request_least_term(best, request) &&
                        fs_admit_pool(best, request, FS_NOW).cause;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        fs_usage_prefetch(pool, request->owner->group);
        /* Then only a lower standing could make it prefer a later pool. */
        if (are_alike && !is_shortened && p > best->index &&
            !fs_standing_now(best, best->usages[request->owner->group])->over)
            break;
        if (pool == best || !pool->own.count ||
            !(it->needs_rewind || fs_queues_may_fit(it->round->queues, pool, request)) ||
            !(is_shortened || fs_prefers_pool(request, pool, best)) ||
            !fs_queues_has(pool, request))
            continue;
        fs_verdict verdict = fs_admit_shortened(pool, request, FS_NOW);
        if (verdict.cause) {
            fs_queues_note_refusal(it->round->queues, pool, request);
        } else if (!verdict.is_shortened ||
                   (is_shortened && fs_prefers_pool(request, pool, best))) {
            best = pool;
            is_shortened = verdict.is_shortened;
        }
    }
    return best;
}

/* Starts only make the other pools less attractive, so a choice stands until its own pool changes.
 * A server group's members, and credits, reach across pools. */
static fs_pool *preferred_pool(starter *it, const fs_request_state *request, fs_pool *best)
{
    const fs_cloud *cloud = it->round->cloud;
    size_t count = CHOICES_PER_POOL * cloud->policy->pool_count;
    if (FS_USES_CACHES && !it->choices)
        it->choices = FS_NEW(it->round->arena, pool_choice, count);
    if (!it->choices || request->server_group)
        return find_preferred(it, request, best);
    pool_choice *last = &it->choices[request->number % count];
    if (last->request != request || last->version != last->pool->version ||
        last->reopenings != it->reopenings ||
        (!cloud->are_pools_alike && fs_admit_shortened(last->pool, request, FS_NOW).cause)) {
        best = find_preferred(it, request, best);
        *last = (pool_choice){request, best, best->version, it->reopenings};
    }
    return last->pool;
}

static bool start(starter *it, fs_pool *pool, fs_request_state *request)
{
    fs_admit_fit_term(pool, request, FS_NOW);
    if (!fs_hosts_place(pool, request))
        return false;
    fs_freed freed = fs_started(it->round, request);
    if (freed.had_savings || pool->device_count || request->facts->is_probe)
        reopen(it);
    if (freed.reserved_in) {
        it->reopenings++;
        fs_queues_rewind(it->round->queues, freed.reserved_in, FS_STARTABLE);
    }
    return !it->round->cloud->arena->failed;
}

/* Starts one request. A request starts only where it is next, so that it jumps no pool's queue. If
 * it would rather be in another pool, that pool's next request gets the turn, and so on. Should
 * this lead in a circle, the last request stays where it is next. */
static bool start_one(starter *it, fs_pool *pool, fs_request_state *request)
{
    bool visited[FS_MAX_POOLS + 1] = {false};
    for (;;) {
        visited[pool->index] = true;
        fs_pool *preferred = preferred_pool(it, request, pool);
        fs_request_state *next = visited[preferred->index] ? NULL : next_request(it, preferred);
        if (!next)
            break;
        pool = preferred;
        request = next;
    }
    return start(it, pool, request);
}

/* A long queue may have passed over a request with a reservation along with its line. And one whose
 * room is there, but is wanted back by a lender, would keep that from the lender for ever. */
static bool start_reserved(starter *it, fs_pool *pool)
{
    for (fs_reservation *held = NULL; (held = fs_reservation_next(pool, held));) {
        fs_request_state *request = held->request;
        if (!request->is_queued || held->span.scope || held->span.has_no_date ||
            held->span.from > it->round->cloud->now)
            continue;
        fs_verdict verdict = fs_admit_shortened(pool, request, FS_NOW);
        if (!verdict.cause)
            return start(it, pool, request);
        if (verdict.cause == FS_GUARANTEED_TO_OTHERS && pool->reclaimers) {
            fs_savings_end(it->round->cloud, request);
            fs_reservation_release(held);
            reopen(it);
            break;
        }
    }
    return true;
}

static bool start_booked(starter *it)
{
    fs_cloud *cloud = it->round->cloud;
    for (fs_booking_state *booking = cloud->bookings;
         booking < cloud->bookings + cloud->booking_count; booking++)
        for (fs_request_state *request; (request = fs_booked_room_next(it->round, booking));) {
            if (!start(it, booking->pool, request))
                return false;
            for (const fs_run *run = request->runs; run; run = run->next_of_request)
                if (run->booking) {
                    run->booking->is_in_use = true;
                    run->booking->last_used = cloud->now;
                }
        }
    return true;
}

/* The request may still be held back for an older one of its user. Two such could send a booking
 * back and forth for ever, so a way that is made in vain counts as refused. */
static bool make_way(starter *it)
{
    fs_round *round = it->round;
    round->ways_refused += it->has_made_way && it->started_before_way == round->last_started;
    it->started_before_way = round->last_started;
    it->has_made_way = fs_bookings_make_way(round);
    if (it->has_made_way)
        reopen(it);
    return it->has_made_way;
}

/* Booked room goes only to requests that nothing else can start. */
bool fs_starts_make(fs_round *round)
{
    starter *it = &(starter){.round = round};
    fs_pool *pools = round->cloud->pools;
    fs_pool *end = pools + round->cloud->policy->pool_count;
    const fs_request_state *before = NULL;
    for (reopen(it); before != round->last_started || it->needs_rewind;) {
        for (fs_pool *pool = pools; it->needs_rewind && pool < end; pool++)
            fs_queues_rewind(round->queues, pool, FS_STARTABLE);
        it->needs_rewind = false;
        before = round->last_started;
        for (fs_pool *pool = pools; pool < end; pool++) {
            for (fs_request_state *request; (request = next_request(it, pool));)
                if (!start_one(it, pool, request))
                    return false;
            if (!start_reserved(it, pool))
                return false;
        }
        if (before != round->last_started || it->needs_rewind)
            continue;
        if (!make_way(it) && !start_booked(it))
            return false;
    }
    return !round->cloud->arena->failed;
}

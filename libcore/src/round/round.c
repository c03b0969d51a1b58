#include "round/round.h"

#include "base/caches.h"
#include "cloud/guarantee.h"
#include "cloud/moves.h"
#include "cloud/standing.h"
#include "round/booked_room.h"
#include "round/bookings.h"
#include "round/clearing.h"
#include "round/demand.h"
#include "round/moves.h"
#include "round/preempt.h"
#include "round/reserve.h"
#include "round/reserve_choice.h"
#include "round/restore.h"
#include "round/resume.h"
#include "round/save_up.h"
#include "round/starts.h"

/* Without these, no pool can give a reason that comes before a lack of room. */
static bool has_other_reasons(const fs_pool *pool, const fs_request_state *request)
{
    const fs_policy *policy = pool->cloud->policy;
    return pool->host_span_count || pool->spans || pool->policy->has_limits ||
           policy->user_credits.count || policy->group_credits.count ||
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
    if (now.cause >= FS_BOOKED && fs_binds_all(request->reservation) &&
        now.pool != request->reservation->span.pool)
        now = fs_verdict_refine(fs_admit_pool(request->reservation->span.pool, request, FS_NOW),
                                request);
    return now.pool ? fs_booked_room_explain(now, request) : ever;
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
    else if (!FS_USES_CACHES || request->reservation || cloud->savings)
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
    cloud->rounds++;
    fs_moves_undo_planned(cloud);
    fs_bookings_settle(round, bookings);
    if (round->is_first)
        fs_restore_for_round(round);
    else
        fs_restore_dates(cloud);
    if (cloud->arena->failed || (round->is_first && !fs_preemptions_restore(round)))
        return false;
    fs_drains_clear(round, bookings);
    fs_moves_for_bookings(round, bookings);
    if (cloud->arena->failed || (round->is_first && !fs_preemptions_resume(round)))
        return false;
    fs_savings_settle(round);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_round_due(round, fs_boosts_follow(&cloud->pools[p]));
    fs_demand_before_round(round);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_moves_resume(round, &cloud->pools[p]);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].own.count) {
            fs_reservations_settle(round, &cloud->pools[p]);
            fs_moves_for_requests(round, &cloud->pools[p]);
        }
    fs_savings_for_reservations(cloud);
    return !cloud->arena->failed;
}

/* 1. Settle the bookings, carry on with the preemptions of earlier rounds, and settle the rest of
 *    what is held. Plan the moves.
 * 2. Start what can start.
 * 3. Preempt for what cannot, and for bookings. */
bool fs_round_run(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    if (!fs_round_settle(round, cloud->booking_count) || !fs_starts_make(round))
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

/* The forecast runs the rounds that the queue service would: after each end, and whenever time
 * alone could change a decision. On a large cloud with a long queue that may be too much work. Each
 * end then pays for a fixed amount of it, and a round waits for as many ends as it costs. */
#include "sim/forecast.h"

#include "cloud/build.h"
#include "round/round.h"
#include "sim/timeline.h"

#include <math.h>

#define FREE_EFFORT 1000000
#define FINE_EFFORT (FREE_EFFORT / 4) /* rounds that seldom change anything stop here */
#define EFFORT_PER_END 50
#define MAX_OVERDRAFT 4     /* times what all ends together pay for */
#define ENDS_PER_ROUND 0.02 /* at most, as a part of the servers that run */
#define IDLE_STEPS 64       /* with no server left to end and no start */

static bool has_times(const fs_policy *policy, const fs_snapshot *snapshot)
{
    bool has = policy->has_time_limits || policy->booking_count || snapshot->booking_count ||
               ((policy->user_credits.count || policy->group_credits.count) && snapshot->now > 0);
    for (size_t p = 0; p < policy->pool_count; p++)
        has |= policy->pools[p].migrates;
    for (size_t i = 0; !has && i < snapshot->server_count; i++)
        has = !isinf(snapshot->servers[i].ends_in);
    for (const fs_request *it = snapshot->requests;
         !has && it < snapshot->requests + snapshot->request_count; it++)
        has = it->time_limit || it->max_time_limit || it->keeps_term || it->not_before > 0;
    return has;
}

static bool is_hopeless(const fs_sim *sim, const fs_request_state *request)
{
    fs_cloud *cloud = sim->cloud;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (fs_queues_has(&cloud->pools[p], request))
            return false;
    fs_round round = fs_sim_round(sim, cloud->arena);
    return fs_round_verdict(&round, request).when == FS_EVER;
}

/* As the service does after a round: a hopeless request fails, and so does one of an exempt group
 * that would have to wait. */
static void refuse(fs_sim *sim)
{
    fs_cloud *cloud = sim->cloud;
    for (size_t i = 0; i < cloud->snapshot->request_count; i++) {
        fs_request_state *request = &cloud->requests[i];
        if (request->is_queued &&
            ((request->is_exempt && request->since <= cloud->now) || is_hopeless(sim, request))) {
            fs_sim_fail(sim, request);
            sim->probes_waiting -= request->facts->is_probe;
            sim->refusals++;
        }
    }
}

static bool has_early_exempt(const fs_cloud *cloud)
{
    for (size_t i = 0; i < cloud->snapshot->request_count; i++)
        if (cloud->requests[i].is_exempt && cloud->requests[i].is_queued)
            return true;
    return false;
}

/* The first end of a term that comes before `before`, among the events from `slot` down the heap.
 * The service has a round then, before the room is free. Deficits and reservations may shift in it.
 */
static double next_term_end(const fs_sim *sim, size_t slot, double before)
{
    const fs_cloud *cloud = sim->cloud;
    if (slot >= sim->events.count)
        return before;
    const fs_run *run = sim->events.entries[slot].item;
    double end = sim->events.entries[slot].key - cloud->snapshot->shelve_takes;
    if (end >= before)
        return before;
    if (end > cloud->now && !run->yields && !run->is_stand_in)
        return end;
    return next_term_end(sim, 2 * slot + 2, next_term_end(sim, 2 * slot + 1, before));
}

/* When the service would next have a round although no room comes free. */
static double next_timer(const fs_sim *sim)
{
    const fs_cloud *cloud = sim->cloud;
    double timer = fmin(sim->due, cloud->snapshot->now > 0 ? fs_sim_next_refill(sim) : INFINITY);
    return cloud->effort < FINE_EFFORT
               ? next_term_end(sim, 0, fmin(timer, fs_heap_first(&sim->events)))
               : timer;
}

static bool run(fs_sim *sim)
{
    fs_cloud *cloud = sim->cloud;
    const fs_snapshot *snapshot = cloud->snapshot;
    bool has_probes = snapshot->probe_count > 0;
    sim->refuse = has_early_exempt(cloud) ? refuse : NULL;
    int64_t paid = FREE_EFFORT;
    int64_t most =
        MAX_OVERDRAFT *
        (paid + EFFORT_PER_END * (int64_t)(snapshot->server_count + snapshot->request_count));
    for (int idle = 0; sim->queues->lines.request_count && idle < IDLE_STEPS &&
                       cloud->effort < most && (!has_probes || sim->probes_waiting);) {
        double next = fmin(fs_heap_first(&sim->events),
                           cloud->effort > paid && sim->events.count ? INFINITY : next_timer(sim));
        if (isinf(next))
            break;
        size_t starts = sim->starts;
        size_t running = sim->events.count;
        double fewest = (double)running * (1 - ENDS_PER_ROUND);
        do {
            size_t before = sim->events.count;
            cloud->now = fmax(next, cloud->now);
            if (sim->events.count == running)
                fs_sim_advance(sim, cloud->now);
            if (!fs_sim_end_servers(sim))
                return false;
            paid += EFFORT_PER_END * (int64_t)(before - sim->events.count);
            next = fs_heap_first(&sim->events);
        } while (cloud->effort > paid && (double)sim->events.count > fewest);
        if (!fs_sim_serve(sim))
            return false;
        idle = running || sim->starts > starts ? 0 : idle + 1;
    }
    return true;
}

double *fs_forecast(const fs_policy *policy, const fs_snapshot *snapshot, fs_arena *arena)
{
    double *starts = FS_NEW(arena, double, snapshot->request_count);
    for (size_t i = 0; starts && i < snapshot->request_count; i++)
        starts[i] = INFINITY;
    if (!starts || !snapshot->request_count || !has_times(policy, snapshot))
        return starts;
    fs_arena own = {.error = arena->error};
    fs_cloud cloud;
    fs_sim sim;
    bool ok = fs_cloud_build(&cloud, policy, snapshot, &own) && fs_sim_init(&sim, &cloud) &&
              fs_queues_add_all(sim.queues, snapshot->request_count);
    sim.probes_waiting = snapshot->probe_count;
    sim.is_first = true;
    sim.refuse = refuse;
    ok = ok && fs_sim_serve(&sim);
    cloud.effort = 0;
    ok = ok && run(&sim);
    for (size_t i = 0; ok && i < snapshot->request_count; i++)
        starts[i] = cloud.requests[i].start;
    fs_arena_release(&own);
    arena->failed |= !ok;
    return ok ? starts : NULL;
}

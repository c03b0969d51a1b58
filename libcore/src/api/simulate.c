/* fs_simulate(): the event loop. At each moment, in this order:
 *
 *   1. servers end;
 *   2. a round runs, if a change or the last round's timer would wake the queue service;
 *   3. requests that have waited for max_wait fail;
 *   4. new requests are admitted as the filter would admit them, or are parked for a round.
 *
 * Builds, shelving and notice take no time.
 */
#include "cloud/build.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "report/explain.h"
#include "report/warnings.h"
#include "round/reserve.h"
#include "round/round.h"
#include "sim/nova_baseline.h"
#include "sim/statistics.h"
#include "sim/trace_read.h"
#include "snapshot/read.h"
#include "json/writer.h"

#include <math.h>

#define ROUNDS_PER_MOMENT 16 /* each preemption calls for another */
#define STEPS_PER_REPORT 1024

enum { FAIR, FCFS };
enum { PACK, SPREAD, STACK };

typedef struct {
    int64_t max_wait;
    int order, hosts;
    bool placements;
} options;

typedef struct {
    options options;
    fs_progress progress;
    const fs_trace *trace;
    fs_sim sim;
    fs_statistics *statistics;
    fs_host **scratch;
    size_t arrived, steps;
    double next_round; /* when the last round asked for another, as a plan's `again_in` does */
} run;

static bool read_options(const fs_node *root, options *out)
{
    return fs_node_record(root, "max_wait, order, hosts, placements") &&
           fs_node_duration(FS_KEY(root, "max_wait"), 0, &out->max_wait) &&
           fs_node_choice(FS_KEY(root, "order"), "fair, fcfs", &out->order) &&
           fs_node_choice(FS_KEY(root, "hosts"), "pack, spread, stack", &out->hosts) &&
           fs_node_flag(FS_KEY(root, "placements"), &out->placements) &&
           (out->hosts == PACK || out->order == FCFS || !out->max_wait ||
            fs_node_fail(FS_KEY(root, "hosts"), "a fair round always packs"));
}

static bool start(run *it, fs_pool *pool, fs_request_state *request)
{
    int hosts = it->options.hosts;
    bool placed = hosts == PACK ? fs_hosts_place(pool, request)
                                : fs_nova_baseline_place(pool, request, hosts == SPREAD ? 1 : -1,
                                                         it->scratch);
    return placed && fs_sim_started(&it->sim, request);
}

/* The oldest request that lacks only room holds up all behind it. */
static bool serve_in_order(run *it)
{
    fs_sim *sim = &it->sim;
    for (size_t i = 0; i < sim->waiting_count; i++) {
        fs_verdict refusal;
        fs_pool *pool = fs_admit_best(sim->cloud, sim->waiting[i], FS_NOW, &refusal);
        if (pool ? !start(it, pool, sim->waiting[i]) : fs_lacks_room(&refusal))
            return !pool;
    }
    return true;
}

static void drop_waiting(fs_sim *sim, double deadline)
{
    size_t kept = 0;
    for (size_t i = 0; i < sim->waiting_count; i++) {
        fs_request_state *request = sim->waiting[i];
        if (request->stage == FS_WAITING && request->life->deadline > deadline) {
            sim->waiting[kept++] = request;
            continue;
        }
        fs_reservation_end(sim->cloud, request);
        if (request->stage == FS_WAITING)
            fs_sim_count_presence(sim, request, -request->facts->count);
    }
    sim->waiting_count = kept;
}

static bool serve_fairly(run *it)
{
    fs_sim *sim = &it->sim;
    fs_arena scratch = {.error = sim->cloud->arena->error};
    size_t count = sim->waiting_count;
    fs_round round = {sim->cloud, &scratch, count, FS_NEW(&scratch, fs_request_state *, count),
                      .max_victims = FS_UNLIMITED};
    for (size_t i = 0; round.requests && i < count; i++)
        round.requests[i] = sim->waiting[i];
    bool ok = round.requests && fs_round_run(&round);
    if (ok)
        it->next_round =
            fmax(sim->now + fs_reservations_due(&round), nextafter(sim->now, INFINITY));
    for (size_t i = 0; ok && i < round.start_count; i++)
        ok = fs_sim_started(sim, round.starts[i]);
    drop_waiting(sim, -1);
    ok = ok && fs_sim_preempt(sim, round.requests, count);
    if (ok)
        fs_queues_close(round.queues);
    fs_arena_release(&scratch);
    return ok;
}

static bool serve(run *it)
{
    fs_sim *sim = &it->sim;
    size_t preemptions = SIZE_MAX;
    for (int i = 0; i < ROUNDS_PER_MOMENT && preemptions != sim->preemptions; i++) {
        preemptions = sim->preemptions;
        for (size_t j = 0; j < sim->waiting_count; j++) {
            fs_lifecycle *life = sim->waiting[j]->life;
            life->request->waited = sim->now - life->submit;
            fs_sim_decay_history(sim, sim->waiting[j]);
        }
        if (!(it->options.order == FCFS ? serve_in_order(it) : serve_fairly(it)))
            return false;
        drop_waiting(sim, -1);
    }
    for (size_t p = 0; !sim->waiting_count && p < sim->cloud->policy->pool_count; p++)
        fs_lenders_resume(&sim->cloud->pools[p]);
    return true;
}

static bool arrive(run *it, fs_request_state *request)
{
    fs_sim *sim = &it->sim;
    fs_cloud *cloud = sim->cloud;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].own.count && !fs_group_user_open(&cloud->pools[p], request->owner))
            return false;
    fs_sim_decay_history(sim, request);
    fs_sim_count_presence(sim, request, request->facts->count);
    fs_verdict refusal;
    bool is_behind = it->options.order == FCFS && sim->waiting_count;
    fs_pool *pool = is_behind ? NULL : fs_admit_best(cloud, request, FS_NOW, &refusal);
    if (pool)
        return start(it, pool, request);
    request->life->deadline = sim->now + (double)it->options.max_wait;
    if (it->options.max_wait && fs_admit_best(cloud, request, FS_EVER, &refusal))
        sim->waiting[sim->waiting_count++] = request;
    else
        fs_sim_count_presence(sim, request, -request->facts->count);
    return true;
}

static bool report_progress(run *it)
{
    double done = (double)it->arrived / (double)it->trace->snapshot->request_count;
    if (++it->steps % STEPS_PER_REPORT || !it->progress.report ||
        it->progress.report(it->progress.context, done))
        return true;
    *it->sim.cloud->arena->error = (fs_error){FS_ERROR_STOPPED, "stopped"};
    return false;
}

static double next_arrival(const run *it)
{
    bool is_over = it->arrived == it->trace->snapshot->request_count;
    return is_over ? INFINITY : it->trace->arrivals[it->arrived].submit;
}

static bool take_arrivals(run *it)
{
    fs_sim *sim = &it->sim;
    size_t before = sim->waiting_count;
    while (next_arrival(it) <= sim->now) {
        if (!sim->waiting_count)
            fs_sim_end_servers(sim);
        if (!arrive(it, &sim->cloud->requests[it->trace->arrivals[it->arrived++].request]) ||
            !report_progress(it))
            return false;
        fs_statistics_arrival(it->statistics);
    }
    return sim->waiting_count == before || serve(it);
}

/* Infinite once every request has started or failed. */
static double next_moment(const run *it)
{
    const fs_sim *sim = &it->sim;
    double next = next_arrival(it);
    for (size_t i = 0; i < sim->waiting_count; i++)
        next = fmin(next, sim->waiting[i]->life->deadline);
    if (isinf(next))
        return next;
    next = fmin(next, fs_sim_next_end(sim));
    return sim->waiting_count ? fmin(next, fmin(it->next_round, fs_sim_next_refill(sim))) : next;
}

static bool replay(run *it)
{
    fs_sim *sim = &it->sim;
    for (;;) {
        double next = next_moment(it);
        fs_statistics_until(it->statistics, next);
        if (isinf(next))
            return true;
        bool is_due = next < next_arrival(it) || next >= fs_sim_next_end(sim) ||
                      next >= it->next_round || sim->budget_count;
        fs_sim_advance(sim, next);
        fs_sim_end_servers(sim);
        if (sim->waiting_count && is_due && !serve(it))
            return false;
        size_t before = sim->waiting_count;
        drop_waiting(sim, sim->now);
        if ((sim->waiting_count < before && !serve(it)) || !take_arrivals(it) ||
            !report_progress(it))
            return false;
    }
}

static json_t *write_placements(const fs_cloud *cloud)
{
    json_t *list = json_array();
    for (const fs_request_state *request = cloud->requests;
         request < cloud->requests + cloud->snapshot->request_count; request++)
        if (json_array_append_new(list, request->life->start < 0 ? json_null()
                                                                 : fs_explain_hosts(request))) {
            json_decref(list);
            return NULL;
        }
    return list;
}

static char *simulate(run *it, fs_cloud *cloud)
{
    const fs_trace *trace = it->trace;
    if (!fs_sim_init(&it->sim, cloud, trace))
        return NULL;
    it->scratch = FS_NEW(cloud->arena, fs_host *, cloud->snapshot->host_count);
    it->statistics =
        fs_statistics_create(&it->sim, trace->arrivals[cloud->snapshot->request_count - 1].submit);
    if (!it->scratch || !it->statistics || !replay(it))
        return NULL;
    json_t *result = fs_statistics_write(it->statistics);
    if (json_object_set(result, "skipped", trace->skipped) ||
        json_object_set(result, "warnings", trace->warnings) ||
        !fs_warnings_write(cloud, trace->warnings, NULL) ||
        (it->options.placements &&
         json_object_set_new(result, "placements", write_placements(cloud)))) {
        json_decref(result);
        result = NULL;
    }
    return fs_dump_new(result, cloud->arena);
}

/* The hosts start empty. */
static void keep_only_hosts(fs_snapshot *snapshot)
{
    snapshot->server_count = snapshot->server_group_count = snapshot->reservation_count = 0;
    snapshot->average_count = snapshot->spending_count = 0;
    for (size_t i = 0; i < snapshot->host_count; i++)
        snapshot->hosts[i].used.count = 0;
}

char *fs_simulate(const fs_policy *policy, fs_text snapshot, fs_text trace, fs_text settings,
                  fs_progress progress, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_trace workload = {.snapshot = &facts, .arena = &arena};
    run it = {.progress = progress, .trace = &workload, .next_round = INFINITY};
    fs_node root;
    fs_cloud cloud;
    char *text = NULL;
    if (fs_node_parse(&root, settings, FS_MAX_POLICY_BYTES, &arena) &&
        read_options(&root, &it.options) && fs_snapshot_read(&facts, policy, snapshot, &arena)) {
        keep_only_hosts(&facts);
        if (fs_trace_read(&workload, trace) && fs_cloud_build(&cloud, policy, &facts, &arena))
            text = simulate(&it, &cloud);
    }
    json_decref(workload.skipped);
    json_decref(workload.warnings);
    json_decref(root.json);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}

/* fs_simulate(): the event loop. At each moment, in this order:
 *
 *   1. servers end;
 *   2. a round runs, if a change or the last round's timer would wake the queue service;
 *   3. requests that have waited for max_wait fail;
 *   4. new requests are admitted as the filter would admit them, or are parked for a round.
 *
 * Builds, shelving and notice take no time. A move takes as long as plans allow for it.
 */
#include "cloud/build.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/spans.h"
#include "report/explain.h"
#include "report/warnings.h"
#include "sim/arrival_order.h"
#include "sim/statistics.h"
#include "sim/trace_read.h"
#include "sim/trace_review.h"
#include "snapshot/read.h"
#include "json/writer.h"

#include <math.h>

#define STEPS_PER_REPORT 1024

enum { FAIR, FCFS, EASY };
enum { PACK, SPREAD, STACK };

typedef struct {
    int64_t max_wait;
    int order, hosts;
    bool placements, runs, time_limits;
    double start; /* below 0 if it is not given */
} options;

/* The windows of a booking that have opened. */
typedef struct {
    double last;
    json_int_t count, kept;
} windows;

typedef struct {
    options options;
    fs_progress progress;
    const fs_trace *trace;
    fs_sim sim;
    fs_placer placer;
    fs_statistics *statistics;
    windows *windows; /* per booking */
    size_t arrived, steps;
    size_t first_parked, parked_count;
    fs_request_state **parked; /* in order; some have started since */
} run;

static bool read_options(const fs_node *root, options *out)
{
    out->start = -1;
    return fs_node_record(root, "max_wait, order, hosts, placements, runs, time_limits, start, "
                                "time_zone, sacct_time_zone") &&
           fs_node_duration(FS_KEY(root, "max_wait"), 0, &out->max_wait) &&
           fs_node_choice(FS_KEY(root, "order"), "fair, fcfs, easy", &out->order) &&
           fs_node_choice(FS_KEY(root, "hosts"), "pack, spread, stack", &out->hosts) &&
           fs_node_flag(FS_KEY(root, "placements"), &out->placements) &&
           fs_node_flag(FS_KEY(root, "runs"), &out->runs) &&
           fs_node_flag(FS_KEY(root, "time_limits"), &out->time_limits) &&
           fs_node_number(FS_KEY(root, "start"), 0, FS_MAX_TIME, &out->start) &&
           (out->hosts == PACK || out->order != FAIR || !out->max_wait ||
            fs_node_fail(FS_KEY(root, "hosts"), "a fair round always packs"));
}

/* An object with the offsets of one zone, as fs_zones_read() takes it. */
static bool read_zone(const fs_node *node, const fs_zone **out)
{
    fs_zones zones;
    if (!fs_zones_read(node, &zones))
        return false;
    *out = zones.count ? zones.items : NULL;
    return zones.count <= 1 || fs_node_fail(node, "must have one zone");
}

static size_t waiting(const run *it)
{
    return it->sim.queues->lines.request_count;
}

/* The oldest request of the trace that still waits, or NULL. */
static fs_request_state *oldest(run *it)
{
    while (it->first_parked < it->parked_count && !it->parked[it->first_parked]->is_queued)
        it->first_parked++;
    return it->first_parked < it->parked_count ? it->parked[it->first_parked] : NULL;
}

static bool has_its_room(const fs_booking_state *booking)
{
    for (const fs_host_span *it = booking->open.host_spans; it; it = it->next_of_span)
        for (size_t i = 0; i < booking->size.count; i++)
            if (it->host->capacity[booking->size.items[i].class] -
                    it->host->used[booking->size.items[i].class] <
                it->held[i])
                return false;
    return !booking->is_at_risk;
}

static void count_windows(const run *it)
{
    const fs_cloud *cloud = it->sim.cloud;
    for (size_t i = 0; i < cloud->booking_count; i++) {
        windows *seen = &it->windows[i];
        if (cloud->bookings[i].is_open && (!seen->count || seen->last != cloud->bookings[i].from))
            *seen = (windows){cloud->bookings[i].from, seen->count + 1,
                              seen->kept + has_its_room(&cloud->bookings[i])};
    }
}

static bool serve(run *it)
{
    fs_sim *sim = &it->sim;
    oldest(it);
    if (!(it->options.order == FAIR
              ? fs_sim_serve(sim)
              : fs_serve_in_order(&it->placer, it->parked + it->first_parked,
                                  it->parked_count - it->first_parked, it->options.order == EASY)))
        return false;
    count_windows(it);
    for (size_t p = 0; !waiting(it) && p < sim->cloud->policy->pool_count; p++)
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
    fs_sim_decay_history(sim, request->owner);
    fs_sim_count_presence(sim, request->owner, request->facts->count);
    fs_verdict refusal;
    bool is_behind = it->options.order != FAIR && waiting(it);
    fs_pool *pool = is_behind ? NULL : fs_admit_best(cloud, request, FS_NOW, &refusal);
    if (pool)
        return fs_placer_start(&it->placer, pool, request);
    request->life->deadline = cloud->now + (request->is_exempt ? 0 : (double)it->options.max_wait);
    bool has_hope = fs_admit_best(cloud, request, FS_EVER, &refusal) != NULL;
    request->life->is_too_long = !has_hope && refusal.cause == FS_TOO_LONG;
    if (!has_hope || request->life->deadline <= cloud->now) {
        fs_sim_fail(sim, request);
        return !cloud->arena->failed;
    }
    it->parked[it->parked_count++] = request;
    return fs_queues_add(sim->queues, request);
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
    size_t before = it->parked_count;
    while (next_arrival(it) <= sim->cloud->now) {
        if ((!waiting(it) && !fs_sim_end_servers(sim)) ||
            !arrive(it, &sim->cloud->requests[it->trace->arrivals[it->arrived++].request]) ||
            !report_progress(it))
            return false;
        fs_statistics_arrival(it->statistics);
    }
    return it->parked_count == before || serve(it);
}

/* Infinite once every request has started or failed. */
static double next_moment(run *it)
{
    const fs_sim *sim = &it->sim;
    const fs_request_state *first = oldest(it);
    double next = fmin(next_arrival(it), first ? first->life->deadline : INFINITY);
    if (isinf(next))
        return next;
    next = fmin(fmin(next, fs_heap_first(&sim->events)),
                sim->due > sim->cloud->now ? sim->due : INFINITY);
    return fmax(waiting(it) ? fmin(next, fs_sim_next_refill(sim)) : next, sim->cloud->now);
}

static bool fail_overdue(run *it)
{
    size_t before = waiting(it);
    for (fs_request_state *request;
         (request = oldest(it)) && request->life->deadline <= it->sim.cloud->now;)
        fs_sim_fail(&it->sim, request);
    return waiting(it) == before || serve(it);
}

static bool replay(run *it)
{
    fs_sim *sim = &it->sim;
    if (sim->cloud->booking_count && !serve(it))
        return false;
    for (;;) {
        double next = next_moment(it);
        fs_statistics_until(it->statistics, next);
        if (isinf(next))
            return true;
        bool has_changed =
            next < next_arrival(it) || next >= fs_heap_first(&sim->events) || sim->budget_count;
        fs_sim_advance(sim, next);
        bool is_due =
            next >= sim->due || (sim->cloud->booking_count && sim->cloud->bookings_due <= next);
        is_due |= sim->cloud->moves != NULL;
        if (!fs_sim_end_servers(sim) || ((is_due || (waiting(it) && has_changed)) && !serve(it)) ||
            !fail_overdue(it) || !take_arrivals(it) || !report_progress(it))
            return false;
    }
}

static json_t *write_placements(const fs_cloud *cloud)
{
    json_t *list = json_array();
    for (const fs_request_state *request = cloud->requests;
         request < cloud->requests + cloud->snapshot->request_count; request++)
        if (json_array_append_new(list, isinf(request->start) ? json_null()
                                                              : fs_explain_hosts(request))) {
            json_decref(list);
            return NULL;
        }
    return list;
}

static json_t *write_time(double time)
{
    return isinf(time) ? json_null() : json_real(time);
}

/* A list for each request, in the order of arrival: project, user, submit, start, end, count, and
 * the size of one server. */
static json_t *write_runs(const run *it)
{
    json_t *list = json_array();
    for (size_t i = 0; i < it->trace->snapshot->request_count; i++) {
        const fs_request_state *each = &it->sim.cloud->requests[it->trace->arrivals[i].request];
        const fs_server_spec *spec = &each->facts->spec;
        if (json_array_append_new(
                list,
                json_pack("[s, s, f, o, o, I, o]", spec->project, spec->user, each->since,
                          write_time(each->start),
                          write_time(isinf(each->start) ? INFINITY : each->life->end),
                          (json_int_t)each->facts->count, fs_explain_size(&spec->resources, 1)))) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static json_t *write_windows(const run *it)
{
    const fs_cloud *cloud = it->sim.cloud;
    json_t *all = json_object();
    for (size_t i = 0; i < cloud->booking_count; i++)
        if (json_object_set_new(all, cloud->bookings[i].id,
                                json_pack("{s:I, s:I}", "windows", it->windows[i].count, "kept",
                                          it->windows[i].kept))) {
            json_decref(all);
            return NULL;
        }
    return all;
}

/* A trace that has no dates of its own begins on the day of the first booking. */
static double epoch_of(const run *it, const fs_policy *policy)
{
    double first = it->trace->arrivals[0].submit;
    double last = it->trace->arrivals[it->trace->snapshot->request_count - 1].submit;
    double window = INFINITY;
    for (size_t i = 0; i < policy->booking_count; i++)
        window = fmin(window, fs_schedule_next(&policy->bookings[i].schedule, first));
    if (it->options.start >= 0 || isinf(window) || window <= last)
        return fmax(it->options.start, 0);
    return floor(window / FS_DAY) * FS_DAY - floor(first);
}

/* The hosts start empty, and no request has arrived. */
static bool build(run *it, fs_cloud *cloud, const fs_policy *policy, fs_snapshot *snapshot)
{
    const fs_trace *trace = it->trace;
    const fs_arrival *end = trace->arrivals + snapshot->request_count;
    for (const fs_arrival *each = trace->arrivals; it->options.time_limits && each < end; each++)
        snapshot->requests[each->request].time_limit = each->time_limit;
    for (size_t i = 0; i < snapshot->request_count; i++)
        snapshot->requests[i].max_wait = it->options.max_wait;
    snapshot->now = epoch_of(it, policy);
    fs_lifecycle *lives = FS_NEW(trace->arena, fs_lifecycle, snapshot->request_count);
    if (!lives || !fs_cloud_lay_out(cloud, policy, snapshot, false, trace->arena))
        return false;
    for (const fs_arrival *each = trace->arrivals; each < end; each++) {
        lives[each->request].lifetime = each->lifetime;
        cloud->requests[each->request].life = &lives[each->request];
        cloud->requests[each->request].since = each->submit;
    }
    for (size_t g = 0; g < cloud->owners.group_count; g++)
        cloud->presence[g] = 0;
    cloud->now = trace->arrivals[0].submit;
    if (!fs_cloud_guarantee(cloud) || !fs_cloud_fill(cloud) || !fs_sim_init(&it->sim, cloud))
        return false;
    double multipliers[] = {[PACK] = 0, [SPREAD] = 1, [STACK] = -1};
    it->placer = (fs_placer){&it->sim, multipliers[it->options.hosts],
                             FS_NEW(cloud->arena, fs_host *, snapshot->host_count)};
    it->parked = FS_NEW(cloud->arena, fs_request_state *, snapshot->request_count);
    it->windows = FS_NEW(cloud->arena, windows, cloud->booking_count);
    it->statistics = fs_statistics_create(&it->sim, trace->arrivals[trace->early_count].submit,
                                          end[-1].submit, it->options.order == FAIR);
    return !cloud->arena->failed;
}

static char *simulate(run *it, fs_cloud *cloud)
{
    const fs_trace *trace = it->trace;
    if (!replay(it))
        return NULL;
    json_t *result = fs_statistics_write(it->statistics);
    if (json_object_set(result, "skipped", trace->skipped) ||
        json_object_set(result, "warnings", trace->warnings) ||
        json_object_set_new(result, "moves", json_integer((json_int_t)it->sim.moves)) ||
        json_object_set_new(result, "bookings", write_windows(it)) ||
        !fs_trace_review(trace, cloud, it->options.time_limits) ||
        !fs_warnings_write(cloud, trace->warnings, NULL) ||
        (it->options.runs && json_object_set_new(result, "runs", write_runs(it))) ||
        (it->options.placements &&
         json_object_set_new(result, "placements", write_placements(cloud)))) {
        json_decref(result);
        result = NULL;
    }
    return fs_dump_new(result, cloud->arena);
}

static void keep_only_hosts(fs_snapshot *snapshot, const fs_policy *policy)
{
    snapshot->server_count = snapshot->server_group_count = snapshot->reservation_count = 0;
    snapshot->average_count = snapshot->spending_count = snapshot->deficit_count = 0;
    snapshot->booking_count = snapshot->booked_count = snapshot->saving_count = 0;
    snapshot->shelve_takes = snapshot->preemption_notice = 0;
    for (size_t i = 0; i < snapshot->host_count; i++)
        snapshot->hosts[i].used.count = 0;
    for (size_t p = 0; p < policy->pool_count; p++) {
        snapshot->rests_for[p] = 0;
        snapshot->emptied_for[p] = -INFINITY;
    }
}

char *fs_simulate(const fs_policy *policy, fs_text snapshot, fs_text trace, fs_text settings,
                  fs_progress progress, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_trace workload = {.snapshot = &facts, .arena = &arena};
    run it = {.progress = progress, .trace = &workload};
    fs_node root;
    fs_cloud cloud;
    char *text = NULL;
    if (fs_node_parse(&root, settings, FS_MAX_POLICY_BYTES, &arena) &&
        read_options(&root, &it.options) && read_zone(FS_KEY(&root, "time_zone"), &workload.zone) &&
        read_zone(FS_KEY(&root, "sacct_time_zone"), &workload.sacct_zone) &&
        fs_snapshot_read(&facts, policy, snapshot, &arena)) {
        keep_only_hosts(&facts, policy);
        if (fs_trace_read(&workload, trace) && build(&it, &cloud, policy, &facts))
            text = simulate(&it, &cloud);
    }
    json_decref(workload.skipped);
    json_decref(workload.warnings);
    json_decref(root.json);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}

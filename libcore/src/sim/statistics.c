/* Use is integrated exactly. Fair shares are slow to find, so they are sampled evenly. */
#include "sim/statistics.h"

#include "base/sorted.h"
#include "cloud/fair_share.h"
#include "cloud/standing.h"
#include "round/demand.h"

#include <math.h>
#include <stdlib.h>

#define SAMPLES 4096
#define SHORTEST_RUN 10 /* seconds; a shorter one counts as this in the slowdown */
#define POINTS 256      /* of the timeline */

/* Sums over the samples in which a group had requests waiting. */
typedef struct {
    double samples, share, fair_share;
    double got, due; /* over those in which any group had */
} backlog;

typedef struct {
    double use, waiting, hosts;
} point;

struct fs_statistics {
    fs_sim *sim;
    double first, length;
    bool has_rounds; /* which find the fair shares anyway */
    int samples;
    double host_sum, gap_sum;
    int64_t capacity[FS_MAX_CLASSES];
    double use[FS_MAX_CLASSES];
    backlog *backlogs; /* per group */
    point timeline[POINTS];
};

/* How one request fared, under the key of the table that it is counted in. */
typedef struct {
    int64_t key;
    double wait; /* below 0 if it never started */
    double slowdown;
    bool is_cut_short;
} outcome;

fs_statistics *fs_statistics_create(fs_sim *sim, double first, double last, bool has_rounds)
{
    fs_cloud *cloud = sim->cloud;
    backlog *backlogs = FS_NEW(cloud->arena, backlog, cloud->owners.group_count);
    fs_statistics *it = backlogs ? FS_NEW(cloud->arena, fs_statistics, 1) : NULL;
    if (!it)
        return NULL;
    *it = (fs_statistics){sim, first, fmax(last - first, 1), has_rounds, .backlogs = backlogs};
    for (size_t i = 0; i < cloud->snapshot->host_count; i++)
        if (cloud->hosts[i].facts->up)
            fs_amounts_add(&cloud->hosts[i].facts->capacity, 1, it->capacity);
    return it;
}

static void sample_shares(fs_statistics *it, const fs_pool *pool, const fs_group_usage *first,
                          int samples)
{
    for (const fs_group_usage *usage = first; usage; usage = usage->next_sibling) {
        if (!usage->waiting)
            continue;
        sample_shares(it, pool, usage->first_child, samples);
        if (usage->first_child)
            continue;
        double weight = (double)pool->own.count / (double)pool->cloud->snapshot->host_count;
        double share = fs_dominant_use(pool, usage->used).value;
        double fair = usage->share ? usage->share->fair : 0;
        backlog *sums = &it->backlogs[usage->index];
        sums->samples += samples;
        sums->share += samples * share;
        sums->fair_share += samples * fair;
        it->gap_sum += samples * fmax(fair - share, 0) * weight;
    }
}

static void sample_leaves(fs_statistics *it, const fs_pool *pool, const fs_share *parent,
                          double weight)
{
    for (const fs_share *each = parent->first_child; each && each->usage;
         each = each->next_sibling) {
        sample_leaves(it, pool, each, weight);
        if (each->usage->group->has_children)
            continue;
        it->backlogs[each->usage->index].got += weight * fs_share_use(pool, each);
        it->backlogs[each->usage->index].due += weight * each->fair;
    }
}

void fs_statistics_until(fs_statistics *it, double until)
{
    const fs_sim *sim = it->sim;
    fs_cloud *cloud = sim->cloud;
    double from = fmin(fmax(cloud->now - it->first, 0) / it->length, 1);
    double to = fmin(fmax(until - it->first, 0) / it->length, 1);
    double dominant = 0;
    for (size_t c = 0; c < cloud->classes; c++) {
        double use = 0;
        for (size_t p = 0; it->capacity[c] && p < cloud->policy->pool_count; p++)
            use += (double)cloud->pools[p].used[c] / (double)it->capacity[c];
        it->use[c] += use * (to - from);
        dominant = fmax(dominant, use);
    }
    int before = it->samples;
    for (; it->samples < SAMPLES && it->samples + 0.5 < to * SAMPLES; it->samples++) {
        point *sums = &it->timeline[it->samples / (SAMPLES / POINTS)];
        sums->use += dominant;
        sums->waiting += (double)sim->queues->lines.request_count;
        sums->hosts += (double)sim->hosts_in_use;
    }
    if (it->samples == before || !sim->queues->lines.request_count)
        return;
    fs_round round = fs_sim_round(sim, cloud->arena);
    fs_demand_count_waiting(&round);
    if (!it->has_rounds)
        fs_demand_count(&round);
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        sample_shares(it, pool, pool->first_usage, it->samples - before);
        if (pool->share && pool->share->askers)
            sample_leaves(it, pool, pool->share, (it->samples - before) * (double)pool->own.count);
    }
}

void fs_statistics_arrival(fs_statistics *it)
{
    it->host_sum += (double)it->sim->hosts_in_use;
}

static int compare_outcomes(const void *left, const void *right)
{
    const outcome *a = left;
    const outcome *b = right;
    return a->key != b->key ? FS_ORDER(a->key, b->key) : FS_ORDER(a->wait, b->wait);
}

/* By nearest rank. */
static json_t *write_percentile(const outcome *started, size_t count, size_t percent)
{
    return count ? json_real(started[(count * percent + 99) / 100 - 1].wait) : json_null();
}

static json_t *write_mean(double sum, double count)
{
    return count > 0 ? json_real(sum / count) : json_null();
}

/* Sums up the outcomes that have the key of the first, and returns how many those are. */
static json_t *write_outcomes(const outcome *first, const outcome *end, size_t *count)
{
    size_t failed = 0;
    size_t cut_short = 0;
    double waits = 0;
    double slowdowns = 0;
    for (*count = 0; first + *count < end && first[*count].key == first->key; ++*count) {
        failed += first[*count].wait < 0;
        cut_short += first[*count].is_cut_short;
        waits += fmax(first[*count].wait, 0);
        slowdowns += first[*count].slowdown;
    }
    size_t started = *count - failed;
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:o, s:{s:o, s:o, s:o, s:o}}", "requests", (json_int_t)*count,
        "started", (json_int_t)started, "failed", (json_int_t)failed, "cut_short",
        (json_int_t)cut_short, "slowdown", write_mean(slowdowns, (double)started), "wait", "mean",
        write_mean(waits, (double)started), "median", write_percentile(first + failed, started, 50),
        "p95", write_percentile(first + failed, started, 95), "longest",
        write_percentile(first + failed, started, 100));
}

static int64_t cores_of(const fs_cloud *cloud, const fs_request_state *request)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    const fs_classes *classes = &cloud->snapshot->classes;
    return fs_amounts_get(resources, fs_class_find(classes, "VCPU")) +
           fs_amounts_get(resources, fs_class_find(classes, "PCPU"));
}

/* The request's cores in all, rounded up to a power of two. */
static int64_t size_of(const fs_cloud *cloud, const fs_request_state *request)
{
    fs_wide cores = (fs_wide)cores_of(cloud, request) * request->facts->count;
    int64_t size = 1;
    while (size < cores && size < INT64_C(1) << 62)
        size *= 2;
    return size;
}

static outcome outcome_of(const fs_request_state *request, int64_t key)
{
    const fs_lifecycle *life = request->life;
    if (isinf(request->start))
        return (outcome){key, .wait = -1};
    double wait = request->start - request->since;
    double run = life->lifetime;
    return (outcome){key, wait, isinf(run) ? 1 : fmax((wait + run) / fmax(run, SHORTEST_RUN), 1),
                     life->lost > 0};
}

static json_t *write_cut_short(const fs_cloud *cloud)
{
    json_int_t requests = 0;
    json_int_t servers = 0;
    json_int_t refused = 0;
    double core_seconds = 0;
    for (const fs_request_state *it = cloud->requests;
         it < cloud->requests + cloud->snapshot->request_count; it++) {
        refused += it->life->is_too_long;
        if (!(it->life->lost > 0))
            continue;
        requests++;
        servers += it->facts->count;
        if (!isinf(it->life->lost))
            core_seconds += it->life->lost * (double)cores_of(cloud, it) * (double)it->facts->count;
    }
    return json_pack("{s:I, s:I, s:f, s:I}", "requests", requests, "servers", servers, "core_hours",
                     core_seconds / 3600, "refused", refused);
}

typedef enum { IN_ALL, BY_GROUP, BY_SIZE } table;

static const outcome *sort_outcomes(const fs_cloud *cloud, table by, outcome *outcomes)
{
    size_t count = cloud->snapshot->request_count;
    for (size_t i = 0; i < count; i++) {
        const fs_request_state *request = &cloud->requests[i];
        int64_t key = by == BY_GROUP ? (int64_t)request->owner->group : 0;
        outcomes[i] = outcome_of(request, by == BY_SIZE ? size_of(cloud, request) : key);
    }
    qsort(outcomes, count, sizeof *outcomes, compare_outcomes);
    return outcomes + count;
}

static bool write_tables(const fs_statistics *it, outcome *outcomes, json_t *groups, json_t *sizes)
{
    const fs_cloud *cloud = it->sim->cloud;
    size_t count;
    const outcome *end = sort_outcomes(cloud, BY_GROUP, outcomes);
    for (const outcome *at = outcomes; at < end; at += count) {
        const backlog *sums = &it->backlogs[at->key];
        json_t *row = write_outcomes(at, end, &count);
        if (json_object_set_new(groups, fs_owners_group(&cloud->owners, (size_t)at->key)->name,
                                row) ||
            json_object_set_new(row, "share", write_mean(sums->share, sums->samples)) ||
            json_object_set_new(row, "fair_share", write_mean(sums->fair_share, sums->samples)))
            return false;
    }
    end = sort_outcomes(cloud, BY_SIZE, outcomes);
    for (const outcome *at = outcomes; at < end; at += count) {
        json_t *row = write_outcomes(at, end, &count);
        if (json_array_append_new(sizes, row) ||
            json_object_set_new(row, "cores", json_integer(at->key)))
            return false;
    }
    return true;
}

static bool write_use(const fs_statistics *it, json_t *utilisation, json_t *timeline)
{
    const fs_classes *classes = &it->sim->cloud->snapshot->classes;
    for (size_t c = 0; c < classes->count; c++)
        if (it->capacity[c] &&
            json_object_set_new(utilisation, classes->names[c], json_real(it->use[c])))
            return false;
    double each = (double)SAMPLES / POINTS;
    for (int i = 0; i < POINTS; i++) {
        const point *sums = &it->timeline[i];
        if (json_array_append_new(
                timeline, json_pack("{s:f, s:f, s:f, s:f}", "time", it->length * (i + 0.5) / POINTS,
                                    "utilisation", sums->use / each, "waiting",
                                    sums->waiting / each, "hosts", sums->hosts / each)))
            return false;
    }
    return true;
}

/* The part of the delivered room that went to the wrong group. */
static double share_error(const fs_statistics *it)
{
    const backlog *end = it->backlogs + it->sim->cloud->owners.group_count;
    double got = 0;
    double due = 0;
    double error = 0;
    for (const backlog *each = it->backlogs; each < end; each++) {
        got += each->got;
        due += each->due;
    }
    for (const backlog *each = it->backlogs; got > 0 && due > 0 && each < end; each++)
        error += fabs(each->got / got - each->due / due) / 2;
    return error;
}

json_t *fs_statistics_write(const fs_statistics *it)
{
    const fs_sim *sim = it->sim;
    size_t count = sim->cloud->snapshot->request_count;
    outcome *outcomes = FS_NEW(sim->cloud->arena, outcome, count);
    if (!outcomes)
        return NULL;
    json_t *result = write_outcomes(outcomes, sort_outcomes(sim->cloud, IN_ALL, outcomes), &count);
    json_t *more =
        json_pack("{s:o, s:I, s:f, s:I, s:f, s:o, s:{}, s:[], s:{}, s:[]}", "cut_short",
                  write_cut_short(sim->cloud), "peak_hosts", (json_int_t)sim->peak_hosts,
                  "mean_hosts", it->host_sum / (double)count, "preemptions",
                  (json_int_t)sim->preemptions, "share_error", share_error(it), "share_gap",
                  write_mean(it->gap_sum, SAMPLES), "groups", "sizes", "utilisation", "timeline");
    bool ok =
        !json_object_update(result, more) &&
        write_tables(it, outcomes, json_object_get(more, "groups"),
                     json_object_get(more, "sizes")) &&
        write_use(it, json_object_get(more, "utilisation"), json_object_get(more, "timeline"));
    json_decref(more);
    if (ok)
        return result;
    json_decref(result);
    return NULL;
}

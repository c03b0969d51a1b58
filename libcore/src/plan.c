/* fs_plan(): reads a snapshot, runs a round and writes the plan.
 * jansson's *_new functions take their argument also when they fail, and accept NULL. */
#include "explain.h"
#include "guarantee.h"
#include "outlook.h"
#include "reserve.h"
#include "tallies.h"
#include "warnings.h"

#include <math.h>

static bool add(json_t *plan, const char *list, json_t *entry)
{
    return !json_array_append_new(json_object_get(plan, list), entry);
}

static bool write_starts(const fs_round *round, json_t *plan)
{
    for (size_t i = 0; i < round->start_count; i++) {
        const fs_job *job = round->starts[i];
        if (!add(plan, "start",
                 json_pack("{s:s, s:s, s:o}", "id", job->request->claim.id, "pool",
                           job->pool->policy->name, "hosts", fs_explain_hosts(job))))
            return false;
    }
    return true;
}

static bool write_victims(const fs_job *job, json_t *wait, json_t *plan)
{
    bool by_right = fs_is_covered(job->pool, job, NULL);
    for (const fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        if (!add(plan, "preempt",
                 json_pack("{s:s, s:s, s:s}", "id", victim->claim->id, "for",
                           job->request->claim.id, "cause", by_right ? "guarantee" : "share")))
            return false;
    return !json_object_set_new(wait, "pool", json_string(job->pool->policy->name)) &&
           !json_object_set_new(wait, "kept", fs_explain_hosts(job));
}

static bool write_others(const fs_round *round, const size_t *positions, json_t *plan)
{
    const fs_cloud *cloud = round->cloud;
    for (const fs_job *job = cloud->jobs; job < cloud->jobs + round->job_count; job++) {
        if (job->stage == FS_STARTED)
            continue;
        bool waits = !fs_round_refuses(round, job);
        json_t *entry = fs_explain(cloud, job, &round->verdicts[job->place]);
        json_int_t position = (json_int_t)positions[job->place];
        if (!add(plan, waits ? "wait" : "refuse", entry) ||
            (waits && json_object_set_new(entry, "position", json_integer(position))) ||
            (job->stage == FS_PREEMPTING && !write_victims(job, entry, plan)))
            return false;
    }
    return true;
}

static bool write_reservation(const fs_pool *pool, json_t *plan)
{
    const fs_reservation *it = &pool->reservation;
    return !it->job || add(plan, "reservations",
                           json_pack("{s:s, s:s, s:f, s:o, s:o}", "for", it->job->request->claim.id,
                                     "pool", pool->policy->name, "age", it->age, "hosts",
                                     fs_explain_set(pool->cloud, &it->hosts), "tried",
                                     fs_explain_set(pool->cloud, &it->tried)));
}

static json_t *write_plan(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    const size_t *positions = fs_positions_find(round);
    json_t *plan = json_pack("{s:[], s:[], s:[], s:[], s:[], s:[]}", "start", "wait", "refuse",
                             "reservations", "preempt", "warnings");
    bool ok =
        plan && positions && write_starts(round, plan) && write_others(round, positions, plan);
    for (size_t p = 0; ok && p < cloud->policy->pool_count; p++) {
        fs_shares_find(&cloud->pools[p], round->jobs, round->job_count);
        ok = write_reservation(&cloud->pools[p], plan);
    }
    double again = fs_reservations_due(round);
    if (ok &&
        !json_object_set_new(plan, "again_in", isinf(again) ? json_null() : json_real(again)) &&
        fs_warnings_write(cloud, json_object_get(plan, "warnings")) &&
        fs_tallies_write(cloud, plan))
        return plan;
    json_decref(plan);
    return NULL;
}

static char *run(fs_cloud *cloud)
{
    size_t count = cloud->snapshot->request_count;
    fs_round round = {cloud, cloud->arena, count, FS_NEW(cloud->arena, fs_job *, count),
                      .max_victims = cloud->snapshot->max_victims};
    if (!round.jobs)
        return NULL;
    for (size_t i = 0; i < count; i++)
        round.jobs[i] = &cloud->jobs[i];
    fs_reservations_load(cloud);
    return fs_round_run(&round) ? fs_dump_new(write_plan(&round), cloud->arena) : NULL;
}

char *fs_plan(const fs_policy *policy, fs_text snapshot, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_cloud cloud;
    char *text = NULL;
    if (fs_snapshot_read(&facts, policy, snapshot, &arena) &&
        fs_cloud_build(&cloud, policy, &facts, &arena))
        text = run(&cloud);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}

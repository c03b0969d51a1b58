/* fs_plan(): reads a snapshot, runs a round and writes the plan.
 * jansson's *_new functions take their argument also when they fail, and accept NULL. */
#include "cloud/build.h"
#include "cloud/guarantee.h"
#include "report/explain.h"
#include "report/fair_share.h"
#include "report/positions.h"
#include "report/totals.h"
#include "report/warnings.h"
#include "round/reserve.h"
#include "round/round.h"
#include "snapshot/read.h"
#include "json/writer.h"

#include <math.h>

static void write_starts(const fs_round *round, fs_output *output)
{
    fs_output_list(output, "start");
    for (size_t i = 0; i < round->start_count; i++) {
        const fs_job *job = round->starts[i];
        json_t *start = json_pack("{s:s, s:s, s:o}", "id", job->request->claim.id, "pool",
                                  job->pool->policy->name, "hosts", fs_explain_hosts(job));
        fs_output_item(output, fs_explain_company(job, start));
    }
}

static json_t *write_wait(const fs_round *round, const fs_job *job, size_t position)
{
    json_t *wait = fs_explain(round->cloud, job, &round->verdicts[job->place]);
    bool ok = !json_object_set_new(wait, "position", json_integer((json_int_t)position));
    if (ok && job->stage == FS_PREEMPTING)
        ok = !json_object_set_new(wait, "pool", json_string(job->pool->policy->name)) &&
             !json_object_set_new(wait, "kept", fs_explain_hosts(job));
    if (ok)
        return wait;
    json_decref(wait);
    return NULL;
}

static void write_others(const fs_round *round, const size_t *positions, fs_output *output)
{
    const fs_job *jobs = round->cloud->jobs;
    fs_output_list(output, "wait");
    for (const fs_job *job = jobs; job < jobs + round->job_count; job++)
        if (job->stage != FS_STARTED && !fs_round_refuses(round, job))
            fs_output_item(output, write_wait(round, job, positions[job->place]));
    fs_output_list(output, "refuse");
    for (const fs_job *job = jobs; job < jobs + round->job_count; job++)
        if (fs_round_refuses(round, job))
            fs_output_item(output, fs_explain(round->cloud, job, &round->verdicts[job->place]));
}

static void write_victims(const fs_round *round, fs_output *output)
{
    const fs_job *jobs = round->cloud->jobs;
    fs_output_list(output, "preempt");
    for (const fs_job *job = jobs; job < jobs + round->job_count; job++)
        for (const fs_tenant *victim = job->victims; victim; victim = victim->next_victim) {
            const char *cause = fs_is_covered(job->pool, job, NULL) ? "guarantee" : "share";
            fs_output_item(output, json_pack("{s:s, s:s, s:s}", "id", victim->claim->id, "for",
                                             job->request->claim.id, "cause", cause));
        }
}

static void write_reservations(const fs_cloud *cloud, fs_output *output)
{
    fs_output_list(output, "reservations");
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++) {
        const fs_reservation *it = &pool->reservation;
        if (it->job)
            fs_output_item(output,
                           json_pack("{s:s, s:s, s:f, s:o, s:o}", "for", it->job->request->claim.id,
                                     "pool", pool->policy->name, "age", it->age, "hosts",
                                     fs_explain_set(cloud, &it->hosts), "tried",
                                     fs_explain_set(cloud, &it->tried)));
    }
}

static json_t *write_state(const fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_shares_find(&cloud->pools[p], round->jobs, round->job_count);
    double again = fs_reservations_due(round);
    json_t *state = json_pack("{s:[], s:o}", "warnings", "again_in",
                              isinf(again) ? json_null() : json_real(again));
    if (state && fs_warnings_write(cloud, json_object_get(state, "warnings")) &&
        fs_tallies_write(cloud, state))
        return state;
    json_decref(state);
    return NULL;
}

static char *write_plan(fs_round *round)
{
    const size_t *positions = fs_positions_find(round);
    if (!positions)
        return NULL;
    fs_output output = {0};
    write_starts(round, &output);
    write_others(round, positions, &output);
    write_victims(round, &output);
    write_reservations(round->cloud, &output);
    return fs_output_finish(&output, write_state(round), round->cloud->arena);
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
    return fs_round_run(&round) ? write_plan(&round) : NULL;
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

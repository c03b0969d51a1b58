/* While preemptions are worked out, the victims so far do not count for their owners and the jobs
 * that get their room do. On the hosts both count, so that no other job is given that room. */
#include "round/preempt.h"

#include "cloud/charge.h"
#include "cloud/server_groups.h"
#include "round/victims.h"

/* How many servers a round may look at, in all its searches together. */
#define EFFORT 2000000

static void count_victims(const fs_job *job, int64_t times)
{
    for (const fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        fs_pool_charge(victim->host->pool, victim->seat, victim->claim, times, true);
}

static void count_all_victims(const fs_round *round, int64_t times)
{
    for (size_t i = 0; i < round->job_count; i++)
        count_victims(round->jobs[i], times);
}

static void put_back(const fs_job *job)
{
    for (fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        fs_tenant_set_taken(victim, false);
}

static void spare_victims(fs_job *job)
{
    put_back(job);
    for (; job->victims; job->victims = job->victims->next_victim)
        job->victims->leaving_for = NULL;
    job->stage = FS_WAITING;
}

/* For a job that has been placed in the room of its taken victims. */
static void keep_room(fs_job *job)
{
    put_back(job);
    count_victims(job, -1);
    for (fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        victim->leaving_for = job;
    job->stage = FS_PREEMPTING;
}

/* The pool of the hosts that are kept for the job, if it may still use them all. */
static fs_pool *kept_pool(const fs_round *round, const fs_job *job)
{
    const fs_places *kept = &job->request->kept;
    fs_pool *pool = round->cloud->hosts[kept->hosts[0]].pool;
    for (size_t i = 0; i < kept->count; i++) {
        const fs_host *host = &round->cloud->hosts[kept->hosts[i]];
        if (host->pool != pool || !host->facts->up)
            return NULL;
    }
    for (const fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        if (victim->host->pool != pool)
            return NULL;
    return fs_queues_has(round->queues, pool, job) ? pool : NULL;
}

/* Places the job on its kept hosts if they have room. Whoever has reserved them since came later.
 */
static bool move_in(fs_pool *pool, fs_job *job)
{
    const fs_places *kept = &job->request->kept;
    bool fits = !fs_admit_totals(pool, job).cause;
    for (size_t i = 0; fits && i < kept->count; i++) {
        fs_host *host = &pool->cloud->hosts[kept->hosts[i]];
        fs_company_show(job->company);
        fits = fs_host_slots(host, job, FS_UNRESERVED) && fs_host_take(host, job);
    }
    if (!fits)
        fs_hosts_unplace(job);
    return fits;
}

static bool take_again(const fs_job *job)
{
    for (fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        if (!fs_tenant_take_for(victim, job))
            return false;
    return job->victims != NULL;
}

static void resume(fs_round *round, fs_job *job)
{
    fs_pool *pool = job->pool;
    fs_hosts_unplace(job);
    count_victims(job, 1);
    fs_verdict verdict = fs_admit_pool(pool, job, FS_NOW);
    if (move_in(pool, job) || (!verdict.cause && fs_hosts_place(pool, job))) {
        spare_victims(job);
        fs_round_started(round, job);
    } else if (take_again(job) && move_in(pool, job)) {
        round->verdicts[job->place] = verdict;
        keep_room(job);
    } else {
        spare_victims(job);
    }
}

bool fs_preemptions_resume(fs_round *round)
{
    for (size_t i = 0; i < round->job_count; i++) {
        fs_job *job = round->jobs[i];
        fs_pool *pool = job->request->kept.count ? kept_pool(round, job) : NULL;
        if (!pool)
            spare_victims(job);
        else if (fs_hosts_place_on(pool, job, &job->request->kept))
            keep_room(job);
    }
    for (size_t i = 0; i < round->job_count && !round->cloud->arena->failed; i++)
        if (round->jobs[i]->stage == FS_PREEMPTING)
            resume(round, round->jobs[i]);
    count_all_victims(round, 1);
    return !round->cloud->arena->failed;
}

/* What holds for one job holds for the next of its group that asks for the same. */
static bool is_alike(const fs_job *a, const fs_job *b)
{
    return b && !a->company && !b->company && a->request->count == b->request->count &&
           a->request->hosts == b->request->hosts &&
           fs_amounts_equal(&a->request->claim.resources, &b->request->claim.resources);
}

static bool is_within_rate(fs_round *round, const fs_job *job)
{
    int64_t count = 0;
    for (const fs_tenant *victim = job->victims; victim; victim = victim->next_victim)
        count++;
    if (count > round->max_victims)
        return false;
    round->max_victims -= count;
    return true;
}

static bool preempt_in(fs_round *round, fs_pool *pool, int64_t *effort)
{
    fs_tenant **spare = FS_NEW(round->arena, fs_tenant *, 3 * pool->tenant_count);
    const fs_job **failed = FS_NEW(round->arena, const fs_job *, round->cloud->owners.group_count);
    if (!spare || !failed)
        return false;
    fs_queues_rewind(round->queues, pool);
    for (fs_job *job;
         *effort > 0 && round->max_victims > 0 && (job = fs_queues_best(round->queues, pool));
         fs_queues_pass_over(round->queues, pool)) {
        fs_verdict verdict = fs_admit_pool(pool, job, FS_NOW);
        if (!fs_lacks_room(verdict.cause) || !job->request->may_preempt ||
            is_alike(job, failed[job->seat->group]))
            continue;
        if (fs_victims_find(pool, job, effort, spare) && is_within_rate(round, job)) {
            if (!fs_hosts_place(pool, job))
                return false;
            round->verdicts[job->place] = verdict;
            keep_room(job);
        } else {
            spare_victims(job);
            failed[job->seat->group] = job;
        }
    }
    return true;
}

bool fs_preemptions_add(fs_round *round)
{
    int64_t effort = EFFORT;
    count_all_victims(round, -1);
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++)
        if (round->cloud->pools[p].tenant_count &&
            !preempt_in(round, &round->cloud->pools[p], &effort))
            return false;
    count_all_victims(round, 1);
    for (size_t i = 0; i < round->job_count; i++)
        if (round->jobs[i]->stage == FS_PREEMPTING)
            fs_hosts_unplace(round->jobs[i]);
    return true;
}

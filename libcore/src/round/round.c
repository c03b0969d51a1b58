#include "round/round.h"

#include "cloud/guarantee.h"
#include "round/preempt.h"
#include "round/reserve.h"

/* The pool's best job that can start there now. Use only grows during a round, so a job that is
 * passed over could not start later in it either, unless a reservation ends or its lender
 * stops lending. */
static fs_job *next_job(fs_round *round, fs_pool *pool)
{
    for (;;) {
        fs_job *job = fs_queues_best(round->queues, pool);
        fs_cause cause = job ? fs_admit_pool(pool, job, FS_NOW).cause : FS_ADMITTED;
        if (!cause)
            return job;
        if (fs_lacks_room(cause) && fs_lenders_reclaim(pool, job))
            round->has_reclaimed = true;
        else
            fs_queues_pass_over(round->queues, pool);
    }
}

/* The job's favourite among the pools where it can start, which include `best`. */
static fs_pool *favourite_pool(const fs_round *round, const fs_job *job, fs_pool *best)
{
    const fs_cloud *cloud = round->cloud;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        if (pool != best && fs_queues_has(round->queues, pool, job) &&
            fs_prefers_pool(job, pool, best) && !fs_admit_pool(pool, job, FS_NOW).cause)
            best = pool;
    }
    return best;
}

/* Starts one job. A job starts only where it is next, so that it jumps no pool's queue. If it would
 * rather be in another pool, that pool's next job gets the turn, and so on. Should this lead in a
 * circle, the last job stays where it is next. */
static bool start_one(fs_round *round, fs_pool *pool, fs_job *job)
{
    bool visited[FS_MAX_POOLS + 1] = {false};
    for (;;) {
        visited[pool->index] = true;
        fs_pool *favourite = favourite_pool(round, job, pool);
        fs_job *rival = visited[favourite->index] ? NULL : next_job(round, favourite);
        if (!rival)
            break;
        pool = favourite;
        job = rival;
    }
    if (!fs_hosts_place(pool, job))
        return false;
    fs_round_started(round, job);
    fs_queues_remove(round->queues, job);
    const fs_pool *reopened = fs_reservation_end(round->cloud, job);
    if (reopened)
        fs_queues_rewind(round->queues, reopened);
    return true;
}

static bool start_all(fs_round *round)
{
    fs_pool *pools = round->cloud->pools;
    fs_pool *end = pools + round->cloud->policy->pool_count;
    round->has_reclaimed = true;
    for (size_t before = SIZE_MAX; before != round->start_count || round->has_reclaimed;) {
        for (fs_pool *pool = pools; round->has_reclaimed && pool < end; pool++)
            fs_queues_rewind(round->queues, pool);
        round->has_reclaimed = false;
        before = round->start_count;
        for (fs_pool *pool = pools; pool < end; pool++)
            for (fs_job *job = next_job(round, pool); job; job = next_job(round, pool))
                if (!start_one(round, pool, job))
                    return false;
    }
    return true;
}

static fs_verdict find_verdict(const fs_round *round, const fs_job *job)
{
    fs_verdict now = FS_NO_VERDICT;
    fs_verdict ever = {.cause = FS_NO_HOSTS, .when = FS_EVER};
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        fs_pool *pool = &round->cloud->pools[p];
        if (fs_queues_has(round->queues, pool, job))
            fs_verdict_keep(&now, fs_admit_pool(pool, job, FS_NOW));
        else if (!now.pool)
            fs_verdict_keep(&ever, fs_admit_pool(pool, job, FS_EVER));
    }
    return now.pool ? now : ever;
}

bool fs_round_run(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    round->queues = fs_queues_build(cloud, round->jobs, round->job_count, round->arena);
    round->starts = FS_NEW(round->arena, fs_job *, round->job_count);
    round->verdicts = FS_NEW(round->arena, fs_verdict, round->job_count);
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
    for (size_t i = 0; i < round->job_count; i++)
        if (round->jobs[i]->stage == FS_WAITING)
            round->verdicts[i] = find_verdict(round, round->jobs[i]);
    return fs_preemptions_add(round);
}

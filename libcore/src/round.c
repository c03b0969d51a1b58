#include "round.h"

/* The pool's best job that can start there now. Use only grows during a round, so a job that is
 * passed over could not start later in it either. */
static fs_job *next_job(fs_round *round, const fs_pool *pool)
{
    for (;;) {
        fs_job *job = fs_queues_best(round->queues, pool);
        if (!job || !fs_admit_pool(pool, job, FS_NOW).cause)
            return job;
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
            fs_prefers_pool(cloud, job, pool, best) && !fs_admit_pool(pool, job, FS_NOW).cause)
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
        if (visited[favourite->index])
            break;
        pool = favourite;
        job = next_job(round, pool);
    }
    if (!fs_hosts_place(round->cloud, pool, job))
        return false;
    round->starts[round->start_count++] = job;
    fs_queues_started(round->queues, job);
    return true;
}

bool fs_round_run(fs_round *round, fs_cloud *cloud)
{
    *round = (fs_round){
        .cloud = cloud,
        .queues = fs_queues_build(cloud),
        .starts = FS_NEW(cloud->arena, fs_job *, cloud->snapshot->request_count),
    };
    if (!round->queues || !round->starts)
        return false;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        for (fs_job *job = next_job(round, pool); job; job = next_job(round, pool))
            if (!start_one(round, pool, job))
                return false;
    }
    return true;
}

fs_verdict fs_round_verdict(const fs_round *round, const fs_job *job, bool *waits)
{
    fs_verdict now = FS_NO_VERDICT;
    fs_verdict ever = FS_NO_VERDICT;
    *waits = false;
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        const fs_pool *pool = &round->cloud->pools[p];
        if (fs_queues_has(round->queues, pool, job)) {
            *waits = true;
            fs_verdict_keep(&now, fs_admit_pool(pool, job, FS_NOW));
        } else if (!*waits) {
            fs_verdict_keep(&ever, fs_admit_pool(pool, job, FS_EVER));
        }
    }
    return *waits ? now : ever;
}

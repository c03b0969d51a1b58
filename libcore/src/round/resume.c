#include "round/resume.h"

#include "round/kept.h"
#include "round/review.h"
#include "round/victims.h"

/* The pool of the hosts that are kept for the request, if it may still use them all. */
static fs_pool *kept_pool(const fs_round *round, const fs_request_state *request)
{
    const fs_places *kept = &request->facts->kept;
    fs_pool *pool = round->cloud->hosts[kept->hosts[0]].pool;
    for (size_t i = 0; i < kept->count; i++) {
        const fs_host *host = &round->cloud->hosts[kept->hosts[i]];
        if (host->pool != pool || !host->facts->up)
            return NULL;
    }
    for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        if (victim->host->pool != pool)
            return NULL;
    return fs_queues_has(pool, request) ? pool : NULL;
}

/* Lists the requests in the fair order, so that the worst placed is the first to be sent back. */
static void list_requests(fs_kept *kept)
{
    fs_queues *queues = kept->round->queues;
    fs_queues_rewind(queues, kept->pool, FS_EVERY_GROUP);
    for (fs_request_state *request; (request = fs_queues_best(queues, kept->pool));) {
        if (request->pool == kept->pool) {
            kept->requests[kept->count++] = request;
            fs_hosts_place_again(request);
        }
        fs_queues_pass_over(queues, kept->pool);
    }
    fs_kept_unplace(kept);
    for (size_t i = 0; i < kept->count; i++)
        fs_round_set_stage(kept->round, kept->requests[i], FS_PREEMPTING);
}

static void resume_in(fs_kept *kept)
{
    list_requests(kept);
    fs_kept_start_ready(kept);
    do
        fs_kept_review(kept);
    while (fs_kept_start_any(kept));
    if (fs_kept_has_victims(kept)) {
        fs_kept_shorten_ends(kept);
        return;
    }
    fs_kept_unplace(kept);
    for (size_t i = 0; i < kept->count; i++)
        fs_round_set_stage(kept->round, kept->requests[i], FS_WAITING);
    kept->count = 0;
}

bool fs_preemptions_resume(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    bool has_kept[FS_MAX_POOLS + 1] = {false};
    for (size_t i = 0; i < cloud->snapshot->request_count; i++) {
        fs_request_state *request = &cloud->requests[i];
        fs_pool *pool = request->pool =
            request->facts->kept.count ? kept_pool(round, request) : NULL;
        if (!pool) {
            fs_victims_release(request);
            continue;
        }
        if (!fs_hosts_place_on(pool, request, &request->facts->kept))
            return false;
        fs_hosts_unplace(request);
        has_kept[pool->index] = true;
    }
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_kept *kept = has_kept[p] ? fs_kept_of(round, &cloud->pools[p]) : NULL;
        if (kept)
            resume_in(kept);
    }
    return !cloud->arena->failed && !round->arena->failed;
}

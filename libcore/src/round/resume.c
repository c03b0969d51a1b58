#include "round/resume.h"

#include "base/sorted.h"
#include "cloud/preemptible.h"
#include "cloud/server_groups.h"
#include "hosts/future_room.h"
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

/* What the requests will use of one class on a host, beyond what their victims use there now. */
typedef struct fs_growth {
    fs_host *host;
    size_t class;
    int64_t amount;
    struct fs_growth *next;
} fs_growth;

static void grow(const fs_growth *it, int64_t times)
{
    it->host->used[it->class] += times * it->amount;
    fs_host_changed(it->host, times < 0);
    fs_host_recount(it->host);
}

static void note_use(fs_kept *kept, fs_host *host, size_t class)
{
    fs_growth *it = FS_NEW(kept->round->arena, fs_growth, 1);
    if (it) {
        *it = (fs_growth){host, class, host->used[class], kept->growth};
        kept->growth = it;
    }
}

static void count_members(const fs_kept *kept, int64_t times)
{
    for (size_t i = 0; i < kept->count; i++)
        for (int64_t n = 0; n < kept->requests[i]->facts->count; n++)
            fs_server_group_move(kept->requests[i]->server_group, kept->requests[i]->placed[n],
                                 times);
}

static bool is_too_late_to_spare(const fs_request_state *request)
{
    const fs_preemptible *victim = request->victims;
    while (victim && !victim->being_taken)
        victim = victim->next_victim;
    return victim != NULL;
}

/* A request never runs beside its victims. Counting both would leave a move less room than it had
 * in the round that named them, so a host counts whichever use is more. It counts both once a
 * victim is being taken, since a drain that sent the request back would waste that victim. */
static void hold_growth(fs_kept *kept)
{
    if (!kept->pool->cloud->booking_count)
        return;
    for (size_t i = 0; i < kept->count; i++) {
        bool counts_both = is_too_late_to_spare(kept->requests[i]);
        for (fs_preemptible *it = kept->requests[i]->victims; it; it = it->next_victim)
            fs_preemptible_set_taken(it, !counts_both);
    }
    fs_kept_place(kept);
    for (size_t i = 0; i < kept->count; i++) {
        const fs_request_state *request = kept->requests[i];
        const fs_amounts *resources = &request->facts->spec.resources;
        for (int64_t n = 0; n < request->facts->count; n++)
            for (size_t k = 0; k < resources->count; k++)
                note_use(kept, request->placed[n], resources->items[k].class);
    }
    fs_kept_unplace(kept);
    fs_kept_set_victims_taken(kept, false);
    count_members(kept, 1);
    for (fs_growth *it = kept->growth; it; it = it->next) {
        it->amount = FS_MAX(it->amount - it->host->used[it->class], 0);
        grow(it, 1);
    }
}

static void give_growth_back(fs_kept *kept)
{
    if (kept->pool->cloud->booking_count)
        count_members(kept, -1);
    for (; kept->growth; kept->growth = kept->growth->next)
        grow(kept->growth, -1);
}

static void resume_in(fs_kept *kept)
{
    give_growth_back(kept);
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

bool fs_preemptions_restore(fs_round *round)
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
        if (!kept)
            continue;
        list_requests(kept);
        hold_growth(kept);
    }
    return !cloud->arena->failed && !round->arena->failed;
}

bool fs_preemptions_resume(fs_round *round)
{
    for (size_t p = 0; round->kept && p < round->cloud->policy->pool_count; p++)
        if (round->kept[p].count)
            resume_in(&round->kept[p]);
    return !round->cloud->arena->failed && !round->arena->failed;
}

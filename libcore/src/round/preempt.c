/* While preemptions are worked out, the victims so far do not count for their owners and the
 * requests that get their room do. On the hosts both count, so that no other request is given that
 * room. */
#include "round/preempt.h"

#include "cloud/charge.h"
#include "cloud/server_groups.h"
#include "round/victims.h"

/* How many servers a round may look at, in all its searches together. */
#define EFFORT 2000000

static void count_victims(const fs_request_state *request, int64_t times)
{
    for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        fs_pool_charge(victim->host->pool, victim->owner, victim->spec, times, true);
}

static void count_all_victims(const fs_round *round, int64_t times)
{
    for (size_t i = 0; i < round->request_count; i++)
        count_victims(round->requests[i], times);
}

static void put_back(const fs_request_state *request)
{
    for (fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        fs_preemptible_set_taken(victim, false);
}

static void release_victims(fs_request_state *request)
{
    put_back(request);
    for (; request->victims; request->victims = request->victims->next_victim)
        request->victims->leaving_for = NULL;
    request->stage = FS_WAITING;
}

/* For a request that has been placed in the room of its taken victims. */
static void keep_room(fs_request_state *request)
{
    put_back(request);
    count_victims(request, -1);
    for (fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        victim->leaving_for = request;
    request->stage = FS_PREEMPTING;
}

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
    return fs_queues_has(round->queues, pool, request) ? pool : NULL;
}

/* Places the request on its kept hosts if they have room. A reservation on them is newer, so it
 * does not count. */
static bool place_on_kept_hosts(fs_pool *pool, fs_request_state *request)
{
    const fs_places *kept = &request->facts->kept;
    bool fits = !fs_admit_totals(pool, request).cause;
    for (size_t i = 0; fits && i < kept->count; i++) {
        fs_host *host = &pool->cloud->hosts[kept->hosts[i]];
        fs_server_group_load_counts(request->server_group);
        fits = fs_host_slots(host, request, FS_UNRESERVED) && fs_host_take(host, request);
    }
    if (!fits)
        fs_hosts_unplace(request);
    return fits;
}

static bool take_again(const fs_request_state *request)
{
    for (fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        if (!fs_preemptible_take_for(victim, request))
            return false;
    return request->victims != NULL;
}

static void resume(fs_round *round, fs_request_state *request)
{
    fs_pool *pool = request->pool;
    fs_hosts_unplace(request);
    count_victims(request, 1);
    fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
    if (place_on_kept_hosts(pool, request) || (!verdict.cause && fs_hosts_place(pool, request))) {
        release_victims(request);
        fs_round_started(round, request);
    } else if (take_again(request) && place_on_kept_hosts(pool, request)) {
        round->verdicts[request->place] = verdict;
        keep_room(request);
    } else {
        release_victims(request);
    }
}

bool fs_preemptions_resume(fs_round *round)
{
    for (size_t i = 0; i < round->request_count; i++) {
        fs_request_state *request = round->requests[i];
        fs_pool *pool = request->facts->kept.count ? kept_pool(round, request) : NULL;
        if (!pool)
            release_victims(request);
        else if (fs_hosts_place_on(pool, request, &request->facts->kept))
            keep_room(request);
    }
    for (size_t i = 0; i < round->request_count && !round->cloud->arena->failed; i++)
        if (round->requests[i]->stage == FS_PREEMPTING)
            resume(round, round->requests[i]);
    count_all_victims(round, 1);
    return !round->cloud->arena->failed;
}

/* What holds for one request holds for the next of its group that asks for the same. */
static bool is_alike(const fs_request_state *a, const fs_request_state *b)
{
    return b && !a->server_group && !b->server_group && a->facts->count == b->facts->count &&
           a->facts->hosts == b->facts->hosts &&
           fs_amounts_equal(&a->facts->spec.resources, &b->facts->spec.resources);
}

static bool is_within_rate(fs_round *round, const fs_request_state *request)
{
    int64_t count = 0;
    for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        count++;
    if (count > round->max_victims)
        return false;
    round->max_victims -= count;
    return true;
}

static bool preempt_in(fs_round *round, fs_pool *pool, int64_t *effort)
{
    fs_preemptible **scratch = FS_NEW(round->arena, fs_preemptible *, 3 * pool->preemptible_count);
    const fs_request_state **failed =
        FS_NEW(round->arena, const fs_request_state *, round->cloud->owners.group_count);
    if (!scratch || !failed)
        return false;
    fs_queues_rewind(round->queues, pool);
    for (fs_request_state *request;
         *effort > 0 && round->max_victims > 0 && (request = fs_queues_best(round->queues, pool));
         fs_queues_pass_over(round->queues, pool)) {
        fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
        if (!fs_lacks_room(&verdict) || !request->facts->may_preempt ||
            is_alike(request, failed[request->owner->group]))
            continue;
        if (fs_victims_find(pool, request, effort, scratch) && is_within_rate(round, request)) {
            if (!fs_hosts_place(pool, request))
                return false;
            round->verdicts[request->place] = verdict;
            keep_room(request);
        } else {
            release_victims(request);
            failed[request->owner->group] = request;
        }
    }
    return true;
}

bool fs_preemptions_add(fs_round *round)
{
    int64_t effort = EFFORT;
    count_all_victims(round, -1);
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++)
        if (round->cloud->pools[p].preemptible_count &&
            !preempt_in(round, &round->cloud->pools[p], &effort))
            return false;
    count_all_victims(round, 1);
    for (size_t i = 0; i < round->request_count; i++)
        if (round->requests[i]->stage == FS_PREEMPTING)
            fs_hosts_unplace(round->requests[i]);
    return true;
}

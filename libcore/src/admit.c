#include "admit.h"

#include "names.h"
#include "standing.h"

#include <string.h>

/* What the job adds to the pool in one class. A resize gives back what the server has. */
static int64_t growth(const fs_pool *pool, const fs_job *job, const fs_amount *need)
{
    int64_t returned =
        job->from_pool == pool ? fs_amounts_get(&job->from_resources, need->class) : 0;
    return need->value * job->request->count - returned;
}

static fs_verdict check_policy(const fs_pool *pool, const fs_job *job, fs_when when)
{
    const fs_request *request = job->request;
    const fs_account *account = pool->accounts[job->group];
    if (request->pool && strcmp(request->pool, pool->policy->name) != 0)
        return FS_NO_VERDICT;
    if (!account->has_access)
        return (fs_verdict){FS_CLOSED, when, pool, account, NULL};
    for (; account; account = account->parent)
        for (size_t i = 0; i < request->claim.resources.count; i++) {
            const fs_amount *need = &request->claim.resources.items[i];
            int64_t more = growth(pool, job, need);
            int64_t allowed = when == FS_EVER
                                  ? account->absolute_limit[need->class]
                                  : account->limit[need->class] - account->charged[need->class];
            if (more > 0 && more > allowed)
                return (fs_verdict){FS_OVER_LIMIT, when, pool, account, need};
        }
    return (fs_verdict){FS_ADMITTED, when, pool, NULL, NULL};
}

static bool is_within_capacity(const fs_pool *pool, const fs_job *job, bool only_headroom)
{
    const fs_amounts *resources = &job->request->claim.resources;
    const fs_quantities *headroom = &pool->policy->headroom;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        int64_t more = growth(pool, job, need);
        if (more > 0 && pool->used[need->class] + more > pool->capacity[need->class] &&
            (!only_headroom || FS_FIND(headroom->items, headroom->count, need->name)))
            return false;
    }
    return true;
}

fs_verdict fs_admit_pool(const fs_pool *pool, const fs_job *job, fs_when when)
{
    if (when == FS_EVER && !fs_hosts_any(pool, job))
        return FS_NO_VERDICT;
    fs_verdict verdict = check_policy(pool, job, when);
    if (verdict.cause)
        return verdict;
    if (when == FS_NOW && fs_names_has(&job->request->paused, pool->policy->name))
        verdict.cause = FS_PAUSED;
    else if ((when == FS_NOW && !is_within_capacity(pool, job, false)) ||
             !fs_hosts_fit(pool, job, when))
        verdict.cause = FS_NO_ROOM;
    return verdict;
}

fs_verdict fs_admit_offered(const fs_pool *pool, const fs_job *job)
{
    fs_verdict verdict = check_policy(pool, job, FS_NOW);
    if (!verdict.cause && !is_within_capacity(pool, job, true))
        verdict.cause = FS_NO_ROOM;
    return verdict;
}

void fs_verdict_keep(fs_verdict *kept, fs_verdict verdict)
{
    if (verdict.cause < kept->cause)
        *kept = verdict;
}

/* The pool that the server is in, then one with an access list, then the one where the group's
 * standing is lower, then the first by name. */
bool fs_prefers_pool(const fs_cloud *cloud, const fs_job *job, const fs_pool *a, const fs_pool *b)
{
    if (a == job->from_pool || b == job->from_pool)
        return b != job->from_pool;
    if (a->policy->access.given != b->policy->access.given)
        return a->policy->access.given;
    fs_ratio in_a = fs_standing(cloud, a, a->accounts[job->group], NULL);
    fs_ratio in_b = fs_standing(cloud, b, b->accounts[job->group], NULL);
    int order = fs_ratio_compare(&in_a, &in_b);
    return order ? order < 0 : a->index < b->index;
}

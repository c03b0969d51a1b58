#include "round/limit_wait.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/credits.h"
#include "cloud/guarantee.h"

#include <math.h>
#include <stdlib.h>

/* One limit or cap, and by how much the request would pass it. */
typedef struct {
    fs_wide excess;
    const fs_credit_balance *cap; /* or else a limit in one class: */
    const fs_group_usage *group;
    const fs_credit_balance *user; /* if it is the limit for each user */
    size_t class;
} overrun;

typedef struct {
    const fs_ending_runs *ending;
    const fs_pool *pool;
    const fs_run *staying;
    double horizon;
    double time; /* at which the overruns so far are over */
} limit_wait;

static int compare_ends(const void *left, const void *right)
{
    return FS_ORDER((*(const fs_run *const *)left)->end, (*(const fs_run *const *)right)->end);
}

fs_ending_runs fs_ending_runs_list(const fs_cloud *cloud)
{
    const fs_pool *end = cloud->pools + cloud->policy->pool_count;
    size_t count = 0;
    for (const fs_pool *pool = cloud->pools; pool < end; pool++)
        count += pool->ends.count;
    fs_ending_runs ending = {0, FS_NEW(cloud->arena, const fs_run *, count)};
    if (!ending.runs)
        return ending;
    for (const fs_pool *pool = cloud->pools; pool < end; pool++)
        for (size_t i = 0; i < pool->ends.count; i++)
            ending.runs[ending.count++] = pool->ends.entries[i].item;
    qsort(ending.runs, ending.count, sizeof *ending.runs, compare_ends);
    return ending;
}

/* What the server's end gives back. Room inside an unlent guarantee stays with its owner. */
static int64_t freed_by(const fs_run *run, const fs_pool *pool, const overrun *over)
{
    if (over->cap) {
        for (const fs_credit_balance *at = NULL; (at = fs_group_user_next_balance(run->owner, at));)
            if (at == over->cap)
                return fs_run_cost(run);
        return 0;
    }
    const fs_group_usage *leaf = run->pool == pool ? pool->usages[run->owner->group] : NULL;
    const fs_group_usage *at = leaf;
    while (at && at != over->group)
        at = at->parent;
    if (!at)
        return 0;
    int64_t amount = fs_amounts_get(&run->spec->resources, over->class);
    if (over->user)
        return run->owner->user_balance == over->user ? amount : 0;
    return -fs_committed_growth(leaf, over->group, FS_UNLENT, over->class, -amount);
}

static void wait_out(limit_wait *wait, overrun over)
{
    for (size_t i = 0; over.excess > 0 && wait->time < wait->horizon; i++) {
        const fs_run *run = i < wait->ending->count ? wait->ending->runs[i] : NULL;
        wait->time = fmax(wait->time, run ? run->end : INFINITY);
        if (run && run != wait->staying)
            over.excess -= freed_by(run, wait->pool, &over);
    }
}

static void wait_for_limits(limit_wait *wait, const fs_request_state *request, size_t c,
                            int64_t more)
{
    const fs_pool *pool = wait->pool;
    const fs_group_usage *leaf = pool->usages[request->owner->group];
    for (const fs_group_usage *at = leaf; at; at = at->parent) {
        if (at->limit[c] == FS_UNLIMITED)
            continue;
        int64_t growth = fs_committed_growth(leaf, at, FS_UNLENT, c, more);
        int64_t idle = growth ? at->committed_below[FS_UNLENT][c] - at->used[c] : 0;
        int64_t wanted = FS_MAX(more, growth + idle);
        wait_out(wait, (overrun){at->charged[c] + wanted - at->limit[c], .group = at, .class = c});
    }
    for (const fs_user_usage *at = pool->members[request->owner->index].limited; at;
         at = at->above) {
        const fs_quantity *limit = fs_quantities_get(&at->usage->settings->user_limit, c);
        if (limit)
            wait_out(wait,
                     (overrun){at->charged[c] + more - fs_quantity_ceil(limit, pool->capacity[c]),
                               .group = at->usage, .user = at->user, .class = c});
    }
}

double fs_limit_wait(const fs_ending_runs *ending, const fs_pool *pool,
                     const fs_request_state *request, const fs_run *staying, double horizon)
{
    const fs_request *facts = request->facts;
    limit_wait wait = {ending, pool, staying, horizon, pool->cloud->now};
    for (size_t i = 0; i < facts->spec.resources.count; i++) {
        const fs_amount *need = &facts->spec.resources.items[i];
        wait_for_limits(&wait, request, need->class, need->value * facts->count);
    }
    fs_wide cost = (fs_wide)fs_cost(&pool->policy->price, &facts->spec) * facts->count;
    for (const fs_credit_balance *at = NULL;
         cost && (at = fs_group_user_next_balance(request->owner, at));)
        if (fs_balance_over_cap(at, at->in_use + cost))
            wait_out(&wait, (overrun){at->in_use + cost - at->settings->in_use, .cap = at});
    return wait.time < horizon ? wait.time : INFINITY;
}

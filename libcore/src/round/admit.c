#include "round/admit.h"

#include "base/sorted.h"
#include "cloud/credits.h"
#include "cloud/guarantee.h"
#include "cloud/server_groups.h"
#include "cloud/standing.h"

#include <string.h>

/* What the job adds to the pool in one class. A resize gives back what the server has. */
static int64_t growth(const fs_pool *pool, const fs_job *job, const fs_amount *need)
{
    int64_t returned =
        job->from_pool == pool ? fs_amounts_get(&job->from->resources, need->class) : 0;
    return need->value * job->request->count - returned;
}

static void check_limits(const fs_job *job, fs_verdict *verdict)
{
    const fs_amounts *resources = &job->request->claim.resources;
    for (; verdict->account; verdict->account = verdict->account->parent)
        for (size_t i = 0; i < resources->count; i++) {
            const fs_account *account = verdict->account;
            const fs_amount *need = &resources->items[i];
            int64_t more = growth(verdict->pool, job, need);
            int64_t allowed = verdict->when == FS_EVER
                                  ? account->absolute_limit[need->class]
                                  : account->limit[need->class] - account->charged[need->class];
            if (more > 0 && more > allowed) {
                verdict->cause = FS_OVER_LIMIT;
                verdict->need = need;
                return;
            }
        }
}

/* A budget proves nothing hopeless, because a grant may come. */
static void check_credits(const fs_job *job, fs_verdict *verdict)
{
    const fs_request *request = job->request;
    int64_t cost = fs_cost(&verdict->pool->policy->price, &request->claim);
    if (!cost)
        return;
    fs_wide due = (fs_wide)fs_budget_due(cost, request->claim.paid) * request->count;
    fs_wide more = (fs_wide)cost * request->count -
                   (job->from_pool ? fs_cost(&job->from_pool->policy->price, job->from) : 0);
    bool ever = verdict->when == FS_EVER;
    while (!verdict->cause && (verdict->purse = fs_seat_next_purse(job->seat, verdict->purse))) {
        const fs_purse *purse = verdict->purse;
        if (more > 0 && fs_purse_over_cap(purse, more + (ever ? 0 : purse->in_use)))
            verdict->cause = FS_OVER_CAP;
        else if (!ever && fs_purse_over_budget(purse, more, due))
            verdict->cause = FS_OVER_BUDGET;
    }
}

static fs_verdict check_policy(const fs_pool *pool, const fs_job *job, fs_when when)
{
    const fs_request *request = job->request;
    fs_verdict verdict = {.when = when, .pool = pool, .account = pool->accounts[job->seat->group]};
    if (request->pool && strcmp(request->pool, pool->policy->name) != 0)
        return FS_NO_VERDICT;
    if (!verdict.account->has_access)
        verdict.cause = FS_CLOSED;
    if (!verdict.cause)
        check_limits(job, &verdict);
    if (!verdict.cause)
        check_credits(job, &verdict);
    if (!verdict.cause && when != FS_EVER && fs_names_has(&request->paused, pool->policy->name))
        verdict.cause = FS_PAUSED;
    return verdict;
}

static fs_cause check_capacity(const fs_pool *pool, const fs_job *job, fs_when when)
{
    const fs_amounts *resources = &job->request->claim.resources;
    bool doubted = when == FS_OFFERED; /* the use may include servers that have since gone */
    fs_cause cause = FS_ADMITTED;
    for (size_t i = 0; i < resources->count; i++) {
        size_t c = resources->items[i].class;
        int64_t more = growth(pool, job, &resources->items[i]);
        if (more <= 0)
            continue;
        if (pool->used[c] + more > pool->capacity[c] &&
            (!doubted || fs_quantities_get(&pool->policy->headroom, c)))
            return FS_NO_ROOM;
        if (!fs_held_allows(pool, pool->accounts[job->seat->group], c, more))
            cause = FS_HELD;
    }
    return cause;
}

fs_verdict fs_admit_totals(const fs_pool *pool, const fs_job *job)
{
    fs_verdict verdict = check_policy(pool, job, FS_NOW);
    if (!verdict.cause)
        verdict.cause = check_capacity(pool, job, FS_NOW);
    return verdict;
}

fs_verdict fs_admit_pool(fs_pool *pool, const fs_job *job, fs_when when)
{
    if (when == FS_EVER && !fs_hosts_any(pool, job))
        return FS_NO_VERDICT;
    fs_verdict verdict = check_policy(pool, job, when);
    if (verdict.cause)
        return verdict;
    if (when != FS_EVER)
        verdict.cause = check_capacity(pool, job, when);
    bool needs_hosts = when != FS_OFFERED || fs_company_is_strict(job->company);
    if (verdict.cause != FS_NO_ROOM && needs_hosts && !fs_hosts_fit(pool, job, when)) {
        bool is_reserved = when == FS_NOW && pool->reservation.hosts.count &&
                           fs_hosts_fit(pool, job, FS_UNRESERVED);
        verdict.cause = is_reserved ? FS_RESERVED : FS_NO_ROOM;
    }
    return verdict;
}

bool fs_lacks_room(fs_cause cause)
{
    return cause == FS_NO_ROOM || cause == FS_RESERVED || cause == FS_HELD;
}

void fs_verdict_keep(fs_verdict *kept, fs_verdict verdict)
{
    if (verdict.cause < kept->cause)
        *kept = verdict;
}

/* The pool that the server is in; one where its affinity group runs; one where it is inside a
 * guarantee; one with an access list; the cheaper; the one where its group's standing is lower; the
 * first by name. */
bool fs_prefers_pool(const fs_job *job, const fs_pool *a, const fs_pool *b)
{
    const fs_claim *claim = &job->request->claim;
    int order = FS_ORDER(b == job->from_pool, a == job->from_pool);
    if (!order)
        order =
            FS_ORDER(fs_company_draws_to(job->company, b), fs_company_draws_to(job->company, a));
    if (!order)
        order = FS_ORDER(fs_is_covered(b, job, NULL), fs_is_covered(a, job, NULL));
    if (!order)
        order = FS_ORDER(b->policy->access.given, a->policy->access.given);
    if (!order)
        order = FS_ORDER(fs_cost(&a->policy->price, claim), fs_cost(&b->policy->price, claim));
    if (!order) {
        fs_ratio in_a = fs_standing(a, a->accounts[job->seat->group], NULL);
        fs_ratio in_b = fs_standing(b, b->accounts[job->seat->group], NULL);
        order = fs_ratio_compare(&in_a, &in_b);
    }
    return order ? order < 0 : a->index < b->index;
}

fs_pool *fs_admit_best(fs_cloud *cloud, const fs_job *job, fs_when when, fs_verdict *refusal)
{
    fs_pool *best = NULL;
    *refusal = FS_NO_VERDICT;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        if (pool->closed || !pool->seat_use[job->seat->index] ||
            (best && !fs_prefers_pool(job, pool, best)))
            continue;
        fs_verdict verdict = fs_admit_pool(pool, job, when);
        if (verdict.cause)
            fs_verdict_keep(refusal, verdict);
        else
            best = pool;
    }
    return best;
}

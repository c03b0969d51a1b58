#include "round/admit.h"

#include "base/sorted.h"
#include "cloud/credits.h"
#include "cloud/guarantee.h"
#include "cloud/server_groups.h"
#include "cloud/standing.h"

#include <string.h>

/* What the request adds to the pool in one class. A resize gives back what the server has. */
static int64_t growth(const fs_pool *pool, const fs_request_state *request, const fs_amount *need)
{
    int64_t returned =
        request->from_pool == pool ? fs_amounts_get(&request->from->resources, need->class) : 0;
    return need->value * request->facts->count - returned;
}

static void check_limits(const fs_request_state *request, fs_verdict *verdict)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    for (; verdict->usage; verdict->usage = verdict->usage->parent)
        for (size_t i = 0; i < resources->count; i++) {
            const fs_group_usage *usage = verdict->usage;
            const fs_amount *need = &resources->items[i];
            int64_t more = growth(verdict->pool, request, need);
            int64_t allowed = verdict->when == FS_EVER
                                  ? usage->absolute_limit[need->class]
                                  : usage->limit[need->class] - usage->charged[need->class];
            if (more > 0 && more > allowed) {
                verdict->cause = FS_OVER_LIMIT;
                verdict->need = need;
                return;
            }
        }
}

/* A budget proves nothing hopeless, because a grant may come. */
static void check_credits(const fs_request_state *request, fs_verdict *verdict)
{
    const fs_request *facts = request->facts;
    int64_t cost = fs_cost(&verdict->pool->policy->price, &facts->spec);
    if (!cost)
        return;
    fs_wide due = (fs_wide)fs_budget_due(cost, facts->spec.paid) * facts->count;
    fs_wide more =
        (fs_wide)cost * facts->count -
        (request->from_pool ? fs_cost(&request->from_pool->policy->price, request->from) : 0);
    bool ever = verdict->when == FS_EVER;
    while (!verdict->cause &&
           (verdict->balance = fs_group_user_next_balance(request->owner, verdict->balance))) {
        const fs_credit_balance *balance = verdict->balance;
        if (more > 0 && fs_balance_over_cap(balance, more + (ever ? 0 : balance->in_use)))
            verdict->cause = FS_OVER_CAP;
        else if (!ever && fs_balance_over_budget(balance, more, due))
            verdict->cause = FS_OVER_BUDGET;
    }
}

static fs_verdict check_policy(const fs_pool *pool, const fs_request_state *request, fs_when when)
{
    const fs_request *facts = request->facts;
    fs_verdict verdict = {.when = when, .pool = pool, .usage = pool->usages[request->owner->group]};
    if (facts->pool && strcmp(facts->pool, pool->policy->name) != 0)
        return FS_NO_VERDICT;
    if (!verdict.usage->has_access)
        verdict.cause = FS_NO_ACCESS;
    if (!verdict.cause)
        check_limits(request, &verdict);
    if (!verdict.cause)
        check_credits(request, &verdict);
    if (!verdict.cause && when != FS_EVER && fs_names_has(&facts->paused, pool->policy->name))
        verdict.cause = FS_PAUSED;
    return verdict;
}

static fs_cause check_capacity(const fs_pool *pool, const fs_request_state *request, fs_when when)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    bool may_be_stale = when == FS_OFFERED; /* the use may include servers that have since gone */
    fs_cause cause = FS_ADMITTED;
    for (size_t i = 0; i < resources->count; i++) {
        size_t c = resources->items[i].class;
        int64_t more = growth(pool, request, &resources->items[i]);
        if (more <= 0)
            continue;
        if (pool->used[c] + more > pool->capacity[c] &&
            (!may_be_stale || fs_quantities_get(&pool->policy->headroom, c)))
            return FS_NO_ROOM;
        if (!fs_committed_allows(pool, pool->usages[request->owner->group], c, more))
            cause = FS_GUARANTEED_TO_OTHERS;
    }
    return cause;
}

fs_verdict fs_admit_totals(const fs_pool *pool, const fs_request_state *request)
{
    fs_verdict verdict = check_policy(pool, request, FS_NOW);
    if (!verdict.cause)
        verdict.cause = check_capacity(pool, request, FS_NOW);
    return verdict;
}

fs_verdict fs_admit_pool(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    if (when == FS_EVER && !fs_hosts_any(pool, request))
        return FS_NO_VERDICT;
    fs_verdict verdict = check_policy(pool, request, when);
    if (verdict.cause)
        return verdict;
    if (when != FS_EVER)
        verdict.cause = check_capacity(pool, request, when);
    bool needs_hosts = when != FS_OFFERED || fs_server_group_is_strict(request->server_group);
    if (verdict.cause != FS_NO_ROOM && needs_hosts && !fs_hosts_fit(pool, request, when)) {
        bool is_reserved = when == FS_NOW && pool->reservation.hosts.count &&
                           fs_hosts_fit(pool, request, FS_UNRESERVED);
        verdict.cause = is_reserved ? FS_RESERVED : FS_NO_ROOM;
    }
    return verdict;
}

bool fs_lacks_room(fs_cause cause)
{
    return cause == FS_NO_ROOM || cause == FS_RESERVED || cause == FS_GUARANTEED_TO_OTHERS;
}

void fs_verdict_keep(fs_verdict *kept, fs_verdict verdict)
{
    if (verdict.cause < kept->cause)
        *kept = verdict;
}

/* The pool that the server is in; one where its affinity group runs; one where it is inside a
 * guarantee; one with an access list; the cheaper; the one where its group's standing is lower; the
 * first by name. */
bool fs_prefers_pool(const fs_request_state *request, const fs_pool *a, const fs_pool *b)
{
    const fs_server_spec *spec = &request->facts->spec;
    int order = FS_ORDER(b == request->from_pool, a == request->from_pool);
    if (!order)
        order = FS_ORDER(fs_server_group_prefers_pool(request->server_group, b),
                         fs_server_group_prefers_pool(request->server_group, a));
    if (!order)
        order = FS_ORDER(fs_is_covered(b, request, NULL), fs_is_covered(a, request, NULL));
    if (!order)
        order = FS_ORDER(b->policy->access.given, a->policy->access.given);
    if (!order)
        order = FS_ORDER(fs_cost(&a->policy->price, spec), fs_cost(&b->policy->price, spec));
    if (!order) {
        fs_ratio in_a = fs_standing(a, a->usages[request->owner->group], NULL);
        fs_ratio in_b = fs_standing(b, b->usages[request->owner->group], NULL);
        order = fs_ratio_compare(&in_a, &in_b);
    }
    return order ? order < 0 : a->index < b->index;
}

fs_pool *fs_admit_best(fs_cloud *cloud, const fs_request_state *request, fs_when when,
                       fs_verdict *refusal)
{
    fs_pool *best = NULL;
    *refusal = FS_NO_VERDICT;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        if (pool->not_offered || !pool->user_use[request->owner->index] ||
            (best && !fs_prefers_pool(request, pool, best)))
            continue;
        fs_verdict verdict = fs_admit_pool(pool, request, when);
        if (verdict.cause)
            fs_verdict_keep(refusal, verdict);
        else
            best = pool;
    }
    return best;
}

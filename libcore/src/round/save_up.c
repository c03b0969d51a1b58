#include "round/save_up.h"

#include "cloud/charge.h"
#include "cloud/credits.h"
#include "cloud/group_usage.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "round/owed.h"

static fs_saving saving_for(fs_pool *pool, fs_request_state *request)
{
    const fs_request *facts = request->facts;
    return (fs_saving){request,
                       pool,
                       .group = "",
                       .user = "",
                       .resources = &facts->spec.resources,
                       .count = facts->count,
                       .cost = (fs_wide)fs_cost(&pool->policy->price, &facts->spec) * facts->count};
}

static fs_saving under_limit(fs_saving saving, const fs_group_usage *usage,
                             const fs_credit_balance *user)
{
    fs_group_usage *group = saving.pool->usages[usage->index];
    saving.under = user ? FS_UNDER_USER_LIMIT : FS_UNDER_LIMIT;
    saving.group = usage->group->name;
    saving.user = user ? user->name : "";
    saving.list = user ? &fs_user_usage_find(usage, user)->savings : &group->savings;
    return saving;
}

static fs_saving under_cap(fs_saving saving, fs_credit_balance *balance)
{
    saving.under = balance->of_user ? FS_UNDER_USER_CAP : FS_UNDER_GROUP_CAP;
    *(balance->of_user ? &saving.user : &saving.group) = balance->name;
    saving.list = &balance->savings;
    return saving;
}

/* A percentage of a pool that has shrunk may be less than the request alone. */
static bool could_pass(const fs_pool *pool, const fs_request_state *request,
                       const fs_verdict *verdict)
{
    if (verdict->cause != FS_OVER_LIMIT)
        return true;
    size_t c = verdict->need->class;
    const fs_group_settings *settings = verdict->usage->settings;
    const fs_quantity *limit =
        fs_quantities_get(verdict->limited ? &settings->user_limit : &settings->limit, c);
    return verdict->need->value * request->facts->count <=
           fs_quantity_ceil(limit, pool->capacity[c]);
}

static bool is_of_use(const fs_saving *saving)
{
    fs_request_state *request = saving->request;
    if (saving->is_reserved || request->stage != FS_WAITING || fs_binds_all(request->reservation) ||
        !request->facts->may_reserve || !saving->pool->policy->reserve_for ||
        !fs_queues_has(saving->pool, request))
        return false;
    fs_verdict verdict = fs_admit_totals(saving->pool, request);
    return (!verdict.cause || verdict.cause == FS_OVER_LIMIT || verdict.cause == FS_OVER_CAP ||
            fs_lacks_room(&verdict)) &&
           could_pass(saving->pool, request, &verdict);
}

/* A limit or a cap has one saving, for the request that has waited longest. */
static void save(fs_cloud *cloud, fs_saving saving)
{
    fs_saving *earlier = *saving.list;
    if (!earlier) {
        fs_saving_add(cloud, &saving);
    } else if (fs_compare_waits(saving.request, earlier->request) < 0) {
        saving.next_in_list = earlier->next_in_list;
        saving.next_in_cloud = earlier->next_in_cloud;
        saving.request->has_savings = true;
        *earlier = saving;
    }
}

static void consider(fs_round *round, fs_pool *pool, fs_request_state *request)
{
    if (!request->facts->may_reserve || fs_binds_all(request->reservation) ||
        !fs_queues_has(pool, request))
        return;
    fs_verdict verdict = fs_admit_totals(pool, request);
    if ((verdict.cause != FS_OVER_LIMIT && verdict.cause != FS_OVER_CAP) ||
        verdict.is_saved_for_another || !could_pass(pool, request, &verdict))
        return;
    double due = fs_request_due(pool, request);
    fs_round_due(round, due);
    if (due > pool->cloud->now)
        return;
    fs_credit_balance *balance = fs_group_user_next_balance(request->owner, NULL);
    while (verdict.cause == FS_OVER_CAP && balance != verdict.balance)
        balance = fs_group_user_next_balance(request->owner, balance);
    save(pool->cloud, verdict.cause == FS_OVER_CAP
                          ? under_cap(saving_for(pool, request), balance)
                          : under_limit(saving_for(pool, request), verdict.usage,
                                        verdict.limited ? balance : NULL));
}

static bool has_cap(const fs_credit_balance *balance)
{
    return balance->settings && balance->settings->in_use != FS_UNLIMITED;
}

static bool is_bound(const fs_pool *pool, const fs_group_user *owner)
{
    for (const fs_group_usage *at = pool->usages[owner->group]; at; at = at->parent)
        if (at->settings->limit.count || at->settings->user_limit.count)
            return true;
    for (const fs_credit_balance *at = NULL; (at = fs_group_user_next_balance(owner, at));)
        if (has_cap(at))
            return true;
    return false;
}

void fs_savings_settle(fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    const fs_lines *lines = &round->queues->lines;
    bool has_credits = cloud->policy->user_credits.count || cloud->policy->group_credits.count;
    for (fs_saving **link = &cloud->savings; *link;)
        if (is_of_use(*link))
            link = &(*link)->next_in_cloud;
        else
            fs_saving_remove(cloud, link);
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        bool may_bind = pool->own.count && pool->policy->reserve_for &&
                        (pool->policy->has_limits || has_credits);
        for (size_t i = 0; may_bind && i < lines->user_count; i++)
            for (const fs_line *line =
                     is_bound(pool, lines->users[i]->owner) ? lines->users[i]->lines : NULL;
                 line; line = line->next, cloud->effort++)
                consider(round, pool, line->first);
    }
}

/* As if they ran on hosts that are down, which counts only under limits and caps. */
static void charge_reserved(fs_cloud *cloud, const fs_request_state *but_for, int64_t times)
{
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));) {
            if (it->request == but_for || it->span.scope || !it->span.host_spans)
                continue;
            fs_run run = fs_request_run(pool, it->request);
            run.is_down = run.has_paid = true;
            fs_pool_charge(&run, times * it->request->facts->count);
        }
}

bool fs_limits_allow_reservation(fs_pool *pool, const fs_request_state *request)
{
    if (request->facts->promoted || !is_bound(pool, request->owner))
        return true;
    charge_reserved(pool->cloud, request, 1);
    fs_verdict verdict = fs_admit_totals(pool, request);
    charge_reserved(pool->cloud, request, -1);
    return !verdict.need && verdict.cause != FS_OVER_CAP;
}

static void save_for_reservation(fs_pool *pool, const fs_reservation *reservation)
{
    const fs_group_user *owner = reservation->request->owner;
    fs_saving saving = saving_for(pool, reservation->request);
    saving.is_reserved = true;
    saving.from = reservation->span.from;
    fs_savings_end(pool->cloud, reservation->request);
    for (const fs_group_usage *at = pool->usages[owner->group]; at; at = at->parent)
        if (at->settings->limit.count) {
            fs_saving it = under_limit(saving, at, NULL);
            fs_saving_add(pool->cloud, &it);
        }
    for (const fs_user_usage *at = pool->members[owner->index].limited; at; at = at->above) {
        fs_saving it = under_limit(saving, at->usage, at->user);
        fs_saving_add(pool->cloud, &it);
    }
    for (fs_credit_balance *at = NULL; saving.cost && (at = fs_group_user_next_balance(owner, at));)
        if (has_cap(at)) {
            fs_saving it = under_cap(saving, at);
            fs_saving_add(pool->cloud, &it);
        }
}

void fs_savings_for_reservations(fs_cloud *cloud)
{
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
            if (it->span.host_spans && !it->span.scope)
                save_for_reservation(pool, it);
}

bool fs_savings_end(fs_cloud *cloud, fs_request_state *request)
{
    bool had_any = false;
    for (fs_saving **link = &cloud->savings; request->has_savings && *link;) {
        bool is_own = (*link)->request == request;
        if (is_own)
            fs_saving_remove(cloud, link);
        else
            link = &(*link)->next_in_cloud;
        had_any |= is_own;
    }
    request->has_savings = false;
    return had_any;
}

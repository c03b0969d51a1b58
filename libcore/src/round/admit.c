#include "round/admit.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/credits.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/savings.h"
#include "cloud/server_groups.h"
#include "cloud/standing.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"
#include "hosts/devices.h"
#include "hosts/search.h"
#include "hosts/span_totals.h"

#include <string.h>

/* What the request adds to the pool in one class. A resize gives back what the server has. */
static int64_t growth(const fs_pool *pool, const fs_request_state *request, const fs_amount *need)
{
    int64_t returned =
        request->from_pool == pool ? fs_amounts_get(&request->from->resources, need->class) : 0;
    return need->value * request->facts->count - returned;
}

/* Whether the limit of `usage`, which is `leaf` or an ancestor, stops that much more use. */
static fs_cause check_limit(const fs_pool *pool, const fs_group_usage *leaf,
                            const fs_group_usage *usage, size_t class, int64_t more)
{
    if (more <= 0 || usage->limit[class] == FS_UNLIMITED)
        return FS_ADMITTED;
    if (more > usage->limit[class] - usage->charged[class])
        return FS_OVER_LIMIT;
    return fs_committed_allows(pool, leaf, usage, class, more) ? FS_ADMITTED
                                                               : FS_GUARANTEED_TO_OTHERS;
}

/* A request that is inside a guarantee is owed room in the classes that it does not name, too. */
static bool is_guaranteed_below(const fs_pool *pool, const fs_request_state *request,
                                const fs_group_usage *top, size_t class, int64_t more)
{
    const fs_group_usage *leaf = pool->usages[request->owner->group];
    for (const fs_group_usage *at = leaf; at != top; at = at->parent)
        if (at->used[class] + more <= at->guarantee[class])
            return true;
    return fs_is_covered(pool, request, top);
}

/* Reports the lowest limit that binds the request, or else the highest that owes it room. */
static void check_limits(const fs_request_state *request, fs_verdict *verdict)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    const fs_group_usage *leaf = verdict->usage;
    verdict->usage = NULL;
    for (const fs_group_usage *usage = leaf; usage; usage = usage->parent)
        for (size_t i = 0; i < resources->count; i++) {
            const fs_amount *need = &resources->items[i];
            int64_t more = growth(verdict->pool, request, need);
            fs_cause cause =
                more > usage->absolute_limit[need->class] ? FS_OVER_LIMIT : FS_ADMITTED;
            if (verdict->when != FS_EVER)
                cause = check_limit(verdict->pool, leaf, usage, need->class, more);
            if (!cause)
                continue;
            verdict->cause = cause;
            verdict->usage = usage;
            verdict->need = need;
            verdict->is_owed =
                verdict->when != FS_EVER &&
                is_guaranteed_below(verdict->pool, request, usage, need->class, more);
            if (!verdict->is_owed)
                return;
        }
}

/* What the other reservations of the request's group will hold of a class while it runs. */
static int64_t reserved_for_group(const fs_pool *pool, const fs_request_state *request,
                                  size_t class)
{
    int64_t reserved = 0;
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));) {
        const fs_span *span = &it->span;
        if (it == request->reservation || span->scope ||
            span->leaf != pool->usages[request->owner->group] ||
            fs_request_leaves_at(pool, request) <= span->from)
            continue;
        for (const fs_host_span *held = span->host_spans; held; held = held->next_of_span)
            reserved += held->servers * fs_amounts_get(span->size, class);
    }
    return reserved;
}

/* The limit for each user, and what is saved under any limit. No saving touches a guarantee, but
 * for a reservation of the same group. */
static void check_the_rest_of_limits(const fs_request_state *request, const fs_amount *need,
                                     fs_verdict *verdict)
{
    const fs_pool *pool = verdict->pool;
    size_t c = need->class;
    int64_t more = growth(pool, request, need);
    bool ever = verdict->when == FS_EVER;
    for (const fs_user_usage *it = pool->members[request->owner->index].limited; it && more > 0;
         it = it->above) {
        const fs_quantity *limit = fs_quantities_get(&it->usage->settings->user_limit, c);
        if (!limit || (ever && limit->percent))
            continue;
        int64_t left = fs_quantity_ceil(limit, pool->capacity[c]) - (ever ? 0 : it->charged[c]);
        if (more + (ever ? 0 : fs_saved_from(it->savings, pool, request, c)) > left) {
            *verdict = (fs_verdict){FS_OVER_LIMIT,
                                    verdict->when,
                                    pool,
                                    it->usage,
                                    it,
                                    need,
                                    .is_saved_for_another = more <= left};
            return;
        }
    }
    const fs_group_usage *leaf = pool->usages[request->owner->group];
    for (const fs_group_usage *at = leaf; at && more > 0 && !verdict->cause && !ever;
         at = at->parent)
        if (at->savings && at->limit[c] != FS_UNLIMITED &&
            fs_saved_from(at->savings, pool, request, c) &&
            more + fs_saved_from(at->savings, pool, request, c) >
                at->limit[c] - at->charged[c] - (at->committed_below[FS_UNLENT][c] - at->used[c]) &&
            (!is_guaranteed_below(pool, request, at, c, more) ||
             check_limit(pool, leaf, at, c, more + reserved_for_group(pool, request, c))))
            *verdict = (fs_verdict){
                FS_OVER_LIMIT, verdict->when, pool, at, .need = need, .is_saved_for_another = true};
}

/* A budget proves nothing hopeless, because a grant may come. */
static void check_credits(const fs_request_state *request, fs_verdict *verdict)
{
    const fs_request *facts = request->facts;
    int64_t cost = fs_cost(&verdict->pool->policy->price, &facts->spec);
    if (!cost || request->is_exempt)
        return;
    fs_wide due = (fs_wide)fs_budget_due(cost, facts->spec.paid) * facts->count;
    fs_wide more =
        (fs_wide)cost * facts->count -
        (request->from_pool ? fs_cost(&request->from_pool->policy->price, request->from) : 0);
    bool ever = verdict->when == FS_EVER;
    bool needs_budget = !ever && !fs_is_prepaid(request->booking, &facts->spec);
    while (!verdict->cause &&
           (verdict->balance = fs_group_user_next_balance(request->owner, verdict->balance))) {
        const fs_credit_balance *balance = verdict->balance;
        fs_wide would_use = more + (ever ? 0 : balance->in_use);
        verdict->would_use = (double)would_use;
        verdict->is_saved_for_another =
            more > 0 && !ever && balance->savings && !fs_balance_over_cap(balance, would_use) &&
            fs_balance_over_cap(balance, would_use + fs_saved_from(balance->savings, verdict->pool,
                                                                   request, FS_ABSENT));
        if (verdict->is_saved_for_another || (more > 0 && fs_balance_over_cap(balance, would_use)))
            verdict->cause = FS_OVER_CAP;
        else if (needs_budget && fs_balance_over_budget(balance, more, due))
            verdict->cause = FS_OVER_BUDGET;
    }
}

static fs_verdict check_policy(const fs_pool *pool, const fs_request_state *request, fs_when when)
{
    const fs_request *facts = request->facts;
    fs_verdict limits = {.when = when, .pool = pool, .usage = pool->usages[request->owner->group]};
    if (facts->pool && strcmp(facts->pool, pool->policy->name) != 0)
        return FS_NO_VERDICT;
    if (!limits.usage->has_access)
        limits.cause = FS_NO_ACCESS;
    else if (fs_request_is_too_long(pool, request))
        limits.cause = FS_TOO_LONG;
    else if (when != FS_EVER && request->since > pool->cloud->now)
        limits.cause = FS_TOO_EARLY;
    bool has_limits = !limits.cause && pool->policy->has_limits && !request->is_exempt;
    if (has_limits)
        check_limits(request, &limits);
    for (size_t i = 0;
         has_limits && i < facts->spec.resources.count && (!limits.cause || limits.is_owed); i++)
        check_the_rest_of_limits(request, &facts->spec.resources.items[i], &limits);
    if (limits.cause && !limits.is_owed)
        return limits;
    fs_verdict others = {.when = when, .pool = pool};
    check_credits(request, &others);
    if (!others.cause && when != FS_EVER && fs_names_has(&facts->paused, pool->policy->name))
        others.cause = FS_PAUSED;
    return others.cause ? others : limits;
}

static fs_cause check_capacity(const fs_pool *pool, const fs_request_state *request, fs_when when)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    bool may_be_stale = when == FS_OFFERED; /* the use may include servers that have since gone */
    fs_cause cause = FS_ADMITTED;
    for (size_t i = 0; i < resources->count; i++) {
        size_t c = resources->items[i].class;
        int64_t more = growth(pool, request, &resources->items[i]);
        if (more <= 0 || fs_booking_holds(request->booking, c))
            continue;
        if (pool->used[c] + more >
                pool->capacity[c] + (request->is_exempt ? pool->headroom[c] : 0) &&
            (!may_be_stale || fs_quantities_get(&pool->policy->headroom, c)))
            return FS_NO_ROOM;
        if (!fs_committed_allows(pool, pool->usages[request->owner->group], NULL, c, more))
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

/* What is spare for a span is the least over its whole time, so it may be too little for a server
 * that ends sooner. The question that gave the server's reservation its date has the answer,
 * but for a guarantee that it shares with a reservation that is to start now too. */
static bool is_due_in_total(const fs_reservation *own, const fs_run *run)
{
    double now = run->pool->cloud->now;
    return own && own->span.pool == run->pool && own->span.has_total && !own->span.has_no_date &&
           own->span.from <= now && !run->booking &&
           fs_total_soonest(own, now, run->end - now) == now;
}

static bool is_due_reservation(const fs_span *span)
{
    return span->kind == FS_RESERVATION && !span->has_no_date && span->from <= span->cloud->now;
}

fs_cause fs_admit_beside_spans(fs_pool *pool, const fs_request_state *request)
{
    if (!pool->spans || !pool->is_tight)
        return FS_ADMITTED;
    fs_run run = fs_request_run(pool, request);
    const fs_span *own = request->reservation ? &request->reservation->span : NULL;
    const fs_span *span =
        fs_totals_in_the_way(&run, request->facts->count, own, fs_spans_ignored(request, FS_NOW));
    if (!span || (!is_due_reservation(span) && is_due_in_total(request->reservation, &run)))
        return FS_ADMITTED;
    if (span->kind == FS_LOSS)
        return FS_GUARANTEED_TO_OTHERS;
    return span->kind == FS_RESERVATION ? FS_RESERVED : FS_BOOKED;
}

fs_verdict fs_verdict_refine(fs_verdict verdict, const fs_request_state *request)
{
    if (verdict.cause != FS_NO_ROOM || verdict.when == FS_EVER || !verdict.pool->host_span_count)
        return verdict;
    fs_pool *pool = &verdict.pool->cloud->pools[verdict.pool->index];
    if (check_capacity(pool, request, verdict.when) == FS_NO_ROOM ||
        !fs_hosts_fit(pool, request, FS_UNHELD))
        return verdict;
    bool is_booked = pool->cloud->booking_count && fs_hosts_fit(pool, request, FS_UNBOOKED) &&
                     !fs_hosts_fit(pool, request, FS_UNRESERVED);
    verdict.cause = is_booked ? FS_BOOKED : FS_RESERVED;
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
    bool needs_hosts = when != FS_OFFERED || fs_server_group_is_strict(request->server_group) ||
                       (pool->host_span_count && !pool->cloud->is_partial);
    if (verdict.cause != FS_NO_ROOM && needs_hosts && !fs_hosts_fit(pool, request, when))
        verdict.cause = FS_NO_ROOM;
    if (!verdict.cause && when != FS_EVER)
        verdict.cause = fs_admit_beside_spans(pool, request);
    if (!verdict.cause && when != FS_EVER && !fs_hosts_spare_devices(pool, request, when)) {
        verdict.cause = FS_GUARANTEED_TO_OTHERS;
        verdict.is_for_devices = true;
    }
    const fs_reservation *own = request->reservation;
    if (!verdict.cause && when == FS_NOW && pool->device_count && own && own->span.pool == pool &&
        is_due_reservation(&own->span) && !fs_devices_leave_earlier_room(own))
        verdict.cause = FS_RESERVED;
    return verdict;
}

bool fs_admit_for(fs_pool *pool, const fs_request_state *request, fs_when when, int64_t length)
{
    fs_request_state shortened = *request;
    shortened.length = length;
    return !fs_admit_pool(pool, &shortened, when).cause;
}

fs_verdict fs_admit_shortened(fs_pool *pool, const fs_request_state *request, fs_when when)
{
    fs_verdict verdict = fs_admit_pool(pool, request, when);
    bool may_help = when != FS_EVER && (fs_lacks_room(&verdict) || verdict.is_saved_for_another) &&
                    (pool->host_span_count || pool->spans || verdict.is_saved_for_another);
    int64_t least = may_help ? fs_request_least_term(pool, request) : 0;
    return least && fs_admit_for(pool, request, when, least)
               ? (fs_verdict){FS_ADMITTED, when, .pool = pool, .is_shortened = true}
               : verdict;
}

int64_t fs_admit_longest(fs_pool *pool, const fs_request_state *request, fs_when when,
                         int64_t least, int64_t most, int64_t step)
{
    for (int64_t steps = (FS_MIN(most, FS_MAX_DURATION) - 1 - least) / step; steps > 0;) {
        int64_t half = (steps + 1) / 2;
        bool fits = fs_admit_for(pool, request, when, least + half * step);
        least += fits ? half * step : 0;
        steps = fits ? steps - half : half - 1;
    }
    return least;
}

void fs_admit_fit_term(fs_pool *pool, fs_request_state *request, fs_when when)
{
    int64_t least = fs_request_least_term(pool, request);
    if (least && fs_admit_pool(pool, request, when).cause)
        request->length =
            fs_admit_longest(pool, request, when, least, fs_request_term(pool, request).length, 1);
}

/* Most pools and requests have no settings that could rule each other out. */
bool fs_admit_has_hope(fs_pool *pool, const fs_request_state *request)
{
    const fs_pool_policy *policy = pool->policy;
    const fs_request *facts = request->facts;
    if (policy->access.given || policy->has_limits || fs_cost(&policy->price, &facts->spec) ||
        facts->pool || facts->time_limit || facts->min_time_limit || request->server_group ||
        !request->size)
        return !fs_admit_pool(pool, request, FS_EVER).cause;
    fs_candidates *candidates = fs_candidates_of(pool, request->size);
    return candidates && fs_candidates_ever_fit(candidates, request->missing);
}

bool fs_admit_is_short(const fs_pool *pool, const fs_request_state *request, const fs_amount *need)
{
    const fs_group_usage *leaf = pool->usages[request->owner->group];
    int64_t more = growth(pool, request, need);
    for (const fs_group_usage *usage = leaf; usage; usage = usage->parent)
        if (check_limit(pool, leaf, usage, need->class, more))
            return true;
    return pool->used[need->class] + more > pool->capacity[need->class] ||
           !fs_committed_allows(pool, leaf, NULL, need->class, more);
}

bool fs_lacks_room(const fs_verdict *verdict)
{
    if (verdict->need)
        return verdict->is_owed;
    return verdict->cause == FS_NO_ROOM || verdict->cause == FS_RESERVED ||
           verdict->cause == FS_BOOKED || verdict->cause == FS_GUARANTEED_TO_OTHERS;
}

/* A request's own list of hosts is hopeless if they could not hold it, whatever their pools. */
static bool is_list_too_small(const fs_cloud *cloud, const fs_request_state *request)
{
    const fs_host_set *set = request->facts->hosts;
    int64_t missing = request->missing;
    for (size_t i = 0; set && i < set->count && missing > 0; i++)
        missing -= fs_host_slots(&cloud->hosts[set->hosts[i]], request, FS_EVER);
    return set && missing > 0;
}

static bool may_regain_hosts(const fs_pool *pool)
{
    fs_cloud *cloud = pool->cloud;
    const fs_names *names = &pool->policy->aggregates;
    if (!names->count || !pool->own.count)
        return names->count > 0;
    fs_host_search *search = fs_host_search_of(cloud);
    if (search && !search->aggregate_has_host)
        search->aggregate_has_host = fs_cloud_mark_aggregates(cloud);
    for (size_t i = 0; search && search->aggregate_has_host && i < names->count; i++) {
        const fs_link *link = fs_policy_find_aggregate(cloud->policy, names->items[i]);
        if (!search->aggregate_has_host[link - cloud->policy->aggregates])
            return true;
    }
    return false;
}

fs_verdict fs_admit_empty_pool(fs_pool *pool, const fs_request_state *request)
{
    if (!may_regain_hosts(pool) || is_list_too_small(pool->cloud, request) ||
        !fs_group_user_open(pool, request->owner) || check_policy(pool, request, FS_EVER).cause)
        return FS_NO_VERDICT;
    return (fs_verdict){FS_POOL_EMPTY, FS_NOW, .pool = pool};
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
    if (!order && request->server_group)
        order = FS_ORDER(fs_server_group_prefers_pool(request->server_group, b),
                         fs_server_group_prefers_pool(request->server_group, a));
    if (!order)
        order = FS_ORDER(b->policy->has_guarantees && fs_is_covered(b, request, NULL),
                         a->policy->has_guarantees && fs_is_covered(a, request, NULL));
    if (!order)
        order = FS_ORDER(b->policy->access.given, a->policy->access.given);
    if (!order && !a->cloud->are_pools_alike)
        order = FS_ORDER(fs_cost(&a->policy->price, spec), fs_cost(&b->policy->price, spec));
    if (!order)
        order = fs_ratio_compare(fs_standing_now(a, a->usages[request->owner->group]),
                                 fs_standing_now(b, b->usages[request->owner->group]));
    return order ? order < 0 : a->index < b->index;
}

fs_pool *fs_admit_best(fs_cloud *cloud, const fs_request_state *request, fs_when when,
                       fs_verdict *refusal)
{
    fs_pool *best = NULL;
    bool is_shortened = false;
    *refusal = FS_NO_VERDICT;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        if (pool->not_offered || !pool->members[request->owner->index].used ||
            (best && !is_shortened && !fs_prefers_pool(request, pool, best)))
            continue;
        fs_verdict verdict = fs_admit_shortened(pool, request, when);
        if (!verdict.cause) {
            if (best && verdict.is_shortened &&
                !(is_shortened && fs_prefers_pool(request, pool, best)))
                continue;
            best = pool;
            is_shortened = verdict.is_shortened;
        } else if (refusal->pool && !best) {
            *refusal = fs_verdict_refine(*refusal, request);
            fs_verdict_keep(refusal, fs_verdict_refine(verdict, request));
        } else {
            fs_verdict_keep(refusal, verdict);
        }
    }
    return best;
}

/* An extension may go up to the maximum. Each bound_by function brings that end forward: for
 * reserved and booked room, for budgets, and for better-placed requests that wait. */
#include "round/extension.h"

#include "base/sorted.h"
#include "cloud/budget.h"
#include "cloud/charge.h"
#include "cloud/credits.h"
#include "cloud/guarantee.h"
#include "cloud/spans.h"
#include "cloud/standing.h"
#include "cloud/terms.h"
#include "hosts/devices.h"
#include "hosts/future_room.h"
#include "hosts/span_totals.h"
#include "round/limit_wait.h"

#include <math.h>

static void bound(fs_latest_end *latest, double end, fs_bound_by by,
                  const fs_credit_balance *balance)
{
    if (end < latest->end)
        *latest = (fs_latest_end){end, by, balance};
}

/* Whether a span that has counted on the server's end could do without its room. */
static bool can_spare(const fs_span *span, const int64_t *spare, const fs_run *run)
{
    for (size_t i = 0; i < span->size->count; i++) {
        int64_t used = fs_amounts_get(&run->spec->resources, span->size->items[i].class);
        if (used && used > spare[i])
            return false;
    }
    return span->kind != FS_DRAIN;
}

static void bound_by_span(const fs_span *span, const int64_t *spare, const fs_run *run,
                          fs_latest_end *latest)
{
    bool is_counted = fs_span_meets(span, run);
    if (span->kind == FS_BOOKING && run->is_preemptible)
        return;
    /* A server that is in the way already must not stay there longer. */
    bool is_in_the_way = span->kind == FS_DRAIN;
    for (size_t i = 0; i < span->size->count; i++)
        is_in_the_way |=
            spare[i] < 0 && fs_amounts_get(&run->spec->resources, span->size->items[i].class);
    if (is_counted ? is_in_the_way : !can_spare(span, spare, run))
        bound(latest, span->from - fs_end_lag(span->cloud, run->yields),
              span->kind == FS_RESERVATION ? FS_BY_RESERVATION : FS_BY_BOOKING, NULL);
}

static void bound_by_devices(const fs_run *run, fs_latest_end *latest)
{
    for (const fs_reservation *it = NULL;
         run->pool->device_count && !run->is_down && (it = fs_reservation_next(run->pool, it));)
        if (!isinf(fs_reservation_date(it)) && fs_span_binds(&it->span, run->owner) &&
            !fs_span_meets(&it->span, run) && !fs_devices_leave_room(it, run, 1))
            bound(latest, it->span.from - fs_end_lag(run->pool->cloud, run->yields),
                  FS_BY_RESERVATION, NULL);
}

static void bound_by_spans(const fs_run *run, fs_latest_end *latest)
{
    for (const fs_host_span *it = run->host ? run->host->host_spans : NULL; it;
         it = it->next_on_host) {
        if (!fs_span_binds(it->span, run->owner))
            continue;
        if (fs_host_span_waits_for(it, run))
            bound(latest, 0, FS_BY_RESERVATION, NULL);
        else
            bound_by_span(it->span, it->spare, run, latest);
    }
    for (const fs_span *span = run->pool->spans; span && !run->is_down; span = span->next)
        if (span->has_total && !span->has_no_date && fs_span_binds(span, run->owner)) {
            int64_t spare[FS_MAX_CLASSES];
            fs_total_spare_in_full(span, spare);
            bound_by_span(span, spare, run, latest);
        }
}

/* A reservation may count on the server's end under a limit or a cap too. `left` is what is free
 * under the limit now. For a cap, `class` is FS_ABSENT and `left` is in credits. */
static void bound_by_savings(const fs_saving *list, size_t class, fs_wide left, const fs_run *run,
                             fs_latest_end *latest)
{
    for (const fs_saving *it = list; it; it = it->next_in_list) {
        fs_wide saved = class == FS_ABSENT
                            ? it->cost
                            : (fs_wide)fs_amounts_get(it->resources, class) * it->count;
        if (it->is_reserved && saved > 0 && saved > left)
            bound(latest, it->from - fs_end_lag(run->pool->cloud, run->yields), FS_BY_RESERVATION,
                  NULL);
    }
}

static void bound_by_limits(const fs_run *run, fs_latest_end *latest)
{
    const fs_pool *pool = run->pool;
    for (size_t i = 0; i < run->spec->resources.count; i++) {
        size_t c = run->spec->resources.items[i].class;
        for (const fs_group_usage *at = pool->usages[run->owner->group]; at; at = at->parent)
            bound_by_savings(at->savings, c, at->limit[c] - at->charged[c], run, latest);
        for (const fs_user_usage *at = pool->members[run->owner->index].limited; at;
             at = at->above) {
            const fs_quantity *limit = fs_quantities_get(&at->usage->settings->user_limit, c);
            if (limit)
                bound_by_savings(at->savings, c,
                                 fs_quantity_ceil(limit, pool->capacity[c]) - at->charged[c], run,
                                 latest);
        }
    }
    for (const fs_credit_balance *at = NULL;
         fs_run_cost(run) && (at = fs_group_user_next_balance(run->owner, at));)
        if (at->settings)
            bound_by_savings(at->savings, FS_ABSENT, at->settings->in_use - at->in_use, run,
                             latest);
}

static void bound_by_budgets(const fs_run *run, fs_latest_end *latest)
{
    if (!fs_run_cost(run) || run->pool->usages[run->owner->group]->group->is_exempt)
        return;
    for (const fs_credit_balance *it = NULL; (it = fs_group_user_next_balance(run->owner, it));)
        if (fs_balance_has_budget(it, FS_BY_THE_HOUR) && it->in_use > 0)
            bound(latest, fs_budget_runs_out(run->pool->cloud, it), FS_BY_BUDGET, it);
}

/* Whether the round would serve the request before it served the server again. Of equal standings
 * the longer wait wins, which is the request's. A request that holds back others under a limit or a
 * cap comes first whatever its size. */
static bool is_better_placed(const fs_run *run, const fs_request_state *request)
{
    const fs_pool *pool = run->pool;
    const fs_group_usage *ours = pool->usages[run->owner->group];
    const fs_group_usage *theirs = pool->usages[request->owner->group];
    if (ours->group->is_exempt || !fs_group_usage_to_siblings(&ours, &theirs))
        return false;
    bool is_covered = false;
    for (const fs_group_usage *at = pool->usages[run->owner->group]; at != ours->parent;
         at = at->parent) {
        bool has_one = false;
        bool is_within = true;
        for (size_t c = 0; c < pool->cloud->classes; c++) {
            has_one |= at->promised[c] && fs_amounts_get(&run->spec->resources, c);
            is_within &= !at->promised[c] || at->used[c] <= at->guarantee[c];
        }
        is_covered |= has_one && is_within;
    }
    if (is_covered || fs_is_covered(pool, request, ours->parent))
        return !is_covered;
    fs_ratio with_request = fs_standing(pool, theirs, request->facts);
    fs_ratio our_standing = fs_standing(pool, ours, NULL);
    fs_ratio their_standing = fs_standing(pool, theirs, NULL);
    return fs_ratio_compare(&their_standing, &our_standing) < 0 &&
           (fs_ratio_compare(&with_request, &our_standing) <= 0 ||
            (request->has_savings && !fs_binds_all(request->reservation)));
}

static bool uses_what_total_lacks(const fs_run *run, const fs_request_state *request)
{
    const fs_amounts *resources = &request->facts->spec.resources;
    for (const fs_amount *need = resources->items; need < resources->items + resources->count;
         need++)
        if (fs_amounts_get(&run->spec->resources, need->class) &&
            fs_admit_is_short(run->pool, request, need))
            return true;
    return false;
}

/* The first time at which the request could have room that it would not have if the server stayed.
 */
static double first_missed(const fs_run *run, const fs_request_state *request)
{
    fs_pool *pool = run->pool;
    double end = run->end;
    if (fs_hosts_fit(pool, request, FS_NOW))
        return uses_what_total_lacks(run, request) ? end : INFINITY;
    const fs_host_set *set = fs_hosts_allowed(pool, request);
    size_t host = run->host ? (size_t)(run->host - pool->cloud->hosts) : SIZE_MAX;
    bool may_use_host = run->host && !request->facts->hosts;
    for (size_t i = 0; !may_use_host && i < set->count; i++)
        may_use_host = set->hosts[i] == host;
    double first = INFINITY;
    for (const fs_run *other = may_use_host ? run->host->runs : NULL; other; other = other->next) {
        double from = fmax(other->end, end);
        if (from >= first)
            continue;
        fs_room_question question = {&request->facts->spec.resources, .gone = FS_ENDED_GONE};
        question.times = (fs_times){from, from + 1, NULL};
        int64_t without = FS_MIN(fs_room_slots(run->host, &question), request->facts->count);
        question.staying = run;
        if (fs_room_slots(run->host, &question) < without)
            first = from;
    }
    return first;
}

static bool is_over_budget(const fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    int64_t cost = fs_cost(&pool->policy->price, &facts->spec);
    fs_wide due = (fs_wide)fs_budget_due(cost, facts->spec.paid) * facts->count;
    for (const fs_credit_balance *at = NULL; (at = fs_group_user_next_balance(request->owner, at));)
        if (fs_balance_over_budget(at, (fs_wide)cost * facts->count, due))
            return true;
    return false;
}

/* The request that the rest of the limit or the cap is saved for, or NULL. */
static const fs_request_state *saved_for(const fs_verdict *verdict)
{
    const fs_saving *list = verdict->limited ? verdict->limited->savings : NULL;
    if (!verdict->limited)
        list = verdict->cause == FS_OVER_CAP ? verdict->balance->savings : verdict->usage->savings;
    while (list && list->is_reserved)
        list = list->next_in_list;
    return list ? list->request : NULL;
}

/* When the request would be within its limits and caps. Infinite if the server's end makes no
 * difference to that. A request that is held back for another waits as long as the other does. */
static double missed_under_limits(const fs_run *run, const fs_request_state *request,
                                  const fs_verdict *verdict, fs_ending_runs *ending, double horizon)
{
    fs_pool *pool = run->pool;
    const fs_request_state *first = verdict->is_saved_for_another ? saved_for(verdict) : request;
    if (!first || !fs_queues_has(pool, first) || is_over_budget(pool, request))
        return INFINITY;
    if (!ending->runs)
        *ending = fs_ending_runs_list(pool->cloud);
    double time = fs_limit_wait(ending, pool, first, NULL, horizon);
    bool is_needed =
        !isinf(time) && time >= run->end && fs_limit_wait(ending, pool, first, run, horizon) > time;
    return is_needed ? time : INFINITY;
}

static void bound_by_shares(const fs_round *round, const fs_run *run, fs_latest_end *latest)
{
    const fs_lines *lines = &round->queues->lines;
    fs_pool *pool = run->pool;
    double lag = fs_end_lag(pool->cloud, run->yields);
    fs_ending_runs ending = {0};
    for (size_t i = 0; !run->is_down && i < lines->user_count; i++)
        for (const fs_line *line = lines->users[i]->lines; line && latest->end + lag > run->end;
             line = line->next) {
            const fs_request_state *request = line->first;
            while (request && fs_binds_all(request->reservation) &&
                   !request->reservation->span.has_no_date)
                request = request->behind;
            if (!request || !fs_queues_has(pool, request) || !is_better_placed(run, request))
                continue;
            fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
            if (fs_lacks_room(&verdict))
                bound(latest, first_missed(run, request) - lag, FS_BY_SHARE, NULL);
            if (verdict.need || verdict.cause == FS_OVER_CAP)
                bound(latest,
                      missed_under_limits(run, request, &verdict, &ending, latest->end + lag) - lag,
                      FS_BY_SHARE, NULL);
        }
}

fs_latest_end fs_extension_latest(const fs_round *round, const fs_run *run, double most)
{
    fs_latest_end latest = {most, FS_BY_MAXIMUM, NULL};
    if (run->booking)
        bound(&latest, 0, FS_BY_BOOKING, NULL);
    bound_by_spans(run, &latest);
    bound_by_devices(run, &latest);
    bound_by_limits(run, &latest);
    bound_by_budgets(run, &latest);
    bound_by_shares(round, run, &latest);
    return latest;
}

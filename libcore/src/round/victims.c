/* The search frees one host at a time, by branch and bound over its preemptible servers. If the
 * pool's totals or a limit still say no, the same search runs over the whole pool. Whatever then
 * turns out not to be needed is put back. */
#include "round/victims.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"
#include "cloud/moves.h"
#include "cloud/preemptible.h"
#include "cloud/server_groups.h"
#include "cloud/spans.h"
#include "cloud/standing.h"
#include "hosts/devices.h"
#include "round/entitlement.h"

#include <math.h>
#include <stdlib.h>

/* Of one search, on a host or for the totals. That covers every subset of ten servers, and it
 * bounds the depth of the recursion. */
#define MAX_STEPS 1024

/* Up to this many servers of a request, each searches all hosts anew. For more that would be too
 * slow, so the hosts are listed once by their cost. */
#define FEW_SERVERS 16

/* Sizes are sums of fractions, so those that differ only by rounding count as equal. */
#define SAME_SIZE 1e-12

/* Of two choices the better takes less from busy servers. Next comes the one whose latest server to
 * fall idle did so earlier. Then the smaller is better, then the one from fewer server groups, then
 * the one with fewer servers, then the one from groups that are further over their share. A server
 * that an earlier round has named adds no size. */
typedef struct {
    double busy_size, size, standing;
    double recency; /* 1 over the shortest time for which any has been idle */
    size_t server_groups, count;
} victim_cost;

typedef struct {
    fs_round *round;
    fs_pool *pool;
    fs_request_state *request;
    size_t first_new;
    fs_shortage shortage;

    fs_host *host; /* to be freed, or NULL for the totals */
    int64_t slots; /* the servers of the request that fitted the host before the search */
    int steps;
    size_t candidate_count;
    fs_preemptible **candidates, **path, **best;
    victim_cost best_cost;
    int hosts_freed;
    fs_heap hosts; /* by the cost of their victims at the last search */
} search;

static const victim_cost NO_CHOICE = {.busy_size = INFINITY, .size = INFINITY};

/* By the figures that can only grow as servers are added. */
static int compare_harm(const victim_cost *a, const victim_cost *b)
{
    if (fabs(a->busy_size - b->busy_size) > SAME_SIZE)
        return FS_ORDER(a->busy_size, b->busy_size);
    if (a->recency != b->recency)
        return FS_ORDER(a->recency, b->recency);
    return fabs(a->size - b->size) > SAME_SIZE ? FS_ORDER(a->size, b->size) : 0;
}

static bool is_cheaper(const victim_cost *a, const victim_cost *b)
{
    int order = compare_harm(a, b);
    if (order)
        return order < 0;
    if (a->server_groups != b->server_groups)
        return a->server_groups < b->server_groups;
    return a->count != b->count ? a->count < b->count : a->standing > b->standing;
}

static victim_cost add_harm(victim_cost cost, const fs_preemptible *server)
{
    if (server->was_named)
        return cost;
    cost.size += server->size;
    if (server->idle_for > 0)
        cost.recency = fmax(cost.recency, 1 / server->idle_for);
    else
        cost.busy_size += server->size;
    return cost;
}

/* The same order in one number, for a list of hosts. Choices with only idle servers are below 0. */
static double list_key(const victim_cost *cost)
{
    return cost->busy_size > 0 || cost->recency <= 0 ? cost->busy_size : -1 / cost->recency;
}

static victim_cost add_cost(const search *it, victim_cost cost, const fs_preemptible *server)
{
    cost.standing += fs_standing(it->pool, it->pool->usages[server->owner->group], NULL).value;
    cost.server_groups += server->server_group && !server->server_group->victims;
    cost.count++;
    return cost;
}

static bool are_alike(const search *it, const fs_preemptible *a, const fs_preemptible *b)
{
    return a->owner->group == b->owner->group && a->server_group == b->server_group &&
           a->was_named == b->was_named && a->idle_for == b->idle_for &&
           (a->idle_for <= 0 ||
            (a->owner == b->owner && fs_preemptible_when_busy(a) == fs_preemptible_when_busy(b))) &&
           (a->host == b->host || !it->pool->device_count) &&
           fs_amounts_equal(&a->spec->resources, &b->spec->resources);
}

static bool is_enough(const search *it)
{
    if (it->host)
        return fs_host_slots(it->host, it->request, FS_NOW) > it->slots;
    if (fs_admit_totals(it->pool, it->request).cause ||
        fs_admit_beside_spans(it->pool, it->request))
        return false;
    if (it->pool->device_count)
        it->round->effort -= (int64_t)it->pool->own.count / FS_HOSTS_PER_EFFORT;
    return fs_devices_would_allow(it->pool, it->request);
}

static void branch(search *it, size_t from, victim_cost so_far)
{
    if (is_enough(it)) {
        if (is_cheaper(&so_far, &it->best_cost)) {
            it->best_cost = so_far;
            for (size_t i = 0; i < so_far.count; i++)
                it->best[i] = it->path[i];
        }
        return;
    }
    for (size_t i = from; i < it->candidate_count && it->steps > 0; i++) {
        fs_preemptible *server = it->candidates[i];
        victim_cost next = add_harm(so_far, server);
        if (compare_harm(&next, &it->best_cost) > 0 ||
            (i > from && are_alike(it, server, it->candidates[i - 1])))
            continue;
        it->steps--;
        it->round->effort--;
        next = add_cost(it, next, server);
        if (fs_entitlement_try(&it->shortage, server)) {
            it->path[so_far.count] = server;
            branch(it, i + 1, next);
            fs_preemptible_count_out(server, false);
        }
    }
}

static bool is_below(const fs_group_usage *usage, const fs_group_usage *top)
{
    while (usage && usage != top)
        usage = usage->parent;
    return usage == top;
}

/* Adds the host's servers that the request could take if they were the only ones. If `top` is
 * given, adds only servers of groups below `top`. A server that this round has started does not
 * exist yet. */
static void gather(search *it, const fs_host *host, const fs_group_usage *top)
{
    for (fs_preemptible *server = host->preemptibles; server; server = server->next) {
        it->round->effort--;
        if (!server->taken && fs_run_may_be_taken(server->run) && server->number < it->first_new &&
            (server->was_named || it->round->max_victims > 0) &&
            is_below(it->pool->usages[server->owner->group], top) &&
            fs_entitlement_try(&it->shortage, server)) {
            fs_preemptible_count_out(server, false);
            it->candidates[it->candidate_count++] = server;
        }
    }
}

static void count_candidates(const search *it, int64_t times)
{
    for (size_t i = 0; i < it->candidate_count; i++) {
        fs_amounts_add(&it->candidates[i]->spec->resources, times, it->host->used);
        fs_host_spans_charge(it->candidates[i]->run, times);
    }
}

static bool would_all_be_enough(const search *it)
{
    count_candidates(it, -1);
    bool enough = is_enough(it);
    count_candidates(it, 1);
    return enough;
}

static bool take_best(const search *it)
{
    for (size_t i = 0; i < it->best_cost.count; i++) {
        fs_preemptible_set_taken(it->best[i], true);
        fs_preemptible_assign(it->best[i], it->request);
    }
    return it->best_cost.count > 0;
}

static void search_host(search *it, fs_host *host)
{
    if (host->pool != it->pool || !host->preemptibles)
        return;
    it->host = host;
    it->slots = fs_host_slots(host, it->request, FS_NOW);
    it->steps = MAX_STEPS;
    it->candidate_count = 0;
    fs_shortage_at(&it->shortage, host);
    gather(it, host, NULL);
    if (!would_all_be_enough(it))
        return;
    qsort(it->candidates, it->candidate_count, sizeof *it->candidates, fs_preemptible_compare);
    branch(it, 0, (victim_cost){0});
}

static void list_host(search *it, fs_host *host)
{
    it->best_cost = NO_CHOICE;
    search_host(it, host);
    if (it->best_cost.count)
        fs_heap_push(&it->hosts,
                     (fs_heap_entry){list_key(&it->best_cost),
                                     it->best_cost.count << FS_HOST_BITS | host->place, host, NULL},
                     it->round->arena);
}

/* The victims so far change little on other hosts, so only the cheapest is searched again. */
static bool free_a_listed_host(search *it)
{
    while (it->hosts.count) {
        fs_heap_entry cheapest = fs_heap_take(&it->hosts, 0);
        list_host(it, cheapest.item);
        if (list_key(&it->best_cost) <= cheapest.key + SAME_SIZE)
            return take_best(it);
    }
    return false;
}

/* Makes room for at least one more of the request's servers. */
static bool free_a_host(search *it)
{
    const fs_host_set *set = fs_hosts_allowed(it->pool, it->request);
    bool is_large = it->request->facts->count > FEW_SERVERS;
    it->best_cost = NO_CHOICE;
    fs_server_group_load_counts(it->request->server_group);
    if (!is_large || !it->hosts_freed++) {
        it->round->effort -= (int64_t)set->count / FS_HOSTS_PER_EFFORT;
        for (size_t i = 0; i < set->count; i++)
            (is_large ? list_host : search_host)(it, &it->pool->cloud->hosts[set->hosts[i]]);
    }
    return is_large ? free_a_listed_host(it) : take_best(it);
}

/* Gives the search a first choice to beat, however many servers that takes: the idle ones in their
 * order, and then the smallest of the others. */
static void try_smallest_first(search *it)
{
    victim_cost cost = {0};
    size_t count = it->candidate_count;
    size_t idle = 0;
    while (idle < count && it->candidates[idle]->idle_for > 0)
        idle++;
    for (size_t i = 0; i < count && it->round->effort > 0 && !it->best_cost.count; i++) {
        fs_preemptible *server = it->candidates[i < idle ? i : count - 1 - (i - idle)];
        victim_cost next = add_cost(it, add_harm(cost, server), server);
        if (!fs_entitlement_try(&it->shortage, server))
            continue;
        it->best[cost.count] = server;
        cost = next;
        if (is_enough(it))
            it->best_cost = cost;
    }
    for (size_t i = 0; i < cost.count; i++)
        fs_preemptible_count_out(it->best[i], false);
}

/* The highest group whose limit is in the way, if the pool itself has enough. */
static const fs_group_usage *only_limit(const search *it)
{
    const fs_amounts *resources = &it->request->facts->spec.resources;
    const fs_group_usage *leaf = it->pool->usages[it->request->owner->group];
    fs_verdict verdict = fs_admit_totals(it->pool, it->request);
    for (size_t i = 0; verdict.need && i < resources->count; i++) {
        size_t c = resources->items[i].class;
        int64_t more = resources->items[i].value * it->request->facts->count;
        if (it->pool->used[c] + more > it->pool->capacity[c] ||
            !fs_committed_allows(it->pool, leaf, NULL, c, more))
            return NULL;
    }
    return verdict.need && fs_devices_allow(it->pool, it->request, FS_NOW) ? verdict.usage : NULL;
}

static bool free_the_totals(search *it)
{
    it->host = NULL;
    if (is_enough(it))
        return true;
    const fs_group_usage *top = only_limit(it);
    it->best_cost = NO_CHOICE;
    it->steps = MAX_STEPS;
    it->candidate_count = 0;
    fs_shortage_at(&it->shortage, NULL);
    for (size_t i = 0; i < it->pool->own.count; i++)
        gather(it, &it->pool->cloud->hosts[it->pool->own.hosts[i]], top);
    qsort(it->candidates, it->candidate_count, sizeof *it->candidates, fs_preemptible_compare);
    try_smallest_first(it);
    branch(it, 0, (victim_cost){0});
    return take_best(it);
}

int fs_victims_compare_to_spare(const void *left, const void *right)
{
    const fs_preemptible *a = *(fs_preemptible *const *)left;
    const fs_preemptible *b = *(fs_preemptible *const *)right;
    int order = FS_ORDER(a->was_named + a->being_taken, b->was_named + b->being_taken);
    if (!order)
        order = FS_ORDER(a->idle_for, b->idle_for);
    if (!order)
        order = FS_ORDER(a->has_yielded, b->has_yielded);
    return order ? order : fs_preemptible_compare(left, right);
}

void fs_victims_release(fs_request_state *request)
{
    while (request->victims) {
        fs_preemptible_set_taken(request->victims, false);
        fs_preemptible_unassign(request->victims);
    }
}

static void spare_needless(fs_pool *pool, fs_request_state *request, bool are_idle)
{
    for (fs_preemptible *server = request->victims, *next; server; server = next) {
        next = server->next_victim;
        if ((server->idle_for > 0) != are_idle)
            continue;
        fs_preemptible_set_taken(server, false);
        if (fs_admit_pool(pool, request, FS_NOW).cause)
            fs_preemptible_set_taken(server, true);
        else
            fs_preemptible_unassign(server);
    }
}

bool fs_victims_find(const fs_kept *kept, fs_request_state *request, bool takes_only_idle)
{
    fs_pool *pool = kept->pool;
    fs_preemptible **scratch = kept->scratch;
    search it = {kept->round,
                 pool,
                 request,
                 kept->first_new,
                 .candidates = scratch,
                 .path = scratch + pool->preemptible_count,
                 .best = scratch + 2 * pool->preemptible_count};
    fs_shortage_init(&it.shortage, pool, request);
    it.shortage.takes_only_idle = takes_only_idle;
    bool found = true;
    while (found && !fs_hosts_fit(pool, request, FS_NOW))
        found = free_a_host(&it);
    if (!found || !free_the_totals(&it))
        fs_victims_release(request);
    spare_needless(pool, request, false);
    spare_needless(pool, request, true);
    return request->victims != NULL;
}

/* The search frees one host at a time, by branch and bound over its preemptible servers. If the
 * pool's totals still say no, the smallest servers anywhere follow. Whatever then turns out not to
 * be needed is put back. */
#include "round/victims.h"

#include "base/sorted.h"
#include "cloud/charge.h"
#include "cloud/guarantee.h"
#include "cloud/server_groups.h"
#include "cloud/standing.h"

#include <math.h>
#include <stdlib.h>

#define STEPS_PER_HOST 1024 /* which also bounds the depth of the search */
#define SAME_SIZE 1e-12

/* Of two choices the smaller is better, then the one with fewer servers, then the one from groups
 * that are further over their share. */
typedef struct {
    double size, standing;
    size_t count;
} victim_cost;

typedef struct {
    fs_pool *pool;
    fs_request_state *request;
    int64_t *effort;

    fs_host *host;
    int64_t slots; /* that the host had for the request */
    int steps;
    size_t candidate_count;
    fs_preemptible **candidates, **path, **best;
    victim_cost best_cost;
} search;

/* Leaves the index of hosts behind, so it must be undone or followed by a note. */
static void count_out(fs_preemptible *server, bool taken)
{
    int64_t times = taken ? -1 : 1;
    server->taken = taken;
    server->host->servers += times;
    fs_amounts_add(&server->spec->resources, times, server->host->used);
    fs_pool_charge(server->host->pool, server->owner, server->spec, times, true);
}

void fs_preemptible_set_taken(fs_preemptible *server, bool taken)
{
    if (server->taken != taken) {
        count_out(server, taken);
        fs_host_changed(server->host);
    }
}

/* A group that has lost the server must still reach its guarantee in some class, and have no right
 * to start the server again at once. */
static bool keeps_guarantee(const fs_pool *pool, const fs_group_usage *usage,
                            const fs_server_spec *lost)
{
    bool has_one = false;
    bool reaches = false;
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        has_one |= usage->guarantee[c] > 0;
        reaches |= usage->guarantee[c] > 0 && usage->used[c] >= usage->guarantee[c];
    }
    return !has_one || (reaches && !fs_is_inside(pool, usage, &lost->resources, 1));
}

static int compare_standings(const fs_pool *pool, const fs_group_usage *a,
                             const fs_request *request, const fs_group_usage *b)
{
    fs_ratio first = fs_standing(pool, a, request);
    fs_ratio second = fs_standing(pool, b, NULL);
    return fs_ratio_compare(&first, &second);
}

/* Outside a guarantee the request's group must stand better now, and no worse afterwards. Without
 * the first of those, equals could evict each other for ever. */
static bool try_to_take(fs_preemptible *server, const fs_request_state *request)
{
    const fs_pool *pool = server->host->pool;
    const fs_group_usage *leaf = pool->usages[server->owner->group];
    const fs_group_usage *ours = pool->usages[request->owner->group];
    const fs_group_usage *theirs = leaf;
    if (!fs_group_usage_to_siblings(&ours, &theirs))
        return false;
    bool by_right = fs_is_covered(pool, request, ours->parent);
    if (!by_right && compare_standings(pool, ours, NULL, theirs) >= 0)
        return false;
    count_out(server, true);
    bool is_fair = by_right || compare_standings(pool, ours, request->facts, theirs) <= 0;
    for (const fs_group_usage *at = leaf; is_fair && at != theirs->parent; at = at->parent)
        is_fair = keeps_guarantee(pool, at, server->spec);
    if (!is_fair)
        count_out(server, false);
    return is_fair;
}

bool fs_preemptible_take_for(fs_preemptible *server, const fs_request_state *request)
{
    if (!try_to_take(server, request))
        return false;
    fs_host_changed(server->host);
    return true;
}

static bool is_cheaper(const victim_cost *a, const victim_cost *b)
{
    if (fabs(a->size - b->size) > SAME_SIZE)
        return a->size < b->size;
    return a->count != b->count ? a->count < b->count : a->standing > b->standing;
}

static bool are_alike(const fs_preemptible *a, const fs_preemptible *b)
{
    return a->owner->group == b->owner->group &&
           fs_amounts_equal(&a->spec->resources, &b->spec->resources);
}

static void branch(search *it, size_t from, victim_cost so_far)
{
    if (fs_host_slots(it->host, it->request, FS_NOW) > it->slots) {
        if (is_cheaper(&so_far, &it->best_cost)) {
            it->best_cost = so_far;
            for (size_t i = 0; i < so_far.count; i++)
                it->best[i] = it->path[i];
        }
        return;
    }
    for (size_t i = from; i < it->candidate_count && it->steps > 0; i++) {
        fs_preemptible *server = it->candidates[i];
        victim_cost next = {so_far.size + server->size, so_far.standing, so_far.count + 1};
        if (next.size > it->best_cost.size + SAME_SIZE ||
            (i > from && are_alike(server, it->candidates[i - 1])))
            continue;
        it->steps--;
        --*it->effort;
        next.standing += fs_standing(it->pool, it->pool->usages[server->owner->group], NULL).value;
        if (try_to_take(server, it->request)) {
            it->path[so_far.count] = server;
            branch(it, i + 1, next);
            count_out(server, false);
        }
    }
}

/* The largest first. */
static int compare_preemptibles(const void *left, const void *right)
{
    const fs_preemptible *a = *(fs_preemptible *const *)left;
    const fs_preemptible *b = *(fs_preemptible *const *)right;
    if (a->size != b->size)
        return FS_ORDER(b->size, a->size);
    return a->owner->group != b->owner->group ? FS_ORDER(a->owner->group, b->owner->group)
                                              : FS_ORDER(a->number, b->number);
}

/* Adds the host's servers that the request could take if they were the only ones. */
static void gather(search *it, const fs_host *host)
{
    for (fs_preemptible *server = host->preemptibles; server; server = server->next) {
        --*it->effort;
        if (!server->taken && !server->leaving_for && try_to_take(server, it->request)) {
            count_out(server, false);
            it->candidates[it->candidate_count++] = server;
        }
    }
}

static bool would_all_be_enough(const search *it)
{
    for (size_t i = 0; i < it->candidate_count; i++)
        fs_amounts_add(&it->candidates[i]->spec->resources, -1, it->host->used);
    bool enough = fs_host_slots(it->host, it->request, FS_NOW) > it->slots;
    for (size_t i = 0; i < it->candidate_count; i++)
        fs_amounts_add(&it->candidates[i]->spec->resources, 1, it->host->used);
    return enough;
}

static void add_victim(fs_request_state *request, fs_preemptible *server)
{
    server->next_victim = request->victims;
    request->victims = server;
}

/* Makes room for at least one more of the request's servers. */
static bool free_a_host(search *it)
{
    const fs_host_set *set = fs_hosts_allowed(it->pool, it->request);
    it->best_cost = (victim_cost){.size = INFINITY};
    *it->effort -= (int64_t)set->count / 16;
    fs_server_group_load_counts(it->request->server_group);
    for (size_t i = 0; i < set->count; i++) {
        it->host = &it->pool->cloud->hosts[set->hosts[i]];
        if (it->host->pool != it->pool || !it->host->preemptibles)
            continue;
        it->slots = fs_host_slots(it->host, it->request, FS_NOW);
        it->steps = STEPS_PER_HOST;
        it->candidate_count = 0;
        gather(it, it->host);
        if (!would_all_be_enough(it))
            continue;
        qsort(it->candidates, it->candidate_count, sizeof *it->candidates, compare_preemptibles);
        branch(it, 0, (victim_cost){0});
    }
    for (size_t i = 0; i < it->best_cost.count; i++) {
        fs_preemptible_set_taken(it->best[i], true);
        add_victim(it->request, it->best[i]);
    }
    return it->best_cost.count > 0;
}

static bool free_the_totals(search *it)
{
    if (!fs_admit_totals(it->pool, it->request).cause)
        return true;
    it->candidate_count = 0;
    for (size_t i = 0; i < it->pool->own.count; i++)
        gather(it, &it->pool->cloud->hosts[it->pool->own.hosts[i]]);
    qsort(it->candidates, it->candidate_count, sizeof *it->candidates, compare_preemptibles);
    while (it->candidate_count) {
        fs_preemptible *smallest = it->candidates[--it->candidate_count];
        if (!fs_preemptible_take_for(smallest, it->request))
            continue;
        add_victim(it->request, smallest);
        if (!fs_admit_totals(it->pool, it->request).cause)
            return true;
    }
    return false;
}

bool fs_victims_find(fs_pool *pool, fs_request_state *request, int64_t *effort,
                     fs_preemptible **scratch)
{
    search it = {pool,
                 request,
                 effort,
                 .candidates = scratch,
                 .path = scratch + pool->preemptible_count,
                 .best = scratch + 2 * pool->preemptible_count};
    bool found = true;
    while (found && !fs_hosts_fit(pool, request, FS_NOW))
        found = free_a_host(&it);
    found = found && free_the_totals(&it);

    for (fs_preemptible **link = &request->victims; *link;) {
        fs_preemptible *server = *link;
        fs_preemptible_set_taken(server, false);
        if (found && fs_admit_pool(pool, request, FS_NOW).cause) {
            fs_preemptible_set_taken(server, true);
            link = &server->next_victim;
        } else {
            *link = server->next_victim;
        }
    }
    return request->victims != NULL;
}

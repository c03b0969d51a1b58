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
} toll;

typedef struct {
    fs_pool *pool;
    fs_job *job;
    int64_t *effort;

    fs_host *host;
    int64_t slots; /* that the host had for the job */
    int steps;
    size_t candidate_count;
    fs_tenant **candidates, **path, **best;
    toll best_toll;
} search;

/* Leaves the index of hosts behind, so it must be undone or followed by a note. */
static void count_out(fs_tenant *tenant, bool taken)
{
    int64_t times = taken ? -1 : 1;
    tenant->taken = taken;
    tenant->host->servers += times;
    fs_amounts_add(&tenant->claim->resources, times, tenant->host->used);
    fs_pool_charge(tenant->host->pool, tenant->seat, tenant->claim, times, true);
}

void fs_tenant_set_taken(fs_tenant *tenant, bool taken)
{
    if (tenant->taken != taken) {
        count_out(tenant, taken);
        fs_host_changed(tenant->host);
    }
}

/* A group that has lost the server must still reach its guarantee in some class, and have no right
 * to start the server again at once. */
static bool keeps_guarantee(const fs_pool *pool, const fs_account *account, const fs_claim *lost)
{
    bool has_one = false;
    bool reaches = false;
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        has_one |= account->guarantee[c] > 0;
        reaches |= account->guarantee[c] > 0 && account->used[c] >= account->guarantee[c];
    }
    return !has_one || (reaches && !fs_is_inside(pool, account, &lost->resources, 1));
}

static int compare_standings(const fs_pool *pool, const fs_account *a, const fs_request *request,
                             const fs_account *b)
{
    fs_ratio first = fs_standing(pool, a, request);
    fs_ratio second = fs_standing(pool, b, NULL);
    return fs_ratio_compare(&first, &second);
}

/* Outside a guarantee the job's group must stand better now, and no worse afterwards. Without the
 * first of those, equals could evict each other for ever. */
static bool try_to_take(fs_tenant *tenant, const fs_job *job)
{
    const fs_pool *pool = tenant->host->pool;
    const fs_account *leaf = pool->accounts[tenant->seat->group];
    const fs_account *ours = pool->accounts[job->seat->group];
    const fs_account *theirs = leaf;
    if (!fs_accounts_rise(&ours, &theirs))
        return false;
    bool by_right = fs_is_covered(pool, job, ours->parent);
    if (!by_right && compare_standings(pool, ours, NULL, theirs) >= 0)
        return false;
    count_out(tenant, true);
    bool is_fair = by_right || compare_standings(pool, ours, job->request, theirs) <= 0;
    for (const fs_account *at = leaf; is_fair && at != theirs->parent; at = at->parent)
        is_fair = keeps_guarantee(pool, at, tenant->claim);
    if (!is_fair)
        count_out(tenant, false);
    return is_fair;
}

bool fs_tenant_take_for(fs_tenant *tenant, const fs_job *job)
{
    if (!try_to_take(tenant, job))
        return false;
    fs_host_changed(tenant->host);
    return true;
}

static bool is_lighter(const toll *a, const toll *b)
{
    if (fabs(a->size - b->size) > SAME_SIZE)
        return a->size < b->size;
    return a->count != b->count ? a->count < b->count : a->standing > b->standing;
}

static bool are_alike(const fs_tenant *a, const fs_tenant *b)
{
    return a->seat->group == b->seat->group &&
           fs_amounts_equal(&a->claim->resources, &b->claim->resources);
}

static void branch(search *it, size_t from, toll so_far)
{
    if (fs_host_slots(it->host, it->job, FS_NOW) > it->slots) {
        if (is_lighter(&so_far, &it->best_toll)) {
            it->best_toll = so_far;
            for (size_t i = 0; i < so_far.count; i++)
                it->best[i] = it->path[i];
        }
        return;
    }
    for (size_t i = from; i < it->candidate_count && it->steps > 0; i++) {
        fs_tenant *tenant = it->candidates[i];
        toll next = {so_far.size + tenant->size, so_far.standing, so_far.count + 1};
        if (next.size > it->best_toll.size + SAME_SIZE ||
            (i > from && are_alike(tenant, it->candidates[i - 1])))
            continue;
        it->steps--;
        --*it->effort;
        next.standing += fs_standing(it->pool, it->pool->accounts[tenant->seat->group], NULL).value;
        if (try_to_take(tenant, it->job)) {
            it->path[so_far.count] = tenant;
            branch(it, i + 1, next);
            count_out(tenant, false);
        }
    }
}

/* The largest first. */
static int compare_tenants(const void *left, const void *right)
{
    const fs_tenant *a = *(fs_tenant *const *)left;
    const fs_tenant *b = *(fs_tenant *const *)right;
    if (a->size != b->size)
        return FS_ORDER(b->size, a->size);
    return a->seat->group != b->seat->group ? FS_ORDER(a->seat->group, b->seat->group)
                                            : FS_ORDER(a->number, b->number);
}

/* Adds the host's servers that the job could take if they were the only ones. */
static void gather(search *it, const fs_host *host)
{
    for (fs_tenant *tenant = host->tenants; tenant; tenant = tenant->next) {
        --*it->effort;
        if (!tenant->taken && !tenant->leaving_for && try_to_take(tenant, it->job)) {
            count_out(tenant, false);
            it->candidates[it->candidate_count++] = tenant;
        }
    }
}

static bool would_all_be_enough(const search *it)
{
    for (size_t i = 0; i < it->candidate_count; i++)
        fs_amounts_add(&it->candidates[i]->claim->resources, -1, it->host->used);
    bool enough = fs_host_slots(it->host, it->job, FS_NOW) > it->slots;
    for (size_t i = 0; i < it->candidate_count; i++)
        fs_amounts_add(&it->candidates[i]->claim->resources, 1, it->host->used);
    return enough;
}

static void add_victim(fs_job *job, fs_tenant *tenant)
{
    tenant->next_victim = job->victims;
    job->victims = tenant;
}

/* Makes room for at least one more of the job's servers. */
static bool free_a_host(search *it)
{
    const fs_host_set *set = fs_hosts_allowed(it->pool, it->job);
    it->best_toll = (toll){.size = INFINITY};
    *it->effort -= (int64_t)set->count / 16;
    fs_company_show(it->job->company);
    for (size_t i = 0; i < set->count; i++) {
        it->host = &it->pool->cloud->hosts[set->hosts[i]];
        if (it->host->pool != it->pool || !it->host->tenants)
            continue;
        it->slots = fs_host_slots(it->host, it->job, FS_NOW);
        it->steps = STEPS_PER_HOST;
        it->candidate_count = 0;
        gather(it, it->host);
        if (!would_all_be_enough(it))
            continue;
        qsort(it->candidates, it->candidate_count, sizeof *it->candidates, compare_tenants);
        branch(it, 0, (toll){0});
    }
    for (size_t i = 0; i < it->best_toll.count; i++) {
        fs_tenant_set_taken(it->best[i], true);
        add_victim(it->job, it->best[i]);
    }
    return it->best_toll.count > 0;
}

static bool free_the_totals(search *it)
{
    if (!fs_admit_totals(it->pool, it->job).cause)
        return true;
    it->candidate_count = 0;
    for (size_t i = 0; i < it->pool->own.count; i++)
        gather(it, &it->pool->cloud->hosts[it->pool->own.hosts[i]]);
    qsort(it->candidates, it->candidate_count, sizeof *it->candidates, compare_tenants);
    while (it->candidate_count) {
        fs_tenant *smallest = it->candidates[--it->candidate_count];
        if (!fs_tenant_take_for(smallest, it->job))
            continue;
        add_victim(it->job, smallest);
        if (!fs_admit_totals(it->pool, it->job).cause)
            return true;
    }
    return false;
}

bool fs_victims_find(fs_pool *pool, fs_job *job, int64_t *effort, fs_tenant **spare)
{
    search it = {pool,
                 job,
                 effort,
                 .candidates = spare,
                 .path = spare + pool->tenant_count,
                 .best = spare + 2 * pool->tenant_count};
    bool found = true;
    while (found && !fs_hosts_fit(pool, job, FS_NOW))
        found = free_a_host(&it);
    found = found && free_the_totals(&it);

    for (fs_tenant **link = &job->victims; *link;) {
        fs_tenant *tenant = *link;
        fs_tenant_set_taken(tenant, false);
        if (found && fs_admit_pool(pool, job, FS_NOW).cause) {
            fs_tenant_set_taken(tenant, true);
            link = &tenant->next_victim;
        } else {
            *link = tenant->next_victim;
        }
    }
    return job->victims != NULL;
}

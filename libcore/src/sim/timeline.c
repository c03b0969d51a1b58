#include "sim/timeline.h"

#include "base/sorted.h"
#include "cloud/credits.h"
#include "cloud/guarantee_sizes.h"
#include "cloud/preemptible.h"
#include "hosts/place.h"
#include "policy/budget_periods.h"

#include <math.h>

struct fs_sim_budget {
    fs_credit_balance *balance;
    int64_t next_refill;
};

static void add_budgets(fs_sim *sim, fs_credit_balance *balances, size_t count)
{
    for (fs_credit_balance *balance = balances; balance < balances + count; balance++)
        if (balance->terms && balance->terms->budget != FS_UNLIMITED)
            sim->budgets[sim->budget_count++] = (struct fs_sim_budget){
                balance, fs_refill_after(balance->terms->refill, (int64_t)sim->now)};
}

void fs_sim_count_presence(const fs_sim *sim, const fs_request_state *request, int64_t servers)
{
    fs_cloud *cloud = sim->cloud;
    size_t group = request->owner->group;
    bool was_absent = !cloud->presence[group];
    cloud->presence[group] += servers;
    if (group >= cloud->policy->group_count && was_absent != !cloud->presence[group])
        for (size_t p = 0; p < cloud->policy->pool_count; p++)
            fs_guarantees_follow(&cloud->pools[p], group);
}

bool fs_sim_init(fs_sim *sim, fs_cloud *cloud, const fs_trace *trace)
{
    fs_owners *owners = &cloud->owners;
    size_t count = trace->snapshot->request_count;
    fs_lifecycle *lives = FS_NEW(cloud->arena, fs_lifecycle, count);
    *sim = (fs_sim){
        .cloud = cloud,
        .now = trace->arrivals[0].submit,
        .in_use = FS_NEW(cloud->arena, bool, trace->snapshot->host_count),
        .waiting = FS_NEW(cloud->arena, fs_request_state *, (size_t)trace->servers),
        .running = FS_NEW(cloud->arena, fs_request_state *, (size_t)trace->servers + count),
        .requests_made = count,
        .budgets =
            FS_NEW(cloud->arena, struct fs_sim_budget, owners->users.count + owners->group_count),
    };
    if (cloud->arena->failed)
        return false;
    for (const fs_arrival *each = trace->arrivals; each < trace->arrivals + count; each++) {
        lives[each->request] = (fs_lifecycle){&trace->snapshot->requests[each->request],
                                              each->submit, each->lifetime, .start = -1};
        cloud->requests[each->request].life = &lives[each->request];
    }
    add_budgets(sim, owners->user_balances, owners->users.count);
    add_budgets(sim, owners->group_balances, owners->group_count);
    /* No request has arrived yet. */
    for (size_t g = 0; g < owners->group_count; g++)
        cloud->presence[g] = 0;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (!fs_guarantees_set(&cloud->pools[p]))
            return false;
    return true;
}

static int64_t clamped(fs_wide amount)
{
    return (int64_t)FS_MAX(FS_MIN(amount, INT64_MAX), -INT64_MAX);
}

static void advance_budget(struct fs_sim_budget *budget, int64_t from, int64_t until)
{
    fs_credit_balance *balance = budget->balance;
    const fs_credit_terms *terms = balance->terms;
    while (from < until) {
        int64_t step = FS_MIN(until, budget->next_refill);
        if (terms->charge == FS_AT_LAUNCH)
            balance->spent += balance->due;
        else if (balance->in_use)
            balance->spent += fs_budget_accrue(clamped(balance->in_use), from, step);
        balance->due = 0;
        int64_t left = clamped(terms->budget - balance->spent);
        fs_budget refilled = {fs_refill_name(terms->refill), terms->budget, left,
                              budget->next_refill};
        fs_budget_catch_up(&refilled, step, (fs_refill_log){0});
        balance->spent -= (fs_wide)refilled.balance - left;
        budget->next_refill = refilled.next_refill;
        from = step;
    }
}

void fs_sim_advance(fs_sim *sim, double until)
{
    for (size_t i = 0; i < sim->budget_count; i++)
        advance_budget(&sim->budgets[i], (int64_t)sim->now, (int64_t)until);
    for (size_t p = 0; p < sim->cloud->policy->pool_count; p++)
        sim->cloud->pools[p].reservation.age += until - sim->now;
    sim->now = until;
}

double fs_sim_next_refill(const fs_sim *sim)
{
    double next = INFINITY;
    for (size_t i = 0; i < sim->budget_count; i++)
        if (sim->budgets[i].next_refill != FS_UNLIMITED)
            next = fmin(next, (double)sim->budgets[i].next_refill);
    return next;
}

void fs_sim_decay_history(const fs_sim *sim, const fs_request_state *request)
{
    const fs_cloud *cloud = sim->cloud;
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++) {
        fs_group_usage *at = pool->policy->half_life ? pool->usages[request->owner->group] : NULL;
        for (; at && at->averaged_at < sim->now; at = at->parent) {
            for (size_t c = 0; c < cloud->classes; c++)
                at->average[c] =
                    (fs_wide)(FS_MILLION * fs_policy_decay(cloud->policy, pool->policy->name,
                                                           (double)at->average[c] / FS_MILLION,
                                                           (double)at->used[c],
                                                           sim->now - at->averaged_at));
            at->averaged_at = sim->now;
        }
    }
}

static double end_of(const fs_request_state *request)
{
    return request->life->start + request->life->lifetime;
}

double fs_sim_next_end(const fs_sim *sim)
{
    return sim->running_count ? end_of(sim->running[0]) : INFINITY;
}

/* Puts the request in the heap, starting from a vacant slot. */
static void sift(fs_sim *sim, size_t slot, fs_request_state *request)
{
    fs_request_state **heap = sim->running;
    double end = end_of(request);
    for (; slot > 0 && end < end_of(heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
        heap[slot] = heap[(slot - 1) / 2];
    for (size_t below = 2 * slot + 1; below < sim->running_count; below = 2 * slot + 1) {
        below += below + 1 < sim->running_count && end_of(heap[below + 1]) < end_of(heap[below]);
        if (end_of(heap[below]) >= end)
            break;
        heap[slot] = heap[below];
        slot = below;
    }
    heap[slot] = request;
}

static void recount(fs_sim *sim, const fs_host *host)
{
    bool *in_use = &sim->in_use[host - sim->cloud->hosts];
    sim->hosts_in_use -= *in_use;
    *in_use = host->servers > 0;
    sim->hosts_in_use += *in_use;
    sim->peak_hosts = FS_MAX(sim->peak_hosts, sim->hosts_in_use);
}

bool fs_sim_started(fs_sim *sim, fs_request_state *request)
{
    fs_lifecycle *life = request->life;
    fs_server_spec *spec = &life->request->spec;
    size_t count = (size_t)request->facts->count;
    request->stage = FS_STARTED;
    life->start = sim->now;
    spec->paid = FS_UNLIMITED; /* so that its end gives no launch charge back */
    if (spec->preemptible)
        life->preemptibles = FS_NEW(sim->cloud->arena, fs_preemptible *, count);
    for (size_t i = 0; i < count; i++) {
        recount(sim, request->placed[i]);
        if (life->preemptibles &&
            (life->preemptibles[i] = fs_preemptible_add(request->placed[i], spec, request->owner)))
            life->preemptibles[i]->request = request;
    }
    sift(sim, sim->running_count++, request);
    return !sim->cloud->arena->failed;
}

static void stop_server(fs_sim *sim, const fs_request_state *request, size_t number)
{
    fs_preemptible **preemptibles = request->life->preemptibles;
    if (preemptibles && !preemptibles[number])
        return;
    if (preemptibles) {
        fs_preemptible_remove(preemptibles[number]);
        preemptibles[number] = NULL;
    }
    fs_sim_decay_history(sim, request);
    fs_host_charge(request->placed[number], request->owner, &request->facts->spec, -1);
    recount(sim, request->placed[number]);
    fs_sim_count_presence(sim, request, -1);
}

static fs_request_state *pop_running(fs_sim *sim, size_t slot)
{
    fs_request_state *request = sim->running[slot];
    if (slot < --sim->running_count)
        sift(sim, slot, sim->running[sim->running_count]);
    return request;
}

void fs_sim_end_servers(fs_sim *sim)
{
    while (fs_sim_next_end(sim) <= sim->now) {
        const fs_request_state *request = pop_running(sim, 0);
        for (size_t i = 0; i < (size_t)request->facts->count; i++)
            stop_server(sim, request, i);
    }
}

/* The server keeps the rest of its lifetime. */
static bool requeue(fs_sim *sim, const fs_request_state *old)
{
    struct requeued {
        fs_request_state request;
        fs_request facts;
        fs_lifecycle life;
    } *it = FS_NEW(sim->cloud->arena, struct requeued, 1);
    if (!it)
        return false;
    it->facts = *old->facts;
    it->facts.count = 1;
    it->life = (fs_lifecycle){&it->facts, sim->now, end_of(old) - sim->now, INFINITY, .start = -1};
    it->request = (fs_request_state){&it->facts, old->owner, .number = sim->requests_made++,
                                     .life = &it->life, .missing = 1};
    sim->waiting[sim->waiting_count++] = &it->request;
    fs_sim_count_presence(sim, old, 1);
    return true;
}

static bool evict(fs_sim *sim, const fs_preemptible *victim)
{
    const fs_request_state *running = victim->request;
    size_t left = 0;
    for (size_t i = 0; i < (size_t)running->facts->count; i++) {
        if (running->life->preemptibles[i] == victim)
            stop_server(sim, running, i);
        left += running->life->preemptibles[i] != NULL;
    }
    for (size_t slot = 0; !left && slot < sim->running_count; slot++)
        if (sim->running[slot] == running)
            left = pop_running(sim, slot) != NULL;
    sim->preemptions++;
    return requeue(sim, running);
}

bool fs_sim_preempt(fs_sim *sim, fs_request_state *const *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (fs_request_state *it = requests[i]; it->victims;
             it->victims = it->victims->next_victim)
            if (!evict(sim, it->victims))
                return false;
    for (size_t i = 0; i < count; i++)
        if (requests[i]->stage == FS_PREEMPTING &&
            !(fs_hosts_place_again(requests[i]) && fs_sim_started(sim, requests[i])))
            return false;
    return true;
}

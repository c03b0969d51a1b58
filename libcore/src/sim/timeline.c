#include "sim/timeline.h"

#include "base/sorted.h"
#include "cloud/credits.h"
#include "cloud/preemptible.h"
#include "hosts/place.h"
#include "policy/budget_periods.h"

#include <math.h>

struct fs_budget {
    fs_purse *purse;
    int64_t next_refill;
};

static void add_budgets(fs_sim *sim, fs_purse *purses, size_t count)
{
    for (fs_purse *purse = purses; purse < purses + count; purse++)
        if (purse->allowance && purse->allowance->budget != FS_UNLIMITED)
            sim->budgets[sim->budget_count++] = (struct fs_budget){
                purse, fs_refill_after(purse->allowance->refill, (int64_t)sim->now)};
}

bool fs_sim_init(fs_sim *sim, fs_cloud *cloud, const fs_trace *trace)
{
    fs_owners *owners = &cloud->owners;
    size_t count = trace->snapshot->request_count;
    fs_life *lives = FS_NEW(cloud->arena, fs_life, count);
    *sim = (fs_sim){
        .cloud = cloud,
        .now = trace->arrivals[0].submit,
        .in_use = FS_NEW(cloud->arena, bool, trace->snapshot->host_count),
        .waiting = FS_NEW(cloud->arena, fs_job *, (size_t)trace->servers),
        .running = FS_NEW(cloud->arena, fs_job *, (size_t)trace->servers + count),
        .jobs_made = count,
        .budgets =
            FS_NEW(cloud->arena, struct fs_budget, owners->users.count + owners->group_count),
    };
    if (cloud->arena->failed)
        return false;
    for (const fs_arrival *each = trace->arrivals; each < trace->arrivals + count; each++) {
        lives[each->request] = (fs_life){&trace->snapshot->requests[each->request], each->submit,
                                         each->lifetime, .start = -1};
        cloud->jobs[each->request].life = &lives[each->request];
    }
    add_budgets(sim, owners->user_purses, owners->users.count);
    add_budgets(sim, owners->group_purses, owners->group_count);
    return true;
}

static int64_t clamped(fs_wide amount)
{
    return (int64_t)FS_MAX(FS_MIN(amount, INT64_MAX), -INT64_MAX);
}

static void advance_budget(struct fs_budget *budget, int64_t from, int64_t until)
{
    fs_purse *purse = budget->purse;
    const fs_allowance *terms = purse->allowance;
    while (from < until) {
        int64_t step = FS_MIN(until, budget->next_refill);
        if (terms->charge == FS_AT_LAUNCH)
            purse->spent += purse->due;
        else if (purse->in_use)
            purse->spent += fs_budget_accrue(clamped(purse->in_use), from, step);
        purse->due = 0;
        if (step == budget->next_refill) {
            purse->spent -= fs_budget_refill(terms->budget, clamped(terms->budget - purse->spent));
            budget->next_refill = fs_refill_after(terms->refill, step);
        }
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

void fs_sim_recall(const fs_sim *sim, const fs_job *job)
{
    const fs_cloud *cloud = sim->cloud;
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++) {
        fs_account *at = pool->policy->half_life ? pool->accounts[job->seat->group] : NULL;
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

static double end_of(const fs_job *job)
{
    return job->life->start + job->life->lifetime;
}

double fs_sim_next_end(const fs_sim *sim)
{
    return sim->running_count ? end_of(sim->running[0]) : INFINITY;
}

/* Puts the job in the heap, starting from a vacant slot. */
static void sift(fs_sim *sim, size_t slot, fs_job *job)
{
    fs_job **heap = sim->running;
    double end = end_of(job);
    for (; slot > 0 && end < end_of(heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
        heap[slot] = heap[(slot - 1) / 2];
    for (size_t below = 2 * slot + 1; below < sim->running_count; below = 2 * slot + 1) {
        below += below + 1 < sim->running_count && end_of(heap[below + 1]) < end_of(heap[below]);
        if (end_of(heap[below]) >= end)
            break;
        heap[slot] = heap[below];
        slot = below;
    }
    heap[slot] = job;
}

static void recount(fs_sim *sim, const fs_host *host)
{
    bool *in_use = &sim->in_use[host - sim->cloud->hosts];
    sim->hosts_in_use -= *in_use;
    *in_use = host->servers > 0;
    sim->hosts_in_use += *in_use;
    sim->peak_hosts = FS_MAX(sim->peak_hosts, sim->hosts_in_use);
}

bool fs_sim_started(fs_sim *sim, fs_job *job)
{
    fs_life *life = job->life;
    fs_claim *claim = &life->request->claim;
    size_t count = (size_t)job->request->count;
    job->stage = FS_STARTED;
    life->start = sim->now;
    claim->paid = FS_UNLIMITED; /* so that its end gives no launch charge back */
    if (claim->preemptible)
        life->tenants = FS_NEW(sim->cloud->arena, fs_tenant *, count);
    for (size_t i = 0; i < count; i++) {
        recount(sim, job->placed[i]);
        if (life->tenants &&
            (life->tenants[i] = fs_tenant_add(job->placed[i], claim, job->seat, NULL)))
            life->tenants[i]->job = job;
    }
    sift(sim, sim->running_count++, job);
    return !sim->cloud->arena->failed;
}

static void stop_server(fs_sim *sim, const fs_job *job, size_t number)
{
    fs_tenant **tenants = job->life->tenants;
    if (tenants && !tenants[number])
        return;
    if (tenants) {
        fs_tenant_remove(tenants[number]);
        tenants[number] = NULL;
    }
    fs_sim_recall(sim, job);
    fs_host_charge(job->placed[number], job->seat, &job->request->claim, -1);
    recount(sim, job->placed[number]);
}

static fs_job *pop_running(fs_sim *sim, size_t slot)
{
    fs_job *job = sim->running[slot];
    if (slot < --sim->running_count)
        sift(sim, slot, sim->running[sim->running_count]);
    return job;
}

void fs_sim_end_servers(fs_sim *sim)
{
    while (fs_sim_next_end(sim) <= sim->now) {
        const fs_job *job = pop_running(sim, 0);
        for (size_t i = 0; i < (size_t)job->request->count; i++)
            stop_server(sim, job, i);
    }
}

/* The server keeps the rest of its lifetime. */
static bool send_back(fs_sim *sim, const fs_job *old)
{
    struct comeback {
        fs_job job;
        fs_request request;
        fs_life life;
    } *it = FS_NEW(sim->cloud->arena, struct comeback, 1);
    if (!it)
        return false;
    it->request = *old->request;
    it->request.count = 1;
    it->life = (fs_life){&it->request, sim->now, end_of(old) - sim->now, INFINITY, .start = -1};
    it->job = (fs_job){&it->request, old->seat, .number = sim->jobs_made++, .life = &it->life,
                       .missing = 1};
    sim->waiting[sim->waiting_count++] = &it->job;
    return true;
}

static bool evict(fs_sim *sim, const fs_tenant *victim)
{
    const fs_job *owner = victim->job;
    size_t left = 0;
    for (size_t i = 0; i < (size_t)owner->request->count; i++) {
        if (owner->life->tenants[i] == victim)
            stop_server(sim, owner, i);
        left += owner->life->tenants[i] != NULL;
    }
    for (size_t slot = 0; !left && slot < sim->running_count; slot++)
        if (sim->running[slot] == owner)
            left = pop_running(sim, slot) != NULL;
    sim->preemptions++;
    return send_back(sim, owner);
}

bool fs_sim_preempt(fs_sim *sim, fs_job *job)
{
    for (; job->victims; job->victims = job->victims->next_victim)
        if (!evict(sim, job->victims))
            return false;
    for (int64_t i = 0; i < job->request->count; i++)
        if (!fs_host_take(job->placed[i], job))
            return false;
    return fs_sim_started(sim, job);
}

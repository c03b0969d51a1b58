#include "sim/timeline.h"

#include "base/sorted.h"
#include "cloud/budget.h"
#include "cloud/charge.h"
#include "cloud/guarantee_sizes.h"
#include "cloud/moves.h"
#include "cloud/preemptible.h"
#include "cloud/runs.h"
#include "cloud/server_groups.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "round/reserve.h"
#include "round/round.h"
#include "round/save_up.h"
#include "round/started.h"

#include <math.h>

#define ROUNDS_PER_MOMENT 16
#define NO_EVENT SIZE_MAX

struct fs_sim_budget {
    fs_credit_balance *balance;
    fs_credit_account account;
};

/* What the service records of a server group when members start. */
struct fs_sim_server_group {
    double started_at;
    int64_t size;
};

static int64_t unix_time(const fs_cloud *cloud, double time)
{
    return (int64_t)fmin(cloud->epoch + time, 10 * FS_MAX_TIME);
}

static void add_budgets(fs_sim *sim, fs_credit_balance *balances, size_t count)
{
    for (fs_credit_balance *balance = balances; balance < balances + count; balance++)
        if (balance->settings && balance->settings->budget != FS_UNLIMITED)
            sim->budgets[sim->budget_count++] =
                (struct fs_sim_budget){balance, fs_budget_account(sim->cloud, balance)};
}

void fs_sim_count_presence(const fs_sim *sim, const fs_group_user *owner, int64_t servers)
{
    fs_cloud *cloud = sim->cloud;
    size_t group = owner->group;
    bool was_absent = !cloud->presence[group];
    cloud->presence[group] += servers;
    if (group < cloud->policy->group_count || was_absent == !cloud->presence[group])
        return;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++)
        if (pool->usages[group] && pool->usages[group]->settings->guarantee.count)
            fs_guarantees_follow(pool, group);
}

static void recount(fs_sim *sim, const fs_host *host)
{
    bool *in_use = &sim->in_use[host - sim->cloud->hosts];
    sim->hosts_in_use -= *in_use;
    *in_use = host->servers > 0;
    sim->hosts_in_use += *in_use;
    sim->peak_hosts = FS_MAX(sim->peak_hosts, sim->hosts_in_use);
}

static double end_of_life(const fs_run *run)
{
    const fs_request_state *request = run->request;
    return request && request->life ? request->start + request->life->lifetime : INFINITY;
}

static double end_of_term(const fs_run *run)
{
    if (run->preemptible && run->preemptible->has_yielded)
        return INFINITY;
    return run->yields ? run->end - fs_end_lag(run->pool->cloud, true) : run->end;
}

static bool schedule(fs_sim *sim, fs_run *run)
{
    double time = fmin(end_of_life(run), end_of_term(run));
    run->event = NO_EVENT;
    return isinf(time) || fs_heap_push(&sim->events, (fs_heap_entry){time, 0, run, &run->event},
                                       sim->cloud->arena);
}

bool fs_sim_init(fs_sim *sim, fs_cloud *cloud)
{
    fs_owners *owners = &cloud->owners;
    *sim = (fs_sim){
        .cloud = cloud,
        .queues = fs_queues_create(cloud, true),
        .due = INFINITY,
        .requests_made = cloud->snapshot->request_count,
        .in_use = FS_NEW(cloud->arena, bool, cloud->snapshot->host_count),
        .budgets =
            FS_NEW(cloud->arena, struct fs_sim_budget, owners->users.count + owners->group_count),
        .charged_until = cloud->now,
        .server_groups =
            FS_NEW(cloud->arena, struct fs_sim_server_group, cloud->snapshot->server_group_count),
    };
    if (cloud->arena->failed)
        return false;
    add_budgets(sim, owners->user_balances, owners->users.count);
    add_budgets(sim, owners->group_balances, owners->group_count);
    for (size_t i = 0; i < cloud->snapshot->server_group_count; i++) {
        const fs_server_group *facts = &cloud->snapshot->server_groups[i];
        sim->server_groups[i] = (struct fs_sim_server_group){cloud->now - facts->age, facts->size};
    }
    for (size_t i = 0; i < cloud->snapshot->server_count; i++)
        if (!schedule(sim, cloud->server_runs[i]))
            return false;
    for (fs_move *move = cloud->moves; move; move = move->next)
        if (move->run && !schedule(sim, move->stand_in))
            return false;
    return true;
}

void fs_sim_advance(fs_sim *sim, double until)
{
    fs_cloud *cloud = sim->cloud;
    for (size_t i = 0; i < sim->budget_count; i++)
        fs_budget_advance(sim->budgets[i].balance, &sim->budgets[i].account,
                          unix_time(cloud, sim->charged_until), unix_time(cloud, until));
    cloud->effort += (int64_t)sim->budget_count / 4;
    cloud->now = sim->charged_until = until;
}

double fs_sim_next_refill(const fs_sim *sim)
{
    double next = INFINITY;
    for (size_t i = 0; i < sim->budget_count; i++) {
        int64_t change = fs_account_next_change(&sim->budgets[i].account);
        next = change == FS_UNLIMITED ? next : fmin(next, (double)change);
    }
    return next > sim->cloud->epoch + sim->cloud->now ? next - sim->cloud->epoch : INFINITY;
}

void fs_sim_decay_history(const fs_sim *sim, const fs_group_user *owner)
{
    fs_cloud *cloud = sim->cloud;
    for (fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count; pool++) {
        fs_group_usage *at = pool->policy->half_life ? pool->usages[owner->group] : NULL;
        for (; at && at->averaged_at < cloud->now; at = at->parent) {
            for (size_t c = 0; c < cloud->classes; c++)
                at->average[c] =
                    (fs_wide)(FS_MILLION * fs_policy_decay(cloud->policy, pool->policy->name,
                                                           (double)at->average[c] / FS_MILLION,
                                                           (double)at->used[c],
                                                           cloud->now - at->averaged_at));
            at->averaged_at = cloud->now;
            at->has_standing = false;
            pool->are_ranks_stale = true;
        }
    }
}

fs_round fs_sim_round(const fs_sim *sim, fs_arena *arena)
{
    return (fs_round){sim->cloud, arena, sim->queues, FS_UNLIMITED, sim->is_first, .due = INFINITY};
}

bool fs_sim_started(fs_sim *sim, const fs_round *round)
{
    for (fs_request_state *request = round->started; request; request = request->next_started) {
        if (request->life && request->runs)
            request->life->end = end_of_life(request->runs);
        if (request->life && request->runs && !request->runs->yields) {
            request->life->lost = fmax(request->life->end - request->runs->end, 0);
            request->life->end = fmin(request->life->end, request->runs->end);
        }
        for (fs_run *run = request->runs; run; run = run->next_of_request) {
            recount(sim, run->host);
            if (!schedule(sim, run))
                return false;
        }
        if (request->server_group && request->runs)
            sim->server_groups[request->server_group - sim->cloud->server_groups] =
                (struct fs_sim_server_group){sim->cloud->now, request->server_group->size};
        sim->starts++;
        sim->probes_waiting -= request->facts->is_probe;
    }
    return !sim->cloud->arena->failed;
}

static void finish(fs_sim *sim, fs_move *move)
{
    const fs_host *source = move->stand_in->host;
    if (move->has_begun)
        fs_heap_take(&sim->events, move->stand_in->event);
    fs_move_finish(move);
    recount(sim, source);
}

static void stop(fs_sim *sim, fs_run *run)
{
    bool is_stand_in = run->is_stand_in;
    if (run->move)
        finish(sim, run->move);
    if (is_stand_in)
        return;
    const fs_group_user *owner = run->owner;
    const fs_host *host = run->host;
    if (run->event != NO_EVENT)
        fs_heap_take(&sim->events, run->event);
    fs_sim_decay_history(sim, owner);
    fs_run_end(run);
    if (host)
        recount(sim, host);
    fs_sim_count_presence(sim, owner, -1);
}

bool fs_sim_end_servers(fs_sim *sim)
{
    while (fs_heap_first(&sim->events) <= sim->cloud->now) {
        fs_run *run = sim->events.entries[0].item;
        if (!run->yields || end_of_life(run) <= sim->cloud->now) {
            stop(sim, run);
            continue;
        }
        fs_heap_take(&sim->events, 0);
        run->event = NO_EVENT;
        fs_run_leave_booking(run);
        if (!fs_run_yield(run) || (run->preemptible && !schedule(sim, run)))
            return false;
    }
    return true;
}

/* The server keeps the rest of its lifetime. */
static bool requeue(fs_sim *sim, const fs_run *run, bool is_promoted)
{
    const fs_request_state *old = run->request;
    double now = sim->cloud->now;
    struct requeued {
        fs_request_state request;
        fs_request facts;
        fs_lifecycle life;
    } *it = FS_NEW(sim->cloud->arena, struct requeued, 1);
    if (!it)
        return false;
    it->facts = *old->facts;
    it->facts.count = 1;
    it->facts.promoted = is_promoted;
    it->facts.spec.paid = FS_UNLIMITED;
    it->life = (fs_lifecycle){end_of_life(run) - now, .deadline = INFINITY};
    it->request =
        (fs_request_state){&it->facts,        old->owner,        .number = sim->requests_made++,
                           .life = &it->life, .size = old->size, .since = now,
                           .start = INFINITY, .missing = 1};
    fs_sim_count_presence(sim, old->owner, 1);
    return fs_queues_add(sim->queues, &it->request);
}

/* One whose term is over has been cut short, and does not come back. */
static bool evict(fs_sim *sim, fs_run *run, bool is_for_drain)
{
    bool has_yielded = run->preemptible && run->preemptible->has_yielded;
    fs_lifecycle *life = run->request ? run->request->life : NULL;
    sim->preemptions++;
    if (life && ++life->preempted == run->request->facts->count)
        life->end = sim->cloud->now;
    if (life && has_yielded)
        life->lost = fmax(life->lost, end_of_life(run) - sim->cloud->now);
    bool ok = !life || has_yielded || requeue(sim, run, is_for_drain);
    stop(sim, run);
    return ok;
}

static bool clear_bookings(fs_sim *sim, const fs_pool *pool)
{
    for (size_t place = 0; place < pool->own.count && pool->preemptible_count; place++)
        for (const fs_preemptible *server = fs_pool_host(pool, place)->preemptibles; server;
             server = server->next)
            if (server->cleared_for && !evict(sim, server->run, false))
                return false;
    return true;
}

static bool begin_moves(fs_sim *sim)
{
    for (fs_move *move = sim->cloud->moves; move; move = move->next) {
        if (!move->is_new || !move->has_begun)
            continue;
        sim->moves++;
        recount(sim, move->run->host);
        if (!schedule(sim, move->stand_in))
            return false;
    }
    return true;
}

/* It comes right after the round, while all the servers that the drains have listed still run. */
static bool shelve_for_drains(fs_sim *sim)
{
    const fs_cloud *cloud = sim->cloud;
    for (const fs_booking_state *drain = cloud->bookings;
         drain < cloud->bookings + cloud->booking_count; drain++)
        for (size_t i = 0; i < drain->clearing_count; i++) {
            const fs_clearing *it = &drain->clearing[i];
            if (it->is_shelved && it->run->shelved_at <= cloud->now && !evict(sim, it->run, true))
                return false;
        }
    return true;
}

/* Sends all victims back to wait, and starts the FS_PREEMPTING requests in their room. */
static bool preempt(fs_sim *sim, fs_round *round)
{
    for (size_t i = 0; i < round->preempting_count; i++)
        for (fs_request_state *it = round->preempting[i]; it->victims;
             it->victims = it->victims->next_victim)
            if (!evict(sim, it->victims->run, false))
                return false;
    round->started = round->last_started = NULL;
    for (size_t i = 0; i < round->preempting_count; i++) {
        if (!fs_hosts_place_again(round->preempting[i]))
            return false;
        fs_started(round, round->preempting[i]);
    }
    for (size_t p = 0; round->has_cleared && p < sim->cloud->policy->pool_count; p++)
        if (!clear_bookings(sim, &sim->cloud->pools[p]))
            return false;
    return fs_sim_started(sim, round);
}

/* A round compares the standings of the groups that wait, and of those whose servers it may take.
 * If it counts the demand, the deficits follow the use of every group. */
static void decay_for_round(const fs_sim *sim)
{
    const fs_cloud *cloud = sim->cloud;
    const fs_lines *lines = &sim->queues->lines;
    bool has_history = false;
    bool needs_all = sim->queues->rounds_uncounted >= sim->queues->rounds_to_skip;
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        has_history |= cloud->pools[p].policy->half_life > 0;
        needs_all |= cloud->pools[p].preemptible_count > 0;
    }
    if (!has_history || !lines->user_count)
        return;
    size_t count = needs_all ? cloud->owners.group_users.count : lines->user_count;
    for (size_t i = 0; i < count; i++)
        fs_sim_decay_history(sim, needs_all ? &cloud->owners.all_group_users[i]
                                            : lines->users[i]->owner);
}

/* A server group is young only for a while after a start. Moves and placements that a round has
 * only tried leave no trace in it. */
static void refresh_server_groups(const fs_sim *sim)
{
    const fs_cloud *cloud = sim->cloud;
    for (size_t i = 0; i < cloud->snapshot->server_group_count; i++) {
        fs_server_group_state *it = &cloud->server_groups[i];
        bool is_young = cloud->now - sim->server_groups[i].started_at < FS_YOUNG_SECONDS;
        if (it->is_young == is_young && it->size == sim->server_groups[i].size)
            continue;
        fs_server_group_mark_hosts(it, -1);
        it->is_young = is_young;
        it->size = sim->server_groups[i].size;
        fs_server_group_mark_hosts(it, 1);
    }
}

/* A server that is being shelved counts as booked only until its window closes. */
static void leave_closed_windows(const fs_cloud *cloud)
{
    for (const fs_booking_state *it = cloud->bookings; it < cloud->bookings + cloud->booking_count;
         it++)
        for (fs_run *run = it->runs, *next; run; run = next) {
            next = run->next_booked;
            double end = run->end - fs_end_lag(cloud, run->yields);
            if (end <= cloud->now &&
                fs_schedule_next(&it->facts->schedule, cloud->epoch + cloud->now) >=
                    cloud->epoch + end)
                fs_run_leave_booking(run);
        }
}

static size_t count_changes(const fs_sim *sim)
{
    return sim->starts + sim->preemptions + sim->refusals;
}

bool fs_sim_serve(fs_sim *sim)
{
    bool ok = true;
    decay_for_round(sim);
    leave_closed_windows(sim->cloud);
    for (size_t rounds = 0, changes = SIZE_MAX;
         ok && rounds < ROUNDS_PER_MOMENT && changes != count_changes(sim); rounds++) {
        fs_arena scratch = {.error = sim->cloud->arena->error};
        fs_round round = fs_sim_round(sim, &scratch);
        changes = count_changes(sim);
        refresh_server_groups(sim);
        ok = fs_round_run(&round) && fs_sim_started(sim, &round) && begin_moves(sim) &&
             shelve_for_drains(sim) && preempt(sim, &round);
        sim->due = round.due;
        sim->is_first = false;
        sim->cloud->effort += 2;
        fs_arena_release(&scratch);
        if (ok && sim->refuse)
            sim->refuse(sim);
    }
    return ok;
}

void fs_sim_fail(fs_sim *sim, fs_request_state *request)
{
    fs_round round = fs_sim_round(sim, sim->cloud->arena);
    fs_round_set_stage(&round, request, FS_FAILED);
    fs_savings_end(sim->cloud, request);
    fs_reservation_end(request);
    fs_sim_count_presence(sim, request->owner, -request->facts->count);
}

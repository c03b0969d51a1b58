#include "cloud/build.h"

#include "base/sorted.h"
#include "cloud/booking_states.h"
#include "cloud/charge.h"
#include "cloud/deficit.h"
#include "cloud/device_guarantees.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee_sizes.h"
#include "cloud/moves.h"
#include "cloud/preemptible.h"
#include "cloud/runs.h"
#include "cloud/server_groups.h"
#include "cloud/sizes.h"
#include "cloud/terms.h"

#include <math.h>

static fs_server_group_state *server_group_of(const fs_cloud *cloud, const fs_server_spec *spec)
{
    const fs_server_group *group = spec->server_group;
    return group ? &cloud->server_groups[group - cloud->snapshot->server_groups] : NULL;
}

static bool add_request(fs_cloud *cloud, size_t number)
{
    const fs_request *facts = &cloud->snapshot->requests[number];
    fs_request_state *request = &cloud->requests[number];
    request->facts = facts;
    request->owner = fs_owners_group_user(&cloud->owners, &facts->spec);
    request->server_group = server_group_of(cloud, &facts->spec);
    request->number = number;
    request->missing = facts->count;
    request->since = facts->not_before > 0 ? fmax(-facts->waited, facts->not_before - cloud->epoch)
                                           : -facts->waited;
    request->start = INFINITY;
    request->is_exempt = request->takes_reserved =
        fs_owners_group(&cloud->owners, request->owner->group)->is_exempt;
    if (facts->hosts && !facts->hosts->name)
        return true;
    request->size = fs_size_of(cloud, &facts->spec.resources, facts->hosts);
    return request->size != NULL;
}

/* The pools' tables are sized by the number of groups and users, so all must be known first. */
static bool add_owners(fs_cloud *cloud, bool is_filter)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    fs_owners *owners = &cloud->owners;
    size_t most = snapshot->server_count + snapshot->request_count + snapshot->average_count +
                  snapshot->spending_count + snapshot->booking_count + snapshot->booked_count +
                  snapshot->deficit_count + snapshot->reservation_count;
    if (!fs_owners_init(owners, cloud->policy, most, cloud->arena))
        return false;
    for (size_t i = 0; i < snapshot->request_count; i++)
        if (!add_request(cloud, i))
            return false;
    for (size_t i = 0; i < snapshot->server_count; i++)
        cloud->server_owners[i] = fs_owners_group_user(owners, &snapshot->servers[i].spec);
    for (size_t i = 0; i < snapshot->average_count; i++)
        fs_owners_add_named(owners, snapshot->averages[i].group);
    for (size_t i = 0; i < snapshot->reservation_count; i++)
        if (fs_idled_in_vain(&snapshot->reservations[i]))
            fs_owners_group_user(owners, &snapshot->reservations[i].owner);
    for (size_t i = 0; i < snapshot->spending_count; i++) {
        const fs_spending *spending = &snapshot->spendings[i];
        fs_credit_balance *balance =
            spending->of_user
                ? fs_owners_user(owners, spending->name)
                : &owners->group_balances[fs_owners_add_named(owners, spending->name)];
        balance->spent += spending->millionths;
    }
    if (!fs_booking_states_add(cloud, is_filter))
        return false;
    owners->active_count = owners->group_count;
    for (const fs_deficit_facts *it = snapshot->deficits;
         it < snapshot->deficits + snapshot->deficit_count; it++) {
        size_t group = fs_owners_add_named(owners, it->group);
        if (it->user)
            fs_owners_user_in(owners, group, it->user);
    }
    cloud->presence = FS_NEW(cloud->arena, int64_t, owners->group_count);
    if (!cloud->presence)
        return false;
    for (size_t i = 0; i < snapshot->request_count; i++)
        cloud->presence[cloud->requests[i].owner->group] += snapshot->requests[i].count;
    for (size_t i = 0; i < snapshot->server_count; i++)
        cloud->presence[cloud->server_owners[i]->group]++;
    return true;
}

static bool add_hosts(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    size_t classes = cloud->classes;
    int64_t *amounts = fs_cloud_new_amounts(cloud, 3 * snapshot->host_count);
    if (!amounts)
        return false;
    bool is_device[FS_MAX_CLASSES];
    for (size_t c = 0; c < classes; c++)
        is_device[c] = fs_class_is_device(snapshot->classes.names[c]);
    for (size_t i = 0; i < snapshot->host_count; i++, amounts += 3 * classes) {
        const fs_host_facts *facts = &snapshot->hosts[i];
        fs_host *host = &cloud->hosts[i];
        const fs_pool_policy *pool = fs_policy_find_pool(
            cloud->policy, facts->aggregates.items, facts->aggregates.count, &host->other_pool);
        host->facts = facts;
        host->pool = &cloud->pools[pool - cloud->policy->pools];
        host->place = host->pool->own.count++;
        host->capacity = amounts;
        host->used = amounts + classes;
        host->max_unit = amounts + 2 * classes;
        fs_amounts_add(&facts->capacity, 1, host->capacity);
        fs_amounts_add(&facts->max_unit, 1, host->max_unit);
        for (size_t c = 0; c < classes; c++) {
            if (!host->max_unit[c])
                host->max_unit[c] = host->capacity[c];
            host->device_classes += is_device[c] && host->capacity[c];
        }
    }
    return true;
}

/* The headroom that goes with a capacity from which it has been taken off. */
static int64_t headroom_beside(const fs_quantity *headroom, int64_t capacity)
{
    int64_t rest = 100 * FS_MILLION - headroom->value;
    if (!headroom->percent || rest <= 0)
        return headroom->percent ? 0 : headroom->value;
    return (int64_t)fmin((double)capacity * (double)headroom->value / (double)rest, FS_MAX_AMOUNT);
}

/* Capacity is that of the hosts that are up, less the headroom, unless the snapshot states it. */
static void count_capacity(const fs_snapshot *snapshot, fs_pool *pool)
{
    const fs_amounts *stated = &snapshot->capacities[pool->index];
    fs_amounts_add(stated, 1, pool->capacity);
    for (size_t i = 0; !stated->items && i < pool->own.count; i++) {
        const fs_host_facts *host = &snapshot->hosts[pool->own.hosts[i]];
        if (host->up)
            fs_amounts_add(&host->capacity, 1, pool->capacity);
    }
    for (size_t i = 0; i < pool->policy->headroom.count; i++) {
        const fs_quantity *headroom = &pool->policy->headroom.items[i];
        int64_t *capacity = &pool->capacity[headroom->class];
        int64_t *kept = &pool->headroom[headroom->class];
        *kept = stated->items ? headroom_beside(headroom, *capacity)
                              : FS_MIN(fs_quantity_ceil(headroom, *capacity), *capacity);
        *capacity -= stated->items ? 0 : *kept;
    }
    pool->is_tight = stated->items || pool->policy->headroom.count || pool->policy->has_guarantees;
}

static bool add_pools(fs_cloud *cloud)
{
    fs_arena *arena = cloud->arena;
    for (size_t i = 0; i < cloud->policy->pool_count; i++) {
        fs_pool *pool = &cloud->pools[i];
        pool->cloud = cloud;
        pool->policy = &cloud->policy->pools[i];
        pool->index = i;
        const fs_price *price = &pool->policy->price;
        cloud->are_pools_alike &= !pool->policy->access.given && !price->unit_count &&
                                  !price->server.whole && !price->server.fraction;
        pool->capacity = fs_cloud_new_amounts(cloud, 1);
        pool->used = fs_cloud_new_amounts(cloud, 1);
        for (fs_view view = 0; view < FS_VIEWS; view++)
            pool->committed[view] = fs_cloud_new_amounts(cloud, 1);
        pool->own.hosts = FS_NEW(arena, size_t, pool->own.count);
        pool->headroom = fs_cloud_new_amounts(cloud, 1);
        pool->changes.places = FS_NEW(arena, size_t, pool->own.count);
        pool->gains.places = FS_NEW(arena, size_t, pool->own.count);
        pool->emptied_for = cloud->snapshot->emptied_for[i];
        pool->rests_until = cloud->snapshot->rests_for[i];
        pool->usages = FS_NEW(arena, fs_group_usage *, cloud->owners.group_count);
        pool->members = FS_NEW(arena, fs_member, cloud->owners.group_users.count);
        pool->changed_members = FS_NEW(arena, size_t, cloud->owners.group_users.count);
        if (arena->failed)
            return false;
    }
    for (size_t i = 0; i < cloud->snapshot->host_count; i++)
        cloud->hosts[i].pool->own.hosts[cloud->hosts[i].place] = i;
    for (size_t i = 0; i < cloud->policy->pool_count; i++) {
        count_capacity(cloud->snapshot, &cloud->pools[i]);
        if (!fs_device_guarantees_find(&cloud->pools[i]))
            return false;
    }
    return true;
}

bool fs_cloud_lay_out(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                      bool is_filter, fs_arena *arena)
{
    *cloud = (fs_cloud){
        .policy = policy,
        .snapshot = snapshot,
        .arena = arena,
        .classes = snapshot->classes.count,
        .pools = FS_NEW(arena, fs_pool, policy->pool_count),
        .hosts = FS_NEW(arena, fs_host, snapshot->host_count),
        .server_groups = FS_NEW(arena, fs_server_group_state, snapshot->server_group_count),
        .server_owners = FS_NEW(arena, const fs_group_user *, snapshot->server_count),
        .server_runs = FS_NEW(arena, fs_run *, snapshot->server_count),
        .epoch = snapshot->now,
        .are_pools_alike = true,
        .requests = FS_NEW(arena, fs_request_state, snapshot->request_count),
    };
    return !arena->failed && add_owners(cloud, is_filter) && add_hosts(cloud) && add_pools(cloud);
}

static void name_victim(fs_cloud *cloud, const fs_server *server, fs_preemptible *preemptible)
{
    preemptible->was_named = server->is_leaving;
    preemptible->being_taken = server->is_leaving && server->being_taken;
    if (server->leaving_for && server->leaving_for->kept.count)
        fs_preemptible_assign(preemptible,
                              &cloud->requests[server->leaving_for - cloud->snapshot->requests]);
}

static bool add_stand_in(const fs_server *server, const fs_group_user *owner, fs_host *host,
                         fs_run *run)
{
    *run = (fs_run){isinf(server->ends_in) ? FS_MOVE_SECONDS : fmax(server->ends_in, 1),
                    .spec = &server->spec,
                    .owner = owner,
                    .pool = host->pool,
                    .host = host,
                    .is_stand_in = true,
                    .is_vacating = true};
    fs_run_try_charge(run, 1);
    return fs_run_list(run);
}

/* A server whose term ends within a window stays in its room while it is being shelved. */
static bool is_in_room(const fs_booking_state *booking, const fs_server *server, bool yields)
{
    const fs_cloud *cloud = booking->pool->cloud;
    if (server->ends_in > 0)
        return !isinf(server->ends_in);
    return !yields && !server->outstays && server->ends_in + fs_end_lag(cloud, false) > 0 &&
           fs_schedule_next(&booking->facts->schedule, cloud->epoch) <
               cloud->epoch + server->ends_in;
}

static bool add_server(fs_cloud *cloud, const fs_server *server, fs_run *run)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    const fs_group_user *owner = cloud->server_owners[server - snapshot->servers];
    fs_host *host = server->host ? &cloud->hosts[server->host - snapshot->hosts] : NULL;
    fs_pool *pool = host ? host->pool : &cloud->pools[server->pool - cloud->policy->pools];
    if (!fs_group_user_open(pool, owner))
        return false;
    if (host && server->moving && server->moving->is_vacating)
        return add_stand_in(server, owner, host, run);
    bool is_exempt = pool->usages[owner->group]->group->is_exempt;
    fs_booking_state *booking = server->booking ? fs_booking_find(cloud, server->booking) : NULL;
    bool yields = !isinf(server->ends_in) && fs_server_at_end(cloud, server) == FS_YIELD;
    *run = (fs_run){
        .end = server->ends_in + fs_end_lag(cloud, yields),
        .spec = &server->spec,
        .owner = owner,
        .pool = pool,
        .host = host,
        .server_group = server_group_of(cloud, &server->spec),
        .booking = booking && booking->pool == pool && is_in_room(booking, server, yields) ? booking
                                                                                           : NULL,
        .is_down = host ? !host->facts->up : !server->up,
        .is_preemptible = server->spec.preemptible && !is_exempt,
        .facts = server,
        .stays_until = server->moving ? FS_DAY - server->moving->ago : -INFINITY,
        .outstays = server->outstays,
        .yields = yields};
    pool->has_outstayers |= server->outstays;
    if (run->yields && is_exempt)
        run->end = INFINITY;
    fs_run_try_charge(run, 1);
    pool->is_tight |= !host && !run->is_down;
    if (!fs_run_list(run) || !fs_preemptible_add_idle(run, server) ||
        (run->yields && server->ends_in <= 0 && !is_exempt && !fs_run_yield(run)) ||
        (host && run->server_group && !fs_server_group_add(run->server_group, host, 1)))
        return false;
    if (run->preemptible)
        name_victim(cloud, server, run->preemptible);
    return true;
}

static size_t host_number(const fs_snapshot *snapshot, const fs_server *server)
{
    return server->host ? (size_t)(server->host - snapshot->hosts) : snapshot->host_count;
}

/* Loads the records that the server will be charged to. */
FS_PREFETCHER void prefetch_server(const fs_cloud *cloud, size_t number)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    if (number >= snapshot->server_count || !snapshot->servers[number].host)
        return;
    const fs_pool *pool = cloud->hosts[host_number(snapshot, &snapshot->servers[number])].pool;
    const fs_group_user *owner = cloud->server_owners[number];
    fs_prefetch(&pool->members[owner->index], sizeof(fs_member));
    fs_prefetch(pool->usages[owner->group], sizeof(fs_group_usage));
    fs_prefetch(snapshot->servers[number].spec.resources.items, FS_CACHE_LINE + 1);
}

/* The runs of a host lie together, because searches for room read them host by host. */
static bool add_servers(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    fs_run *runs = FS_NEW(cloud->arena, fs_run, snapshot->server_count);
    size_t *firsts = FS_NEW(cloud->arena, size_t, snapshot->host_count + 2);
    if (!runs || !firsts)
        return false;
    for (size_t i = 0; i < snapshot->server_count; i++)
        firsts[host_number(snapshot, &snapshot->servers[i]) + 1]++;
    for (size_t h = 1; h <= snapshot->host_count; h++)
        firsts[h] += firsts[h - 1];
    for (size_t i = 0; i < snapshot->server_count; i++) {
        prefetch_server(cloud, i + FS_AHEAD);
        cloud->server_runs[i] = &runs[firsts[host_number(snapshot, &snapshot->servers[i])]++];
        if (!add_server(cloud, &snapshot->servers[i], cloud->server_runs[i]))
            return false;
    }
    for (const fs_host *host = cloud->hosts; host < cloud->hosts + snapshot->host_count; host++)
        for (size_t c = 0; c < cloud->classes; c++)
            host->pool->is_tight |= host->used[c] > host->capacity[c];
    return true;
}

static bool add_average(fs_cloud *cloud, const fs_average *average)
{
    fs_pool *pool = &cloud->pools[average->pool - cloud->policy->pools];
    fs_group_usage *usage =
        fs_group_usage_open(pool, fs_owners_add_named(&cloud->owners, average->group));
    if (!usage)
        return false;
    for (; usage; usage = usage->parent)
        usage->average[average->class] += average->millionths;
    return true;
}

bool fs_cloud_fill(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    for (fs_host *host = cloud->hosts; host < cloud->hosts + snapshot->host_count; host++) {
        fs_amounts_add(&host->facts->used, 1, host->used);
        host->servers += host->facts->used.count > 0;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < snapshot->server_group_count; i++)
        ok = fs_server_group_init(cloud, &cloud->server_groups[i], &snapshot->server_groups[i]);
    ok = ok && add_servers(cloud);
    for (size_t i = 0; ok && i < snapshot->average_count; i++)
        ok = add_average(cloud, &snapshot->averages[i]);
    for (size_t i = 0; ok && i < snapshot->server_group_count; i++)
        fs_server_group_mark_hosts(&cloud->server_groups[i], 1);
    return ok && fs_moves_restore(cloud) && fs_deficits_restore(cloud);
}

bool fs_cloud_guarantee(fs_cloud *cloud)
{
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (!fs_guarantees_set(&cloud->pools[p]))
            return false;
    return true;
}

bool fs_cloud_build(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                    fs_arena *arena)
{
    return fs_cloud_lay_out(cloud, policy, snapshot, false, arena) && fs_cloud_guarantee(cloud) &&
           fs_cloud_fill(cloud);
}

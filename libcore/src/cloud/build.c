#include "cloud/build.h"

#include "base/sorted.h"
#include "cloud/account.h"
#include "cloud/charge.h"
#include "cloud/guarantee.h"
#include "cloud/preemptible.h"
#include "cloud/server_groups.h"

static fs_company *company_of(const fs_cloud *cloud, const fs_claim *claim)
{
    const fs_server_group *group = claim->server_group;
    return group ? &cloud->companies[group - cloud->snapshot->server_groups] : NULL;
}

/* The pools' tables are sized by the number of groups and seats, so all must be known first. */
static bool add_owners(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    fs_owners *owners = &cloud->owners;
    size_t most = snapshot->server_count + snapshot->request_count + snapshot->average_count +
                  snapshot->spending_count;
    if (!fs_owners_init(owners, cloud->policy, most, cloud->arena))
        return false;
    for (size_t i = 0; i < snapshot->request_count; i++) {
        const fs_request *request = &snapshot->requests[i];
        cloud->jobs[i] = (fs_job){.request = request,
                                  .seat = fs_owners_seat(owners, &request->claim),
                                  .company = company_of(cloud, &request->claim),
                                  .number = i,
                                  .missing = request->count};
    }
    for (size_t i = 0; i < snapshot->server_count; i++)
        cloud->server_seats[i] = fs_owners_seat(owners, &snapshot->servers[i].claim);
    for (size_t i = 0; i < snapshot->average_count; i++)
        fs_owners_add_named(owners, snapshot->averages[i].group);
    for (size_t i = 0; i < snapshot->spending_count; i++) {
        const fs_spending *spending = &snapshot->spendings[i];
        fs_purse *purse = spending->of_user
                              ? fs_owners_user(owners, spending->name)
                              : &owners->group_purses[fs_owners_add_named(owners, spending->name)];
        purse->spent += spending->millionths;
    }
    return true;
}

static bool add_hosts(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    size_t classes = cloud->classes;
    int64_t *amounts = fs_cloud_new_amounts(cloud, 3 * snapshot->host_count);
    if (!amounts)
        return false;
    for (size_t i = 0; i < snapshot->host_count; i++, amounts += 3 * classes) {
        const fs_host_facts *facts = &snapshot->hosts[i];
        fs_host *host = &cloud->hosts[i];
        const fs_pool_policy *pool = fs_policy_find_pool(cloud->policy, facts->aggregates.items,
                                                         facts->aggregates.count, &host->rival);
        host->facts = facts;
        host->pool = &cloud->pools[pool - cloud->policy->pools];
        host->place = host->pool->own.count++;
        host->capacity = amounts;
        host->used = amounts + classes;
        host->max_unit = amounts + 2 * classes;
        fs_amounts_add(&facts->capacity, 1, host->capacity);
        fs_amounts_add(&facts->max_unit, 1, host->max_unit);
        for (size_t c = 0; c < classes; c++)
            if (!host->max_unit[c])
                host->max_unit[c] = host->capacity[c];
    }
    return true;
}

/* Capacity is that of the hosts that are up, less the headroom, unless the snapshot states it. */
static void count_capacity(const fs_snapshot *snapshot, fs_pool *pool)
{
    if (snapshot->capacities[pool->index].items) {
        fs_amounts_add(&snapshot->capacities[pool->index], 1, pool->capacity);
        return;
    }
    for (size_t i = 0; i < pool->own.count; i++) {
        const fs_host_facts *host = &snapshot->hosts[pool->own.hosts[i]];
        if (host->up)
            fs_amounts_add(&host->capacity, 1, pool->capacity);
    }
    for (size_t i = 0; i < pool->policy->headroom.count; i++) {
        const fs_quantity *headroom = &pool->policy->headroom.items[i];
        int64_t *capacity = &pool->capacity[headroom->class];
        *capacity -= FS_MIN(fs_quantity_ceil(headroom, *capacity), *capacity);
    }
}

static bool add_pools(fs_cloud *cloud)
{
    fs_arena *arena = cloud->arena;
    for (size_t i = 0; i < cloud->policy->pool_count; i++) {
        fs_pool *pool = &cloud->pools[i];
        pool->cloud = cloud;
        pool->policy = &cloud->policy->pools[i];
        pool->index = i;
        pool->capacity = fs_cloud_new_amounts(cloud, 1);
        pool->used = fs_cloud_new_amounts(cloud, 1);
        for (fs_view view = 0; view < FS_VIEWS; view++)
            pool->held[view] = fs_cloud_new_amounts(cloud, 1);
        pool->own.hosts = FS_NEW(arena, size_t, pool->own.count);
        pool->reservation.hosts.hosts = FS_NEW(arena, size_t, pool->own.count);
        pool->reservation.tried.hosts = FS_NEW(arena, size_t, pool->own.count);
        pool->accounts = FS_NEW(arena, fs_account *, cloud->owners.group_count);
        pool->seat_use = FS_NEW(arena, int64_t *, cloud->owners.seats.count);
        if (arena->failed)
            return false;
    }
    for (size_t i = 0; i < cloud->snapshot->host_count; i++)
        cloud->hosts[i].pool->own.hosts[cloud->hosts[i].place] = i;
    for (size_t i = 0; i < cloud->policy->pool_count; i++)
        count_capacity(cloud->snapshot, &cloud->pools[i]);
    return true;
}

bool fs_cloud_lay_out(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                      fs_arena *arena)
{
    *cloud = (fs_cloud){
        .policy = policy,
        .snapshot = snapshot,
        .arena = arena,
        .classes = snapshot->classes.count,
        .pools = FS_NEW(arena, fs_pool, policy->pool_count),
        .hosts = FS_NEW(arena, fs_host, snapshot->host_count),
        .companies = FS_NEW(arena, fs_company, snapshot->server_group_count),
        .server_seats = FS_NEW(arena, const fs_seat *, snapshot->server_count),
        .jobs = FS_NEW(arena, fs_job, snapshot->request_count),
    };
    return !arena->failed && add_owners(cloud) && add_hosts(cloud) && add_pools(cloud);
}

static bool add_server(fs_cloud *cloud, const fs_server *server)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    const fs_claim *claim = &server->claim;
    const fs_seat *seat = cloud->server_seats[server - snapshot->servers];
    fs_host *host = server->host ? &cloud->hosts[server->host - snapshot->hosts] : NULL;
    fs_pool *pool = host ? host->pool : &cloud->pools[server->pool - cloud->policy->pools];
    if (!fs_seat_open(pool, seat))
        return false;
    fs_pool_charge(pool, seat, claim, 1, host ? host->facts->up : server->up);
    if (!host)
        return true;
    fs_amounts_add(&claim->resources, 1, host->used);
    host->servers++;
    if (claim->server_group && !fs_company_add(company_of(cloud, claim), host, 1))
        return false;
    if (!claim->preemptible || !host->facts->up)
        return true;
    fs_job *heir =
        server->leaving_for ? &cloud->jobs[server->leaving_for - snapshot->requests] : NULL;
    return fs_tenant_add(host, claim, seat, heir) != NULL;
}

static bool add_average(fs_cloud *cloud, const fs_average *average)
{
    fs_pool *pool = &cloud->pools[average->pool - cloud->policy->pools];
    fs_account *account =
        fs_account_open(pool, fs_owners_add_named(&cloud->owners, average->group));
    if (!account)
        return false;
    for (; account; account = account->parent)
        account->average[average->class] += average->millionths;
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
        ok = fs_company_init(cloud, &cloud->companies[i], &snapshot->server_groups[i]);
    for (size_t i = 0; ok && i < snapshot->server_count; i++)
        ok = add_server(cloud, &snapshot->servers[i]);
    for (size_t i = 0; ok && i < snapshot->average_count; i++)
        ok = add_average(cloud, &snapshot->averages[i]);
    for (size_t i = 0; ok && i < snapshot->server_group_count; i++)
        fs_company_shelter(&cloud->companies[i], 1);
    return ok;
}

bool fs_cloud_build(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                    fs_arena *arena)
{
    bool ok = fs_cloud_lay_out(cloud, policy, snapshot, arena);
    for (size_t p = 0; ok && p < policy->pool_count; p++)
        ok = fs_guarantees_set(&cloud->pools[p]);
    return ok && fs_cloud_fill(cloud);
}

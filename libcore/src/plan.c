/* fs_plan(): reads a snapshot, runs a round and writes the plan.
 * jansson's *_new functions take their argument also when they fail, and accept NULL. */
#include "explain.h"
#include "round.h"
#include "standing.h"

/* Leaves out every class whose amount is `absent`. */
static json_t *write_amounts(const fs_snapshot *snapshot, const int64_t *amounts, int64_t absent)
{
    json_t *object = json_object();
    for (size_t c = 0; c < snapshot->class_count; c++)
        if (amounts[c] != absent &&
            json_object_set_new(object, snapshot->classes[c], json_integer(amounts[c]))) {
            json_decref(object);
            return NULL;
        }
    return object;
}

static json_t *write_account(const fs_cloud *cloud, const fs_pool *pool, const fs_account *account)
{
    const fs_group *parent = account->group->parent;
    return json_pack("{s:s?, s:f, s:f, s:{}, s:o, s:o}", "parent", parent ? parent->name : NULL,
                     "shares", (double)account->terms->shares / FS_MILLION, "standing",
                     fs_standing(cloud, pool, account, NULL).value / FS_MILLION, "guarantee",
                     "limit", write_amounts(cloud->snapshot, account->limit, FS_UNLIMITED), "used",
                     write_amounts(cloud->snapshot, account->used, 0));
}

/* Lists the groups that use the pool, and those of the policy and the queue that may. */
static bool write_groups(fs_cloud *cloud, fs_pool *pool, json_t *groups)
{
    for (size_t g = 0; g < cloud->group_count; g++) {
        if (g < cloud->policy->group_count && pool->own.count &&
            !fs_cloud_open_account(cloud, pool, g))
            return false;
        const fs_account *account = pool->accounts[g];
        if (!account || (!account->has_access && !fs_dominant_use(cloud, pool, account->used).over))
            continue;
        if (json_object_set_new(groups, account->group->name, write_account(cloud, pool, account)))
            return false;
    }
    return true;
}

static bool write_pools(fs_cloud *cloud, json_t *pools)
{
    for (size_t p = 0; p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        json_t *entry = json_pack("{s:I, s:o, s:o, s:{}}", "hosts", (json_int_t)pool->own.count,
                                  "capacity", write_amounts(cloud->snapshot, pool->capacity, 0),
                                  "used", write_amounts(cloud->snapshot, pool->used, 0), "groups");
        if (json_object_set_new(pools, pool->policy->name, entry) ||
            !write_groups(cloud, pool, json_object_get(entry, "groups")))
            return false;
    }
    return true;
}

static bool warn_of_empty_aggregates(const fs_cloud *cloud, json_t *warnings)
{
    const fs_policy *policy = cloud->policy;
    bool *has_host = FS_NEW(cloud->arena, bool, policy->aggregate_count);
    if (!has_host)
        return false;
    for (size_t h = 0; h < cloud->snapshot->host_count; h++) {
        const fs_names *names = &cloud->snapshot->hosts[h].aggregates;
        for (size_t i = 0; i < names->count; i++) {
            const fs_link *link = fs_policy_find_aggregate(policy, names->items[i]);
            if (link)
                has_host[link - policy->aggregates] = true;
        }
    }
    for (const fs_pool_policy *pool = policy->pools; pool < policy->pools + policy->pool_count;
         pool++)
        for (size_t i = 0; i < pool->aggregates.count; i++) {
            const char *name = pool->aggregates.items[i];
            if (!has_host[fs_policy_find_aggregate(policy, name) - policy->aggregates] &&
                json_array_append_new(
                    warnings,
                    json_sprintf("pool %s names the aggregate \"%s\", and no host is in it",
                                 pool->name, name)))
                return false;
        }
    return true;
}

static bool warn_of_rival_pools(const fs_cloud *cloud, json_t *warnings)
{
    for (size_t i = 0; i < cloud->snapshot->host_count; i++) {
        const fs_host *host = &cloud->hosts[i];
        const char *pool = host->pool->policy->name;
        if (host->rival &&
            json_array_append_new(
                warnings, json_sprintf("host %s is in aggregates of the pools %s and %s, and "
                                       "counts for %s",
                                       host->facts->name, pool, host->rival->name, pool)))
            return false;
    }
    return true;
}

static bool write_answers(const fs_round *round, json_t *plan)
{
    const fs_cloud *cloud = round->cloud;
    for (size_t i = 0; i < round->start_count; i++) {
        const fs_job *job = round->starts[i];
        if (json_array_append_new(json_object_get(plan, "start"),
                                  json_pack("{s:s, s:s, s:o}", "id", job->request->claim.id, "pool",
                                            job->pool->policy->name, "hosts",
                                            fs_explain_hosts(job))))
            return false;
    }
    for (size_t i = 0; i < cloud->snapshot->request_count; i++) {
        const fs_job *job = &cloud->jobs[i];
        if (job->pool)
            continue;
        bool waits;
        fs_verdict verdict = fs_round_verdict(round, job, &waits);
        if (json_array_append_new(json_object_get(plan, waits ? "wait" : "refuse"),
                                  fs_explain(cloud, job, &verdict)))
            return false;
    }
    return true;
}

static json_t *write_plan(const fs_round *round)
{
    json_t *plan = json_pack("{s:[], s:[], s:[], s:[], s:[], s:[], s:{}}", "start", "wait",
                             "refuse", "reservations", "preempt", "warnings", "pools");
    if (plan && write_answers(round, plan) &&
        warn_of_empty_aggregates(round->cloud, json_object_get(plan, "warnings")) &&
        warn_of_rival_pools(round->cloud, json_object_get(plan, "warnings")) &&
        write_pools(round->cloud, json_object_get(plan, "pools")))
        return plan;
    json_decref(plan);
    return NULL;
}

char *fs_plan(const fs_policy *policy, fs_text snapshot, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_cloud cloud;
    fs_round round;
    char *text = NULL;
    if (fs_snapshot_read(&facts, policy, snapshot, &arena) &&
        fs_cloud_build(&cloud, policy, &facts, &arena) && fs_round_run(&round, &cloud))
        text = fs_dump_new(write_plan(&round), error);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}

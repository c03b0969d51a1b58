/* fs_admit(): decides for one request that Nova is scheduling.
 *
 * A round leaves only room that no waiting request can use. So while others wait, a newcomer that
 * keeps to the room in the ledger jumps nobody, whereas room that has come free since belongs to
 * the next round. When nobody waits, Nova's word that there is room is enough.
 */
#include "explain.h"
#include "names.h"

typedef struct {
    fs_names pools;
    bool contended;
    bool move;
    const fs_pool_policy *from_pool;
    fs_amounts from_resources;
} terms;

static bool read_offer(const fs_node *root, const fs_policy *policy, fs_snapshot *snapshot,
                       terms *offer)
{
    const fs_node *from = FS_KEY(root, "from");
    const char *from_pool = NULL;
    if (!fs_node_record(root, "pools, contended, move, from", "") ||
        !fs_node_names(FS_KEY(root, "pools"), &offer->pools) ||
        !fs_node_flag(FS_KEY(root, "contended"), &offer->contended) ||
        !fs_node_flag(FS_KEY(root, "move"), &offer->move) ||
        !fs_node_record(from, "pool, resources", "") ||
        !fs_node_name(FS_KEY(from, "pool"), &from_pool) ||
        !fs_snapshot_amounts(snapshot, FS_KEY(from, "resources"), 1, &offer->from_resources))
        return false;
    for (size_t i = 0; i < offer->pools.count; i++)
        if (!fs_snapshot_pool(policy, FS_KEY(root, "pools"), offer->pools.items[i]))
            return false;
    if (from_pool) {
        offer->from_pool = fs_snapshot_pool(policy, from, from_pool);
        if (!offer->from_pool)
            return false;
    }
    return snapshot->request_count == 1 ||
           fs_node_fail(root, "the snapshot must have exactly one waiting request");
}

/* The offered pools in the job's order of preference, ended by NULL. */
static fs_pool **rank_pools(fs_cloud *cloud, const fs_job *job, const terms *offer)
{
    fs_pool **ranked = FS_NEW(cloud->arena, fs_pool *, offer->pools.count + 1);
    size_t count = 0;
    for (size_t p = 0; ranked && p < cloud->policy->pool_count; p++) {
        fs_pool *pool = &cloud->pools[p];
        if (!fs_names_has(&offer->pools, pool->policy->name))
            continue;
        if (!fs_cloud_open_account(cloud, pool, job->group))
            return NULL;
        size_t slot = count++;
        for (; slot > 0 && fs_prefers_pool(cloud, job, pool, ranked[slot - 1]); slot--)
            ranked[slot] = ranked[slot - 1];
        ranked[slot] = pool;
    }
    return ranked;
}

static json_t *refuse(const fs_cloud *cloud, const fs_job *job, const fs_verdict *verdict)
{
    json_t *answer = fs_explain(cloud, job, verdict);
    if (!json_object_set_new(answer, "pools", json_array()))
        return answer;
    json_decref(answer);
    return NULL;
}

/* A move is never refused for quota, and may always stay in its own pool. */
static json_t *decide_move(const fs_cloud *cloud, const fs_job *job, fs_pool **ranked)
{
    fs_verdict refusal = FS_NO_VERDICT;
    json_t *pools = json_array();
    for (; *ranked; ranked++) {
        const fs_pool *pool = *ranked;
        const fs_account *account = pool->accounts[job->group];
        if (!account->has_access && pool != job->from_pool) {
            fs_verdict_keep(&refusal, (fs_verdict){FS_CLOSED, FS_NOW, pool, account, NULL});
        } else if (json_array_append_new(pools, json_string(pool->policy->name))) {
            json_decref(pools);
            return NULL;
        }
    }
    if (!pools || json_array_size(pools))
        return json_pack("{s:o}", "pools", pools);
    json_decref(pools);
    return refuse(cloud, job, &refusal);
}

static json_t *admit_to_ledger_room(fs_cloud *cloud, fs_job *job, fs_pool *pool)
{
    json_t *hosts = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < pool->own.count; i++) {
        const fs_host *host = &cloud->hosts[pool->own.hosts[i]];
        ok = !fs_host_slots(host, job, FS_NOW) ||
             !json_array_append_new(hosts, json_string(host->facts->name));
    }
    json_t *planned = ok && fs_hosts_place(cloud, pool, job) ? fs_explain_hosts(job) : NULL;
    return json_pack("{s:[s], s:o, s:o}", "pools", pool->policy->name, "hosts", hosts, "planned",
                     planned);
}

static json_t *decide_newcomer(fs_cloud *cloud, fs_job *job, const terms *offer, fs_pool **ranked)
{
    fs_verdict refusal = FS_NO_VERDICT;
    /* Even when nobody waits, a pool known to fit a whole multi-create is the better choice. */
    for (fs_pool **pool = ranked; *pool; pool++) {
        fs_verdict verdict = fs_admit_pool(*pool, job, FS_NOW);
        if (!verdict.cause)
            return offer->contended ? admit_to_ledger_room(cloud, job, *pool)
                                    : json_pack("{s:[s]}", "pools", (*pool)->policy->name);
        if (offer->contended)
            fs_verdict_keep(&refusal, verdict);
    }
    for (fs_pool **pool = ranked; *pool && !offer->contended; pool++) {
        fs_verdict verdict = fs_admit_offered(*pool, job);
        if (!verdict.cause)
            return json_pack("{s:[s]}", "pools", (*pool)->policy->name);
        fs_verdict_keep(&refusal, verdict);
    }
    return refuse(cloud, job, &refusal);
}

static json_t *decide(fs_cloud *cloud, const terms *offer)
{
    fs_job *job = &cloud->jobs[0];
    if (offer->from_pool) {
        job->from_pool = &cloud->pools[offer->from_pool - cloud->policy->pools];
        job->from_resources = offer->from_resources;
    }
    fs_pool **ranked = rank_pools(cloud, job, offer);
    if (!ranked)
        return NULL;
    return offer->move ? decide_move(cloud, job, ranked)
                       : decide_newcomer(cloud, job, offer, ranked);
}

char *fs_admit(const fs_policy *policy, fs_text snapshot, fs_text offer, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_snapshot facts = {0};
    fs_node root = {0};
    terms offered = {0};
    fs_cloud cloud;
    char *text = NULL;
    if (fs_snapshot_read(&facts, policy, snapshot, &arena) &&
        fs_node_parse(&root, offer, FS_MAX_POLICY_BYTES, &arena) &&
        read_offer(&root, policy, &facts, &offered) &&
        fs_cloud_build(&cloud, policy, &facts, &arena))
        text = fs_dump_new(decide(&cloud, &offered), error);
    json_decref(root.json);
    json_decref(facts.json);
    fs_arena_release(&arena);
    return text;
}

/* A size has a tournament tree whose leaves are the scores of the pool's hosts. The pool keeps a
 * ring of its latest changes, and a tree that has missed more than that is built again. */
#include "hosts/index.h"

#include "base/caches.h"
#include "base/sorted.h"
#include "hosts/room.h"
#include "hosts/search.h"

#include <math.h>

/* Scoring so many hosts costs about as much as catching up with the index. */
#define FEW_HOSTS 24
#define MAX_INDEXED_HOSTS 4000000 /* over all sizes; at 16 bytes each, that is 64 MB */
#define NO_ROOM UINT64_MAX

/* Scores depend on the pool's use, and are redone once a class's weight or the contention has moved
 * this far. Redoing them after every start would make a large round quadratic. */
#define MAX_WEIGHT_DRIFT 0.01
#define MAX_CONTENTION_DRIFT 0.05

typedef struct fs_ranking {
    const fs_candidates *candidates;
    fs_demand demand;
    size_t seen;    /* how many of the pool's changes */
    uint64_t *tree; /* node n has the children 2n and 2n + 1; a key is a score, then a place */
} fs_ranking;

static void score_host(const fs_pool *pool, fs_ranking *index, size_t place)
{
    const fs_host *host = fs_pool_host(pool, place);
    bool has_room = fs_candidates_allow(index->candidates, place) &&
                    fs_host_room(host, index->demand.resources, FS_NOW);
    index->tree[pool->own.count + place] =
        has_room ? fs_host_fit(host, &index->demand, NULL).score << FS_HOST_BITS | place : NO_ROOM;
}

static void update_node(uint64_t *tree, size_t node)
{
    tree[node] = FS_MIN(tree[2 * node], tree[2 * node + 1]);
}

static void score_all(const fs_pool *pool, fs_ranking *index)
{
    for (size_t place = 0; place < pool->own.count; place++)
        score_host(pool, index, place);
    for (size_t node = pool->own.count - 1; node > 0; node--)
        update_node(index->tree, node);
}

static void rebuild(const fs_pool *pool, fs_ranking *index)
{
    fs_demand_weigh(&index->demand, pool->capacity, pool->used);
    score_all(pool, index);
}

static bool has_drifted(const fs_pool *pool, const fs_demand *demand)
{
    fs_class_demand present[FS_MAX_CLASSES];
    fs_demand now = {.resources = demand->resources, .per_class = present};
    fs_demand_weigh(&now, pool->capacity, pool->used);
    for (size_t i = 0; i < demand->resources->count; i++)
        if (fabs(present[i].weight - demand->per_class[i].weight) > MAX_WEIGHT_DRIFT)
            return true;
    return fabs(now.contention - demand->contention) > MAX_CONTENTION_DRIFT;
}

static void catch_up(const fs_pool *pool, fs_ranking *index)
{
    size_t count = pool->own.count;
    if (pool->changes.count - index->seen > count || has_drifted(pool, &index->demand)) {
        rebuild(pool, index);
        return;
    }
    for (size_t change = index->seen; change < pool->changes.count; change++) {
        size_t place = pool->changes.places[change % count];
        uint64_t before = index->tree[count + place];
        score_host(pool, index, place);
        for (size_t node = (count + place) / 2; node && index->tree[count + place] != before;
             node /= 2)
            update_node(index->tree, node);
    }
}

static fs_ranking *new_index(const fs_pool *pool, const fs_candidates *candidates)
{
    fs_cloud *cloud = pool->cloud;
    const fs_amounts *resources = candidates->size->resources;
    fs_host_search *kept = fs_host_search_of(cloud);
    if (!kept || kept->indexed_hosts + pool->own.count > MAX_INDEXED_HOSTS)
        return NULL;
    fs_ranking *index = FS_NEW(cloud->arena, fs_ranking, 1);
    fs_class_demand *per_class = FS_NEW(cloud->arena, fs_class_demand, resources->count);
    uint64_t *tree = FS_NEW(cloud->arena, uint64_t, 2 * pool->own.count);
    if (!index || !per_class || !tree)
        return NULL;
    kept->indexed_hosts += pool->own.count;
    *index = (fs_ranking){
        candidates, {cloud->classes, resources, .per_class = per_class}, pool->changes.count, tree};
    rebuild(pool, index);
    return index;
}

typedef struct {
    const fs_pool *pool;
    const fs_request_state *request;
    const int64_t *slots;
    const uint64_t *tree;
    uint64_t best_key;
    fs_host *best;
} search;

static void descend(search *it, size_t node)
{
    size_t count = it->pool->own.count;
    if (it->tree[node] >= it->best_key)
        return;
    if (node < count) {
        size_t first = 2 * node + (it->tree[2 * node + 1] < it->tree[2 * node]);
        descend(it, first);
        descend(it, first ^ 1);
        return;
    }
    fs_host *host = fs_pool_host(it->pool, node - count);
    if ((!it->slots || it->slots[host->place]) && fs_host_slots(host, it->request, FS_NOW)) {
        it->best_key = it->tree[node];
        it->best = host;
    }
}

bool fs_index_best_host(fs_pool *pool, const fs_request_state *request, const int64_t *slots,
                        fs_host **best)
{
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    fs_candidates *candidates = scan.candidates;
    int hosts = 0;
    while (candidates && hosts <= FEW_HOSTS && fs_scan_next(&scan))
        hosts++;
    if (hosts <= FEW_HOSTS)
        return false;
    if (!candidates->ranking)
        candidates->ranking = new_index(pool, candidates);
    fs_ranking *index = candidates->ranking;
    if (!index)
        return false;
    if (index->seen != pool->changes.count)
        catch_up(pool, index);
    if (!FS_USES_CACHES)
        score_all(pool, index);
    index->seen = pool->changes.count;
    search it = {pool, request, slots, index->tree, NO_ROOM, NULL};
    descend(&it, 1);
    *best = it.best;
    return true;
}

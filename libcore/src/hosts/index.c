/* A shape has a tournament tree whose leaves are the scores of the pool's hosts. The pool keeps a
 * ring of its latest changes, and a shape that has missed more than that is built again. */
#include "hosts/index.h"

#include "base/sorted.h"
#include "hosts/room.h"

#include <math.h>

#define BUCKETS 1024
#define MAX_INDEXED_HOSTS 4000000 /* over all shapes; each takes 20 bytes */
#define NO_ROOM UINT64_MAX
#define EXCLUDED INT32_MIN

/* Scores depend on the pool's use, and are redone once a class's weight or the contention has moved
 * this far. */
#define MAX_WEIGHT_DRIFT 0.01
#define MAX_CONTENTION_DRIFT 0.05

typedef struct shape_index {
    fs_shape shape;
    struct shape_index *next; /* in its bucket */
    const fs_host_set *set;
    fs_demand demand;
    size_t seen;    /* how many of the pool's changes */
    uint64_t *tree; /* node n has the children 2n and 2n + 1; a key is a score, then a place */
} shape_index;

struct fs_shapes {
    shape_index *buckets[BUCKETS];
};

static fs_host *host_at(const fs_pool *pool, size_t place)
{
    return &pool->cloud->hosts[pool->own.hosts[place]];
}

static void count_slots(fs_shape *shape, int32_t slots, int64_t times)
{
    if (slots > 0)
        shape->now += times * slots;
    else
        shape->reserved -= times * slots;
}

static void score_host(const fs_pool *pool, shape_index *index, size_t place)
{
    uint64_t *leaf = &index->tree[pool->own.count + place];
    int32_t *slots = &index->shape.slots[place];
    *leaf = NO_ROOM;
    if (*slots == EXCLUDED)
        return;
    const fs_host *host = host_at(pool, place);
    int32_t room = (int32_t)fs_host_room(host, index->demand.resources, FS_NOW);
    count_slots(&index->shape, *slots, -1);
    *slots = host->reserved ? -room : room;
    count_slots(&index->shape, *slots, 1);
    if (*slots > 0)
        *leaf = fs_host_fit(host, &index->demand, NULL).score << FS_HOST_BITS | place;
}

static void update_node(uint64_t *tree, size_t node)
{
    tree[node] = FS_MIN(tree[2 * node], tree[2 * node + 1]);
}

static void rebuild(const fs_pool *pool, shape_index *index)
{
    fs_demand_weigh(&index->demand, pool->capacity, pool->used);
    for (size_t place = 0; place < pool->own.count; place++)
        score_host(pool, index, place);
    for (size_t node = pool->own.count - 1; node > 0; node--)
        update_node(index->tree, node);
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

static void catch_up(const fs_pool *pool, shape_index *index)
{
    size_t count = pool->own.count;
    if (pool->changes - index->seen > count || has_drifted(pool, &index->demand)) {
        rebuild(pool, index);
        return;
    }
    for (size_t change = index->seen; change < pool->changes; change++) {
        size_t place = pool->changed[change % count];
        uint64_t before = index->tree[count + place];
        score_host(pool, index, place);
        for (size_t node = (count + place) / 2; node && index->tree[count + place] != before;
             node /= 2)
            update_node(index->tree, node);
    }
}

static shape_index *new_index(fs_pool *pool, const fs_request *request)
{
    fs_cloud *cloud = pool->cloud;
    const fs_amounts *resources = &request->spec.resources;
    shape_index *index = FS_NEW(cloud->arena, shape_index, 1);
    fs_class_demand *per_class = FS_NEW(cloud->arena, fs_class_demand, resources->count);
    uint64_t *tree = FS_NEW(cloud->arena, uint64_t, 2 * pool->own.count);
    int32_t *slots = FS_NEW(cloud->arena, int32_t, pool->own.count);
    if (!index || !per_class || !tree || !slots)
        return NULL;
    cloud->indexed_hosts += pool->own.count;
    *index = (shape_index){.shape.slots = slots,
                           .set = request->hosts,
                           .demand = {cloud->classes, resources, .per_class = per_class},
                           .seen = pool->changes,
                           .tree = tree};
    for (size_t place = 0; place < pool->own.count; place++)
        slots[place] = EXCLUDED;
    const fs_host_set *set = request->hosts ? request->hosts : &pool->own;
    for (size_t i = 0; i < set->count; i++) {
        const fs_host *host = &cloud->hosts[set->hosts[i]];
        if (host->pool == pool) {
            slots[host->place] = 0;
            index->shape.has_hosts = true;
            index->shape.ever += fs_host_room(host, resources, FS_EVER);
        }
    }
    rebuild(pool, index);
    return index;
}

static shape_index **bucket_of(const fs_pool *pool, const fs_request *request)
{
    const fs_amounts *resources = &request->spec.resources;
    uint64_t set = request->hosts ? (uint64_t)(request->hosts - pool->cloud->snapshot->sets) : 0;
    return &pool->shapes->buckets[fs_amounts_hash(resources, set) % BUCKETS];
}

static bool open_shapes(fs_pool *pool)
{
    pool->changed = FS_NEW(pool->cloud->arena, size_t, pool->own.count);
    pool->shapes = pool->changed ? FS_NEW(pool->cloud->arena, struct fs_shapes, 1) : NULL;
    return pool->shapes != NULL;
}

const fs_shape *fs_shape_of(fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    if (!pool->own.count || (facts->hosts && !facts->hosts->name) ||
        (!pool->shapes && !open_shapes(pool)))
        return NULL;
    shape_index **bucket = bucket_of(pool, facts);
    shape_index *index = *bucket;
    while (index && (index->set != facts->hosts ||
                     !fs_amounts_equal(index->demand.resources, &facts->spec.resources)))
        index = index->next;
    if (!index) {
        bool has_room = pool->cloud->indexed_hosts + pool->own.count <= MAX_INDEXED_HOSTS;
        index = has_room ? new_index(pool, facts) : NULL;
        if (!index)
            return NULL;
        index->next = *bucket;
        *bucket = index;
        pool->cloud->indexed_hosts += BUCKETS / 16; /* so that the buckets stay short */
    } else if (index->seen != pool->changes) {
        catch_up(pool, index);
        index->seen = pool->changes;
    }
    uint64_t best = index->tree[1];
    index->shape.best_host =
        best == NO_ROOM ? NULL : host_at(pool, best & ((UINT64_C(1) << FS_HOST_BITS) - 1));
    return &index->shape;
}

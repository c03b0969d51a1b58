/* Each pool has a tree: the top-level groups, their children, and the users of each leaf group.
 * Every node knows its next request and keeps its children in a heap, so a start costs one sift per
 * level.
 *
 *   A user's next request is the one that has waited longest.
 *   Users are ranked by their dominant use.
 *   A group whose next request is inside its guarantee comes first.
 *   Other groups are ranked by their standing, counting their next request.
 *   Ties go to the longer wait, then to the first id.
 *   A request that an operator has promoted comes before all that.
 */
#include "round/queue.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/standing.h"

#include <stdlib.h>

#define NOT_IN_HEAP SIZE_MAX

/* The requests of one user are requests[first] up to requests[end]. */
typedef struct {
    size_t first, end;
} user_line;

typedef struct fs_rank {
    struct fs_rank *parent;
    size_t slot; /* in the parent's heap */
    fs_request_state *next;
    int urgency; /* higher goes first, whatever the standing */
    fs_ratio standing;

    /* A group, or the root. */
    fs_group_usage *usage;
    struct fs_rank **heap;
    size_t heap_size, child_count;
    struct fs_rank *next_group;

    /* A user. */
    const user_line *line;
    size_t cursor;
} node;

typedef struct {
    fs_pool *pool;
    node root;    /* its `next_group` leads to all the groups */
    node **users; /* per line */
    bool *queued; /* per request */
} pool_queue;

struct fs_queues {
    fs_cloud *cloud;
    fs_arena *arena;
    size_t request_count, line_count;
    fs_request_state **requests; /* by user and wait */
    size_t *line_of;             /* per request */
    user_line *lines;
    pool_queue *pools; /* `pool` is NULL in those without hosts */
};

int fs_compare_waits(const fs_request_state *a, const fs_request_state *b)
{
    if (a->facts->promoted != b->facts->promoted)
        return a->facts->promoted ? -1 : 1;
    int order = FS_ORDER(b->facts->waited, a->facts->waited);
    return order ? order : FS_ORDER(a->number, b->number);
}

static int compare_requests(const void *left, const void *right)
{
    const fs_request_state *a = *(fs_request_state *const *)left;
    const fs_request_state *b = *(fs_request_state *const *)right;
    return a->owner != b->owner ? FS_ORDER(a->owner, b->owner) : fs_compare_waits(a, b);
}

static bool is_better(const node *a, const node *b)
{
    if (a->urgency != b->urgency)
        return a->urgency > b->urgency;
    int order = fs_ratio_compare(&a->standing, &b->standing);
    return (order ? order : fs_compare_waits(a->next, b->next)) < 0;
}

static void heap_put(node *parent, size_t slot, node *child)
{
    parent->heap[slot] = child;
    child->slot = slot;
}

/* Puts the child in the heap, starting from a vacant slot. */
static void heap_sift(node *parent, size_t slot, node *child)
{
    node **heap = parent->heap;
    for (; slot > 0 && is_better(child, heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
        heap_put(parent, slot, heap[(slot - 1) / 2]);
    for (size_t below = 2 * slot + 1; below < parent->heap_size; below = 2 * slot + 1) {
        below += below + 1 < parent->heap_size && is_better(heap[below + 1], heap[below]);
        if (!is_better(heap[below], child))
            break;
        heap_put(parent, slot, heap[below]);
        slot = below;
    }
    heap_put(parent, slot, child);
}

/* A node is in its parent's heap while it has a next request. */
static void heap_update(node *child)
{
    node *parent = child->parent;
    size_t slot = child->slot;
    if (child->next) {
        heap_sift(parent, slot == NOT_IN_HEAP ? parent->heap_size++ : slot, child);
    } else if (slot != NOT_IN_HEAP) {
        node *last = parent->heap[--parent->heap_size];
        if (last != child)
            heap_sift(parent, slot, last);
        child->slot = NOT_IN_HEAP;
    }
}

static void rank(const fs_pool *pool, node *it)
{
    const fs_request *request = it->next->facts;
    it->urgency = 2 * request->promoted;
    if (it->line) {
        it->standing = fs_dominant_use(pool, pool->user_use[it->next->owner->index]);
    } else {
        it->urgency += fs_is_inside(pool, it->usage, &request->spec.resources, request->count);
        it->standing = fs_standing(pool, it->usage, request);
    }
}

/* Finds the user's next request, and re-ranks the user and everything above. */
static void refresh(const fs_queues *queues, const pool_queue *queue, node *user)
{
    while (user->cursor < user->line->end &&
           (queues->requests[user->cursor]->stage != FS_WAITING || !queue->queued[user->cursor]))
        user->cursor++;
    user->next = user->cursor < user->line->end ? queues->requests[user->cursor] : NULL;
    for (node *child = user; child->parent; child = child->parent) {
        if (child->next)
            rank(queue->pool, child);
        heap_update(child);
        child->parent->next = child->parent->heap_size ? child->parent->heap[0]->next : NULL;
    }
}

static node *add_child(fs_arena *arena, node *parent)
{
    node *child = parent ? FS_NEW(arena, node, 1) : NULL;
    if (child) {
        child->parent = parent;
        child->slot = NOT_IN_HEAP;
        parent->child_count++;
    }
    return child;
}

static node *group_node(fs_arena *arena, pool_queue *queue, fs_group_usage *usage)
{
    if (!usage || usage->rank)
        return usage ? usage->rank : &queue->root;
    node *group = add_child(arena, group_node(arena, queue, usage->parent));
    if (group) {
        group->usage = usage;
        group->next_group = queue->root.next_group;
        queue->root.next_group = usage->rank = group;
    }
    return group;
}

static bool add_line(fs_queues *queues, pool_queue *queue, const user_line *line)
{
    const fs_group_user *owner = queues->requests[line->first]->owner;
    if (!fs_group_user_open(queue->pool, owner))
        return false;
    bool any = false;
    for (size_t i = line->first; i < line->end; i++) {
        queue->queued[i] = !fs_admit_pool(queue->pool, queues->requests[i], FS_EVER).cause;
        any |= queue->queued[i];
    }
    if (!any)
        return true;
    node *group = group_node(queues->arena, queue, queue->pool->usages[owner->group]);
    node *user = queue->users[line - queues->lines] = add_child(queues->arena, group);
    if (user)
        user->line = line;
    return user != NULL;
}

static bool add_queue(fs_queues *queues, fs_pool *pool)
{
    pool_queue *queue = &queues->pools[pool->index];
    queue->pool = pool;
    queue->users = FS_NEW(queues->arena, node *, queues->line_count);
    queue->queued = FS_NEW(queues->arena, bool, queues->request_count);
    bool ok = queue->users && queue->queued;
    for (size_t i = 0; ok && i < queues->line_count; i++)
        ok = add_line(queues, queue, &queues->lines[i]);
    for (node *group = &queue->root; ok && group; group = group->next_group) {
        group->heap = FS_NEW(queues->arena, node *, group->child_count);
        ok = group->heap != NULL;
    }
    return ok;
}

static void add_lines(fs_queues *queues)
{
    fs_request_state **requests = queues->requests;
    qsort(requests, queues->request_count, sizeof *requests, compare_requests);
    for (size_t i = 0; i < queues->request_count; i++) {
        if (i == 0 || requests[i]->owner != requests[i - 1]->owner)
            queues->lines[queues->line_count++].first = i;
        queues->lines[queues->line_count - 1].end = i + 1;
        queues->line_of[i] = queues->line_count - 1;
        requests[i]->place = i;
    }
}

fs_queues *fs_queues_build(fs_cloud *cloud, fs_request_state **requests, size_t count,
                           fs_arena *arena)
{
    fs_queues *queues = FS_NEW(arena, fs_queues, 1);
    if (!queues)
        return NULL;
    *queues = (fs_queues){
        .cloud = cloud,
        .arena = arena,
        .request_count = count,
        .requests = requests,
        .line_of = FS_NEW(arena, size_t, count),
        .lines = FS_NEW(arena, user_line, count),
        .pools = FS_NEW(arena, pool_queue, cloud->policy->pool_count),
    };
    if (!queues->line_of || !queues->lines || !queues->pools)
        return NULL;
    add_lines(queues);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].own.count && !add_queue(queues, &cloud->pools[p]))
            return NULL;
    return queues;
}

void fs_queues_close(fs_queues *queues)
{
    for (size_t p = 0; p < queues->cloud->policy->pool_count; p++)
        for (node *group = queues->pools[p].root.next_group; group; group = group->next_group)
            group->usage->rank = NULL;
}

bool fs_queues_has(const fs_queues *queues, const fs_pool *pool, const fs_request_state *request)
{
    const pool_queue *queue = &queues->pools[pool->index];
    return queue->pool && queue->queued[request->place];
}

fs_request_state *fs_queues_best(const fs_queues *queues, const fs_pool *pool)
{
    return queues->pools[pool->index].root.next;
}

void fs_queues_pass_over(fs_queues *queues, const fs_pool *pool)
{
    const pool_queue *queue = &queues->pools[pool->index];
    node *user = queue->users[queues->line_of[queue->root.next->place]];
    user->cursor++;
    refresh(queues, queue, user);
}

void fs_queues_rewind(fs_queues *queues, const fs_pool *pool)
{
    const pool_queue *queue = &queues->pools[pool->index];
    for (size_t i = 0; queue->pool && i < queues->line_count; i++)
        if (queue->users[i]) {
            queue->users[i]->cursor = queues->lines[i].first;
            refresh(queues, queue, queue->users[i]);
        }
}

void fs_queues_remove(fs_queues *queues, const fs_request_state *request)
{
    for (size_t p = 0; p < queues->cloud->policy->pool_count; p++) {
        const pool_queue *queue = &queues->pools[p];
        node *user = queue->pool ? queue->users[queues->line_of[request->place]] : NULL;
        if (user && (queue->pool == request->pool || user->next == request))
            refresh(queues, queue, user);
    }
}

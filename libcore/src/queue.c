/* Each pool has a tree: the top-level groups, their children, and the users of each leaf group.
 * Every node knows its next job and keeps its children in a heap, so a start costs one sift per
 * level.
 *
 *   A user's next job is the one that has waited longest.
 *   Users are ranked by their dominant use, groups by their standing counting their next job.
 *   Ties go to the longer wait, then to the first id.
 */
#include "queue.h"

#include "names.h"
#include "standing.h"

#include <stdlib.h>
#include <string.h>

#define NOT_IN_HEAP SIZE_MAX

/* One user in one group. Their jobs are order[first] up to order[end]. */
typedef struct {
    size_t group;
    const char *user;
    size_t first, end;
} user_line;

typedef struct node {
    struct node *parent;
    size_t slot; /* in the parent's heap */
    fs_job *next;
    fs_ratio rank;

    /* A group, or the root. */
    const fs_account *account;
    struct node **heap;
    size_t heap_size, child_count;

    /* A user. */
    const user_line *line;
    size_t cursor;
    int64_t *used;
} node;

typedef struct {
    const fs_pool *pool;
    node root;
    node **groups; /* per group of the cloud */
    node **users;  /* per line */
    bool *queued;  /* per job */
} pool_queue;

struct fs_queues {
    fs_cloud *cloud;
    fs_job **order;  /* by group, user and wait */
    size_t *line_of; /* per job */
    size_t line_count;
    user_line *lines;
    pool_queue *pools; /* `pool` is NULL in those without hosts */
};

static int compare_waits(const fs_job *a, const fs_job *b)
{
    int order = FS_ORDER(b->request->waited, a->request->waited);
    return order ? order : FS_ORDER(a, b); /* the jobs are sorted by id */
}

static int compare_lines(const void *left, const void *right)
{
    const user_line *a = left;
    const user_line *b = right;
    return a->group != b->group ? FS_ORDER(a->group, b->group) : strcmp(a->user, b->user);
}

static user_line line_for(const fs_job *job)
{
    return (user_line){.group = job->group, .user = job->request->claim.user};
}

static int compare_jobs(const void *left, const void *right)
{
    const fs_job *a = *(fs_job *const *)left;
    const fs_job *b = *(fs_job *const *)right;
    user_line line_a = line_for(a);
    user_line line_b = line_for(b);
    int order = compare_lines(&line_a, &line_b);
    return order ? order : compare_waits(a, b);
}

static bool is_better(const node *a, const node *b)
{
    int order = fs_ratio_compare(&a->rank, &b->rank);
    return (order ? order : compare_waits(a->next, b->next)) < 0;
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

/* A node is in its parent's heap while it has a next job. */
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

/* Finds the user's next job, and re-ranks the user and everything above. */
static void refresh(const fs_queues *queues, const pool_queue *queue, node *user)
{
    user->next = NULL;
    for (; user->cursor < user->line->end; user->cursor++) {
        fs_job *job = queues->order[user->cursor];
        if (!job->pool && queue->queued[job - queues->cloud->jobs]) {
            user->next = job;
            break;
        }
    }
    user->rank = fs_dominant_use(queues->cloud, queue->pool, user->used);
    for (node *child = user; child->parent; child = child->parent) {
        node *group = child->parent;
        heap_update(child);
        group->next = group->heap_size ? group->heap[0]->next : NULL;
        if (group->next && group->account)
            group->rank =
                fs_standing(queues->cloud, queue->pool, group->account, group->next->request);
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

static node *group_node(fs_arena *arena, pool_queue *queue, const fs_account *account)
{
    if (!account)
        return &queue->root;
    node **group = &queue->groups[account->index];
    if (!*group) {
        *group = add_child(arena, group_node(arena, queue, account->parent));
        if (*group)
            (*group)->account = account;
    }
    return *group;
}

static bool add_line(fs_queues *queues, pool_queue *queue, fs_pool *pool, const user_line *line)
{
    fs_cloud *cloud = queues->cloud;
    const fs_account *account = fs_cloud_open_account(cloud, pool, line->group);
    if (!account)
        return false;
    bool any = false;
    for (size_t i = line->first; i < line->end; i++)
        if (!fs_admit_pool(pool, queues->order[i], FS_EVER).cause) {
            queue->queued[queues->order[i] - cloud->jobs] = true;
            any = true;
        }
    if (!any)
        return true;
    node *user = add_child(cloud->arena, group_node(cloud->arena, queue, account));
    if (!user)
        return false;
    user->line = line;
    user->cursor = line->first;
    user->used = FS_NEW(cloud->arena, int64_t, cloud->snapshot->class_count);
    queue->users[line - queues->lines] = user;
    return user->used != NULL;
}

static bool add_heap(fs_arena *arena, node *group)
{
    group->heap = FS_NEW(arena, node *, group->child_count);
    return group->heap != NULL;
}

static bool add_queue(fs_queues *queues, fs_pool *pool)
{
    fs_cloud *cloud = queues->cloud;
    pool_queue *queue = &queues->pools[pool->index];
    queue->pool = pool;
    queue->groups = FS_NEW(cloud->arena, node *, cloud->group_count);
    queue->users = FS_NEW(cloud->arena, node *, queues->line_count);
    queue->queued = FS_NEW(cloud->arena, bool, cloud->snapshot->request_count);
    bool ok = queue->groups && queue->users && queue->queued;
    for (size_t i = 0; ok && i < queues->line_count; i++)
        ok = add_line(queues, queue, pool, &queues->lines[i]);
    for (size_t i = 0; ok && i < cloud->group_count; i++)
        ok = !queue->groups[i] || add_heap(cloud->arena, queue->groups[i]);
    return ok && add_heap(cloud->arena, &queue->root);
}

static void add_lines(fs_queues *queues)
{
    fs_job *jobs = queues->cloud->jobs;
    size_t count = queues->cloud->snapshot->request_count;
    for (size_t i = 0; i < count; i++)
        queues->order[i] = &jobs[i];
    qsort(queues->order, count, sizeof(fs_job *), compare_jobs);
    for (size_t i = 0; i < count; i++) {
        user_line own = line_for(queues->order[i]);
        own.first = i;
        if (i == 0 || compare_lines(&own, &queues->lines[queues->line_count - 1]) != 0)
            queues->lines[queues->line_count++] = own;
        queues->lines[queues->line_count - 1].end = i + 1;
        queues->line_of[queues->order[i] - jobs] = queues->line_count - 1;
    }
}

static void count_server(const fs_queues *queues, const fs_server *server)
{
    bool up;
    const pool_queue *queue = &queues->pools[fs_cloud_locate(queues->cloud, server, &up)->index];
    user_line key = {.group = fs_cloud_group_of(queues->cloud, server->claim.project),
                     .user = server->claim.user};
    const user_line *found =
        bsearch(&key, queues->lines, queues->line_count, sizeof key, compare_lines);
    if (up && found && queue->pool && queue->users[found - queues->lines])
        fs_amounts_add(&server->claim.resources, 1, queue->users[found - queues->lines]->used);
}

fs_queues *fs_queues_build(fs_cloud *cloud)
{
    size_t jobs = cloud->snapshot->request_count;
    size_t pools = cloud->policy->pool_count;
    fs_queues *queues = FS_NEW(cloud->arena, fs_queues, 1);
    if (!queues)
        return NULL;
    *queues = (fs_queues){
        .cloud = cloud,
        .order = FS_NEW(cloud->arena, fs_job *, jobs),
        .line_of = FS_NEW(cloud->arena, size_t, jobs),
        .lines = FS_NEW(cloud->arena, user_line, jobs),
        .pools = FS_NEW(cloud->arena, pool_queue, pools),
    };
    if (!queues->order || !queues->line_of || !queues->lines || !queues->pools)
        return NULL;
    add_lines(queues);
    for (size_t p = 0; p < pools; p++)
        if (cloud->pools[p].own.count && !add_queue(queues, &cloud->pools[p]))
            return NULL;
    for (size_t i = 0; i < cloud->snapshot->server_count; i++)
        count_server(queues, &cloud->snapshot->servers[i]);
    for (const pool_queue *queue = queues->pools; queue < queues->pools + pools; queue++)
        for (size_t i = 0; queue->pool && i < queues->line_count; i++)
            if (queue->users[i])
                refresh(queues, queue, queue->users[i]);
    return queues;
}

bool fs_queues_has(const fs_queues *queues, const fs_pool *pool, const fs_job *job)
{
    const pool_queue *queue = &queues->pools[pool->index];
    return queue->pool && queue->queued[job - queues->cloud->jobs];
}

fs_job *fs_queues_best(const fs_queues *queues, const fs_pool *pool)
{
    return queues->pools[pool->index].root.next;
}

void fs_queues_pass_over(fs_queues *queues, const fs_pool *pool)
{
    const pool_queue *queue = &queues->pools[pool->index];
    node *user = queue->users[queues->line_of[queue->root.next - queues->cloud->jobs]];
    user->cursor++;
    refresh(queues, queue, user);
}

void fs_queues_started(fs_queues *queues, const fs_job *job)
{
    size_t own_line = queues->line_of[job - queues->cloud->jobs];
    for (size_t p = 0; p < queues->cloud->policy->pool_count; p++) {
        const pool_queue *queue = &queues->pools[p];
        node *user = queue->pool ? queue->users[own_line] : NULL;
        if (!user || (queue->pool != job->pool && user->next != job))
            continue;
        if (queue->pool == job->pool)
            fs_amounts_add(&job->request->claim.resources, job->request->count, user->used);
        refresh(queues, queue, user);
    }
}

/* Each pool has a tree: the top-level groups, their children, and the users of each leaf group.
 * Every node knows its next request and keeps its children in a heap, so a start costs one sift per
 * level.
 *
 *   A user's next request is the one that has waited longest.
 *   Users are ranked by their dominant use, less their deficits.
 *   A group whose next request is inside its guarantee comes first.
 *   Other groups are ranked by their standing, counting their next request and their reserved
 *   room, less their deficits.
 *   Ties go to the longer wait, then to the first id.
 *   A request that an operator has promoted comes before all that, and an exempt one before those.
 *
 * Two things keep a pass short on a full cloud. A top-level group none of whose requests could find
 * room is set aside, which changes no other group's turn. And in the long queue of a simulation or
 * a forecast, passing over a request passes over its whole line, which may bring its user's next
 * turn forward.
 */
#include "round/queue.h"

#include "base/prefetch.h"
#include "base/sorted.h"
#include "cloud/fair_share.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/spans.h"
#include "cloud/standing.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NOT_IN_HEAP UINT32_MAX
#define LONG_QUEUE 256
#define FEW_KINDS 64
#define FEW_STEPS 16
#define BATCH 16
#define FIRST_CHILDREN 5

/* A line's hope in a pool. */
enum { UNKNOWN, HOPELESS, QUEUED };

/* The last change to a user's requests. They are listed once for all pools, newest first, and each
 * pool reads as far as it has not. */
typedef struct fs_user_change {
    size_t number; /* from 1 */
    struct fs_user_change *older, *newer;
} user_change;

/* There is one for each user in each pool, so it is kept small. */
typedef struct fs_rank {
    struct fs_rank *parent; /* NULL for the root, and for a user who has not waited yet */
    fs_request_state *next;
    double since;      /* of the next request */
    uint32_t slot;     /* in the parent's heap */
    uint8_t urgency;   /* higher goes first, whatever the standing */
    bool is_set_aside; /* of a top-level group */
    bool has_passed;   /* of a user: over some of its requests */
    fs_ratio standing;
    union {
        struct {                      /* A user. */
            fs_request_state *cursor; /* the requests that were passed over are older than this */
            struct fs_rank *next_passed;
        };
        struct { /* A group, or the root. */
            fs_group_usage *usage;
            struct fs_rank **heap;
            const fs_kind_counts *kinds; /* of a top-level group */
            struct fs_rank *next_stale;
            uint32_t heap_size, heap_room, child_count;
            bool is_stale, has_new_use; /* since it was last ranked */
        };
    };
} node;

typedef struct {
    const fs_kind_set *kinds;
    node *group;
} aside;

typedef struct fs_pool_queue {
    node root;
    node *users; /* per user of a group */
    node *passed;
    node *first_stale, *last_stale; /* the groups that are to be ranked again */
    aside *set_aside;
    size_t aside_count;
    size_t changes_seen;
    fs_pass pass;
    uint32_t number; /* of the pass */
    bool passes_lines;
    fs_kind_set fitting;
    uint32_t fitting_kinds[FS_KIND_BITS];
    size_t version; /* of the pool when all those were last tried */
} pool_queue;

static bool is_better(const node *a, const node *b)
{
    if (a->urgency != b->urgency)
        return a->urgency > b->urgency;
    int order = fs_ratio_compare(&a->standing, &b->standing);
    if (!order && a->since != b->since)
        return a->since < b->since;
    return (order ? order : fs_compare_waits(a->next, b->next)) < 0;
}

static void heap_put(node *parent, size_t slot, node *child)
{
    parent->heap[slot] = child;
    child->slot = (uint32_t)slot;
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

/* A node is in its parent's heap while it has a next request, unless it is set aside. */
static void heap_update(node *child)
{
    node *parent = child->parent;
    size_t slot = child->slot;
    if (child->next && !child->is_set_aside) {
        heap_sift(parent, slot == NOT_IN_HEAP ? parent->heap_size++ : slot, child);
    } else if (slot != NOT_IN_HEAP) {
        node *last = parent->heap[--parent->heap_size];
        if (last != child)
            heap_sift(parent, slot, last);
        child->slot = NOT_IN_HEAP;
    }
}

static fs_request_state *next_below(const node *group)
{
    return group->heap_size ? group->heap[0]->next : NULL;
}

static void mark_stale(pool_queue *queue, node *group, bool has_new_use)
{
    group->has_new_use |= has_new_use;
    if (group->is_stale || !group->parent)
        return;
    group->is_stale = true;
    group->next_stale = NULL;
    *(queue->first_stale ? &queue->last_stale->next_stale : &queue->first_stale) = group;
    queue->last_stale = group;
}

/* Ranks a user, or a group if `usage` is not NULL. Its parent must follow if the parent's use or
 * next request has changed. */
static void rank(pool_queue *queue, const fs_pool *pool, node *it, const fs_group_usage *usage,
                 bool has_new_use)
{
    if (it->next) {
        const fs_request *request = it->next->facts;
        bool is_inside =
            usage && fs_is_inside(pool, usage, fs_request_resources(it->next), request->count);
        it->urgency = (uint8_t)(4 * it->next->is_exempt + 2 * request->promoted + is_inside);
        it->since = it->next->since;
        it->standing = usage ? fs_group_turn(pool, usage, it->next) : fs_user_turn(pool, it->next);
    }
    heap_update(it);
    if (has_new_use || next_below(it->parent) != it->parent->next)
        mark_stale(queue, it->parent, has_new_use);
}

/* Groups wait for all their users, so that each is ranked once however many of those have changed.
 */
static void rank_groups(pool_queue *queue, const fs_pool *pool)
{
    while (queue->first_stale) {
        node *group = queue->first_stale;
        bool has_new_use = group->has_new_use;
        queue->first_stale = group->next_stale;
        group->is_stale = group->has_new_use = false;
        group->next = next_below(group);
        rank(queue, pool, group, group->usage, has_new_use);
    }
}

bool fs_queues_has(fs_pool *pool, const fs_request_state *request)
{
    uint8_t *hope = &request->line->hopes[pool->index];
    if (*hope == UNKNOWN)
        *hope = pool->own.count && fs_admit_has_hope(pool, request) ? QUEUED : HOPELESS;
    return *hope != HOPELESS;
}

static bool is_open(const pool_queue *queue, fs_pool *pool, const fs_request_state *request)
{
    return request->is_queued &&
           (!queue->passes_lines || request->line->passes[pool->index] != queue->number) &&
           fs_queues_has(pool, request);
}

static fs_request_state *next_of(const pool_queue *queue, fs_pool *pool, const fs_user_lines *user,
                                 fs_request_state *next)
{
    for (int steps = 0; next && (steps < FEW_STEPS || !queue->passes_lines);
         steps++, next = next->younger)
        if (is_open(queue, pool, next))
            return next;
    fs_request_state *oldest = NULL;
    for (const fs_line *line = next ? user->lines : NULL; line; line = line->next)
        if (is_open(queue, pool, line->first) &&
            (!oldest || fs_compare_waits(line->first, oldest) < 0))
            oldest = line->first;
    return oldest;
}

/* Either may be NULL, for lack of memory. */
static bool add_child(fs_arena *arena, node *parent, node *child)
{
    if (!parent || !child)
        return false;
    if (parent->child_count == parent->heap_room) {
        node **larger = FS_NEW(arena, node *, 2 * parent->heap_room + FIRST_CHILDREN);
        if (!larger)
            return false;
        if (parent->heap_size)
            memcpy(larger, parent->heap, parent->heap_size * sizeof *larger);
        parent->heap = larger;
        parent->heap_room = 2 * parent->heap_room + FIRST_CHILDREN;
    }
    child->parent = parent;
    child->slot = NOT_IN_HEAP;
    parent->child_count++;
    return true;
}

static node *group_node(fs_arena *arena, pool_queue *queue, fs_group_usage *usage,
                        const fs_kind_counts *kinds)
{
    if (!usage || usage->rank)
        return usage ? usage->rank : &queue->root;
    node *parent = group_node(arena, queue, usage->parent, kinds);
    node *it = FS_NEW(arena, node, 1);
    if (!add_child(arena, parent, it))
        return NULL;
    it->usage = usage;
    it->kinds = kinds;
    return usage->rank = it;
}

static void refresh(fs_queues *queues, fs_pool *pool, size_t index, bool has_new_use)
{
    fs_cloud *cloud = pool->cloud;
    pool_queue *queue = &queues->pools[pool->index];
    const fs_user_lines *user = &queues->lines.all_users[index];
    fs_group_usage *usage = pool->usages[cloud->owners.all_group_users[index].group];
    node *it = &queue->users[index];
    if (it->parent ||
        (user->first &&
         add_child(cloud->arena, group_node(cloud->arena, queue, usage, user->top), it))) {
        const fs_request_state *before = it->next;
        it->cursor = it->next =
            next_of(queue, pool, user, it->has_passed ? it->cursor : user->first);
        if (has_new_use || it->next != before) {
            rank(queue, pool, it, NULL, has_new_use);
            cloud->effort++;
        }
        return;
    }
    while (usage && !usage->rank)
        usage = usage->parent;
    if (usage) {
        mark_stale(queue, usage->rank, true);
        cloud->effort++;
    }
}

/* Loads what refresh() reads of these users. Each step follows the pointers that the step before it
 * has loaded, for all the users at once. */
FS_PREFETCHER void prefetch_users(const fs_queues *queues, const fs_pool *pool, const size_t *users,
                                  size_t count)
{
    const node *nodes = queues->pools[pool->index].users;
    const fs_user_lines *lines = queues->lines.all_users;
    for (const size_t *u = users; u < users + count; u++) {
        fs_prefetch(&nodes[*u], sizeof(node));
        fs_prefetch(&pool->members[*u], sizeof(fs_member));
        fs_prefetch(lines[*u].first, offsetof(fs_request_state, number));
    }
    for (const size_t *u = users; u < users + count; u++) {
        fs_prefetch(nodes[*u].parent, sizeof(node));
        fs_prefetch(pool->members[*u].used, 1);
        const fs_request_state *first = lines[*u].first;
        fs_prefetch(pool->members[*u].share, offsetof(fs_share, idle));
        if (first) {
            fs_prefetch(&first->line->hopes, 1);
            fs_prefetch((const char *)(first->line + 1) + pool->index, 1);
            fs_prefetch(&first->facts->count, 1);
            fs_prefetch(&first->facts->promoted, 1);
        }
    }
    for (const size_t *u = users; u < users + count; u++) {
        const node *group = nodes[*u].parent;
        if (group)
            fs_prefetch(group->usage, sizeof(fs_group_usage));
        for (size_t i = 0; group && i < FS_MIN(group->heap_size, FIRST_CHILDREN); i++)
            fs_prefetch(group->heap[i], offsetof(node, cursor));
    }
}

/* Refreshes the users whose requests have changed since the pool last looked. */
static void read_changes(fs_queues *queues, fs_pool *pool)
{
    size_t *seen = &queues->pools[pool->index].changes_seen;
    for (const user_change *it = queues->last_change; it && it->number > *seen;) {
        size_t users[BATCH];
        size_t count = 0;
        for (; count < BATCH && it && it->number > *seen; it = it->older)
            users[count++] = (size_t)(it - queues->changes);
        prefetch_users(queues, pool, users, count);
        for (size_t i = 0; i < count; i++)
            refresh(queues, pool, users[i], false);
    }
    *seen = queues->changes_made;
}

static void catch_up(fs_queues *queues, fs_pool *pool)
{
    while (pool->changed_count) {
        size_t index = pool->changed_members[--pool->changed_count];
        fs_member *member = &pool->members[index];
        bool has_new_use = member->has_new_use;
        member->has_changed = member->has_new_use = false;
        refresh(queues, pool, index, has_new_use);
    }
    read_changes(queues, pool);
    rank_groups(&queues->pools[pool->index], pool);
}

/* False only if no ordinary request of the kind can start. */
static bool may_fit(fs_pool *pool, const fs_kind *kind)
{
    const fs_amounts *resources = kind->size->resources;
    const int64_t *taken = kind->has_guarantee ? pool->used : pool->committed[FS_UNLENT];
    for (const fs_amount *need = resources->items; need < resources->items + resources->count;
         need++)
        if (taken[need->class] + need->value * kind->count > pool->capacity[need->class])
            return false;
    int64_t term = kind->least_term < 0 ? pool->policy->shortest_term : kind->least_term;
    fs_run run = {term == FS_UNLIMITED
                      ? INFINITY
                      : pool->cloud->now + (double)term + pool->cloud->snapshot->shelve_takes,
                  .spec = &(fs_server_spec){.resources = *resources},
                  .is_preemptible = kind->is_preemptible};
    fs_candidates *candidates = fs_candidates_of(pool, kind->size);
    return candidates && fs_candidates_fit(candidates, &run, kind->count);
}

static void count_fitting(pool_queue *queue, unsigned bit)
{
    fs_kind_set one = (fs_kind_set)1 << bit;
    queue->fitting_kinds[bit] = queue->fitting & one ? queue->fitting_kinds[bit] + 1 : 1;
    queue->fitting |= one;
}

static void find_fitting(const fs_queues *queues, fs_pool *pool)
{
    pool_queue *queue = &queues->pools[pool->index];
    queue->fitting = queue->pass == FS_STARTABLE ? 0 : ~(fs_kind_set)0;
    if (queue->fitting)
        return;
    if (queues->lines.kindless)
        count_fitting(queue, FS_ANY_KIND);
    if (queues->lines.lending && pool->policy->has_lenders)
        count_fitting(queue, FS_LENDING);
    for (size_t i = 0; i < queues->lines.kind_count; i++) {
        fs_kind *kind = queues->lines.kinds[i];
        if (may_fit(pool, kind)) {
            kind->fits_in[pool->index] = queue->number;
            count_fitting(queue, kind->bit);
        }
    }
    for (const fs_reservation *it = NULL; (it = fs_reservation_next(pool, it));)
        if (it->request->is_queued && it->request->line->kind &&
            (fs_request_least_term(pool, it->request) || fs_hosts_fit(pool, it->request, FS_NOW)))
            count_fitting(queue, it->request->line->kind->bit);
    queue->version = pool->version;
    pool->cloud->effort += (int64_t)queues->lines.kind_count / 8;
}

static void try_again(pool_queue *queue, fs_pool *pool, fs_kind *kind)
{
    if (!kind || kind->fits_in[pool->index] != queue->number || may_fit(pool, kind))
        return;
    kind->fits_in[pool->index] = 0;
    if (!--queue->fitting_kinds[kind->bit])
        queue->fitting &= ~((fs_kind_set)1 << kind->bit);
}

bool fs_queues_may_fit(const fs_queues *queues, const fs_pool *pool,
                       const fs_request_state *request)
{
    const fs_kind *kind = request->line->kind;
    return !kind || request->reservation ||
           kind->fits_in[pool->index] == queues->pools[pool->index].number;
}

void fs_queues_note_refusal(fs_queues *queues, fs_pool *pool, const fs_request_state *request)
{
    try_again(&queues->pools[pool->index], pool, request->line->kind);
}

void fs_queues_rewind(fs_queues *queues, fs_pool *pool, fs_pass pass)
{
    pool_queue *queue = &queues->pools[pool->index];
    if (!pool->own.count)
        return;
    queue->pass = pass;
    queue->number++;
    queue->passes_lines = queues->lines.has_passes && queues->lines.request_count > LONG_QUEUE;
    for (; queue->passed; queue->passed = queue->passed->next_passed) {
        queue->passed->has_passed = false;
        fs_member_changed(pool, queues->lines.all_users[queue->passed - queue->users].owner, false);
    }
    for (size_t i = 0; pool->are_ranks_stale && i < queues->lines.user_count; i++)
        fs_member_changed(pool, queues->lines.users[i]->owner, true);
    pool->are_ranks_stale = false;
    find_fitting(queues, pool);
    for (size_t i = queue->fitting ? queue->aside_count : 0; i-- > 0;) {
        aside it = queue->set_aside[i];
        if (*it.kinds && !(*it.kinds & queue->fitting))
            continue;
        queue->set_aside[i] = queue->set_aside[--queue->aside_count];
        it.group->is_set_aside = false;
        heap_update(it.group);
    }
}

fs_request_state *fs_queues_best(fs_queues *queues, fs_pool *pool)
{
    pool_queue *queue = &queues->pools[pool->index];
    if (!pool->own.count || !queue->fitting)
        return NULL;
    catch_up(queues, pool);
    while (queue->root.heap_size && !(queue->root.heap[0]->kinds->kinds & queue->fitting)) {
        node *group = queue->root.heap[0];
        group->is_set_aside = true;
        queue->set_aside[queue->aside_count++] = (aside){&group->kinds->kinds, group};
        heap_update(group);
    }
    return pool->cloud->arena->failed ? NULL : next_below(&queue->root);
}

void fs_queues_pass_over(fs_queues *queues, fs_pool *pool)
{
    pool_queue *queue = &queues->pools[pool->index];
    const fs_request_state *request = next_below(&queue->root);
    node *user = &queue->users[request->owner->index];
    if (queue->passes_lines)
        request->line->passes[pool->index] = queue->number;
    if (!user->has_passed) {
        user->has_passed = true;
        user->next_passed = queue->passed;
        queue->passed = user;
    }
    user->cursor = request->younger;
    fs_member_changed(pool, request->owner, false);
    if (queue->pass != FS_STARTABLE)
        return;
    if (queues->lines.kind_count > FEW_KINDS)
        try_again(queue, pool, request->line->kind);
    else if (queue->version != pool->version)
        for (size_t i = 0; i < queues->lines.kind_count; i++)
            try_again(queue, pool, queues->lines.kinds[i]);
    queue->version = pool->version;
}

fs_queues *fs_queues_create(fs_cloud *cloud, bool are_quick)
{
    fs_queues *queues = FS_NEW(cloud->arena, fs_queues, 1);
    if (!queues)
        return NULL;
    queues->pools = FS_NEW(cloud->arena, pool_queue, cloud->policy->pool_count);
    queues->changes = FS_NEW(cloud->arena, user_change, cloud->owners.group_users.count);
    for (size_t p = 0; queues->pools && p < cloud->policy->pool_count; p++) {
        queues->pools[p].users = FS_NEW(
            cloud->arena, node, cloud->pools[p].own.count ? cloud->owners.group_users.count : 0);
        queues->pools[p].set_aside = FS_NEW(cloud->arena, aside, cloud->owners.group_count);
    }
    if (!fs_lines_init(&queues->lines, cloud))
        return NULL;
    queues->lines.has_passes = are_quick;
    return queues;
}

/* The first change opens the user's records. */
static bool note_change(fs_queues *queues, const fs_group_user *owner)
{
    fs_cloud *cloud = queues->lines.cloud;
    user_change *it = &queues->changes[owner->index];
    for (size_t p = 0; !it->number && p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].own.count && !fs_group_user_open(&cloud->pools[p], owner))
            return false;
    if (it->number)
        *(it->newer ? &it->newer->older : &queues->last_change) = it->older;
    if (it->older)
        it->older->newer = it->newer;
    *it = (user_change){++queues->changes_made, queues->last_change, NULL};
    if (it->older)
        it->older->newer = it;
    queues->last_change = it;
    return true;
}

static bool add(fs_queues *queues, fs_request_state *request)
{
    fs_cloud *cloud = queues->lines.cloud;
    return fs_lines_add(&queues->lines, request) &&
           (request->since <= cloud->now ||
            fs_heap_push(&queues->early, (fs_heap_entry){.key = request->since, .item = request},
                         cloud->arena));
}

bool fs_queues_add(fs_queues *queues, fs_request_state *request)
{
    return note_change(queues, request->owner) && add(queues, request);
}

typedef struct {
    double since; /* far earlier if it is promoted */
    fs_request_state *request;
} arrival;

static int compare_arrivals(const void *left, const void *right)
{
    const arrival *a = left;
    const arrival *b = right;
    return a->since != b->since ? FS_ORDER(a->since, b->since)
                                : fs_compare_waits(a->request, b->request);
}

/* Each user's requests are sorted apart, which is much quicker than sorting them all. */
bool fs_queues_add_all(fs_queues *queues, size_t count)
{
    fs_cloud *cloud = queues->lines.cloud;
    size_t users = cloud->owners.group_users.count;
    arrival *all = FS_NEW(cloud->arena, arrival, count);
    size_t *ends = FS_NEW(cloud->arena, size_t, users + 1);
    if (!all || !ends)
        return false;
    for (size_t i = 0; i < count; i++)
        ends[cloud->requests[i].owner->index + 1]++;
    for (size_t u = 1; u < users; u++)
        ends[u] += ends[u - 1];
    for (fs_request_state *it = cloud->requests; it < cloud->requests + count; it++)
        all[ends[it->owner->index]++] = (arrival){it->facts->promoted ? -INFINITY : it->since, it};
    for (size_t u = 0, first = 0; u < users; first = ends[u++]) {
        qsort(all + first, ends[u] - first, sizeof *all, compare_arrivals);
        if (first < ends[u] && !note_change(queues, all[first].request->owner))
            return false;
        for (size_t i = first; i < ends[u]; i++) {
            const fs_request_state *later = all[FS_MIN(i + FS_AHEAD, count - 1)].request;
            fs_prefetch(later, sizeof *later);
            fs_prefetch(&cloud->snapshot->requests[later - cloud->requests], sizeof(fs_request));
            if (!add(queues, all[i].request))
                return false;
        }
    }
    return true;
}

void fs_queues_remove(fs_queues *queues, fs_request_state *request)
{
    fs_lines_remove(&queues->lines, request);
    note_change(queues, request->owner);
}

double fs_queues_next_early(fs_queues *queues)
{
    for (; queues->early.count; fs_heap_take(&queues->early, 0)) {
        const fs_request_state *request = queues->early.entries[0].item;
        if (request->is_queued && request->since > queues->lines.cloud->now)
            return request->since;
    }
    return INFINITY;
}

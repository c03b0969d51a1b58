/* A request counts in one pool: the one that its user's oldest request prefers, or else the next
 * where it lacks only room. What a user asks beyond a whole pool goes on to the next. */
#include "round/demand.h"

#include "base/sorted.h"
#include "cloud/deficit.h"
#include "cloud/guarantee.h"
#include "round/reserved_room.h"

#include <math.h>

/* A round that has little to start costs about as much as counting so many users or lines. */
#define COUNTED_PER_ROUND 16
/* With no more than these, counting is too cheap to leave out. */
#define FEW_TO_COUNT 256

/* Guarantees that are not lent never come free, and empty hosts are no help against a limit. */
bool fs_lacks_only_room(fs_pool *pool, const fs_request_state *request)
{
    if (request->is_exempt || !fs_queues_has(pool, request))
        return false;
    fs_verdict verdict = fs_admit_totals(pool, request);
    const fs_amounts *resources = &request->facts->spec.resources;
    for (size_t i = 0; i < resources->count; i++) {
        size_t c = resources->items[i].class;
        int64_t more = fs_committed_growth(pool->usages[request->owner->group], NULL, FS_UNLENT, c,
                                           resources->items[i].value * request->facts->count);
        if (more > 0 && more + pool->committed[FS_UNLENT][c] - pool->used[c] > pool->capacity[c])
            return false;
    }
    return !verdict.cause || (fs_lacks_room(&verdict) && !verdict.need);
}

static size_t preferred_pool(const fs_cloud *cloud, const fs_request_state *request)
{
    if (request->reservation)
        return request->reservation->span.pool->index;
    fs_pool *best = NULL;
    for (fs_pool *pool = cloud->pools;
         cloud->policy->pool_count > 1 && pool < cloud->pools + cloud->policy->pool_count; pool++) {
        fs_usage_prefetch(pool, request->owner->group);
        if (pool->own.count && (!best || fs_prefers_pool(request, pool, best)) &&
            fs_queues_has(pool, request))
            best = pool;
    }
    return best ? best->index : 0;
}

/* How many of `count` such requests its own few hosts could take, beside its group's servers. */
static int64_t count_on_own_hosts(const fs_pool *pool, const fs_request_state *request,
                                  int64_t count)
{
    const fs_request *facts = request->facts;
    if (!facts->hosts || facts->hosts->count >= pool->own.count)
        return count;
    const fs_amounts *size = &facts->spec.resources;
    int64_t slots = 0;
    for (size_t i = 0; i < facts->hosts->count && slots < count * facts->count; i++) {
        const fs_host *host = &pool->cloud->hosts[facts->hosts->hosts[i]];
        int64_t here = host->pool == pool && host->facts->up ? FS_MAX_WAITING_SERVERS : 0;
        for (const fs_amount *need = size->items; here && need < size->items + size->count;
             need++) {
            int64_t room = host->capacity[need->class];
            for (const fs_run *run = host->runs; run; run = run->next)
                if (run->owner->group == request->owner->group)
                    room -= fs_amounts_get(&run->spec->resources, need->class);
            here = FS_MIN(here, FS_MAX(room, 0) / need->value);
        }
        slots += here;
    }
    return FS_MIN(count, slots / facts->count);
}

/* Counts up to `count` such requests in the pool, and returns how many. */
static int64_t ask(fs_pool *pool, const fs_request_state *request, int64_t count, bool is_last)
{
    if (!fs_lacks_only_room(pool, request) || !fs_could_reserve(pool, request, false))
        return 0;
    fs_share *user = fs_share_of_user(pool, request->owner);
    if (!user)
        return 0;
    const fs_amounts *resources = &request->facts->spec.resources;
    double size = fs_part_of(pool, resources, request->facts->count);
    for (size_t i = 0; !is_last && i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        int64_t left = FS_MAX(pool->capacity[need->class] - user->asked[need->class], 0);
        count = FS_MIN(count, (left + need->value * request->facts->count - 1) /
                                  (need->value * request->facts->count));
    }
    count = count_on_own_hosts(pool, request, count);
    bool is_next = user->next_size == 0 || request == request->line->user->first;
    for (fs_share *at = is_next ? user : NULL; at; at = at->parent)
        at->next_size = at == user ? size : FS_MAX(at->next_size, size);
    fs_share_ask(user, resources, count * request->facts->count);
    return count;
}

static void ask_from(const fs_cloud *cloud, size_t first, const fs_request_state *request,
                     int64_t count)
{
    size_t pools = cloud->policy->pool_count;
    for (size_t p = 0; p < pools && count; p++)
        count -= ask(&cloud->pools[(first + p) % pools], request, count, p + 1 == pools);
}

static size_t ask_for_user(const fs_cloud *cloud, const fs_user_lines *user)
{
    fs_lines_prefetch(user);
    size_t first = preferred_pool(cloud, user->first);
    const fs_line *oldest = user->first->line;
    size_t lines = 0;
    ask_from(cloud, first, user->first, (int64_t)oldest->count);
    for (const fs_line *line = user->lines; line; line = line->next, lines++)
        if (line != oldest)
            ask_from(cloud, first, line->first, (int64_t)line->count);
    return lines;
}

static void follow_deficits(fs_cloud *cloud)
{
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_deficits_follow(&cloud->pools[p]);
}

void fs_demand_count(const fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    fs_queues *queues = round->queues;
    size_t counted = 0;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        fs_shares_clear(&cloud->pools[p]);
    for (size_t i = 0; i < queues->lines.user_count; i++)
        counted += ask_for_user(cloud, queues->lines.users[i]);
    for (size_t i = 0; i < round->preempting_count; i++)
        ask(round->preempting[i]->pool, round->preempting[i], 1, true);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        counted += fs_shares_find(&cloud->pools[p]);
    follow_deficits(cloud);
    for (size_t i = 0; !round->is_first && i < queues->lines.user_count; i++)
        for (size_t p = 0; p < cloud->policy->pool_count; p++)
            fs_member_changed(&cloud->pools[p], queues->lines.users[i]->owner, true);
    cloud->effort += (int64_t)counted / COUNTED_PER_ROUND;
    queues->rounds_uncounted = 0;
    queues->rounds_to_skip = counted > FEW_TO_COUNT ? counted / COUNTED_PER_ROUND : 0;
}

void fs_demand_before_round(const fs_round *round)
{
    if (round->queues->rounds_uncounted++ >= round->queues->rounds_to_skip)
        fs_demand_count(round);
}

/* No round follows one that has emptied the queue, so that one must stop the deficits. */
void fs_demand_after_round(const fs_round *round)
{
    if (!round->queues->lines.request_count && round->queues->rounds_uncounted)
        fs_demand_count(round);
    else if (!round->queues->rounds_uncounted && round->started)
        follow_deficits(round->cloud);
}

static void add_waiting(const fs_pool *pool, const fs_group_user *owner, size_t count)
{
    fs_usage_prefetch(pool, owner->group);
    for (fs_group_usage *at = count ? pool->usages[owner->group] : NULL; at; at = at->parent)
        at->waiting += count;
}

static size_t count_waiting(fs_pool *pool, const fs_user_lines *user)
{
    size_t count = 0;
    for (const fs_line *line = user->lines; line; line = line->next)
        count += fs_queues_has(pool, line->first) ? line->count : 0;
    return count;
}

void fs_demand_count_waiting(const fs_round *round)
{
    fs_cloud *cloud = round->cloud;
    const fs_lines *lines = &round->queues->lines;
    const fs_pool *end = cloud->pools + cloud->policy->pool_count;
    for (fs_pool *pool = cloud->pools; pool < end; pool++)
        for (size_t g = 0; g < cloud->owners.group_count; g++)
            if (pool->usages[g])
                pool->usages[g]->waiting = 0;
    for (size_t i = 0; i < lines->user_count; i++)
        for (fs_pool *pool = cloud->pools; pool < end; pool++)
            add_waiting(pool, lines->users[i]->owner, count_waiting(pool, lines->users[i]));
    for (size_t i = 0; i < round->preempting_count; i++)
        for (fs_pool *pool = cloud->pools; pool < end; pool++)
            add_waiting(pool, round->preempting[i]->owner,
                        fs_queues_has(pool, round->preempting[i]));
}

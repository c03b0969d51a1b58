/* Guarantees are promised from the leaves up and then shared out from the top down.
 *
 *   promised    what the policy states; else, for VCPU and MEMORY_MB, the same fraction of the pool
 *               as the other of the two; else the sum of the children's.
 *   guarantee   that, shrunk by priority and then in proportion to fit what the parent has.
 *   committed   what is committed below the group, or the stated guarantee if that is more and is
 *               not lent.
 */
#include "cloud/guarantee.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PROMISE ((fs_wide)1 << 62)
#define UNSTATED (-1)

static const fs_quantity *find_partner(const fs_quantities *named, const char *class)
{
    if (!strcmp(class, "VCPU"))
        return FS_FIND(named->items, named->count, "MEMORY_MB");
    return strcmp(class, "MEMORY_MB") ? NULL : FS_FIND(named->items, named->count, "VCPU");
}

static fs_wide stated_amount(const fs_pool *pool, const fs_group_usage *usage, size_t class)
{
    const fs_quantities *named = &usage->terms->guarantee;
    if (!named->count || (!usage->has_access && !strcmp(usage->terms->name, "*")))
        return UNSTATED;
    const fs_quantity *own = fs_quantities_get(named, class);
    if (own)
        return fs_quantity_floor(own, pool->capacity[class]);
    const fs_quantity *partner = find_partner(named, pool->cloud->snapshot->classes.names[class]);
    if (!partner)
        return UNSTATED;
    if (partner->percent)
        return fs_quantity_floor(partner, pool->capacity[class]);
    int64_t whole = pool->capacity[partner->class];
    return whole ? (fs_wide)partner->value * pool->capacity[class] / whole : 0;
}

static fs_wide promise(const fs_pool *pool, fs_group_usage *first, size_t class)
{
    fs_wide sum = 0;
    for (fs_group_usage *usage = first; usage; usage = usage->next_sibling) {
        fs_wide inherited = promise(pool, usage->first_child, class);
        fs_wide stated = stated_amount(pool, usage, class);
        fs_wide amount = stated == UNSTATED ? inherited : stated;
        usage->promised[class] = (int64_t)FS_MIN(amount, MAX_PROMISE);
        sum += usage->promised[class];
    }
    return sum;
}

static int64_t committed_with(const fs_group_usage *usage, fs_view view, size_t class, int64_t more)
{
    bool keeps = !usage->terms->lend || (usage->reclaiming && view == FS_WITH_RECLAIMS);
    return FS_MAX(usage->committed_below[view][class] + more, keeps ? usage->stated[class] : 0);
}

int64_t fs_committed_growth(const fs_group_usage *leaf, fs_view view, size_t class, int64_t more)
{
    for (const fs_group_usage *usage = leaf; usage; usage = usage->parent)
        more = committed_with(usage, view, class, more) - committed_with(usage, view, class, 0);
    return more;
}

static void commit(fs_pool *pool, fs_group_usage *usage, fs_view view, size_t class, int64_t more)
{
    for (; usage && more; usage = usage->parent) {
        int64_t before = committed_with(usage, view, class, 0);
        usage->committed_below[view][class] += more;
        more = committed_with(usage, view, class, 0) - before;
    }
    pool->committed[view][class] += more;
}

void fs_committed_add(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t more)
{
    for (fs_view view = 0; view < FS_VIEWS; view++)
        commit(pool, usage, view, class, more);
}

bool fs_committed_allows(const fs_pool *pool, const fs_group_usage *leaf, size_t class,
                         int64_t more)
{
    for (fs_view view = 0; view < FS_VIEWS; view++) {
        int64_t committed = pool->committed[view][class];
        int64_t growth =
            committed > pool->used[class] ? fs_committed_growth(leaf, view, class, more) : 0;
        if (growth > 0 && committed + growth > pool->capacity[class])
            return false;
    }
    return true;
}

void fs_guarantee_restore(const fs_pool *pool, fs_group_usage *usage, size_t class,
                          int64_t promised, int64_t guarantee)
{
    usage->promised[class] = promised;
    usage->guarantee[class] = guarantee;
    usage->stated[class] = stated_amount(pool, usage, class) == UNSTATED ? 0 : guarantee;
}

static int by_priority(const void *left, const void *right)
{
    return FS_ORDER((*(fs_group_usage *const *)right)->terms->priority,
                    (*(fs_group_usage *const *)left)->terms->priority);
}

/* Divides `available` among siblings. `scratch` has room for them and all their descendants. */
static void share_out(fs_pool *pool, fs_group_usage *first, size_t class, fs_wide available,
                      fs_group_usage **scratch)
{
    size_t count = 0;
    for (fs_group_usage *usage = first; usage; usage = usage->next_sibling)
        if (usage->promised[class] || usage->first_child)
            scratch[count++] = usage;
    qsort(scratch, count, sizeof *scratch, by_priority);
    for (size_t next = 0, end = 0; next < count;) {
        fs_wide wanted = 0;
        for (; end < count && !by_priority(&scratch[next], &scratch[end]); end++)
            wanted += scratch[end]->promised[class];
        for (; next < end; next++) {
            fs_group_usage *usage = scratch[next];
            int64_t promised = usage->promised[class];
            int64_t got = wanted > available ? (int64_t)(promised * available / wanted) : promised;
            fs_guarantee_restore(pool, usage, class, promised, got);
            fs_committed_add(pool, usage->parent, class,
                             committed_with(usage, FS_UNLENT, class, 0));
            share_out(pool, usage->first_child, class, got, scratch + count);
        }
        available -= FS_MIN(wanted, available);
    }
}

bool fs_guarantees_set(fs_pool *pool)
{
    if (!pool->policy->has_guarantees)
        return true;
    const fs_cloud *cloud = pool->cloud;
    for (size_t g = 0; g < cloud->owners.group_count; g++)
        if (fs_policy_terms(pool->policy, fs_owners_group(&cloud->owners, g))->guarantee.count &&
            !fs_group_usage_open(pool, g))
            return false;
    fs_group_usage **scratch = FS_NEW(cloud->arena, fs_group_usage *, cloud->owners.group_count);
    for (size_t c = 0; scratch && c < cloud->classes; c++) {
        promise(pool, pool->first_usage, c);
        share_out(pool, pool->first_usage, c, pool->capacity[c], scratch);
    }
    return scratch != NULL;
}

bool fs_is_inside(const fs_pool *pool, const fs_group_usage *usage, const fs_amounts *resources,
                  int64_t count)
{
    bool uses_one = false;
    for (size_t c = 0; pool->policy->has_guarantees && c < pool->cloud->classes; c++) {
        if (!usage->promised[c])
            continue;
        int64_t asked = fs_amounts_get(resources, c) * count;
        if (usage->used[c] + asked > usage->guarantee[c])
            return false;
        uses_one |= asked > 0;
    }
    return uses_one;
}

bool fs_is_covered(const fs_pool *pool, const fs_request_state *request, const fs_group_usage *top)
{
    const fs_request *facts = request->facts;
    for (const fs_group_usage *at = pool->usages[request->owner->group]; at != top; at = at->parent)
        if (fs_is_inside(pool, at, &facts->spec.resources, facts->count))
            return true;
    return false;
}

static void set_reclaiming(fs_pool *pool, fs_group_usage *usage, bool reclaiming)
{
    bool was = usage->reclaiming;
    for (size_t c = 0; was != reclaiming && c < pool->cloud->classes; c++) {
        usage->reclaiming = was;
        int64_t before = committed_with(usage, FS_WITH_RECLAIMS, c, 0);
        usage->reclaiming = reclaiming;
        commit(pool, usage->parent, FS_WITH_RECLAIMS, c,
               committed_with(usage, FS_WITH_RECLAIMS, c, 0) - before);
    }
}

bool fs_lenders_reclaim(fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    bool any = false;
    for (fs_group_usage *at = pool->usages[request->owner->group]; at; at = at->parent)
        if (at->terms->lend && !at->reclaiming &&
            fs_is_inside(pool, at, &facts->spec.resources, facts->count)) {
            set_reclaiming(pool, at, true);
            any = true;
        }
    return any;
}

void fs_lenders_resume(fs_pool *pool)
{
    for (size_t g = 0; pool->policy->has_guarantees && g < pool->cloud->owners.group_count; g++)
        if (pool->usages[g])
            set_reclaiming(pool, pool->usages[g], false);
}

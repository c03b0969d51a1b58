/* A group commits what is committed below it, or its stated guarantee if that is more and is not
 * lent. A leaf's use is committed below it. Capacity and limits both bound committed room. */
#include "cloud/guarantee.h"

#include "base/sorted.h"

int64_t fs_committed_with(const fs_group_usage *usage, fs_view view, size_t class, int64_t more)
{
    bool keeps = !usage->settings->lend || (usage->reclaiming && view == FS_WITH_RECLAIMS);
    return FS_MAX(usage->committed_below[view][class] + more, keeps ? usage->stated[class] : 0);
}

int64_t fs_committed_growth(const fs_group_usage *leaf, const fs_group_usage *top, fs_view view,
                            size_t class, int64_t more)
{
    for (const fs_group_usage *usage = leaf; usage != top; usage = usage->parent)
        more =
            fs_committed_with(usage, view, class, more) - fs_committed_with(usage, view, class, 0);
    return more;
}

static void commit(fs_pool *pool, fs_group_usage *usage, fs_view view, size_t class, int64_t more)
{
    for (; usage && more; usage = usage->parent) {
        int64_t before = fs_committed_with(usage, view, class, 0);
        usage->committed_below[view][class] += more;
        more = fs_committed_with(usage, view, class, 0) - before;
    }
    pool->committed[view][class] += more;
    pool->version++;
}

void fs_committed_add(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t more)
{
    for (fs_view view = 0; view < FS_VIEWS; view++)
        commit(pool, usage, view, class, more);
}

void fs_committed_restate(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t stated)
{
    int64_t was = usage->stated[class];
    for (fs_view view = 0; view < FS_VIEWS; view++) {
        usage->stated[class] = was;
        int64_t before = fs_committed_with(usage, view, class, 0);
        usage->stated[class] = stated;
        commit(pool, usage->parent, view, class, fs_committed_with(usage, view, class, 0) - before);
    }
}

bool fs_committed_allows(const fs_pool *pool, const fs_group_usage *leaf, const fs_group_usage *top,
                         size_t class, int64_t more)
{
    int64_t used = top ? top->used[class] : pool->used[class];
    /* Servers on hosts that are down count towards a limit too. */
    int64_t most =
        top ? top->limit[class] - (top->charged[class] - used)
            : pool->capacity[class] + (leaf->group->is_exempt ? pool->headroom[class] : 0);
    for (fs_view view = pool->first_view; view < FS_VIEWS; view++) {
        int64_t committed = top ? top->committed_below[view][class] : pool->committed[view][class];
        int64_t growth = committed > used ? fs_committed_growth(leaf, top, view, class, more) : 0;
        if (growth > 0 && committed + growth > most)
            return false;
    }
    return true;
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

void fs_lender_set_reclaiming(fs_pool *pool, fs_group_usage *usage, bool reclaiming)
{
    bool was = usage->reclaiming;
    pool->reclaimers = pool->reclaimers + reclaiming - was;
    for (size_t c = 0; was != reclaiming && c < pool->cloud->classes; c++) {
        usage->reclaiming = was;
        int64_t before = fs_committed_with(usage, FS_WITH_RECLAIMS, c, 0);
        usage->reclaiming = reclaiming;
        commit(pool, usage->parent, FS_WITH_RECLAIMS, c,
               fs_committed_with(usage, FS_WITH_RECLAIMS, c, 0) - before);
    }
}

bool fs_lenders_reclaim(fs_pool *pool, const fs_request_state *request)
{
    const fs_request *facts = request->facts;
    bool any = false;
    for (fs_group_usage *at = pool->usages[request->owner->group]; at; at = at->parent)
        if (at->settings->lend && !at->reclaiming &&
            fs_is_inside(pool, at, &facts->spec.resources, facts->count)) {
            fs_lender_set_reclaiming(pool, at, true);
            any = true;
        }
    return any;
}

void fs_lenders_resume(fs_pool *pool)
{
    for (size_t g = 0; pool->reclaimers && g < pool->cloud->owners.group_count; g++)
        if (pool->usages[g])
            fs_lender_set_reclaiming(pool, pool->usages[g], false);
}

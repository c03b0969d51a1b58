/* Guarantees are promised from the leaves up and then shared out from the top down.
 *
 *   promised    what the policy states; else, for VCPU and MEMORY_MB, the same fraction of the pool
 *               as the other of the two; else the sum of what the children want. A guarantee that
 *               no project can use in the pool counts as not stated.
 *   wanted      that, up to the group's limit.
 *   guarantee   that, shrunk by priority and then in proportion to fit what the parent has.
 */
#include "cloud/guarantee_sizes.h"

#include "base/sorted.h"
#include "cloud/group_usage.h"
#include "cloud/guarantee.h"
#include "cloud/standing.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PROMISE ((fs_wide)1 << 62)

static const fs_quantity *find_partner(const fs_quantities *named, const char *class)
{
    if (!strcmp(class, "VCPU"))
        return FS_FIND(named->items, named->count, "MEMORY_MB");
    return strcmp(class, "MEMORY_MB") ? NULL : FS_FIND(named->items, named->count, "VCPU");
}

fs_wide fs_guarantee_stated(const fs_pool *pool, const fs_group_settings *settings, size_t class)
{
    const fs_quantities *named = &settings->guarantee;
    const fs_quantity *own = fs_quantities_get(named, class);
    if (own)
        return fs_quantity_floor(own, pool->capacity[class]);
    const fs_quantity *partner = find_partner(named, pool->cloud->snapshot->classes.names[class]);
    if (!partner)
        return FS_UNSTATED;
    if (partner->percent)
        return fs_quantity_floor(partner, pool->capacity[class]);
    int64_t whole = pool->capacity[partner->class];
    return whole ? (fs_wide)partner->value * pool->capacity[class] / whole : 0;
}

static bool is_at_or_below(const fs_group *group, const fs_group *top)
{
    while (group && group != top)
        group = group->parent;
    return group != NULL;
}

static bool can_enter(const fs_pool *pool, const fs_group *group)
{
    const fs_policy *policy = pool->cloud->policy;
    const fs_names *access = &pool->policy->access;
    for (size_t i = 0; i < access->count; i++) {
        const fs_group *listed = FS_FIND(policy->groups, policy->group_count, access->items[i]);
        if (is_at_or_below(listed, group) || is_at_or_below(group, listed))
            return true;
    }
    return !access->given;
}

static bool is_limited_to_zero(const fs_pool *pool, const fs_group *group, const char *class)
{
    for (; group; group = group->parent) {
        const fs_quantities *limits = &fs_policy_settings(pool->policy, group)->limit;
        const fs_quantity *limit = FS_FIND(limits->items, limits->count, class);
        if (limit && !limit->value)
            return true;
    }
    return false;
}

static bool guarantees(const fs_group_settings *settings, const char *class)
{
    const fs_quantity *named = FS_FIND(settings->guarantee.items, settings->guarantee.count, class);
    return named && named->value;
}

/* Servers with pinned cores need no VCPU, and bare metal needs neither cores nor memory. */
static bool is_under_zero_limit(const fs_pool *pool, const fs_group *group,
                                const fs_group_settings *settings)
{
    if (!guarantees(settings, "VCPU") && !guarantees(settings, "MEMORY_MB"))
        return false;
    if (is_limited_to_zero(pool, group, "MEMORY_MB"))
        return true;
    if (!is_limited_to_zero(pool, group, "VCPU"))
        return false;
    size_t pinned = fs_class_find(&pool->cloud->snapshot->classes, "PCPU");
    return pinned == pool->cloud->classes || !pool->capacity[pinned] ||
           is_limited_to_zero(pool, group, "PCPU") ||
           (guarantees(settings, "VCPU") && !guarantees(settings, "PCPU"));
}

fs_usability fs_guarantee_usability(const fs_pool *pool, const fs_group *group,
                                    const fs_group_settings *settings)
{
    if (!can_enter(pool, group))
        return FS_WITHOUT_ACCESS;
    if (!group->is_inhabited)
        return FS_WITHOUT_PROJECTS;
    return is_under_zero_limit(pool, group, settings) ? FS_UNDER_ZERO_LIMIT : FS_USABLE;
}

static fs_wide usable_amount(const fs_pool *pool, const fs_group_usage *usage, size_t class)
{
    const fs_cloud *cloud = pool->cloud;
    bool exists = usage->index < cloud->policy->group_count || cloud->presence[usage->index];
    return usage->settings->guarantee.count && exists &&
                   fs_guarantee_usability(pool, usage->group, usage->settings) == FS_USABLE
               ? fs_guarantee_stated(pool, usage->settings, class)
               : FS_UNSTATED;
}

static int64_t wanted(const fs_group_usage *usage, size_t class)
{
    return FS_MIN(usage->promised[class], usage->limit[class]);
}

/* Sets the promises of the group and of all below it. */
static void promise(const fs_pool *pool, fs_group_usage *usage, size_t class)
{
    fs_wide inherited = 0;
    for (fs_group_usage *child = usage->first_child; child; child = child->next_sibling) {
        promise(pool, child, class);
        inherited += wanted(child, class);
    }
    fs_wide stated = usable_amount(pool, usage, class);
    fs_wide amount = stated == FS_UNSTATED ? inherited : stated;
    usage->promised[class] = (int64_t)FS_MIN(amount, MAX_PROMISE);
}

void fs_guarantee_restore(const fs_pool *pool, fs_group_usage *usage, size_t class,
                          int64_t promised, int64_t guarantee)
{
    usage->promised[class] = promised;
    usage->guarantee[class] = guarantee;
    usage->stated[class] = usable_amount(pool, usage, class) == FS_UNSTATED ? 0 : guarantee;
}

static void grant(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t guarantee)
{
    usage->guarantee[class] = guarantee;
    fs_committed_restate(pool, usage, class,
                         usable_amount(pool, usage, class) == FS_UNSTATED ? 0 : guarantee);
}

static int by_priority(const void *left, const void *right)
{
    return FS_ORDER((*(fs_group_usage *const *)right)->settings->priority,
                    (*(fs_group_usage *const *)left)->settings->priority);
}

/* Divides `available` among siblings. `scratch` has room for them and all their descendants. */
static void share_out(fs_pool *pool, fs_group_usage *first, size_t class, fs_wide available,
                      fs_group_usage **scratch)
{
    size_t count = 0;
    for (fs_group_usage *usage = first; usage; usage = usage->next_sibling)
        if (usage->promised[class] || usage->guarantee[class] || usage->first_child)
            scratch[count++] = usage;
    qsort(scratch, count, sizeof *scratch, by_priority);
    for (size_t next = 0, end = 0; next < count;) {
        fs_wide sum = 0;
        for (; end < count && !by_priority(&scratch[next], &scratch[end]); end++)
            sum += wanted(scratch[end], class);
        for (; next < end; next++) {
            fs_group_usage *usage = scratch[next];
            int64_t own = wanted(usage, class);
            int64_t got = sum > available ? (int64_t)(own * available / sum) : own;
            grant(pool, usage, class, got);
            share_out(pool, usage->first_child, class, got, scratch + count);
        }
        available -= FS_MIN(sum, available);
    }
}

bool fs_guarantees_set(fs_pool *pool)
{
    if (!pool->policy->has_guarantees)
        return true;
    const fs_cloud *cloud = pool->cloud;
    for (size_t g = 0; g < cloud->owners.group_count; g++)
        if (fs_policy_settings(pool->policy, fs_owners_group(&cloud->owners, g))->guarantee.count &&
            !fs_group_usage_open(pool, g))
            return false;
    pool->wanted = FS_NEW(cloud->arena, fs_wide, cloud->classes);
    pool->siblings = FS_NEW(cloud->arena, fs_group_usage *, cloud->owners.group_count);
    if (!pool->wanted || !pool->siblings)
        return false;
    for (size_t c = 0; c < cloud->classes; c++) {
        for (fs_group_usage *usage = pool->first_usage; usage; usage = usage->next_sibling) {
            promise(pool, usage, c);
            pool->wanted[c] += wanted(usage, c);
        }
        share_out(pool, pool->first_usage, c, pool->capacity[c], pool->siblings);
    }
    return true;
}

/* While all guarantees fit, no other one changes. */
void fs_guarantees_follow(fs_pool *pool, size_t group)
{
    fs_group_usage *usage = pool->usages[group];
    for (size_t c = 0; usage && usage->settings->guarantee.count && c < pool->cloud->classes; c++) {
        fs_wide before = pool->wanted[c];
        pool->wanted[c] -= wanted(usage, c);
        promise(pool, usage, c);
        pool->wanted[c] += wanted(usage, c);
        if (FS_MAX(before, pool->wanted[c]) <= pool->capacity[c])
            grant(pool, usage, c, wanted(usage, c));
        else
            share_out(pool, pool->first_usage, c, pool->capacity[c], pool->siblings);
        if (FS_MAX(before, pool->wanted[c]) > pool->capacity[c])
            fs_standings_changed(pool);
        usage->has_standing = false;
    }
}

#include "cloud/group_usage.h"

static void set_limits(const fs_pool *pool, fs_group_usage *usage)
{
    for (size_t c = 0; c < pool->cloud->classes; c++) {
        const fs_quantity *limit = fs_quantities_get(&usage->settings->limit, c);
        usage->limit[c] = limit ? fs_quantity_ceil(limit, pool->capacity[c]) : FS_UNLIMITED;
        usage->absolute_limit[c] = limit && !limit->percent ? limit->value : FS_UNLIMITED;
    }
}

static fs_group_usage *new_usage(const fs_cloud *cloud, size_t group)
{
    size_t classes = cloud->classes;
    fs_group_usage *usage = FS_NEW(cloud->arena, fs_group_usage, 1);
    int64_t *amounts = fs_cloud_new_amounts(cloud, 11);
    fs_wide *average = FS_NEW(cloud->arena, fs_wide, classes);
    if (!usage || !amounts || !average)
        return NULL;
    *usage = (fs_group_usage){
        .group = fs_owners_group(&cloud->owners, group),
        .index = group,
        .used = amounts,
        .charged = amounts + classes,
        .limit = amounts + 2 * classes,
        .absolute_limit = amounts + 3 * classes,
        .promised = amounts + 4 * classes,
        .guarantee = amounts + 5 * classes,
        .stated = amounts + 6 * classes,
        .committed_below = {amounts + 7 * classes, amounts + 8 * classes},
        .booked = amounts + 9 * classes,
        .self_booked = amounts + 10 * classes,
        .average = average,
    };
    return usage;
}

fs_group_usage *fs_group_usage_open(fs_pool *pool, size_t group)
{
    if (pool->usages[group])
        return pool->usages[group];
    const fs_policy *policy = pool->cloud->policy;
    fs_group_usage *usage = new_usage(pool->cloud, group);
    if (!usage)
        return NULL;
    if (usage->group->parent) {
        usage->parent = fs_group_usage_open(pool, (size_t)(usage->group->parent - policy->groups));
        if (!usage->parent)
            return NULL;
    }
    fs_group_usage **first = usage->parent ? &usage->parent->first_child : &pool->first_usage;
    usage->next_sibling = *first;
    *first = usage;
    usage->settings = fs_policy_settings(pool->policy, usage->group);
    usage->shares = fs_shares_at(usage->settings, pool->cloud->epoch + pool->cloud->now);
    usage->time_limit = fs_time_limit_of(pool->policy, usage->group);
    usage->has_access =
        !pool->policy->access.given || (usage->parent && usage->parent->has_access) ||
        (group < policy->group_count && fs_names_has(&pool->policy->access, usage->group->name));
    set_limits(pool, usage);
    pool->usages[group] = usage;
    return usage;
}

/* The user's record in the nearest group from `usage` up that has a user_limit, or NULL. */
static fs_user_usage *open_user_usage(const fs_cloud *cloud, fs_group_usage *usage,
                                      fs_credit_balance *user)
{
    while (usage && !usage->settings->user_limit.count)
        usage = usage->parent;
    fs_user_usage *found = usage ? fs_user_usage_find(usage, user) : NULL;
    if (found || !usage)
        return found;
    fs_user_usage *it = FS_NEW(cloud->arena, fs_user_usage, 1);
    int64_t *charged = fs_cloud_new_amounts(cloud, 1);
    if (!it || !charged)
        return NULL;
    fs_user_usage *above = open_user_usage(cloud, usage->parent, user);
    *it = (fs_user_usage){usage, user, charged, NULL, above, user->user_usages, usage->user_usages};
    return user->user_usages = usage->user_usages = it;
}

fs_user_usage *fs_user_usage_find(const fs_group_usage *usage, const fs_credit_balance *user)
{
    fs_user_usage *it = user->user_usages;
    while (it && it->usage != usage)
        it = it->next_of_user;
    return it;
}

bool fs_group_user_open(fs_pool *pool, const fs_group_user *owner)
{
    fs_member *member = &pool->members[owner->index];
    if (member->used)
        return true;
    fs_group_usage *usage = fs_group_usage_open(pool, owner->group);
    if (usage && pool->policy->has_limits && *owner->user_balance->name)
        member->limited = open_user_usage(pool->cloud, usage, owner->user_balance);
    if (!pool->cloud->arena->failed)
        member->used = fs_cloud_new_amounts(pool->cloud, 1);
    return member->used != NULL;
}

bool fs_group_usage_is_below(const fs_group_usage *usage, size_t group)
{
    while (usage && usage->index != group)
        usage = usage->parent;
    return usage != NULL;
}

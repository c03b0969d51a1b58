/* Questions to a policy. */
#include "policy/policy.h"

#include "base/letter_case.h"
#include "base/ratio.h"
#include "base/sorted.h"

#include <math.h>
#include <string.h>

const char *fs_fold(const char *name, char folded[FS_FOLDED_SIZE])
{
    size_t length = 0;
    for (const char *c = name + strspn(name, " ");
         *c && length + FS_MAX_CHARACTER_BYTES < FS_FOLDED_SIZE;)
        length += fs_character_write(fs_next_folded(&c), folded + length);
    while (length && folded[length - 1] == ' ')
        length--;
    folded[length] = '\0';
    return folded;
}

const fs_link *fs_policy_find_aggregate(const fs_policy *policy, const char *aggregate)
{
    char name[FS_FOLDED_SIZE];
    const fs_link *link =
        FS_FIND(policy->aggregates, policy->aggregate_count, fs_fold(aggregate, name));
    while (link && link > policy->aggregates && !strcmp(link[-1].name, name))
        link--;
    return link;
}

const fs_group *fs_policy_find_group(const fs_policy *policy, const char *project)
{
    char name[FS_FOLDED_SIZE];
    const fs_link *link = FS_FIND(policy->projects, policy->project_count, fs_fold(project, name));
    if (link)
        return &policy->groups[link->owner];
    /* A project's own group is named by its id, and an empty group of that name declares it. */
    const fs_group *own = FS_FIND(policy->groups, policy->group_count, project);
    return own && !own->has_children && !own->has_projects ? own : NULL;
}

const char *fs_policy_group_of(const fs_policy *policy, const char *project)
{
    const fs_group *group = fs_policy_find_group(policy, project);
    return group ? group->name : NULL;
}

const fs_pool_policy *fs_policy_find_pool(const fs_policy *policy, const char *const *aggregates,
                                          size_t count, const fs_pool_policy **other_pool)
{
    size_t first = SIZE_MAX;
    size_t last = 0;
    const fs_link *end = policy->aggregates + policy->aggregate_count;
    for (size_t i = 0; i < count; i++) {
        const fs_link *found = fs_policy_find_aggregate(policy, aggregates[i]);
        for (const fs_link *link = found; link && link < end && !strcmp(link->name, found->name);
             link++) {
            first = link->owner < first ? link->owner : first;
            last = link->owner > last ? link->owner : last;
        }
    }
    if (other_pool)
        *other_pool = last > first ? &policy->pools[last] : NULL;
    if (first == SIZE_MAX)
        return FS_FIND(policy->pools, policy->pool_count, FS_DEFAULT_POOL);
    return &policy->pools[first];
}

const char *fs_policy_pool_of(const fs_policy *policy, const char *const *aggregates, size_t count)
{
    return fs_policy_find_pool(policy, aggregates, count, NULL)->name;
}

const fs_group_settings *fs_policy_settings(const fs_pool_policy *pool, const fs_group *group)
{
    static const fs_group_settings defaults = {.shares = FS_MILLION};
    const fs_group_settings *settings = FS_FIND(pool->settings, pool->term_count, group->name);
    if (!settings && !group->parent)
        settings = FS_FIND(pool->settings, pool->term_count, "*");
    return settings ? settings : &defaults;
}

const fs_credit_settings *fs_policy_user_credits(const fs_policy *policy, const char *user)
{
    const fs_credit_settings_table *all = &policy->user_credits;
    char name[FS_FOLDED_SIZE];
    const fs_credit_settings *own = FS_FIND(all->items, all->count, fs_fold(user, name));
    return own || !*user ? own : FS_FIND(all->items, all->count, "*");
}

const fs_credit_settings *fs_policy_group_credits(const fs_policy *policy, const fs_group *group)
{
    const fs_credit_settings_table *all = &policy->group_credits;
    bool is_declared = group == FS_FIND(policy->groups, policy->group_count, group->name);
    const fs_credit_settings *own =
        is_declared ? FS_FIND(all->items, all->count, group->name) : NULL;
    return own || group->parent ? own : FS_FIND(all->items, all->count, "*");
}

bool fs_policy_has_time_limits(const fs_policy *policy)
{
    return policy->has_time_limits;
}

const char *fs_policy_parent_of(const fs_policy *policy, const char *group)
{
    const fs_group *found = FS_FIND(policy->groups, policy->group_count, group);
    return found && found->parent ? found->parent->name : NULL;
}

/* The average closes half of its distance to the use in each half-life. The result does not depend
 * on how often it is taken, as long as it is taken whenever the use changes. */
double fs_policy_decay(const fs_policy *policy, const char *pool, double average, double use,
                       double seconds)
{
    const fs_pool_policy *found = FS_FIND(policy->pools, policy->pool_count, pool);
    if (!found || !found->half_life)
        return 0;
    double result = use + (average - use) * exp2(-fmax(seconds, 0) / (double)found->half_life);
    return result * FS_MILLION < 1 ? 0 : result;
}

fs_group *fs_policy_need_group(const fs_policy *policy, const fs_node *place, const char *name)
{
    fs_group *group = FS_FIND(policy->groups, policy->group_count, name);
    if (!group)
        fs_node_fail(place, "there is no group \"%s\" under groups", name);
    return group;
}

bool fs_policy_record(const fs_node *node, const char *known)
{
    return fs_node_record(node, known) && fs_node_described(node);
}

int64_t fs_shares_at(const fs_group_settings *settings, double time)
{
    const fs_boost *boost = &settings->boost;
    bool is_boosted = boost->shares && time >= (double)boost->from && time < (double)boost->until;
    return is_boosted ? boost->shares : settings->shares;
}

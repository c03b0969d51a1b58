#include "cloud/owners.h"

#include "base/sorted.h"

const fs_group *fs_owners_group(const fs_owners *owners, size_t group)
{
    size_t declared = owners->policy->group_count;
    return group < declared ? &owners->policy->groups[group]
                            : &owners->own_groups[group - declared];
}

static size_t add_group(fs_owners *owners)
{
    const fs_policy *policy = owners->policy;
    const fs_group *group = fs_owners_group(owners, owners->group_count);
    owners->group_balances[owners->group_count] = (fs_credit_balance){
        .name = group->name,
        .settings = policy->group_credits.count ? fs_policy_group_credits(policy, group) : NULL,
        .above = group->parent ? &owners->group_balances[group->parent - policy->groups] : NULL,
    };
    return owners->group_count++;
}

bool fs_owners_init(fs_owners *owners, const fs_policy *policy, size_t most, fs_arena *arena)
{
    *owners = (fs_owners){
        .policy = policy,
        .own_groups = FS_NEW(arena, fs_group, most),
        .group_balances = FS_NEW(arena, fs_credit_balance, policy->group_count + most),
        .project_groups = FS_NEW(arena, size_t, most),
        .user_balances = FS_NEW(arena, fs_credit_balance, most),
        .all_group_users = FS_NEW(arena, fs_group_user, most),
    };
    if (arena->failed || !fs_name_table_init(&owners->projects, most, arena) ||
        !fs_name_table_init(&owners->users, most, arena) ||
        !fs_name_table_init(&owners->group_users, most, arena))
        return false;
    while (owners->group_count < policy->group_count)
        add_group(owners);
    return true;
}

static size_t add_project(fs_owners *owners, const char *project)
{
    const fs_policy *policy = owners->policy;
    size_t number;
    if (fs_name_table_add(&owners->projects, 0, project, &number)) {
        const fs_group *declared = fs_policy_find_group(policy, project);
        if (!declared)
            owners->own_groups[owners->group_count - policy->group_count] =
                (fs_group){.name = project, .is_inhabited = true};
        owners->project_groups[number] =
            declared ? (size_t)(declared - policy->groups) : add_group(owners);
    }
    return owners->project_groups[number];
}

size_t fs_owners_find_named(const fs_owners *owners, const char *name)
{
    const fs_policy *policy = owners->policy;
    const fs_group *declared = FS_FIND(policy->groups, policy->group_count, name);
    if (declared)
        return (size_t)(declared - policy->groups);
    size_t number = fs_name_table_find(&owners->projects, 0, name);
    return number == FS_ABSENT ? FS_ABSENT : owners->project_groups[number];
}

size_t fs_owners_add_named(fs_owners *owners, const char *name)
{
    size_t group = fs_owners_find_named(owners, name);
    return group == FS_ABSENT ? add_project(owners, name) : group;
}

fs_credit_balance *fs_owners_user(fs_owners *owners, const char *user)
{
    size_t number;
    if (fs_name_table_add(&owners->users, 0, user, &number))
        owners->user_balances[number] = (fs_credit_balance){
            .name = user,
            .of_user = true,
            .settings = fs_policy_user_credits(owners->policy, user),
        };
    return &owners->user_balances[number];
}

const fs_group_user *fs_owners_user_in(fs_owners *owners, size_t group, const char *user)
{
    size_t number;
    if (fs_name_table_add(&owners->group_users, group, user, &number))
        owners->all_group_users[number] = (fs_group_user){
            number, group, fs_owners_user(owners, user), &owners->group_balances[group]};
    return &owners->all_group_users[number];
}

const fs_group_user *fs_owners_group_user(fs_owners *owners, const fs_server_spec *spec)
{
    return fs_owners_user_in(owners, add_project(owners, spec->project), spec->user);
}

fs_credit_balance *fs_group_user_next_balance(const fs_group_user *owner,
                                              const fs_credit_balance *balance)
{
    if (!balance)
        return owner->user_balance;
    return balance->of_user ? owner->group_balance : balance->above;
}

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
    owners->group_purses[owners->group_count] = (fs_purse){
        .name = group->name,
        .allowance = policy->group_credits.count ? fs_policy_group_credits(policy, group) : NULL,
        .above = group->parent ? &owners->group_purses[group->parent - policy->groups] : NULL,
    };
    return owners->group_count++;
}

bool fs_owners_init(fs_owners *owners, const fs_policy *policy, size_t most, fs_arena *arena)
{
    *owners = (fs_owners){
        .policy = policy,
        .own_groups = FS_NEW(arena, fs_group, most),
        .group_purses = FS_NEW(arena, fs_purse, policy->group_count + most),
        .project_groups = FS_NEW(arena, size_t, most),
        .user_purses = FS_NEW(arena, fs_purse, most),
        .all_seats = FS_NEW(arena, fs_seat, most),
    };
    if (arena->failed || !fs_table_init(&owners->projects, most, arena) ||
        !fs_table_init(&owners->users, most, arena) || !fs_table_init(&owners->seats, most, arena))
        return false;
    while (owners->group_count < policy->group_count)
        add_group(owners);
    return true;
}

static size_t add_project(fs_owners *owners, const char *project)
{
    const fs_policy *policy = owners->policy;
    size_t number;
    if (fs_table_add(&owners->projects, 0, project, &number)) {
        const fs_group *declared = fs_policy_find_group(policy, project);
        if (!declared)
            owners->own_groups[owners->group_count - policy->group_count].name = project;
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
    size_t number = fs_table_find(&owners->projects, 0, name);
    return number == FS_ABSENT ? FS_ABSENT : owners->project_groups[number];
}

size_t fs_owners_add_named(fs_owners *owners, const char *name)
{
    size_t group = fs_owners_find_named(owners, name);
    return group == FS_ABSENT ? add_project(owners, name) : group;
}

fs_purse *fs_owners_user(fs_owners *owners, const char *user)
{
    size_t number;
    if (fs_table_add(&owners->users, 0, user, &number))
        owners->user_purses[number] = (fs_purse){
            .name = user,
            .of_user = true,
            .allowance = fs_policy_user_credits(owners->policy, user),
        };
    return &owners->user_purses[number];
}

const fs_seat *fs_owners_seat(fs_owners *owners, const fs_claim *claim)
{
    size_t group = add_project(owners, claim->project);
    size_t number;
    if (fs_table_add(&owners->seats, group, claim->user, &number))
        owners->all_seats[number] = (fs_seat){number, group, fs_owners_user(owners, claim->user),
                                              &owners->group_purses[group]};
    return &owners->all_seats[number];
}

fs_purse *fs_seat_next_purse(const fs_seat *seat, const fs_purse *purse)
{
    if (!purse)
        return seat->user_purse;
    return purse->of_user ? seat->group_purse : purse->above;
}

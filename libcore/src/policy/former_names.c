#include "policy/former_names.h"

#include "base/sorted.h"

#include <string.h>

static bool add_name(fs_policy *policy, const fs_node *node, size_t group)
{
    const char *name = NULL;
    if (!fs_node_name(node, &name))
        return false;
    if (!strcmp(name, "*"))
        return fs_node_fail(node, "\"*\" is not the name of a group");
    if (FS_FIND(policy->groups, policy->group_count, name))
        return fs_node_fail(node, "\"%s\" is still the name of a group", name);
    policy->former_names[policy->former_name_count++] = (fs_link){name, group};
    return true;
}

/* One name, or a list of them. */
static bool add_names(fs_policy *policy, const fs_node *was, size_t group)
{
    if (!json_is_array(was->json))
        return !was->json || add_name(policy, was, group);
    for (size_t i = 0; i < json_array_size(was->json); i++)
        if (!add_name(policy, FS_AT(was, i), group))
            return false;
    return true;
}

bool fs_policy_read_former_names(fs_policy *policy, const fs_node *groups)
{
    size_t most = 0;
    const char *name;
    json_t *value;
    json_object_foreach (groups->json, name, value)
        most += 1 + json_array_size(json_object_get(value, "was"));
    policy->former_names = FS_NEW(groups->arena, fs_link, most);
    if (!policy->former_names)
        return false;
    for (size_t g = 0; g < policy->group_count; g++) {
        const fs_node *group = FS_KEY(groups, policy->groups[g].name);
        if (!add_names(policy, FS_KEY(group, "was"), g))
            return false;
    }
    const char *twice = FS_SORT(policy->former_names, policy->former_name_count);
    return !twice || fs_node_fail(groups, "\"%s\" is given twice as a former name", twice);
}

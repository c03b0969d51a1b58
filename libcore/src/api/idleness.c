/* fs_idleness(): what the policy says about a server that does nothing, running or shelved. */
#include "cloud/owners.h"
#include "policy/idle.h"
#include "json/writer.h"

static bool read_activity(const fs_node *node, fs_activity *out)
{
    static const double most = 1e20;
    return fs_node_record(node, "seconds, cpu_seconds, disk_bytes, network_bytes") &&
           fs_node_number(FS_KEY(node, "seconds"), 0, most, &out->seconds) &&
           fs_node_number(FS_KEY(node, "cpu_seconds"), 0, most, &out->cpu_seconds) &&
           fs_node_number(FS_KEY(node, "disk_bytes"), 0, most, &out->disk_bytes) &&
           fs_node_number(FS_KEY(node, "network_bytes"), 0, most, &out->network_bytes);
}

static char *judge(const fs_policy *policy, const fs_node *root)
{
    fs_snapshot scratch = {.classes = policy->classes};
    fs_server_spec spec = {.project = "", .user = ""};
    const char *pool_name = "";
    bool has_device = false;
    fs_activity activity = {0};
    fs_owners owners;
    if (!fs_node_record(root, "project, pool, resources, has_device, activity") ||
        !fs_node_required_name(FS_KEY(root, "project"), &spec.project) ||
        !fs_node_required_name(FS_KEY(root, "pool"), &pool_name) ||
        !fs_snapshot_amounts(&scratch, FS_KEY(root, "resources"), 1, &spec.resources) ||
        !fs_node_flag(FS_KEY(root, "has_device"), &has_device) ||
        !read_activity(FS_KEY(root, "activity"), &activity) ||
        !fs_owners_init(&owners, policy, 1, root->arena))
        return NULL;
    const fs_pool_policy *pool = fs_snapshot_pool(policy, FS_KEY(root, "pool"), pool_name);
    if (!pool)
        return NULL;
    const fs_group *leaf = fs_owners_group(&owners, fs_owners_group_user(&owners, &spec)->group);
    const fs_idle *idle = fs_idle_of(pool, leaf);
    bool is_measurable = idle->after && fs_idle_can_measure(idle, &spec.resources) &&
                         (!has_device || idle->judges_devices);
    bool works = !is_measurable || activity.seconds <= 0 || fs_idle_is_work(idle, &activity);
    return fs_dump_new(json_pack("{s:I, s:I, s:b, s:b, s:b, s:I}", "after", (json_int_t)idle->after,
                                 "notice", (json_int_t)idle->notice, "report_only",
                                 idle->reports_only, "is_measurable", is_measurable, "works", works,
                                 "keep_shelved", (json_int_t)fs_keep_shelved_of(pool, leaf)),
                       root->arena);
}

char *fs_idleness(const fs_policy *policy, fs_text server, fs_error *error)
{
    fs_arena arena = {.error = error};
    fs_node root;
    bool is_json = fs_node_parse(&root, server, FS_MAX_POLICY_BYTES, &arena);
    char *text = is_json ? judge(policy, &root) : NULL;
    json_decref(root.json);
    fs_arena_release(&arena);
    return text;
}

bool fs_policy_has_idle(const fs_policy *policy)
{
    return policy->has_idle;
}

bool fs_policy_has_keep_shelved(const fs_policy *policy)
{
    return policy->has_keep_shelved;
}

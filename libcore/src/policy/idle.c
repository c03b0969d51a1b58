#include "policy/idle.h"

#include "base/ratio.h"
#include "base/sorted.h"

#include <string.h>

#define DELETION_NOTICE (7 * FS_DAY)
#define KIB 1024.0

static const fs_idle NEVER_IDLE = {.cores = 0.02, .disk_rate = 32, .network_rate = 2};

bool fs_idle_read(fs_policy *policy, const fs_node *node, fs_idle *out)
{
    *out = NEVER_IDLE;
    out->is_given = node->json != NULL;
    if (!node->json || json_is_null(node->json))
        return true;
    if (!json_is_object(node->json))
        return fs_node_fail(node, "must be null, or an object such as {\"after\": \"3d\"}");
    if (!FS_POLICY_RECORD(node, "after, notice, cpu, disk_kib_per_second, "
                                "network_kib_per_second, devices, report_only") ||
        !fs_node_required(FS_KEY(node, "after")) ||
        !fs_node_duration(FS_KEY(node, "after"), 1, &out->after))
        return false;
    out->notice = FS_MIN(FS_DAY, out->after / 3);
    policy->has_idle = true;
    return fs_node_duration(FS_KEY(node, "notice"), 0, &out->notice) &&
           fs_node_part(FS_KEY(node, "cpu"), &out->cores) &&
           fs_node_number(FS_KEY(node, "disk_kib_per_second"), 0, 1e9, &out->disk_rate) &&
           fs_node_number(FS_KEY(node, "network_kib_per_second"), 0, 1e9, &out->network_rate) &&
           fs_node_flag(FS_KEY(node, "devices"), &out->judges_devices) &&
           fs_node_flag(FS_KEY(node, "report_only"), &out->reports_only) &&
           (out->notice <= out->after ||
            fs_node_fail(FS_KEY(node, "notice"), "is longer than after, of which it is the end"));
}

bool fs_keep_shelved_read(fs_policy *policy, const fs_node *node, fs_keep_shelved *out)
{
    out->is_given = node->json != NULL;
    if (!json_is_null(node->json) && !fs_node_duration(node, 1, &out->seconds))
        return false;
    policy->has_keep_shelved |= out->seconds > 0;
    return true;
}

const fs_idle *fs_idle_of(const fs_pool_policy *pool, const fs_group *group)
{
    if (group->is_exempt)
        return &NEVER_IDLE;
    while (group && !fs_policy_settings(pool, group)->idle.is_given)
        group = group->parent;
    return group ? &fs_policy_settings(pool, group)->idle : &pool->idle;
}

int64_t fs_keep_shelved_of(const fs_pool_policy *pool, const fs_group *group)
{
    if (group->is_exempt)
        return 0;
    while (group && !fs_policy_settings(pool, group)->keep_shelved.is_given)
        group = group->parent;
    int64_t seconds =
        (group ? fs_policy_settings(pool, group)->keep_shelved : pool->keep_shelved).seconds;
    return seconds ? FS_MAX(seconds, DELETION_NOTICE) : 0;
}

/* Any class that Nova's diagnostics say nothing of, but for plain amounts such as bandwidth. */
static bool is_device(const char *class)
{
    static const char *const beginnings[] = {"VCPU", "PCPU",  "MEM",  "DISK_",
                                             "NET_", "NUMA_", "IPV4_"};
    for (size_t i = 0; i < FS_COUNT(beginnings); i++)
        if (!strncmp(class, beginnings[i], strlen(beginnings[i])))
            return false;
    return true;
}

bool fs_idle_can_measure(const fs_idle *idle, const fs_amounts *resources)
{
    for (size_t i = 0; !idle->judges_devices && i < resources->count; i++)
        if (is_device(resources->items[i].name))
            return false;
    return true;
}

bool fs_idle_is_work(const fs_idle *idle, const fs_activity *activity)
{
    double seconds = activity->seconds;
    return activity->cpu_seconds > idle->cores * seconds ||
           activity->disk_bytes > idle->disk_rate * KIB * seconds ||
           activity->network_bytes > idle->network_rate * KIB * seconds;
}

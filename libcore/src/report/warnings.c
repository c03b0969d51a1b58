#include "report/warnings.h"

#include "base/sorted.h"
#include "cloud/device_guarantees.h"
#include "cloud/guarantee_sizes.h"
#include "cloud/spans.h"
#include "policy/minutes.h"
#include "policy/time_limits.h"
#include "report/idle_room.h"
#include "report/policy_warnings.h"
#include "round/booking_rules.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool warn_of_empty_aggregates(const fs_cloud *cloud, const fs_warning_list *warnings)
{
    const fs_policy *policy = cloud->policy;
    const bool *has_host = fs_cloud_mark_aggregates(cloud);
    if (!has_host)
        return false;
    for (const fs_pool_policy *pool = policy->pools; pool < policy->pools + policy->pool_count;
         pool++)
        for (size_t i = 0; i < pool->aggregates.count; i++) {
            const char *name = pool->aggregates.items[i];
            if (!has_host[fs_policy_find_aggregate(policy, name) - policy->aggregates] &&
                !fs_warn(warnings, "unknown_aggregate",
                         json_sprintf("pool %s names the aggregate \"%s\", and no host is in it",
                                      pool->name, name),
                         json_pack("{s:s, s:s}", "pool", pool->name, "aggregate", name)))
                return false;
        }
    return true;
}

static bool warn_of_hosts_in_two_pools(const fs_cloud *cloud, const fs_warning_list *warnings)
{
    for (size_t i = 0; i < cloud->snapshot->host_count; i++) {
        const fs_host *host = &cloud->hosts[i];
        const char *pool = host->pool->policy->name;
        if (host->other_pool &&
            !fs_warn(
                warnings, "host_in_two_pools",
                json_sprintf("host %s is in aggregates of the pools %s and %s, and counts for %s",
                             host->facts->name, pool, host->other_pool->name, pool),
                json_pack("{s:s, s:s, s:s}", "host", host->facts->name, "pool", pool, "other_pool",
                          host->other_pool->name)))
            return false;
    }
    return true;
}

/* By name, so that the order of the policy's keys does not matter. */
static bool warn_of_missing_classes(const fs_cloud *cloud, const fs_warning_list *warnings)
{
    fs_classes named = cloud->policy->classes;
    FS_SORT(named.names, named.count);
    for (size_t i = 0; cloud->snapshot->host_count && i < named.count; i++) {
        size_t c = fs_class_find(&cloud->policy->classes, named.names[i]);
        size_t host = 0;
        while (host < cloud->snapshot->host_count && !cloud->hosts[host].capacity[c])
            host++;
        if (host == cloud->snapshot->host_count &&
            !fs_warn(warnings, "unknown_class",
                     json_sprintf("the policy names %s, and no host has any", named.names[i]),
                     json_pack("{s:s}", "class", named.names[i])))
            return false;
    }
    return true;
}

static bool warn_of_shortfall(const fs_pool *pool, const fs_group_usage *usage,
                              const fs_warning_list *warnings)
{
    const fs_quantities *named = &usage->settings->guarantee;
    const char *group = usage->group->name;
    for (size_t i = 0; i < named->count; i++) {
        size_t c = named->items[i].class;
        const char *class = named->items[i].name;
        if (usage->guarantee[c] < usage->promised[c] &&
            !fs_warn(
                warnings, "guarantee_shrunk",
                json_sprintf("%s's guarantee of %" PRId64 " %s in %s has shrunk to %" PRId64, group,
                             usage->promised[c], class, pool->policy->name, usage->guarantee[c]),
                json_pack("{s:s, s:s, s:s, s:I, s:I}", "group", group, "pool", pool->policy->name,
                          "class", class, "promised", (json_int_t)usage->promised[c], "guarantee",
                          (json_int_t)usage->guarantee[c])))
            return false;
    }
    return true;
}

/* "*" is for those who may enter, so only a guarantee under the group's own name is a mistake. */
static bool warn_of_unusable(const fs_pool *pool, const fs_group_usage *usage,
                             const fs_warning_list *warnings)
{
    static const struct {
        const char *code, *cause;
    } kinds[] = {
        [FS_WITHOUT_ACCESS] = {"guarantee_without_access", "has no access to"},
        [FS_WITHOUT_PROJECTS] = {"guarantee_without_projects", "has no projects in"},
        [FS_UNDER_ZERO_LIMIT] = {"guarantee_under_zero_limit",
                                 "is limited to no cores or no memory in"},
    };
    if (!usage->settings->guarantee.count || !strcmp(usage->settings->name, "*"))
        return true;
    const char *group = usage->group->name;
    const char *name = pool->policy->name;
    fs_usability usability = fs_guarantee_usability(pool, usage->group, usage->settings);
    return usability == FS_USABLE ||
           fs_warn(warnings, kinds[usability].code,
                   json_sprintf("%s %s %s, so its guarantee there keeps no room", group,
                                kinds[usability].cause, name),
                   json_pack("{s:s, s:s}", "group", group, "pool", name));
}

static bool warn_of_bare_devices(const fs_pool_policy *pool, const fs_warning_list *warnings)
{
    for (const fs_group_settings *settings = pool->settings;
         settings < pool->settings + pool->term_count; settings++) {
        const char *class = fs_device_without_cores(settings);
        if (class &&
            !fs_warn(
                warnings, "guarantee_without_cores",
                json_sprintf(
                    "%s's guarantee of %s in %s keeps no cores beside the devices; add VCPU to it",
                    settings->name, class, pool->name),
                json_pack("{s:s, s:s, s:s}", "group", settings->name, "pool", pool->name, "class",
                          class)))
            return false;
    }
    return true;
}

/* A member is told when it books. */
static bool warn_of_idle_room(const fs_cloud *cloud, const fs_booking_state *booking,
                              const fs_warning_list *warnings)
{
    const char *code = "";
    bool is_over = cloud->snapshot->host_count && isinf(booking->from);
    json_t *text =
        is_over || booking->user ? json_null() : fs_idle_room_warning(cloud, booking, &code);
    return json_is_null(text) ||
           fs_warn(warnings, code, text, json_pack("{s:s}", "booking", booking->id));
}

static bool warn_of_booking(const fs_cloud *cloud, const fs_booking_state *booking,
                            const fs_warning_list *warnings)
{
    const fs_booking *facts = booking->facts;
    const char *id = booking->id;
    if (facts->group && !booking->size.count)
        return fs_warn(
            warnings, "unknown_flavor",
            json_sprintf("booking %s: flavor: no flavor \"%s\" is known, so it keeps no room", id,
                         facts->flavor),
            json_pack("{s:s, s:s}", "booking", id, "flavor", facts->flavor));
    if (facts->group && !booking->pool)
        return fs_warn(
            warnings, "unknown_pool",
            json_sprintf("booking %s: pool: the policy has no pool \"%s\"", id, facts->pool),
            json_pack("{s:s, s:s}", "booking", id, "pool", facts->pool));
    if (isinf(booking->from))
        return true;
    if (facts->schedule.has_capital_m && !fs_policy_booking(cloud->policy, id) &&
        !fs_warn(warnings, "ambiguous_time",
                 json_sprintf(
                     "booking %s: for: is read as minutes, but a capital M is " FS_AMBIGUOUS, id),
                 json_pack("{s:s}", "booking", id)))
        return false;
    for (size_t i = 0; i < facts->hosts.count; i++) {
        const char *host = facts->hosts.items[i];
        if (!FS_FIND(cloud->snapshot->hosts, cloud->snapshot->host_count, host) &&
            !fs_warn(warnings, "unknown_host",
                     json_sprintf("booking %s: hosts: there is no host \"%s\"", id, host),
                     json_pack("{s:s, s:s}", "booking", id, "host", host)))
            return false;
    }
    if (!booking->is_at_risk || !booking->pool)
        return true;
    if (fs_booking_is_too_large(booking))
        return fs_warn(
            warnings, "booking_too_large",
            json_sprintf(
                "booking %s: count and resources come to more than the hosts of %s could hold", id,
                facts->pool),
            json_pack("{s:s}", "booking", id));
    bool is_for_guarantees =
        booking->pool->policy->has_guarantees &&
        (!booking->missing || booking->open.given_up || booking->next.given_up);
    return fs_warn(
        warnings, "booking_at_risk",
        json_sprintf("booking %s is at risk: not all of its room in %s is sure to be free%s", id,
                     facts->pool, is_for_guarantees ? " beside the guarantees there" : ""),
        json_pack("{s:s}", "booking", id));
}

bool fs_warnings_write(const fs_cloud *cloud, json_t *sentences, json_t *details)
{
    const fs_warning_list *warnings = &(fs_warning_list){sentences, details};
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++)
        for (size_t g = 0; pool->policy->has_guarantees && g < cloud->owners.group_count; g++)
            if (pool->usages[g] && !(warn_of_shortfall(pool, pool->usages[g], warnings) &&
                                     warn_of_unusable(pool, pool->usages[g], warnings)))
                return false;
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (!warn_of_bare_devices(&cloud->policy->pools[p], warnings))
            return false;
    for (size_t i = 0; i < cloud->booking_count; i++)
        if ((cloud->snapshot->host_count &&
             !warn_of_booking(cloud, &cloud->bookings[i], warnings)) ||
            !warn_of_idle_room(cloud, &cloud->bookings[i], warnings))
            return false;
    return warn_of_empty_aggregates(cloud, warnings) &&
           warn_of_hosts_in_two_pools(cloud, warnings) &&
           warn_of_missing_classes(cloud, warnings) &&
           fs_policy_warnings_write(cloud->policy, cloud->arena, warnings);
}

#include "sim/trace_review.h"

#include "base/sorted.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NAMES_SHOWN 5

typedef struct {
    size_t count;
    char text[NAMES_SHOWN * (FS_FOLDED_SIZE + 4)];
} name_list;

static void note_if_absent(const fs_cloud *cloud, const char *project, size_t group,
                           name_list *absent)
{
    size_t number = fs_name_table_find(&cloud->owners.projects, 0, project);
    if (number != FS_ABSENT && cloud->owners.project_groups[number] == group)
        return;
    size_t used = strlen(absent->text);
    if (absent->count++ < NAMES_SHOWN)
        snprintf(absent->text + used, sizeof absent->text - used, "%s\"%s\"", used ? ", " : "",
                 project);
}

/* Their settings would silently bind nobody. */
static bool warn_of_absent_projects(const fs_trace *trace, const fs_cloud *cloud)
{
    const fs_policy *policy = cloud->policy;
    name_list absent = {0};
    for (size_t i = 0; i < policy->project_count; i++)
        note_if_absent(cloud, policy->projects[i].name, policy->projects[i].owner, &absent);
    for (const fs_group *group = policy->groups; group < policy->groups + policy->group_count;
         group++)
        if (group->is_inhabited && !group->has_children && !group->has_projects)
            note_if_absent(cloud, group->name, (size_t)(group - policy->groups), &absent);
    return !absent.count ||
           fs_trace_warn(trace, json_sprintf("the policy names %zu project(s) that the trace does "
                                             "not have: %s%s; the trace has names such as \"%s\"",
                                             absent.count, absent.text,
                                             absent.count > NAMES_SHOWN ? ", ..." : "",
                                             trace->snapshot->requests[0].spec.project));
}

static bool warn_of_oversized(const fs_trace *trace, size_t class)
{
    const fs_snapshot *snapshot = trace->snapshot;
    int64_t largest;
    size_t count = 0;
    if (fs_trace_has_class(trace, class, &largest))
        for (size_t i = 0; i < snapshot->request_count; i++)
            count += fs_amounts_get(&snapshot->requests[i].spec.resources, class) > largest;
    return !count ||
           fs_trace_warn(
               trace,
               json_sprintf("%zu request(s) fail because a server needs more than the %" PRId64
                            " %s of the largest host",
                            count, largest, snapshot->classes.names[class]));
}

static bool warn_of_missing_limits(const fs_trace *trace)
{
    size_t missing = 0;
    for (size_t i = 0; i < trace->snapshot->request_count; i++)
        missing += !trace->arrivals[i].time_limit;
    if (trace->limits_made_up)
        return fs_trace_warn(
            trace,
            json_sprintf(
                "%zu job(s) have no requested time, so their time limit is their exact run time",
                trace->limits_made_up));
    return !missing ||
           fs_trace_warn(trace,
                         json_sprintf("%zu request(s) have no time limit in the trace", missing));
}

bool fs_trace_review(const fs_trace *trace, const fs_cloud *cloud, bool uses_time_limits)
{
    for (size_t class = 0; class < trace->snapshot->classes.count; class ++)
        if (!warn_of_oversized(trace, class))
            return false;
    return warn_of_absent_projects(trace, cloud) &&
           (!uses_time_limits || warn_of_missing_limits(trace));
}

/* Verdicts in words. */
#ifndef FS_REPORT_EXPLAIN_H
#define FS_REPORT_EXPLAIN_H

#include "round/admit.h"

/* A new object with "id", "reason" and "detail", or NULL for lack of memory. */
json_t *fs_explain(const fs_cloud *cloud, const fs_job *job, const fs_verdict *verdict);

/* The one word for a cause. */
const char *fs_explain_reason(fs_cause cause);

/* A new list of the hosts of a placed job, or NULL for lack of memory. */
json_t *fs_explain_hosts(const fs_job *job);

/* Adds "group_size" to the answer for a job that starts, if its server group's size is known.
 * Returns the answer, or releases it and returns NULL for lack of memory. */
json_t *fs_explain_company(const fs_job *job, json_t *answer);

/* A new list of the hosts' names, or NULL for lack of memory. */
json_t *fs_explain_set(const fs_cloud *cloud, const fs_host_set *set);

#endif

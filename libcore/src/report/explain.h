/* Verdicts in words. */
#ifndef FS_REPORT_EXPLAIN_H
#define FS_REPORT_EXPLAIN_H

#include "round/admit.h"

/* A new object with "id", "reason" and "detail", or NULL for lack of memory. */
json_t *fs_explain(const fs_cloud *cloud, const fs_request_state *request,
                   const fs_verdict *verdict);

/* A new whole number of seconds, rounded up, or null if they are infinite. */
json_t *fs_explain_seconds(double seconds);

/* The one word for a cause. */
const char *fs_explain_reason(fs_cause cause);

/* A new list of the hosts of a placed request, or NULL for lack of memory. */
json_t *fs_explain_hosts(const fs_request_state *request);

/* Adds its term and its server group's size to the answer for a request that starts in the pool.
 * Returns the answer, or releases it and returns NULL for lack of memory. */
json_t *fs_explain_start(const fs_pool *pool, const fs_request_state *request, json_t *answer);

/* A new list of the hosts' names, or NULL for lack of memory. */
json_t *fs_explain_set(const fs_cloud *cloud, const fs_host_set *set);

/* The amounts of so many servers, by class. */
json_t *fs_explain_size(const fs_amounts *size, int64_t count);

#endif

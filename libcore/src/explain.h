/* Verdicts in words. */
#ifndef FS_EXPLAIN_H
#define FS_EXPLAIN_H

#include "admit.h"

/* A new object with "id", "reason" and "detail", or NULL for lack of memory. */
json_t *fs_explain(const fs_cloud *cloud, const fs_job *job, const fs_verdict *verdict);

/* A new list of the hosts of a started job, or NULL for lack of memory. */
json_t *fs_explain_hosts(const fs_job *job);

/* Releases a document and returns its text. NULL in, or no memory, gives NULL with `error` set. */
char *fs_dump_new(json_t *document, fs_error *error);

#endif

/* Whether a request may enter a pool, and which pool it prefers. The round and the filter both
 * decide with this. The job's group must have an account in the pool. */
#ifndef FS_ADMIT_H
#define FS_ADMIT_H

#include "hosts.h"

/* When several pools say no, the first cause in this order is the one to report. */
typedef enum {
    FS_ADMITTED,
    FS_OVER_LIMIT,
    FS_PAUSED,
    FS_NO_ROOM,
    FS_CLOSED,
    FS_NO_HOSTS, /* the request's hint or hosts rule the pool out */
} fs_cause;

typedef struct {
    fs_cause cause;
    fs_when when;
    const fs_pool *pool;
    const fs_account *account; /* whose limit or access */
    const fs_amount *need;     /* in which class */
} fs_verdict;

/* Access, limits and room. With FS_EVER, any cause proves the job hopeless in this pool. */
fs_verdict fs_admit_pool(const fs_pool *pool, const fs_job *job, fs_when when);

/* The same for a job that Nova has found room for: access, limits and headroom. */
fs_verdict fs_admit_offered(const fs_pool *pool, const fs_job *job);

/* Keeps in `kept` the refusal to report. Start it at FS_NO_VERDICT. */
void fs_verdict_keep(fs_verdict *kept, fs_verdict verdict);
#define FS_NO_VERDICT ((fs_verdict){.cause = FS_NO_HOSTS})

/* Whether the job would rather be in `a` than in `b`. */
bool fs_prefers_pool(const fs_cloud *cloud, const fs_job *job, const fs_pool *a, const fs_pool *b);

#endif

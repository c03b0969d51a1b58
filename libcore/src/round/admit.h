/* Whether a request may enter a pool, and which pool it prefers. The round, the filter and the
 * simulator all decide with this. The job's seat must be open in the pool. */
#ifndef FS_ROUND_ADMIT_H
#define FS_ROUND_ADMIT_H

#include "hosts/place.h"

/* When several pools say no, the first cause in this order is the one to report. */
typedef enum {
    FS_ADMITTED,
    FS_OVER_LIMIT,
    FS_OVER_CAP,
    FS_OVER_BUDGET,
    FS_PAUSED,
    FS_NO_ROOM,
    FS_RESERVED,
    FS_HELD, /* for the guarantees of others */
    FS_CLOSED,
    FS_NO_HOSTS, /* the request's hint or hosts rule the pool out */
} fs_cause;

typedef struct {
    fs_cause cause;
    fs_when when;
    const fs_pool *pool;
    const fs_account *account; /* whose limit or access */
    const fs_amount *need;     /* in which class */
    const fs_purse *purse;     /* whose credits */
} fs_verdict;

/* Access, limits, credits and room. With FS_EVER, any cause proves the job hopeless in this pool.
 * With FS_OFFERED, only headroom and idle guarantees can contradict Nova about the pool's room. */
fs_verdict fs_admit_pool(fs_pool *pool, const fs_job *job, fs_when when);

/* The same as of now, without looking at single hosts. */
fs_verdict fs_admit_totals(const fs_pool *pool, const fs_job *job);

/* Whether servers that end would cure it. */
bool fs_lacks_room(fs_cause cause);

/* Keeps in `kept` the refusal to report. Start it at FS_NO_VERDICT. */
void fs_verdict_keep(fs_verdict *kept, fs_verdict verdict);
#define FS_NO_VERDICT ((fs_verdict){.cause = FS_NO_HOSTS})

/* Whether the job would rather be in `a` than in `b`. */
bool fs_prefers_pool(const fs_job *job, const fs_pool *a, const fs_pool *b);

/* The job's favourite among the pools that admit it, or NULL with the refusal to report. Pools
 * where its seat is not open are left out. */
fs_pool *fs_admit_best(fs_cloud *cloud, const fs_job *job, fs_when when, fs_verdict *refusal);

#endif

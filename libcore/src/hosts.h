/* Finding room on the hosts of a pool. */
#ifndef FS_HOSTS_H
#define FS_HOSTS_H

#include "cloud.h"

typedef enum {
    FS_NOW,  /* as things are */
    FS_EVER, /* with every host up and empty */
} fs_when;

/* Whether the request may use any host of the pool. */
bool fs_hosts_any(const fs_pool *pool, const fs_job *job);

/* How many of the job's servers the host can take, up to all of them. */
int64_t fs_host_slots(const fs_host *host, const fs_job *job, fs_when when);

/* Whether all of the job's servers fit. */
bool fs_hosts_fit(const fs_pool *pool, const fs_job *job, fs_when when);

/* Puts each server of a job that fits on its best host, and charges the job's group.
 * Fails only for lack of memory. */
bool fs_hosts_place(fs_cloud *cloud, fs_pool *pool, fs_job *job);

#endif

/* Which servers one job may take, and the least that would make it fit. */
#ifndef FS_ROUND_VICTIMS_H
#define FS_ROUND_VICTIMS_H

#include "round/admit.h"

/* Takes a server out of its host's and its owners' figures, or puts it back. */
void fs_tenant_set_taken(fs_tenant *tenant, bool taken);

/* Takes it for the job, unless that would be unfair. */
bool fs_tenant_take_for(fs_tenant *tenant, const fs_job *job);

/* Takes victims so that the pool admits the job, and lists them in job->victims. If that cannot be
 * done, it takes none. `effort` is what a round has left to spend on searching, and `spare` has
 * room for three times the pool's tenants. */
bool fs_victims_find(fs_pool *pool, fs_job *job, int64_t *effort, fs_tenant **spare);

#endif

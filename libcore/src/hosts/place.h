/* Finding room on the hosts of a pool. */
#ifndef FS_HOSTS_PLACE_H
#define FS_HOSTS_PLACE_H

#include "hosts/room.h"

/* Whether the request may use any host of the pool. */
bool fs_hosts_any(fs_pool *pool, const fs_job *job);

/* Whether all of the job's servers fit. */
bool fs_hosts_fit(fs_pool *pool, const fs_job *job, fs_when when);

/* Puts each server of a job that fits on its best host, and charges the job's owners.
 * These three fail only for lack of memory. */
bool fs_hosts_place(fs_pool *pool, fs_job *job);

/* The same on given hosts of the pool. */
bool fs_hosts_place_on(fs_pool *pool, fs_job *job, const fs_places *places);

/* Puts the job's next server on this host. */
bool fs_host_take(fs_host *host, fs_job *job);

/* Undoes the placing of a job, whose `placed` stays for the record. */
void fs_hosts_unplace(fs_job *job);

/* Counts servers on a host and against their owners, or takes them off. */
void fs_host_charge(fs_host *host, const fs_seat *seat, const fs_claim *claim, int64_t times);

#endif

/* Finding room on the hosts of a pool. */
#ifndef FS_HOSTS_PLACE_H
#define FS_HOSTS_PLACE_H

#include "hosts/room.h"

/* Whether the request may use any host of the pool. */
bool fs_hosts_any(fs_pool *pool, const fs_request_state *request);

/* Whether some host other than this one has room for one of its servers, held or not. */
bool fs_hosts_have_other_room(fs_pool *pool, const fs_request_state *request, const fs_host *host);

/* Whether all of the request's servers fit. */
bool fs_hosts_fit(fs_pool *pool, const fs_request_state *request, fs_when when);

/* Whether its servers also fit where they leave guaranteed devices their cores and memory. */
bool fs_hosts_spare_devices(fs_pool *pool, const fs_request_state *request, fs_when when);

/* The best host for the request's next server, or NULL. Of equal hosts, the first by name. `slots`
 * may be NULL; otherwise a host needs one left there. */
fs_host *fs_hosts_best(fs_pool *pool, const fs_request_state *request, const int64_t *slots);

/* Puts each server of a request that fits on its best host, and charges the request's owners.
 * One with `rooms` has its hosts already. These four fail only for lack of memory. */
bool fs_hosts_place(fs_pool *pool, fs_request_state *request);

/* Puts them on the given hosts of the pool. */
bool fs_hosts_place_on(fs_pool *pool, fs_request_state *request, const fs_places *places);

/* Puts them on the hosts that they had before fs_hosts_unplace(). */
bool fs_hosts_place_again(fs_request_state *request);

/* Puts the request's next server on this host. */
bool fs_host_take(fs_host *host, fs_request_state *request);

/* Undoes the last of those. */
void fs_host_give_back(fs_request_state *request);

/* Undoes the placing of a request, whose `placed` stays for the record. */
void fs_hosts_unplace(fs_request_state *request);

#endif

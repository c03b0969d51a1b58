/* When the hosts of a pool will have room for some servers together. */
#ifndef FS_HOSTS_SOONEST_H
#define FS_HOSTS_SOONEST_H

#include "hosts/future_room.h"

typedef struct {
    fs_pool *pool;
    fs_room_question room; /* its times are left to the search */
    double length;         /* in seconds */
    int64_t count;
    const fs_request_state *request; /* whose server group binds it, or NULL */
    const int64_t *allowed;          /* from fs_devices_slots(), or NULL */
    const fs_host_set *hosts;
    bool yields; /* its servers only become preemptible at their end */
} fs_wish;

/* How many of its servers the host could take if all others had gone, and but for other spans. */
int64_t fs_wish_most(const fs_wish *wish, const fs_host *host);

/* How many it can take from this time on. */
int64_t fs_wish_slots(const fs_wish *wish, const fs_host *host, double time, fs_gone gone);

/* The first time from `from` on, and not after `latest`, at which the hosts have room for all its
 * servers, or infinity. fs_wish_slots() tells where. A lack of memory shows in the cloud's arena.
 */
double fs_wish_soonest(const fs_wish *wish, double from, double latest);

#endif

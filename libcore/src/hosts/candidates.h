/* The hosts of a pool that have room for one size of server, so that a decision on a full cloud
 * need not visit the others. */
#ifndef FS_HOSTS_CANDIDATES_H
#define FS_HOSTS_CANDIDATES_H

#include "cloud/sizes.h"

typedef struct fs_candidates {
    fs_pool *pool;
    const fs_size *size;
    const uint64_t *allowed; /* a bit per place: the size may use the host */
    uint64_t *bits;          /* the same, and it had room when it was last looked at */
    size_t gains;            /* how many of the pool's it has seen */
    bool has_hosts;
    int64_t ever;  /* how many servers would fit on the first */
    size_t looked; /* so many hosts, if they were up and empty */

    /* The last ordinary request that did not fit. */
    struct {
        size_t room_version;
        int64_t count; /* 0: none */
        double end;
        bool is_preemptible, yields;
    } misfit;
    struct fs_ranking *ranking; /* of the hosts by best fit, once it is needed */
} fs_candidates;

/* NULL if the size is, or for lack of memory, which shows in the cloud's arena. */
fs_candidates *fs_candidates_of(fs_pool *pool, fs_size *size);

bool fs_candidates_allow(const fs_candidates *candidates, size_t place);

/* Whether `count` servers would fit with every host up and empty. */
bool fs_candidates_ever_fit(fs_candidates *candidates, int64_t count);

/* Whether `count` servers like `run` fit now, as far as they have no server group. */
bool fs_candidates_fit(fs_candidates *candidates, const fs_run *run, int64_t count);

/* Goes through the hosts of a pool that a request may use, in the order of their names. */
typedef struct {
    fs_pool *pool;
    const fs_host_set *set;
    fs_candidates *candidates; /* unless NULL, only its hosts are visited */
    size_t next;
} fs_host_scan;

/* With `needs_room`, it may leave out hosts that have none now. */
fs_host_scan fs_scan_begin(fs_pool *pool, const fs_request_state *request, bool needs_room);
fs_host *fs_scan_next(fs_host_scan *scan);

#endif

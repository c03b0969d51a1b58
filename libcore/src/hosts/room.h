/* How much room one host has for a request, and how well the request fits it. */
#ifndef FS_HOSTS_ROOM_H
#define FS_HOSTS_ROOM_H

#include "cloud/cloud.h"
#include "hosts/score.h"

typedef enum {
    FS_NOW,        /* as things are */
    FS_UNRESERVED, /* now, if no room were reserved */
    FS_MOVED_AWAY, /* now, if booked room were on other hosts */
    FS_UNBOOKED,   /* now, if no room were booked or drained */
    FS_UNHELD,     /* now, if no room were reserved, booked or drained */
    FS_OFFERED,    /* taking Nova's word that each host has room */
    FS_EVER,       /* with every host up and empty */
} fs_when;

/* The hosts to look at. Those of a request's own set may be in other pools. */
const fs_host_set *fs_hosts_allowed(const fs_pool *pool, const fs_request_state *request);

/* How many servers of this size fit on the host, up to the most that a request can have. */
int64_t fs_host_room(const fs_host *host, const fs_amounts *resources, fs_when when);

/* How many of the request's missing servers the host can take. Load the counts of its server
 * group first. */
int64_t fs_host_slots(const fs_host *host, const fs_request_state *request, fs_when when);

/* How many the host could take if it were empty but for the members of a strict server group. */
int64_t fs_host_slots_when_empty(const fs_host *host, const fs_request_state *request);

/* The kinds of span that do not bind the request. */
unsigned fs_spans_ignored(const fs_request_state *request, fs_when when);

/* Whether spans bind the request as they bind any other server that runs as long. */
bool fs_request_is_ordinary(const fs_request_state *request);

fs_fit fs_host_fit(const fs_host *host, const fs_demand *demand,
                   const fs_server_group_state *server_group);

#endif

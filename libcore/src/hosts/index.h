/* An index of a pool's hosts for each size of request, so that a decision need not visit them all.
 * A shape catches up with the hosts that have changed when it is next used. */
#ifndef FS_HOSTS_INDEX_H
#define FS_HOSTS_INDEX_H

#include "cloud/cloud.h"

typedef struct fs_shape {
    bool has_hosts;     /* that the request may use, in this pool */
    int64_t ever;       /* how many servers fit with every host up and empty */
    int64_t now;        /* how many fit on the hosts that are not reserved, */
    int64_t reserved;   /* and on those that are */
    fs_host *best_host; /* of the former, or NULL */
    int32_t *slots;     /* by place; below 0 if the host is reserved or not in the set */
} fs_shape;

/* The shape of the request as if it had no server group. NULL if it has no index: there are too
 * many, or it has a host list of its own. */
const fs_shape *fs_shape_of(fs_pool *pool, const fs_request_state *request);

#endif

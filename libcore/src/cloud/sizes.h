/* The distinct sizes of server that are asked for, each with the hosts that it may use. */
#ifndef FS_CLOUD_SIZES_H
#define FS_CLOUD_SIZES_H

#include "cloud/cloud.h"

typedef struct fs_size {
    const fs_amounts *resources;
    const fs_host_set *hosts; /* NULL: any */
    size_t number;
    struct fs_size *next;         /* in its bucket */
    struct fs_candidates **pools; /* per pool, as they are needed */
} fs_size;

typedef struct fs_sizes {
    size_t count, mask;
    fs_size **buckets;
} fs_sizes;

/* Finds or adds the size. Its arguments must last. NULL for lack of memory. */
fs_size *fs_size_of(fs_cloud *cloud, const fs_amounts *resources, const fs_host_set *hosts);

/* What each of its servers needs. Requests share their size, so that copy is quicker to reach. */
static inline const fs_amounts *fs_request_resources(const fs_request_state *request)
{
    return request->size ? request->size->resources : &request->facts->spec.resources;
}

#endif

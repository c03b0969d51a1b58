/* What the searches for hosts keep from one call to the next. */
#ifndef FS_HOSTS_SEARCH_H
#define FS_HOSTS_SEARCH_H

#include "cloud/cloud.h"

/* Each is NULL until it is needed. */
typedef struct {
    int64_t *slots;                     /* per host: the result of fs_devices_slots() */
    int64_t *later_slots;               /* and of fs_devices_slots_at() */
    struct fs_device_refusal *refusals; /* the latest ones, by a hash of their size */
} fs_device_search;

typedef struct fs_host_search {
    size_t indexed_hosts;           /* over all sizes, to bound their memory */
    const bool *aggregate_has_host; /* from fs_cloud_mark_aggregates(), once it is needed */
    fs_device_search devices[];     /* per pool */
} fs_host_search;

/* NULL for lack of memory. */
static inline fs_host_search *fs_host_search_of(fs_cloud *cloud)
{
    size_t size = sizeof(fs_host_search) + cloud->policy->pool_count * sizeof(fs_device_search);
    if (!cloud->search)
        cloud->search = fs_arena_alloc(cloud->arena, 1, size);
    return cloud->search;
}

#endif

#include "cloud/cloud.h"

int64_t *fs_cloud_new_amounts(const fs_cloud *cloud, size_t arrays)
{
    return FS_NEW(cloud->arena, int64_t, arrays * cloud->classes);
}

void fs_host_changed(const fs_host *host)
{
    fs_pool *pool = host->pool;
    pool->version++;
    if (pool->changed)
        pool->changed[pool->changes++ % pool->own.count] = host->place;
}

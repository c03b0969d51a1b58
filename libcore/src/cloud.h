/* A policy applied to a snapshot: who uses how much of which pool. Decisions read it, and a round
 * changes it as requests start. Every int64_t array has one entry per class of the snapshot. */
#ifndef FS_CLOUD_H
#define FS_CLOUD_H

#include "snapshot.h"

#define FS_UNLIMITED INT64_MAX

/* One group in one pool. A parent's figures include its children's. */
typedef struct fs_account {
    const fs_group *group;
    size_t index; /* of the group in the cloud */
    struct fs_account *parent;
    const fs_terms *terms;
    bool has_access;
    int64_t *used;    /* on hosts that are up */
    int64_t *charged; /* on any host: what limits count */
    int64_t *limit;
    int64_t *absolute_limit; /* the part of `limit` that does not depend on capacity */
    fs_wide *average;        /* millionths */
} fs_account;

typedef struct fs_host {
    const fs_host_facts *facts;
    struct fs_pool *pool;
    const fs_pool_policy *rival; /* another pool that names one of its aggregates */
    bool occupied;
    int64_t *capacity;
    int64_t *max_unit;
    int64_t *used;
} fs_host;

typedef struct fs_pool {
    const fs_pool_policy *policy;
    size_t index;
    int64_t *capacity; /* less headroom */
    int64_t *used;
    fs_host *all_hosts; /* the cloud's */
    fs_host_set own;
    fs_account **accounts; /* per group; NULL where the group has nothing to do with the pool */
} fs_pool;

/* A request while it is being decided. */
typedef struct {
    const fs_request *request;
    size_t group;

    /* What a resized or moved server has now. */
    const fs_pool *from_pool;
    fs_amounts from_resources;

    /* Set once it starts. */
    fs_pool *pool;
    fs_host **placed; /* a host per server */
} fs_job;

typedef struct {
    const fs_policy *policy;
    const fs_snapshot *snapshot;
    fs_arena *arena;
    size_t group_count; /* the policy's groups, then `own_groups` */
    fs_group *own_groups;
    fs_pool *pools; /* as in the policy */
    fs_host *hosts; /* as in the snapshot */
    fs_job *jobs;   /* as the snapshot's requests */
} fs_cloud;

bool fs_cloud_build(fs_cloud *cloud, const fs_policy *policy, const fs_snapshot *snapshot,
                    fs_arena *arena);

size_t fs_cloud_group_of(const fs_cloud *cloud, const char *project);

/* The server's pool, and whether it counts towards standing there. */
fs_pool *fs_cloud_locate(const fs_cloud *cloud, const fs_server *server, bool *up);

/* The group's account in the pool, opened with those above it if need be. */
fs_account *fs_cloud_open_account(fs_cloud *cloud, fs_pool *pool, size_t group);

/* Counts `times` these resources against the pool, the group and its ancestors. */
void fs_pool_charge(fs_pool *pool, size_t group, const fs_amounts *resources, int64_t times,
                    bool up);

#endif

/* Where the members of each server group are. */
#ifndef FS_CLOUD_SERVER_GROUPS_H
#define FS_CLOUD_SERVER_GROUPS_H

#include "cloud/cloud.h"

bool fs_server_group_init(fs_cloud *cloud, fs_server_group_state *server_group,
                          const fs_server_group *facts);

/* Counts more members, or fewer, on a host. Adding to a new host can fail for lack of memory. */
bool fs_server_group_add(fs_server_group_state *server_group, fs_host *host, int64_t members);

/* If the group still expects members, adds `change` to `groups_expecting` on each of its hosts. */
void fs_server_group_mark_hosts(const fs_server_group_state *server_group, int change);

/* The same as servers move and end. The group may be NULL. */
bool fs_server_group_move(fs_server_group_state *server_group, fs_host *host, int64_t members);

/* The same for a new member, which makes the group young again. */
bool fs_server_group_join(fs_server_group_state *server_group, fs_host *host);

/* A multi-create shows that the group, which may be NULL, will have that many more members. */
void fs_server_group_expect(fs_server_group_state *server_group, int64_t count);

/* Must come before fs_server_group_members(), and again after any call for another group. */
void fs_server_group_load_counts(const fs_server_group_state *server_group);
int64_t fs_server_group_members(const fs_server_group_state *server_group, const fs_host *host);

/* 1 if the members want to be together, -1 if apart, 0 for NULL. */
int fs_server_group_affinity(const fs_server_group_state *server_group);

/* Whether Nova refuses a host that is against the group's policy. */
bool fs_server_group_is_strict(const fs_server_group_state *server_group);

/* Whether the group wants to be together and has a member in the pool. */
bool fs_server_group_prefers_pool(const fs_server_group_state *server_group, const fs_pool *pool);

#endif

/* Where the members of each server group are. */
#ifndef FS_CLOUD_SERVER_GROUPS_H
#define FS_CLOUD_SERVER_GROUPS_H

#include "cloud/cloud.h"

bool fs_company_init(fs_cloud *cloud, fs_company *company, const fs_server_group *facts);

/* Counts more members, or fewer, on a host. Adding to a new host can fail for lack of memory. */
bool fs_company_add(fs_company *company, fs_host *host, int64_t members);

/* Adds a group that still expects members to the shelters of its hosts, or takes it off. */
void fs_company_shelter(const fs_company *company, int change);

/* A multi-create shows that the group, which may be NULL, will have that many more members. */
void fs_company_expect(fs_company *company, int64_t count);

/* Must come before fs_company_members(), and again after any call for another group. */
void fs_company_show(const fs_company *company);
int64_t fs_company_members(const fs_company *company, const fs_host *host);

/* 1 if the members want to be together, -1 if apart, 0 for NULL. */
int fs_company_affinity(const fs_company *company);

/* Whether Nova refuses a host that is against the group's policy. */
bool fs_company_is_strict(const fs_company *company);

/* Whether the group wants to be together and has a member in the pool. */
bool fs_company_draws_to(const fs_company *company, const fs_pool *pool);

#endif

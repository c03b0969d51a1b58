#include "cloud/server_groups.h"

#include "base/sorted.h"

struct fs_members_on_host {
    fs_host *host;
    int64_t members;
    struct fs_members_on_host *next;
};

bool fs_server_group_init(fs_cloud *cloud, fs_server_group_state *server_group,
                          const fs_server_group *facts)
{
    *server_group =
        (fs_server_group_state){facts, facts->size, .is_young = facts->age < FS_YOUNG_SECONDS};
    for (size_t i = 0; i < facts->members.count; i++)
        if (!fs_server_group_add(server_group, &cloud->hosts[facts->members.hosts[i]], 1))
            return false;
    return true;
}

bool fs_server_group_add(fs_server_group_state *server_group, fs_host *host, int64_t members)
{
    struct fs_members_on_host *entry = server_group->hosts;
    while (entry && entry->host != host)
        entry = entry->next;
    if (!entry) {
        entry = FS_NEW(host->pool->cloud->arena, struct fs_members_on_host, 1);
        if (!entry)
            return false;
        *entry = (struct fs_members_on_host){host, 0, server_group->hosts};
        server_group->hosts = entry;
    }
    entry->members += members;
    server_group->members += members;
    host->server_group = server_group;
    host->members = entry->members;
    return true;
}

void fs_server_group_mark_hosts(const fs_server_group_state *server_group, int change)
{
    bool is_complete = server_group->size && server_group->members >= server_group->size;
    if (fs_server_group_affinity(server_group) <= 0 || !server_group->is_young || is_complete)
        return;
    for (const struct fs_members_on_host *entry = server_group->hosts; entry; entry = entry->next)
        if (entry->members) {
            entry->host->groups_expecting += change;
            fs_host_changed(entry->host, false);
        }
}

bool fs_server_group_move(fs_server_group_state *server_group, fs_host *host, int64_t members)
{
    if (!server_group)
        return true;
    fs_server_group_mark_hosts(server_group, -1);
    bool ok = fs_server_group_add(server_group, host, members);
    fs_server_group_mark_hosts(server_group, 1);
    return ok;
}

bool fs_server_group_join(fs_server_group_state *server_group, fs_host *host)
{
    if (server_group && !server_group->is_young) {
        server_group->is_young = true;
        fs_server_group_mark_hosts(server_group, 1);
    }
    return fs_server_group_move(server_group, host, 1);
}

void fs_server_group_expect(fs_server_group_state *server_group, int64_t count)
{
    if (!server_group || count < 2)
        return;
    int64_t size = FS_MAX(server_group->size, server_group->members + count);
    fs_server_group_mark_hosts(server_group, -1);
    server_group->size = FS_MIN(size, FS_MAX_WAITING_SERVERS);
    fs_server_group_mark_hosts(server_group, 1);
}

void fs_server_group_load_counts(const fs_server_group_state *server_group)
{
    for (const struct fs_members_on_host *entry = server_group ? server_group->hosts : NULL; entry;
         entry = entry->next) {
        entry->host->server_group = server_group;
        entry->host->members = entry->members;
    }
}

int64_t fs_server_group_members(const fs_server_group_state *server_group, const fs_host *host)
{
    return server_group && host->server_group == server_group ? host->members : 0;
}

int fs_server_group_affinity(const fs_server_group_state *server_group)
{
    if (!server_group)
        return 0;
    fs_affinity affinity = server_group->facts->affinity;
    return affinity == FS_AFFINITY || affinity == FS_SOFT_AFFINITY ? 1 : -1;
}

bool fs_server_group_is_strict(const fs_server_group_state *server_group)
{
    return server_group && (server_group->facts->affinity == FS_AFFINITY ||
                            server_group->facts->affinity == FS_ANTI_AFFINITY);
}

bool fs_server_group_prefers_pool(const fs_server_group_state *server_group, const fs_pool *pool)
{
    if (fs_server_group_affinity(server_group) <= 0)
        return false;
    for (const struct fs_members_on_host *entry = server_group->hosts; entry; entry = entry->next)
        if (entry->members && entry->host->pool == pool)
            return true;
    return false;
}

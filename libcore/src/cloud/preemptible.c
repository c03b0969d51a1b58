#include "cloud/preemptible.h"

fs_preemptible *fs_preemptible_add(fs_host *host, const fs_server_spec *spec,
                                   const fs_group_user *owner, fs_request_state *preemptor)
{
    fs_pool *pool = host->pool;
    fs_preemptible *server = FS_NEW(pool->cloud->arena, fs_preemptible, 1);
    if (!server)
        return NULL;
    *server =
        (fs_preemptible){.spec = spec, .owner = owner, .host = host, .next = host->preemptibles};
    for (size_t i = 0; i < spec->resources.count; i++) {
        const fs_amount *amount = &spec->resources.items[i];
        if (pool->capacity[amount->class])
            server->size += (double)amount->value / (double)pool->capacity[amount->class];
    }
    if (preemptor && preemptor->facts->kept.count) {
        server->leaving_for = preemptor;
        server->next_victim = preemptor->victims;
        preemptor->victims = server;
    }
    server->number = pool->cloud->preemptibles_made++;
    pool->preemptible_count++;
    return host->preemptibles = server;
}

void fs_preemptible_remove(fs_preemptible *server)
{
    fs_preemptible **link = &server->host->preemptibles;
    while (*link != server)
        link = &(*link)->next;
    *link = server->next;
    server->host->pool->preemptible_count--;
}

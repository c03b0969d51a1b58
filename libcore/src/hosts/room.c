#include "hosts/room.h"

#include "base/sorted.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/future_room.h"

const fs_host_set *fs_hosts_allowed(const fs_pool *pool, const fs_request_state *request)
{
    return request->facts->hosts ? request->facts->hosts : &pool->own;
}

int64_t fs_host_room(const fs_host *host, const fs_amounts *resources, fs_when when)
{
    int64_t slots = FS_MAX_WAITING_SERVERS;
    if (when == FS_OFFERED)
        return slots;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        int64_t room =
            host->capacity[need->class] - (when == FS_EVER ? 0 : host->used[need->class]);
        if (need->value > room || need->value > host->max_unit[need->class])
            return 0;
        slots = FS_MIN(slots, room / need->value);
    }
    return when == FS_EVER || host->facts->up ? slots : 0;
}

unsigned fs_spans_ignored(const fs_request_state *request, fs_when when)
{
    bool ignores_reserved = when == FS_UNRESERVED || when == FS_UNHELD || request->takes_reserved;
    bool ignores_booked = when == FS_UNBOOKED || when == FS_UNHELD;
    return (ignores_reserved ? FS_RESERVATION : 0U) |
           (ignores_booked ? FS_DRAIN | FS_LOSS | FS_BOOKING : 0U) |
           (when == FS_MOVED_AWAY ? FS_BOOKING : 0U);
}

bool fs_request_is_ordinary(const fs_request_state *request)
{
    return !request->reservation && !request->booking && !request->takes_reserved;
}

static int64_t within_server_group(const fs_host *host, const fs_request_state *request,
                                   fs_when when, int64_t room)
{
    int64_t slots = FS_MIN(room, request->missing);
    const fs_server_group_state *server_group = request->server_group;
    if (!server_group || !fs_server_group_is_strict(server_group))
        return slots;
    int64_t here = when == FS_EVER ? 0 : fs_server_group_members(server_group, host);
    if (server_group->facts->affinity == FS_ANTI_AFFINITY)
        return FS_MIN(slots, FS_MAX(server_group->facts->max_per_host - here, 0));
    bool are_elsewhere = when != FS_EVER && server_group->members && !here;
    return are_elsewhere || slots < request->missing ? 0 : slots;
}

int64_t fs_host_slots(const fs_host *host, const fs_request_state *request, fs_when when)
{
    int64_t room = fs_host_room(host, &request->facts->spec.resources, when);
    if (room && when != FS_EVER && (host->host_spans || request->booking)) {
        fs_run run = fs_request_run(host->pool, request);
        int64_t left = fs_host_spans_slots(
            host, &run, request->reservation ? &request->reservation->span : NULL,
            fs_spans_ignored(request, when));
        room = FS_MIN(room, left);
    }
    return within_server_group(host, request, when, room);
}

int64_t fs_host_slots_when_empty(const fs_host *host, const fs_request_state *request)
{
    return within_server_group(host, request, FS_NOW,
                               fs_host_room(host, &request->facts->spec.resources, FS_EVER));
}

fs_fit fs_host_fit(const fs_host *host, const fs_demand *demand,
                   const fs_server_group_state *server_group)
{
    fs_host_view view = {host->capacity, host->used, host->servers > 0, host->groups_expecting > 0,
                         fs_server_group_members(server_group, host)};
    return fs_fit_of(demand, &view);
}

#include "round/review.h"

#include "cloud/preemptible.h"
#include "round/entitlement.h"
#include "round/victims.h"

static bool adopt_on(const fs_host *host, fs_request_state *request)
{
    for (fs_preemptible *server = host->preemptibles; server; server = server->next)
        if (server->was_named && !server->leaving_for &&
            (request->facts->may_preempt || server->being_taken) &&
            fs_entitlement_holds(request, server)) {
            fs_preemptible_set_taken(server, true);
            fs_preemptible_assign(server, request);
            if (fs_kept_try_hosts(request))
                return true;
        }
    return false;
}

/* Takes over victims whose request has gone or has been dropped, until the request has room. */
static bool adopt(const fs_pool *pool, fs_request_state *request)
{
    for (int64_t i = 0; i < request->facts->count; i++)
        if (adopt_on(request->placed[i], request))
            return true;
    for (size_t i = 0; i < pool->own.count; i++)
        if (adopt_on(&pool->cloud->hosts[pool->own.hosts[i]], request))
            return true;
    return false;
}

/* Takes the victims and places the requests, first those with victims of their own. Returns a
 * request that has no room, or NULL. */
static fs_request_state *place_all(const fs_kept *kept)
{
    fs_kept_set_victims_taken(kept, true);
    fs_kept_unplace_and_recount(kept);
    for (size_t i = 0; i < kept->count; i++)
        if (kept->requests[i]->victims)
            fs_kept_try_room(kept->requests[i]);
    for (size_t i = 0; i < kept->count; i++)
        if (kept->requests[i]->missing)
            fs_kept_try_room(kept->requests[i]);
    fs_request_state *misfit = NULL;
    for (size_t i = 0; i < kept->count; i++) {
        fs_request_state *request = kept->requests[i];
        fs_hosts_unplace(request);
        if (!fs_kept_try_hosts(request) && !adopt(kept->pool, request) &&
            !fs_kept_try_anywhere(kept->pool, request))
            misfit = request;
    }
    return misfit;
}

static void send_back(fs_kept *kept, fs_request_state *request)
{
    fs_round *round = kept->round;
    for (const fs_preemptible *victim = request->victims; victim; victim = victim->next_victim)
        round->max_victims += !victim->was_named;
    fs_hosts_unplace(request);
    fs_victims_release(request);
    fs_kept_drop(kept, request);
    fs_round_set_stage(round, request, FS_WAITING);
    if (request->dropped_at != round->cloud->now)
        request->times_dropped = 0;
    request->times_dropped++;
    request->dropped_at = round->cloud->now;
    if (!request->verdict || !request->verdict->cause)
        fs_round_set_verdict(round, request, (fs_verdict){FS_NO_ROOM, FS_NOW, .pool = kept->pool});
}

/* Room that an earlier round has promised is not taken back for what might happen. */
static fs_request_state *find_unsound(const fs_kept *kept)
{
    fs_request_state *request = fs_kept_find_unfair(kept);
    if (request)
        return request;
    request = fs_kept_find_dependent(kept);
    return request && !request->facts->kept.count ? request : NULL;
}

/* Other requests may have counted on the victims of a request that is sent back, so the review then
 * starts over. */
void fs_kept_review(fs_kept *kept)
{
    while (!kept->pool->cloud->arena->failed) {
        fs_request_state *unsound = place_all(kept);
        if (!unsound) {
            fs_kept_spare_victims(kept);
            unsound = find_unsound(kept);
        }
        if (!unsound)
            return;
        send_back(kept, unsound);
    }
}

#include "round/destinations.h"

#include "base/sorted.h"
#include "cloud/server_groups.h"
#include "cloud/sizes.h"
#include "cloud/spans.h"
#include "cloud/terms.h"
#include "hosts/candidates.h"
#include "hosts/devices.h"
#include "hosts/place.h"

#include <math.h>
#include <string.h>

/* More cores than a server has, so that they only settle ties. */
#define PER_MEBIBYTE 65536.0

/* A server cannot be preempted while it moves. So this asks whether a window would have to give it
 * notice before a move that began now was over. */
static bool clears_during_move(const fs_span *span)
{
    const fs_cloud *cloud = span->cloud;
    return span->kind == FS_BOOKING && span->from > cloud->now &&
           span->from < cloud->now + FS_MOVE_SECONDS + fs_end_lag(cloud, true);
}

static bool can_be_preempted_in_time(const fs_run *run)
{
    for (const fs_span *span = run->pool->spans; span && span->booking; span = span->next)
        if (clears_during_move(span))
            return false;
    return true;
}

/* Whether a window on its host may need the room sooner than a move would free it. */
static bool may_be_cleared_first(const fs_run *run)
{
    for (const fs_host_span *it = run->host->host_spans; it; it = it->next_on_host)
        if (clears_during_move(it->span) &&
            it->span->from < run->pool->cloud->now + FS_MOVE_SECONDS)
            return true;
    return false;
}

void fs_mover_init(fs_mover *mover, const fs_run *run)
{
    fs_cloud *cloud = run->pool->cloud;
    const fs_move_facts *moving = run->facts ? run->facts->moving : NULL;
    const fs_host_set *hosts = moving ? moving->destinations : NULL;
    if (run->request)
        hosts = run->request->facts->hosts;
    bool yields =
        run->yields && run->pool->usages[run->owner->group]->time_limit->at_end == FS_YIELD;
    mover->facts = (fs_request){*run->spec,
                                1,
                                .hosts = hosts,
                                .keeps_term = true,
                                .ends_in = run->end - cloud->now - fs_end_lag(cloud, yields),
                                .user_deletes = !yields /* whatever the policy says now */};
    mover->facts.spec.preemptible = run->is_preemptible && can_be_preempted_in_time(run);
    mover->request = (fs_request_state){
        &mover->facts, run->owner, run->server_group, .missing = 1,
        .size = hosts && !hosts->name ? NULL : fs_size_of(cloud, &run->spec->resources, hosts)};
}

static bool is_leaving(const fs_run *run, bool is_for_drain)
{
    const fs_preemptible *victim = run->preemptible;
    if (run->facts && run->facts->is_leaving && (run->facts->being_taken || !is_for_drain))
        return true;
    return victim && (victim->leaving_for || victim->taken);
}

bool fs_host_answers(const fs_run *run)
{
    const fs_cloud *cloud = run->pool->cloud;
    const fs_host_set *disabled = cloud->snapshot->disabled;
    bool answers = !run->is_down;
    for (size_t i = 0; !answers && disabled && i < disabled->count; i++)
        answers = run->host == &cloud->hosts[disabled->hosts[i]];
    return answers;
}

bool fs_may_move(const fs_run *run, bool is_for_drain)
{
    const fs_server *facts = run->facts;
    fs_movability movability = facts && facts->moving ? facts->moving->movability : FS_MOVABLE;
    if (run->move || (run->is_down && !(is_for_drain && fs_host_answers(run))) ||
        movability == FS_UNMOVABLE || (facts && facts->is_stopped) || is_leaving(run, is_for_drain))
        return false;
    bool has_company =
        fs_server_group_affinity(run->server_group) > 0 && run->server_group->members > 1;
    return is_for_drain || (movability == FS_MOVABLE && !run->booking && !has_company &&
                            run->stays_until <= run->pool->cloud->now &&
                            !(run->is_preemptible && may_be_cleared_first(run)));
}

double fs_move_cost(const fs_run *run)
{
    const fs_amounts *size = &run->spec->resources;
    double cost = 0;
    for (const fs_amount *it = size->items; it < size->items + size->count; it++)
        if (!strcmp(it->name, "MEMORY_MB"))
            cost += PER_MEBIBYTE * (double)it->value;
        else if (!strcmp(it->name, "VCPU") || !strcmp(it->name, "PCPU"))
            cost += (double)it->value;
    return fmax(cost, 1);
}

int fs_move_compare(const void *left, const void *right)
{
    const fs_run *a = *(fs_run *const *)left;
    const fs_run *b = *(fs_run *const *)right;
    int order = FS_ORDER(fs_move_cost(b), fs_move_cost(a));
    if (!order)
        order = strcmp(a->spec->id, b->spec->id);
    return order ? order : FS_ORDER(a->host->place, b->host->place);
}

static const int64_t *open_beside_devices(const fs_mover *mover, fs_pool *pool, const int64_t *open)
{
    int64_t *slots = fs_devices_slots(pool, &mover->request, FS_NOW);
    for (size_t place = 0; slots && open && place < pool->own.count; place++)
        slots[place] *= open[place] > 0;
    pool->cloud->effort++;
    return slots ? slots : open;
}

fs_host *fs_destination_of(const fs_mover *mover, fs_pool *pool, const int64_t *open)
{
    return fs_hosts_best(pool, &mover->request, open_beside_devices(mover, pool, open));
}

fs_host *fs_smallest_gap_for(const fs_mover *mover, fs_pool *pool, const int64_t *open)
{
    const fs_request_state *request = &mover->request;
    fs_host *best = NULL;
    int64_t least = INT64_MAX;
    open = open_beside_devices(mover, pool, open);
    fs_server_group_load_counts(request->server_group);
    fs_host_scan scan = fs_scan_begin(pool, request, true);
    for (fs_host *host; least > 1 && (host = fs_scan_next(&scan));) {
        int64_t room = fs_host_room(host, &request->facts->spec.resources, FS_NOW);
        if (room < least && open[host->place] && fs_host_slots(host, request, FS_NOW)) {
            best = host;
            least = room;
        }
    }
    return best;
}

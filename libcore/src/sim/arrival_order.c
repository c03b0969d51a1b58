#include "sim/arrival_order.h"

#include "hosts/span_totals.h"
#include "round/booked_room.h"
#include "round/bookings.h"
#include "round/reserve.h"
#include "round/reserved_room.h"
#include "round/started.h"
#include "sim/nova_baseline.h"

bool fs_placer_start(const fs_placer *placer, fs_pool *pool, fs_request_state *request)
{
    fs_round round = fs_sim_round(placer->sim, pool->cloud->arena);
    fs_admit_fit_term(pool, request, FS_NOW);
    if (!(placer->multiplier != 0 && !request->rooms
              ? fs_nova_baseline_place(pool, request, placer->multiplier, placer->scratch)
              : fs_hosts_place(pool, request)))
        return false;
    fs_started(&round, request);
    return fs_sim_started(placer->sim, &round);
}

static void reserve(fs_pool *pool, fs_request_state *request)
{
    fs_reservation *it = fs_reservation_create(pool, request, (fs_scope){0});
    if (it && !fs_reserve_soonest(it))
        fs_reserve_closest(it);
    fs_totals_recount(pool);
}

bool fs_serve_in_order(const fs_placer *placer, fs_request_state *const *requests, size_t count,
                       bool backfills)
{
    fs_cloud *cloud = placer->sim->cloud;
    fs_round round = fs_sim_round(placer->sim, cloud->arena);
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        for (fs_reservation *it; (it = fs_reservation_next(&cloud->pools[p], NULL));)
            fs_reservation_release(it);
    fs_bookings_settle(&round, cloud->booking_count);
    placer->sim->due = round.due;
    bool has_reserved = false;
    for (size_t i = 0; i < count && (backfills || !has_reserved); i++) {
        fs_verdict refusal;
        if (!requests[i]->is_queued)
            continue;
        fs_sim_decay_history(placer->sim, requests[i]->owner);
        fs_pool *pool = fs_admit_best(cloud, requests[i], FS_NOW, &refusal);
        if (pool && !fs_placer_start(placer, pool, requests[i]))
            return false;
        if (pool || has_reserved || !fs_lacks_room(&refusal))
            continue;
        has_reserved = true;
        if (backfills)
            reserve(&cloud->pools[refusal.pool->index], requests[i]);
    }
    for (fs_booking_state *it = cloud->bookings; it < cloud->bookings + cloud->booking_count; it++)
        for (fs_request_state *request; (request = fs_booked_room_next(&round, it));)
            if (!fs_placer_start(placer, it->pool, request))
                return false;
    return !cloud->arena->failed;
}

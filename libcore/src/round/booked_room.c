#include "round/booked_room.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"
#include "cloud/preemptible.h"
#include "cloud/standing.h"
#include "hosts/claim_totals.h"
#include "round/bookings.h"
#include "round/victims.h"

#include <stdlib.h>

bool fs_booked_room_try(fs_booking_state *booking, fs_request_state *request)
{
    if (!fs_booking_admits(booking, request))
        return false;
    request->booking = booking;
    if (fs_admit_pool(booking->pool, request, FS_NOW).cause)
        request->booking = NULL;
    return request->booking != NULL;
}

static bool is_better(const fs_pool *pool, const fs_request_state *a, const fs_request_state *b)
{
    fs_ratio first = fs_dominant_use(pool, pool->members[a->owner->index].used);
    fs_ratio second = fs_dominant_use(pool, pool->members[b->owner->index].used);
    int order = fs_ratio_compare(&first, &second);
    return (order ? order : fs_compare_waits(a, b)) < 0;
}

fs_request_state *fs_booked_room_next(const fs_round *round, fs_booking_state *booking)
{
    const fs_lines *lines = &round->queues->lines;
    fs_request_state *best = NULL;
    for (size_t i = 0; booking->open.holdings && i < lines->user_count; i++) {
        const fs_user_lines *user = lines->users[i];
        bool is_holder = fs_booking_is_for(booking, user->owner);
        for (const fs_line *line = is_holder ? user->lines : NULL; line; line = line->next) {
            fs_request_state *request = line->last->since >= booking->from ? line->first : NULL;
            while (request && request->since < booking->from)
                request = request->behind;
            if (request && (!best || is_better(booking->pool, request, best)) &&
                fs_booked_room_try(booking, request)) {
                request->booking = NULL;
                best = request;
            }
        }
    }
    if (best)
        best->booking = booking;
    return best;
}

static void add_amounts(const fs_claim *claim, const fs_preemptible *server, int64_t times,
                        int64_t *amounts)
{
    for (size_t i = 0; i < claim->size->count; i++)
        amounts[i] += times * fs_amounts_get(&server->spec->resources, claim->size->items[i].class);
}

static bool is_needed(const fs_claim *claim, const fs_preemptible *server, const int64_t *spare)
{
    for (size_t i = 0; i < claim->size->count; i++)
        if (spare[i] < fs_amounts_get(&server->spec->resources, claim->size->items[i].class))
            return true;
    return false;
}

/* Whether it would still be there when the window opens, unless it is preempted. */
static bool must_be_named(const fs_claim *claim, const fs_preemptible *server)
{
    return server->run->booking != claim->booking &&
           (fs_claim_meets(claim, server->run) || server->has_yielded);
}

/* Over the rate limit, only those that have had notice remain victims. */
static void obey_rate_limit(fs_round *round, fs_preemptible **servers, size_t count)
{
    int64_t named = 0;
    for (size_t i = 0; i < count; i++)
        named += servers[i]->cleared_for && !servers[i]->was_named;
    for (size_t i = 0; i < count; i++) {
        if (named > round->max_victims && !servers[i]->was_named)
            servers[i]->cleared_for = NULL;
        round->has_cleared |= servers[i]->cleared_for != NULL;
    }
    if (named <= round->max_victims)
        round->max_victims -= named;
}

/* With all of them gone, each that is not needed comes back. Nobody leaves for a place that a
 * server which cannot be preempted would still block. */
static void clear_host(fs_round *round, const fs_holding *holding, fs_preemptible **servers)
{
    const fs_claim *claim = holding->claim;
    int64_t spare[FS_MAX_CLASSES];
    size_t count = 0;
    for (size_t i = 0; i < claim->size->count; i++)
        spare[i] = holding->spare[i];
    for (fs_preemptible *it = holding->host->preemptibles; it; it = it->next) {
        if (!must_be_named(claim, it))
            continue;
        if (fs_claim_meets(claim, it->run))
            add_amounts(claim, it, 1, spare);
        if (!it->leaving_for && !it->cleared_for)
            servers[count++] = it;
    }
    int64_t lost = 0;
    for (size_t i = 0; i < claim->size->count; i++)
        lost = FS_MAX(lost,
                      (claim->size->items[i].value - 1 - spare[i]) / claim->size->items[i].value);
    if (lost >= holding->servers)
        return;
    for (size_t i = 0; i < claim->size->count; i++)
        spare[i] += lost * claim->size->items[i].value;
    qsort(servers, count, sizeof *servers, fs_victims_compare_to_spare);
    for (size_t i = 0; i < count; i++)
        if (is_needed(claim, servers[i], spare))
            servers[i]->cleared_for = claim->booking;
        else
            add_amounts(claim, servers[i], -1, spare);
    obey_rate_limit(round, servers, count);
}

/* Takes from `spare` what the server, which is counted out, would commit again, unless it lacks
 * that. */
static bool fits_in_total(const fs_claim *claim, const fs_preemptible *server, int64_t *spare)
{
    int64_t growth[FS_MAX_CLASSES];
    for (size_t i = 0; i < claim->size->count; i++) {
        size_t c = claim->size->items[i].class;
        growth[i] = fs_committed_growth(claim->pool->usages[server->owner->group], NULL, FS_UNLENT,
                                        c, fs_amounts_get(&server->spec->resources, c));
        if (growth[i] > spare[i])
            return false;
    }
    for (size_t i = 0; i < claim->size->count; i++)
        spare[i] -= growth[i];
    return true;
}

static void count_out_all(fs_preemptible *const *servers, size_t count, bool taken)
{
    for (size_t i = 0; i < count; i++)
        fs_preemptible_count_out(servers[i], taken);
}

/* The same in the pool's total, where headroom or idle guarantees may leave the window too little
 * although its hosts are clear. Once its holder has filled the room, no further server is named. */
static void clear_total(fs_round *round, const fs_claim *claim, fs_preemptible **servers)
{
    const fs_pool *pool = claim->pool;
    size_t count = 0;
    size_t gone = pool->preemptible_count; /* those that leave anyway are listed from the end */
    for (size_t place = 0; place < pool->own.count; place++)
        for (fs_preemptible *it = fs_pool_host(pool, place)->preemptibles; it; it = it->next)
            if (!it->leaving_for && must_be_named(claim, it))
                servers[it->cleared_for ? --gone : count++] = it;
    qsort(servers, count, sizeof *servers, fs_victims_compare_to_spare);
    count_out_all(servers, count, true);
    count_out_all(servers + gone, pool->preemptible_count - gone, true);
    int64_t spare[FS_MAX_CLASSES];
    fs_total_spare_in_full(claim, spare);
    bool would_help = true;
    bool has_room_left = false;
    for (size_t i = 0; i < claim->size->count; i++) {
        would_help &= spare[i] >= 0;
        has_room_left |= claim->total_held[i] > 0;
    }
    for (size_t i = 0; i < count; i++)
        if (!would_help || fits_in_total(claim, servers[i], spare) ||
            !(has_room_left || servers[i]->was_named))
            fs_preemptible_count_out(servers[i], false);
        else
            servers[i]->cleared_for = claim->booking;
    for (size_t i = 0; i < count; i++)
        if (servers[i]->taken)
            fs_preemptible_count_out(servers[i], false);
    count_out_all(servers + gone, pool->preemptible_count - gone, false);
    obey_rate_limit(round, servers, count);
    pool->cloud->effort += (int64_t)count;
}

void fs_booked_room_clear(fs_round *round)
{
    const fs_cloud *cloud = round->cloud;
    for (const fs_pool *pool = cloud->pools; pool < cloud->pools + cloud->policy->pool_count;
         pool++) {
        fs_preemptible **servers = NULL;
        for (const fs_claim *claim = pool->claims; claim && pool->preemptible_count;
             claim = claim->next) {
            if (claim->kind != FS_BOOKING || claim->admits_preemptible)
                continue;
            servers =
                servers ? servers : FS_NEW(round->arena, fs_preemptible *, pool->preemptible_count);
            for (const fs_holding *it = claim->holdings; it && servers; it = it->next_of_claim)
                clear_host(round, it, servers);
            if (servers && claim->has_total && !fs_total_is_free(claim))
                clear_total(round, claim, servers);
        }
    }
}

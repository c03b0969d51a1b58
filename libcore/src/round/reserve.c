/* A pool's one reservation goes to a request that lacks only room and has waited `reserve_after`:
 * one inside a guarantee first, then from the group with the best standing, then the longest wait.
 * It takes the hosts that are closest to fitting the request, and nothing else starts on them.
 *
 * When `reserve_for` has passed, the next request gets the turn, and none gets a second before all
 * have had one. The hosts are set aside until all others have been tried, because a server there
 * may never end.
 */
#include "round/reserve.h"

#include "base/sorted.h"
#include "cloud/guarantee.h"
#include "cloud/server_groups.h"
#include "cloud/standing.h"
#include "hosts/devices.h"

#include <math.h>
#include <stdlib.h>

typedef enum { FRESH, TRIED, JUST_TRIED } host_history;

typedef struct {
    host_history history;
    double shortfall;
    int64_t slots;
    size_t host;
} candidate_host;

static void mark_hosts(fs_pool *pool, bool reserved)
{
    const fs_host_set *set = &pool->reservation.hosts;
    for (size_t i = 0; i < set->count; i++) {
        fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        host->reserved = reserved;
        fs_host_changed(host);
    }
}

static void release(fs_pool *pool)
{
    fs_reservation *reservation = &pool->reservation;
    mark_hosts(pool, false);
    reservation->request = NULL;
    reservation->had_turn = NULL;
    reservation->hosts.count = reservation->tried.count = 0;
    reservation->age = 0;
}

static fs_pool *pool_reserved_for(const fs_cloud *cloud, const fs_request_state *request)
{
    for (size_t p = 0; p < cloud->policy->pool_count; p++)
        if (cloud->pools[p].reservation.request == request)
            return &cloud->pools[p];
    return NULL;
}

fs_pool *fs_reservation_end(fs_cloud *cloud, const fs_request_state *request)
{
    fs_pool *pool = pool_reserved_for(cloud, request);
    if (pool)
        release(pool);
    return pool;
}

static void copy_own_hosts(const fs_pool *pool, const fs_host_set *from, fs_host_set *to)
{
    for (size_t i = 0; i < from->count; i++)
        if (pool->cloud->hosts[from->hosts[i]].pool == pool)
            to->hosts[to->count++] = from->hosts[i];
}

/* A lack of memory shows in the cloud's arena. */
static fs_turn *add_turn(const fs_cloud *cloud, const fs_request_state *request, fs_turn *earlier)
{
    fs_turn *turn = FS_NEW(cloud->arena, fs_turn, 1);
    if (turn)
        *turn = (fs_turn){request, earlier};
    return turn;
}

static fs_turn *load_turns(const fs_cloud *cloud, const fs_names *ids)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    fs_turn *turns = NULL;
    for (size_t i = 0; i < ids->count; i++) {
        const fs_request *found =
            FS_FIND(snapshot->requests, snapshot->request_count, ids->items[i]);
        if (found)
            turns = add_turn(cloud, &cloud->requests[found - snapshot->requests], turns);
    }
    return turns;
}

void fs_reservations_load(fs_cloud *cloud)
{
    const fs_snapshot *snapshot = cloud->snapshot;
    for (size_t i = 0; i < snapshot->reservation_count; i++) {
        const fs_reservation_facts *facts = &snapshot->reservations[i];
        fs_pool *pool = facts->hosts.count ? cloud->hosts[facts->hosts.hosts[0]].pool : NULL;
        fs_request_state *request =
            facts->request ? &cloud->requests[facts->request - snapshot->requests] : NULL;
        if (!pool || pool->reservation.hosts.count ||
            (request && pool_reserved_for(cloud, request)))
            continue;
        pool->reservation.request = request;
        pool->reservation.age = facts->age;
        pool->reservation.had_turn = load_turns(cloud, &facts->had_turn);
        copy_own_hosts(pool, &facts->hosts, &pool->reservation.hosts);
        copy_own_hosts(pool, &facts->tried, &pool->reservation.tried);
        mark_hosts(pool, true);
    }
}

/* Whether the request could start once enough servers have ended. Guarantees that are not lent
 * never come free. */
static bool could_start_later(const fs_round *round, fs_pool *pool, const fs_request_state *request)
{
    if (request->stage != FS_WAITING || !request->facts->may_reserve ||
        !fs_queues_has(round->queues, pool, request))
        return false;
    fs_verdict verdict = fs_admit_totals(pool, request);
    const fs_amounts *resources = &request->facts->spec.resources;
    for (size_t i = 0; i < resources->count; i++) {
        size_t c = resources->items[i].class;
        int64_t more = fs_committed_growth(pool->usages[request->owner->group], NULL, FS_UNLENT, c,
                                           resources->items[i].value * request->facts->count);
        if (more > 0 && more + pool->committed[FS_UNLENT][c] - pool->used[c] > pool->capacity[c])
            return false;
    }
    /* Empty hosts are no help against a limit. */
    return !verdict.cause || (fs_lacks_room(&verdict) && !verdict.need);
}

/* How many of the request's servers the host could take once its own servers have ended.
 * `allowed` is from fs_devices_slots(). */
static int64_t slots_when_empty(const fs_pool *pool, const fs_host *host,
                                const fs_request_state *request, const int64_t *allowed)
{
    if (host->pool != pool || !host->facts->up)
        return 0;
    int64_t slots = allowed ? allowed[host->place] : fs_host_slots(host, request, FS_EVER);
    return FS_MIN(slots, fs_host_slots(host, request, FS_OFFERED));
}

static bool has_host_to_reserve(const fs_pool *pool, const fs_request_state *request)
{
    const fs_host_set *set = fs_hosts_allowed(pool, request);
    const int64_t *allowed = fs_devices_slots(pool, request, FS_EVER);
    fs_server_group_load_counts(request->server_group);
    for (size_t i = 0; i < set->count; i++)
        if (slots_when_empty(pool, &pool->cloud->hosts[set->hosts[i]], request, allowed))
            return true;
    return false;
}

static bool lacks_hosts(fs_pool *pool, const fs_request_state *request)
{
    fs_verdict verdict = fs_admit_pool(pool, request, FS_NOW);
    return verdict.cause == FS_NO_ROOM || verdict.is_for_devices;
}

static bool is_candidate(const fs_round *round, fs_pool *pool, const fs_request_state *request)
{
    fs_verdict refusal;
    return could_start_later(round, pool, request) && !pool_reserved_for(round->cloud, request) &&
           lacks_hosts(pool, request) && !fs_admit_best(round->cloud, request, FS_NOW, &refusal) &&
           has_host_to_reserve(pool, request);
}

static bool is_better(const fs_pool *pool, const fs_request_state *a, const fs_request_state *b)
{
    int order = FS_ORDER(b->facts->promoted, a->facts->promoted);
    if (!order)
        order = FS_ORDER(fs_is_covered(pool, b, NULL), fs_is_covered(pool, a, NULL));
    const fs_group_usage *of_a = pool->usages[a->owner->group];
    const fs_group_usage *of_b = pool->usages[b->owner->group];
    if (!order && fs_group_usage_to_siblings(&of_a, &of_b)) {
        fs_ratio first = fs_standing(pool, of_a, NULL);
        fs_ratio second = fs_standing(pool, of_b, NULL);
        order = fs_ratio_compare(&first, &second);
    }
    return (order ? order : fs_compare_waits(a, b)) < 0;
}

/* The best candidate but those that have had their turn. */
static fs_request_state *choose_request(const fs_round *round, fs_pool *pool,
                                        const fs_turn *had_turn)
{
    bool *skipped = FS_NEW(round->arena, bool, round->request_count);
    if (!skipped)
        return NULL;
    for (; had_turn; had_turn = had_turn->next) {
        size_t place = had_turn->request->place;
        if (place < round->request_count && round->requests[place] == had_turn->request)
            skipped[place] = true;
    }
    fs_request_state *best = NULL;
    for (size_t i = 0; i < round->request_count; i++) {
        fs_request_state *request = round->requests[i];
        if (!skipped[i] && request->facts->waited >= (double)pool->policy->reserve_after &&
            fs_queues_has(round->queues, pool, request) &&
            (!best || is_better(pool, request, best)) && is_candidate(round, pool, request))
            best = request;
    }
    return best;
}

/* The largest fraction of what it is to take that the host lacks. */
static double shortfall_of(const fs_host *host, const fs_amounts *resources, int64_t servers)
{
    double largest = 0;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        double room = (double)(host->capacity[need->class] - host->used[need->class]);
        largest = fmax(largest, 1 - room / ((double)need->value * (double)servers));
    }
    return largest;
}

static int compare_candidate_hosts(const void *left, const void *right)
{
    const candidate_host *a = left;
    const candidate_host *b = right;
    if (a->history != b->history)
        return FS_ORDER(a->history, b->history);
    return a->shortfall != b->shortfall ? FS_ORDER(a->shortfall, b->shortfall)
                                        : FS_ORDER(a->host, b->host);
}

static size_t find_candidate_hosts(const fs_pool *pool, const fs_request_state *request,
                                   const host_history *histories, candidate_host *found)
{
    const fs_host_set *set = fs_hosts_allowed(pool, request);
    const int64_t *allowed = fs_devices_slots(pool, request, FS_EVER);
    size_t count = 0;
    fs_server_group_load_counts(request->server_group);
    for (size_t i = 0; i < set->count; i++) {
        const fs_host *host = &pool->cloud->hosts[set->hosts[i]];
        int64_t slots = slots_when_empty(pool, host, request, allowed);
        if (slots)
            found[count++] = (candidate_host){
                histories[host->place], shortfall_of(host, &request->facts->spec.resources, slots),
                slots, set->hosts[i]};
    }
    qsort(found, count, sizeof *found, compare_candidate_hosts);
    return count;
}

static size_t most_hosts(const fs_pool *pool)
{
    size_t up = 0;
    for (size_t i = 0; i < pool->own.count; i++)
        up += pool->cloud->hosts[pool->own.hosts[i]].facts->up;
    return FS_MAX(up / 4, 1);
}

static bool reserve(fs_round *round, fs_pool *pool, fs_request_state *request,
                    const host_history *histories, bool again)
{
    fs_reservation *reservation = &pool->reservation;
    candidate_host *candidates = FS_NEW(round->arena, candidate_host, pool->own.count);
    if (!candidates)
        return false;
    size_t count = find_candidate_hosts(pool, request, histories, candidates);
    if (!count || (again && candidates[0].history == JUST_TRIED))
        return true;
    count = FS_MIN(count, most_hosts(pool));
    int64_t missing = request->missing;
    for (size_t i = 0; i < count && missing > 0; missing -= candidates[i++].slots)
        reservation->hosts.hosts[reservation->hosts.count++] = candidates[i].host;
    /* Once every host has been tried, all get a new chance. */
    for (size_t i = 0; candidates[0].history == FRESH && i < pool->own.count; i++)
        if (histories[i] != FRESH)
            reservation->tried.hosts[reservation->tried.count++] = pool->own.hosts[i];
    reservation->request = request;
    mark_hosts(pool, true);
    return true;
}

static bool is_still_useful(const fs_round *round, fs_pool *pool)
{
    const fs_reservation *reservation = &pool->reservation;
    for (size_t i = 0; i < reservation->hosts.count; i++)
        if (!pool->cloud->hosts[reservation->hosts.hosts[i]].facts->up)
            return false;
    return reservation->request && could_start_later(round, pool, reservation->request);
}

static void note_history(const fs_pool *pool, const fs_host_set *set, host_history history,
                         host_history *histories)
{
    for (size_t i = 0; i < set->count; i++)
        histories[pool->cloud->hosts[set->hosts[i]].place] = history;
}

static bool settle(fs_round *round, fs_pool *pool)
{
    fs_reservation *reservation = &pool->reservation;
    if (!is_still_useful(round, pool) || !pool->policy->reserve_for)
        release(pool);
    fs_request_state *last = reservation->request;
    if (!pool->policy->reserve_for ||
        (last && reservation->age < (double)pool->policy->reserve_for))
        return true;
    host_history *histories = FS_NEW(round->arena, host_history, pool->own.count);
    if (!histories)
        return false;
    note_history(pool, &reservation->tried, TRIED, histories);
    note_history(pool, &reservation->hosts, JUST_TRIED, histories);
    fs_turn *had_turn = last ? add_turn(round->cloud, last, reservation->had_turn) : NULL;
    release(pool);
    fs_request_state *request = choose_request(round, pool, had_turn);
    if (!request && had_turn) {
        /* All have had a turn. The last one is next only if no other wants one. */
        request = choose_request(round, pool, &(fs_turn){last, NULL});
        had_turn = NULL;
        if (!request && is_candidate(round, pool, last))
            request = last;
    }
    if (request && !reserve(round, pool, request, histories, request == last))
        return false;
    reservation->had_turn = reservation->request ? had_turn : NULL;
    return !round->arena->failed && !round->cloud->arena->failed;
}

bool fs_reservations_settle(fs_round *round)
{
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++)
        if (round->cloud->pools[p].own.count && !settle(round, &round->cloud->pools[p]))
            return false;
    return true;
}

double fs_reservations_due(const fs_round *round)
{
    double soonest = INFINITY;
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        const fs_pool *pool = &round->cloud->pools[p];
        const fs_pool_policy *policy = pool->policy;
        if (!policy->reserve_for)
            continue;
        if (pool->reservation.request)
            soonest = fmin(soonest, (double)policy->reserve_for - pool->reservation.age);
        for (size_t i = 0; !pool->reservation.request && i < round->request_count; i++) {
            const fs_request_state *request = round->requests[i];
            double left = (double)policy->reserve_after - request->facts->waited;
            if (left > 0 && request->stage == FS_WAITING && request->facts->may_reserve &&
                fs_queues_has(round->queues, pool, request))
                soonest = fmin(soonest, left);
        }
    }
    return soonest;
}

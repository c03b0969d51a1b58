/* The search frees one host at a time. The hosts are in a heap by a lower bound of their cost, and
 * only those that come to the top are searched, by branch and bound over their servers. Whatever
 * then turns out not to be needed stays where it is. */
#include "round/move_search.h"

#include "base/sorted.h"
#include "cloud/runs.h"
#include "cloud/server_groups.h"
#include "cloud/terms.h"
#include "hosts/devices.h"
#include "hosts/room.h"

#include <math.h>
#include <stdlib.h>

/* Of the search on one host. That covers every subset of eight servers, and bounds the recursion.
 */
#define MAX_STEPS 256
/* Hosts that are searched for each one that is freed. Few bounds are so far off. */
#define MAX_LOOKS 64
/* The `tie` of a host in the heap: a cost that has been found comes before an equal bound. */
enum { FOUND, BOUND };

typedef struct {
    const fs_move_goal *goal;
    fs_room_question room;
    fs_arena scratch;
    int64_t *open; /* per host: 0 if the goal counts on its room, so that nothing moves there */
    fs_heap hosts;
    size_t planned;

    fs_host *host;
    int64_t slots; /* that it had before */
    int steps;
    size_t count, best_count;
    fs_run **candidates, **path, **best;
    double best_cost;
} search;

static int64_t slots_on(const search *it, const fs_host *host)
{
    const fs_request_state *request = it->goal->request;
    int64_t slots = fs_room_slots(host, &it->room);
    if (!request || !slots)
        return slots;
    fs_server_group_load_counts(request->server_group);
    slots = FS_MIN(slots, fs_host_slots_when_empty(host, request));
    bool needs_one_host =
        request->server_group && request->server_group->facts->affinity == FS_AFFINITY;
    return needs_one_host && slots < it->goal->count ? 0 : slots;
}

static bool stays(const search *it, const fs_run *run)
{
    return !run->is_vacating && run->end > it->room.times.from &&
           !(it->room.gone == FS_PREEMPTIBLE_GONE && run->is_preemptible);
}

/* Stores what would be free on the host if nothing more moved. Returns how many servers that is. */
static int64_t find_free(const search *it, const fs_host *host, int64_t *free)
{
    const fs_amounts *size = it->room.size;
    int64_t fits = FS_MAX_WAITING_SERVERS;
    for (size_t i = 0; i < size->count; i++)
        free[i] = host->capacity[size->items[i].class] - host->used[size->items[i].class];
    for (const fs_run *run = host->runs; run; run = run->next)
        for (size_t i = 0; !stays(it, run) && i < size->count; i++)
            free[i] += fs_amounts_get(&run->spec->resources, size->items[i].class);
    for (size_t i = 0; i < size->count; i++)
        fits = FS_MIN(fits, FS_MAX(free[i], 0) / size->items[i].value);
    return fits;
}

/* What one more server lacks there, at the lowest cost per unit of any server that could move. */
static double lower_bound(const search *it, const fs_host *host, const int64_t *free, int64_t fits)
{
    const fs_amounts *size = it->room.size;
    double bound = 0;
    for (size_t i = 0; i < size->count && !isinf(bound); i++) {
        const fs_amount *need = &size->items[i];
        int64_t lack = (fits + 1) * need->value - free[i];
        int64_t movable = 0;
        double rate = INFINITY;
        for (fs_run *run = lack > 0 ? host->runs : NULL; run; run = run->next) {
            int64_t amount = fs_amounts_get(&run->spec->resources, need->class);
            if (!amount || !stays(it, run) || !fs_may_move(run, false))
                continue;
            movable += amount;
            run->move_cost = run->move_cost > 0 ? run->move_cost : fs_move_cost(run);
            rate = FS_MIN(rate, run->move_cost / (double)amount);
        }
        if (lack > 0)
            bound = movable < lack ? INFINITY : fmax(bound, rate * (double)lack);
    }
    return bound;
}

static void offer(search *it, fs_host *host, double key, size_t kind)
{
    if (!isinf(key))
        fs_heap_push(&it->hosts,
                     (fs_heap_entry){key, kind << FS_HOST_BITS | host->place, host, NULL},
                     &it->scratch);
}

/* Lists the host, and returns the slots that it has already. */
static int64_t list_host(search *it, fs_host *host)
{
    const fs_request_state *request = it->goal->request;
    if (host->pool != it->goal->pool || !fs_host_room(host, it->room.size, FS_EVER) ||
        !host->facts->up ||
        (request && !it->goal->checks_devices && fs_devices_on(host) &&
         fs_devices_restrict(host->pool, request)))
        return 0;
    int64_t free[FS_MAX_CLASSES];
    int64_t fits = find_free(it, host, free);
    int64_t slots = fits ? slots_on(it, host) : 0;
    /* Where spans take some of what is free, any server's room may help. */
    double bound = lower_bound(it, host, free, fits);
    offer(it, host, slots < fits && host->host_spans && host->runs ? 0 : bound, BOUND);
    it->open[host->place] &= !slots;
    return slots;
}

/* Whether a booking will shut preemptible servers out of its room before so many moves are over. */
static bool is_clearing_soon(const fs_pool *pool, size_t moves)
{
    const fs_span *span = pool->spans;
    while (span && !span->admits_preemptible)
        span = span->next;
    return span && span->from - fs_end_lag(pool->cloud, true) <=
                       pool->cloud->now + FS_MOVE_SECONDS * (double)moves;
}

static fs_host *destination_of(const search *it, const fs_run *run)
{
    fs_pool *pool = it->goal->pool;
    fs_mover mover;
    fs_mover_init(&mover, run);
    mover.request.reservation = it->goal->request ? it->goal->request->reservation : NULL;
    if (run->is_preemptible && is_clearing_soon(pool, pool->stand_ins + (size_t)run->host->servers))
        mover.facts.spec.preemptible = false;
    return it->goal->fills_gaps ? fs_smallest_gap_for(&mover, pool, it->open)
                                : fs_destination_of(&mover, pool, it->open);
}

/* Plans a move for each, or for none. */
static bool plan_all(const search *it, fs_run *const *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fs_host *to = destination_of(it, runs[i]);
        if (!to || !fs_move_plan(runs[i], to, it->goal->id)) {
            fs_moves_undo_latest(it->goal->pool->cloud, i);
            return false;
        }
    }
    return true;
}

static void mark(fs_run *const *runs, size_t count, bool is_vacating)
{
    for (size_t i = 0; i < count; i++)
        runs[i]->is_vacating = is_vacating;
}

static void consider_path(search *it, size_t count, double cost)
{
    mark(it->path, count, false);
    if (plan_all(it, it->path, count)) {
        fs_moves_undo_latest(it->goal->pool->cloud, count);
        it->best_cost = cost;
        it->best_count = count;
        for (size_t i = 0; i < count; i++)
            it->best[i] = it->path[i];
    }
    mark(it->path, count, true);
}

/* The candidates are in order of cost, so a server is added only beside costlier ones. */
static void branch(search *it, size_t from, size_t depth, double cost)
{
    for (size_t i = it->count; i-- > from && it->steps > 0;) {
        fs_run *run = it->candidates[i];
        double with = cost + fs_move_cost(run);
        if (with >= it->best_cost)
            return;
        it->path[depth] = run;
        mark(it->candidates + i, it->count - i, true);
        bool could_be_enough = slots_on(it, it->host) > it->slots;
        mark(it->candidates + i + 1, it->count - i - 1, false);
        it->steps -= could_be_enough;
        if (could_be_enough && slots_on(it, it->host) > it->slots)
            consider_path(it, depth + 1, with);
        else if (could_be_enough)
            branch(it, i + 1, depth + 1, with);
        run->is_vacating = false;
    }
}

/* Returns the cost of the best servers to move, or infinity. */
static double search_host(search *it, fs_host *host)
{
    int64_t was_open = it->open[host->place];
    fs_arena *arena = &it->scratch;
    it->candidates = FS_NEW(arena, fs_run *, 3 * (size_t)host->servers);
    if (!it->candidates)
        return INFINITY;
    it->path = it->candidates + host->servers;
    it->best = it->path + host->servers;
    it->host = host;
    it->slots = slots_on(it, host);
    it->count = it->best_count = 0;
    it->best_cost = INFINITY;
    it->open[host->place] = 0;
    for (fs_run *run = host->runs; run; run = run->next)
        if (stays(it, run) && fs_may_move(run, false) && destination_of(it, run))
            it->candidates[it->count++] = run;
    qsort(it->candidates, it->count, sizeof *it->candidates, fs_move_compare);
    it->steps = MAX_STEPS + (int)FS_MIN(it->count, MAX_STEPS);
    branch(it, 0, 0, 0);
    it->open[host->place] = was_open;
    return it->best_cost;
}

/* Returns by how many the slots have grown, which is 0 if no host can be freed. Once it has looked
 * at enough hosts, it makes do with the best of those. */
static int64_t free_a_host(search *it)
{
    for (int looks = 0; it->hosts.count;) {
        fs_heap_entry first = fs_heap_take(&it->hosts, 0);
        fs_host *host = first.item;
        if (looks >= MAX_LOOKS && first.tie >> FS_HOST_BITS == BOUND)
            continue;
        double cost = search_host(it, host);
        looks++;
        if (isinf(cost) || (cost > fs_heap_first(&it->hosts) && looks <= MAX_LOOKS)) {
            offer(it, host, cost, FOUND);
            continue;
        }
        it->open[host->place] = 0;
        if (!plan_all(it, it->best, it->best_count))
            return 0;
        it->planned += it->best_count;
        return list_host(it, host) - it->slots;
    }
    return 0;
}

/* `surplus` is how many more servers fit than the goal needs. */
static void spare_needless(search *it, int64_t surplus)
{
    fs_move *move = it->goal->pool->cloud->moves;
    for (size_t left = it->planned; left; left--) {
        fs_move *next = move->next;
        fs_run *stand_in = move->stand_in;
        int64_t with = slots_on(it, stand_in->host);
        double end = stand_in->end;
        stand_in->is_vacating = false;
        fs_run_move_end(stand_in, move->run->end);
        int64_t lost = with - slots_on(it, stand_in->host);
        fs_run_move_end(stand_in, end);
        stand_in->is_vacating = true;
        if (lost <= surplus) {
            surplus -= lost;
            fs_move_undo(move);
            it->planned--;
        }
        move = next;
    }
}

size_t fs_moves_search(const fs_move_goal *goal)
{
    fs_cloud *cloud = goal->pool->cloud;
    search it = {goal, goal->room, .scratch = fs_scratch_open(cloud->arena)};
    it.room.after_moves = it.room.is_trial = true;
    it.open = FS_NEW(&it.scratch, int64_t, goal->pool->own.count);
    int64_t missing = it.open ? goal->count : 0;
    for (size_t place = 0; it.open && place < goal->pool->own.count; place++)
        it.open[place] = 1;
    for (size_t i = 0; i < goal->hosts->count && missing > 0; i++)
        missing -= list_host(&it, &cloud->hosts[goal->hosts->hosts[i]]);
    cloud->effort += (int64_t)goal->hosts->count;
    for (int64_t gained = 1; missing > 0 && gained > 0; missing -= gained)
        gained = free_a_host(&it);
    if (missing > 0)
        fs_moves_undo_latest(cloud, it.planned);
    else
        spare_needless(&it, -missing);
    fs_scratch_close(&it.scratch, cloud->arena);
    return missing > 0 ? 0 : it.planned;
}

/* Best fit that does not strand resources. The host with the lowest cost wins:
 *
 *   cost = left
 *        + STRANDING_COST x growth of stranded / size
 *        + GAP_COST x contention x growth of gap squared / size
 *        + OPENING_COST if the host is empty
 *
 *   size        the server, as a fraction of the host
 *   left        the fraction of the host that is free with the server on it
 *   stranded    the free room beyond that of the host's fullest class. With 60% of its cores free
 *               and 10% of its memory, a host has half of its cores stranded.
 *   gap         how much fuller the host is in one of the pool's two scarcest classes than in the
 *               other: 50% in that example
 *   contention  near 1 if the pool is running out of both those classes, and otherwise near 0
 *
 * Size, left and stranded add up the server's classes, each counting as much as it is scarce in the
 * pool. So plentiful disk hardly matters.
 *
 * While the pool has room, a server goes to the fullest of the hosts where it strands least. Among
 * hosts of one size, an empty one never strands less than another, so it is opened last.
 *
 * As the pool fills, stranded room turns into requests that do not fit. The gap then sends each
 * server to the host that it evens out most, and to an empty one before a badly lopsided one. With
 * room to spare, that would only keep more hosts in use.
 *
 * Dividing by size makes both charges count for less with large servers. Few hosts have room for
 * those, so they need a tight fit most, and small ones can even the host out afterwards.
 */
#include "hosts/score.h"

#include "base/sorted.h"

#include <math.h>

/* docs/performance.md says how these were chosen. */
#define STRANDING_COST 3.0
#define GAP_COST 15.0
#define OPENING_COST 1.0

#define COST_BITS 32
#define MAX_COST 1000.0 /* on either side of 0 */
#define COST_STEPS 0x1p21

static void find_scarcest(fs_demand *demand)
{
    const fs_class_demand *all = demand->per_class;
    size_t first = 0;
    size_t second = 0;
    for (size_t i = 1; i < demand->resources->count; i++)
        if (all[i].use > all[first].use) {
            second = first;
            first = i;
        } else if (second == first || all[i].use > all[second].use) {
            second = i;
        }
    demand->scarcest[0] = first;
    demand->scarcest[1] = second;

    /* The sixth power: 0.02 if the less scarce of the two is half used, and 0.5 at nine tenths. */
    double use = first == second ? 0 : FS_MIN(all[second].use, 1);
    double cube = use * use * use;
    demand->contention = cube * cube;
}

void fs_demand_weigh(fs_demand *demand, const int64_t *capacity, const int64_t *used)
{
    const fs_amounts *resources = demand->resources;
    double sum = 0;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        double unit = capacity[need->class] > 0 ? 1 / (double)capacity[need->class] : 0;
        double use = ((double)used[need->class] + (double)need->value) * unit;
        demand->per_class[i] = (fs_class_demand){.use = use, .unit_value = use * unit};
        sum += use;
    }
    for (size_t i = 0; i < resources->count; i++)
        demand->per_class[i].weight = sum > 0 ? demand->per_class[i].use / sum : 0;
    find_scarcest(demand);
}

/* The fraction of one class that is free on a host, without and with the new servers. */
typedef struct {
    double before, after;
} free_part;

static free_part free_part_of(const fs_host_view *host, const fs_amount *need, double servers)
{
    double unit = 1 / (double)host->capacity[need->class];
    double room = (double)(host->capacity[need->class] - host->used[need->class]);
    double rest = room - servers * (double)need->value;
    return (free_part){FS_MAX(room, 0) * unit, FS_MAX(rest, 0) * unit};
}

static double squared_gap_growth(const fs_demand *demand, const fs_host_view *host, double servers)
{
    free_part parts[2];
    for (size_t k = 0; k < 2; k++) {
        const fs_amount *need = &demand->resources->items[demand->scarcest[k]];
        if (host->capacity[need->class] <= 0)
            return 0;
        parts[k] = free_part_of(host, need, servers);
    }
    double before = parts[0].before - parts[1].before;
    double after = parts[0].after - parts[1].after;
    return after * after - before * before;
}

static double cost_of(const fs_demand *demand, const fs_host_view *host, double servers)
{
    double whole = 0;
    double size = 0;
    free_part left = {0, 0};
    free_part fullest = {1, 1};
    for (size_t i = 0; i < demand->resources->count; i++) {
        const fs_amount *need = &demand->resources->items[i];
        if (host->capacity[need->class] <= 0)
            continue;
        free_part part = free_part_of(host, need, servers);
        double value = demand->per_class[i].unit_value * (double)host->capacity[need->class];
        whole += value;
        size += demand->per_class[i].unit_value * servers * (double)need->value;
        left.before += value * part.before;
        left.after += value * part.after;
        fullest.before = FS_MIN(fullest.before, part.before);
        fullest.after = FS_MIN(fullest.after, part.after);
    }
    double cost = host->occupied ? 0 : OPENING_COST;
    if (size <= 0)
        return cost;

    /* Up to here, `size` and `left` are values and not yet fractions of the host. */
    double stranded_before = left.before / whole - fullest.before;
    double stranded_after = left.after / whole - fullest.after;
    double charge = STRANDING_COST * (stranded_after - stranded_before);
    if (demand->contention > 0)
        charge += GAP_COST * demand->contention * squared_gap_growth(demand, host, servers);
    cost += left.after / whole + charge * whole / size;
    return FS_MAX(FS_MIN(cost, MAX_COST), -MAX_COST);
}

/* How many such servers the host has room for, with fractions. */
static double slots_of(const fs_demand *demand, const fs_host_view *host)
{
    double slots = FS_MAX_AMOUNT;
    for (size_t i = 0; i < demand->resources->count; i++) {
        const fs_amount *need = &demand->resources->items[i];
        double room = (double)(host->capacity[need->class] - host->used[need->class]);
        if (host->capacity[need->class] > 0)
            slots = fmin(slots, room / (double)need->value);
    }
    return fmax(slots, 0);
}

/* The classes that the host has free and the server does not use, such as GPUs. */
static uint64_t spare_classes(const fs_demand *demand, const fs_host_view *host)
{
    uint64_t spare = 0;
    for (size_t c = 0; c < demand->class_count; c++)
        spare += host->used[c] < host->capacity[c];
    for (size_t i = 0; i < demand->resources->count; i++) {
        size_t c = demand->resources->items[i].class;
        spare -= host->used[c] < host->capacity[c];
    }
    return spare;
}

/* The first member of an affinity group takes the tightest host with room for the whole group, or
 * else the emptiest. */
fs_fit fs_fit_of(const fs_demand *demand, const fs_host_view *host)
{
    fs_fit fit = {.by_members = FS_ORDER(0, demand->affinity) * host->members};
    double cost;
    if (demand->affinity > 0 && !host->members) {
        double slots = slots_of(demand, host);
        fit.splits_group = !demand->expected || slots < (double)demand->expected;
        cost = fit.splits_group ? -log1p(slots) : cost_of(demand, host, (double)demand->expected);
    } else {
        cost = cost_of(demand, host, 1);
    }
    fit.score = (uint64_t)host->expects_members << (FS_SCORE_BITS - 1) |
                spare_classes(demand, host) << COST_BITS |
                (uint64_t)((cost + MAX_COST) * COST_STEPS + 0.5);
    return fit;
}

int fs_fit_compare(const fs_fit *a, const fs_fit *b)
{
    if (a->by_members != b->by_members)
        return FS_ORDER(a->by_members, b->by_members);
    if (a->splits_group != b->splits_group)
        return FS_ORDER(a->splits_group, b->splits_group);
    return FS_ORDER(a->score, b->score);
}

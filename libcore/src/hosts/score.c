/* Best fit that does not strand resources. As fractions of the host, with each class weighted by
 * how much it is in demand:
 *
 *   left       the room that the host has left
 *   stranded   the part of that which servers of the cloud's present mix could not fill, because
 *              another class would run out first
 *   skew       how far its use of the two classes most in demand is from that mix
 *   imbalance  the growth of stranded squared, plus contention x the growth of skew squared
 *   cost       left + IMBALANCE_COST x imbalance + OPENING_COST if it is empty
 *
 * Servers of the usual mix change neither, so for them this is plain best fit. An odd one goes
 * where it evens a host out. The squares spread odd ones thinly, so that later servers can make up
 * for them. An empty host is opened if every other would be left badly lopsided.
 *
 * `stranded` is about the room that is free now, and `skew` about what servers will leave when they
 * end. That matters only if both classes are scarce, so `contention` falls steeply as one gets
 * plentiful.
 */
#include "hosts/score.h"

#include "base/sorted.h"

#include <math.h>

/* With these, opening an empty host costs as much as stranding about a quarter of a host. */
#define IMBALANCE_COST 150.0
#define OPENING_COST 8.0

#define COST_BITS 32
#define COST_OFFSET 1024.0 /* more than any cost is from 0 */
#define COST_STEPS 0x1p21

static void find_scarcest(fs_demand *demand)
{
    const fs_class_demand *all = demand->per_class;
    size_t first = 0;
    size_t second = 0;
    for (size_t i = 1; i < demand->resources->count; i++)
        if (all[i].weight > all[first].weight) {
            second = first;
            first = i;
        } else if (second == first || all[i].weight > all[second].weight) {
            second = i;
        }
    double ratio =
        first != second && all[first].weight > 0 ? all[second].weight / all[first].weight : 0;
    demand->scarcest[0] = first;
    demand->scarcest[1] = second;
    demand->contention = ratio * ratio * ratio * ratio;
}

/* A class weighs as much as it is in demand, so plentiful disk does not steer packing. */
void fs_demand_weigh(fs_demand *demand, const int64_t *capacity, const int64_t *used)
{
    const fs_amounts *resources = demand->resources;
    double sum = 0;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        double amount = (double)used[need->class] + (double)need->value;
        double weight = capacity[need->class] > 0 ? amount / (double)capacity[need->class] : 0;
        demand->per_class[i] = (fs_class_demand){amount, weight};
        sum += weight;
    }
    for (size_t i = 0; sum > 0 && i < resources->count; i++)
        demand->per_class[i].weight /= sum;
    find_scarcest(demand);
}

typedef struct {
    double left, stranded;
} free_room;

static free_room after_adding(const fs_demand *demand, const fs_host_view *host, double servers)
{
    double left = 0;
    double mix = 0;
    double multiples = INFINITY;
    for (size_t i = 0; i < demand->resources->count; i++) {
        const fs_amount *need = &demand->resources->items[i];
        const fs_class_demand *class_demand = &demand->per_class[i];
        int64_t capacity = host->capacity[need->class];
        if (capacity <= 0)
            continue;
        double room = (double)(capacity - host->used[need->class]) - servers * (double)need->value;
        double worth = class_demand->weight / (double)capacity;
        room = FS_MAX(room, 0);
        left += worth * room;
        mix += worth * class_demand->amount;
        if (room < multiples * class_demand->amount)
            multiples = room / class_demand->amount;
    }
    return (free_room){left, left > 0 ? left - multiples * mix : 0};
}

static double skew_growth(const fs_demand *demand, const fs_host_view *host, double servers)
{
    double before[2];
    double after[2];
    double mix[2];
    for (size_t k = 0; k < 2; k++) {
        const fs_amount *need = &demand->resources->items[demand->scarcest[k]];
        if (host->capacity[need->class] <= 0)
            return 0;
        double unit = 1 / (double)host->capacity[need->class];
        before[k] = FS_MIN((double)host->used[need->class] * unit, 1);
        after[k] = FS_MIN(before[k] + servers * (double)need->value * unit, 1);
        mix[k] = demand->per_class[demand->scarcest[k]].amount * unit;
    }
    double was = before[0] * mix[1] - before[1] * mix[0];
    double is = after[0] * mix[1] - after[1] * mix[0];
    double mean = (mix[0] + mix[1]) / 2;
    return (is * is - was * was) / (mean * mean);
}

static double cost_of(const fs_demand *demand, const fs_host_view *host, double servers)
{
    double before = after_adding(demand, host, 0).stranded;
    free_room after = after_adding(demand, host, servers);
    double imbalance = after.stranded * after.stranded - before * before;
    if (demand->contention > 0)
        imbalance += demand->contention * skew_growth(demand, host, servers);
    return after.left + IMBALANCE_COST * imbalance + (host->occupied ? 0 : OPENING_COST);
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
                (uint64_t)((cost + COST_OFFSET) * COST_STEPS + 0.5);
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

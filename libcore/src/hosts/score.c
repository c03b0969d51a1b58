/* Best fit that does not strand resources. As fractions of the host, with each class weighted by
 * how much it is in demand:
 *
 *   left       the room that the host has left
 *   stranded   the part of that which servers of the cloud's present mix could not fill, because
 *              another class would run out first
 *   skew       how far its use of the two classes most in demand is from that mix
 *   cost       left + IMBALANCE_COST x (growth of stranded squared + rivalry x growth of skew
 * squared)
 *              + OPENING_COST if it is empty
 *
 * Servers of the usual mix change neither, so for them this is plain best fit. An odd one goes
 * where it evens a host out. The squares spread odd ones thinly, so that later servers can make up
 * for them. An empty host is opened if every other would be left badly lopsided.
 *
 * `stranded` is about the room that is free now, and `skew` about what servers will leave when they
 * end. That matters only if both classes are scarce, so `rivalry` falls steeply as one gets
 * plentiful.
 */
#include "hosts/score.h"

#include "base/sorted.h"

#include <math.h>

/* Together: an empty host is worth as much as stranding about a quarter of a balanced one. */
#define IMBALANCE_COST 150.0
#define OPENING_COST 8.0

#define COST_BITS 32
#define COST_OFFSET 1024.0 /* more than any cost is from 0 */
#define COST_STEPS 0x1p21

static void find_rivals(fs_demand *demand)
{
    const fs_appetite *all = demand->appetites;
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
    demand->rivals[0] = first;
    demand->rivals[1] = second;
    demand->rivalry = ratio * ratio * ratio * ratio;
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
        demand->appetites[i] = (fs_appetite){amount, weight};
        sum += weight;
    }
    for (size_t i = 0; sum > 0 && i < resources->count; i++)
        demand->appetites[i].weight /= sum;
    find_rivals(demand);
}

typedef struct {
    double left, stranded;
} remainder_of;

static remainder_of after_adding(const fs_demand *demand, const fs_site *site, double servers)
{
    double left = 0;
    double mix = 0;
    double servings = INFINITY;
    for (size_t i = 0; i < demand->resources->count; i++) {
        const fs_amount *need = &demand->resources->items[i];
        const fs_appetite *appetite = &demand->appetites[i];
        int64_t capacity = site->capacity[need->class];
        if (capacity <= 0)
            continue;
        double room = (double)(capacity - site->used[need->class]) - servers * (double)need->value;
        double worth = appetite->weight / (double)capacity;
        room = FS_MAX(room, 0);
        left += worth * room;
        mix += worth * appetite->amount;
        if (room < servings * appetite->amount)
            servings = room / appetite->amount;
    }
    return (remainder_of){left, left > 0 ? left - servings * mix : 0};
}

static double skew_growth(const fs_demand *demand, const fs_site *site, double servers)
{
    double before[2];
    double after[2];
    double mix[2];
    for (size_t k = 0; k < 2; k++) {
        const fs_amount *need = &demand->resources->items[demand->rivals[k]];
        if (site->capacity[need->class] <= 0)
            return 0;
        double unit = 1 / (double)site->capacity[need->class];
        before[k] = FS_MIN((double)site->used[need->class] * unit, 1);
        after[k] = FS_MIN(before[k] + servers * (double)need->value * unit, 1);
        mix[k] = demand->appetites[demand->rivals[k]].amount * unit;
    }
    double was = before[0] * mix[1] - before[1] * mix[0];
    double is = after[0] * mix[1] - after[1] * mix[0];
    double mean = (mix[0] + mix[1]) / 2;
    return (is * is - was * was) / (mean * mean);
}

static double cost_of(const fs_demand *demand, const fs_site *site, double servers)
{
    double before = after_adding(demand, site, 0).stranded;
    remainder_of after = after_adding(demand, site, servers);
    double imbalance = after.stranded * after.stranded - before * before;
    if (demand->rivalry > 0)
        imbalance += demand->rivalry * skew_growth(demand, site, servers);
    return after.left + IMBALANCE_COST * imbalance + (site->occupied ? 0 : OPENING_COST);
}

/* How many such servers the host has room for, with fractions. */
static double slots_of(const fs_demand *demand, const fs_site *site)
{
    double slots = FS_MAX_AMOUNT;
    for (size_t i = 0; i < demand->resources->count; i++) {
        const fs_amount *need = &demand->resources->items[i];
        double room = (double)(site->capacity[need->class] - site->used[need->class]);
        if (site->capacity[need->class] > 0)
            slots = fmin(slots, room / (double)need->value);
    }
    return fmax(slots, 0);
}

/* The classes that the host has free and the server does not use, such as GPUs. */
static uint64_t spare_classes(const fs_demand *demand, const fs_site *site)
{
    uint64_t spare = 0;
    for (size_t c = 0; c < demand->class_count; c++)
        spare += site->used[c] < site->capacity[c];
    for (size_t i = 0; i < demand->resources->count; i++) {
        size_t c = demand->resources->items[i].class;
        spare -= site->used[c] < site->capacity[c];
    }
    return spare;
}

/* A server that has no fellow to follow seeks the tightest host with room for all that are to come,
 * or failing that the emptiest. */
fs_fit fs_fit_of(const fs_demand *demand, const fs_site *site)
{
    fs_fit fit = {.company = FS_ORDER(0, demand->affinity) * site->members};
    double cost;
    if (demand->affinity > 0 && !site->members) {
        double slots = slots_of(demand, site);
        fit.splits_group = !demand->expected || slots < (double)demand->expected;
        cost = fit.splits_group ? -log1p(slots) : cost_of(demand, site, (double)demand->expected);
    } else {
        cost = cost_of(demand, site, 1);
    }
    fit.score = (uint64_t)site->sheltered << (FS_SCORE_BITS - 1) |
                spare_classes(demand, site) << COST_BITS |
                (uint64_t)((cost + COST_OFFSET) * COST_STEPS + 0.5);
    return fit;
}

int fs_fit_compare(const fs_fit *a, const fs_fit *b)
{
    if (a->company != b->company)
        return FS_ORDER(a->company, b->company);
    if (a->splits_group != b->splits_group)
        return FS_ORDER(a->splits_group, b->splits_group);
    return FS_ORDER(a->score, b->score);
}

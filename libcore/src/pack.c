#include "pack.h"

#include "names.h"

#include <math.h>

/* Stranded room is lost until a server ends, so it costs an order of magnitude more than room that
 * is merely left over. */
#define STRANDING_COST 10.0

/* A class weighs as much as it is in demand, so plentiful disk does not steer packing. */
void fs_demand_init(fs_demand *demand, size_t class_count, const fs_amounts *resources,
                    const int64_t *capacity, const int64_t *used)
{
    demand->class_count = class_count;
    demand->resources = resources;
    demand->sum_of_squares = 0;
    double sum = 0;
    for (size_t i = 0; i < resources->count; i++) {
        const fs_amount *need = &resources->items[i];
        double wanted = (double)used[need->class] + (double)need->value;
        demand->weights[i] = capacity[need->class] > 0 ? wanted / (double)capacity[need->class] : 0;
        sum += demand->weights[i];
    }
    for (size_t i = 0; sum > 0 && i < resources->count; i++) {
        demand->weights[i] /= sum;
        demand->sum_of_squares += demand->weights[i] * demand->weights[i];
    }
}

/* Best fit with a cost for stranding. With f the fraction of each class that the host would have
 * left and w the weights:
 *
 *   left     = sum of w x f
 *   usable   = the part of that which servers in the proportions w could take before a class ends
 *   cost     = left + STRANDING_COST x (left - usable)
 */
fs_fit fs_fit_of(const fs_demand *demand, const int64_t *capacity, const int64_t *used,
                 bool occupied)
{
    fs_fit fit = {.opens_host = !occupied};
    for (size_t c = 0; c < demand->class_count; c++)
        fit.spare_classes += used[c] < capacity[c];

    double left = 0;
    double servings = INFINITY;
    for (size_t i = 0; i < demand->resources->count; i++) {
        const fs_amount *need = &demand->resources->items[i];
        int64_t room = capacity[need->class] - used[need->class];
        double weight = demand->weights[i];
        fit.spare_classes -= room > 0;
        if (weight <= 0 || capacity[need->class] <= 0)
            continue;
        double fraction =
            room > need->value ? (double)(room - need->value) / (double)capacity[need->class] : 0;
        left += weight * fraction;
        if (fraction < servings * weight)
            servings = fraction / weight;
    }
    if (left > 0)
        fit.cost = left + STRANDING_COST * (left - servings * demand->sum_of_squares);
    return fit;
}

int fs_fit_compare(const fs_fit *a, const fs_fit *b)
{
    if (a->spare_classes != b->spare_classes)
        return FS_ORDER(a->spare_classes, b->spare_classes);
    if (a->opens_host != b->opens_host)
        return FS_ORDER(a->opens_host, b->opens_host);
    return FS_ORDER(a->cost, b->cost);
}

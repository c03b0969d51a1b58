/* Ranks a table of hosts for PackingWeigher. */
#include "base/sorted.h"
#include "hosts/score.h"

#include <stdlib.h>

typedef struct {
    fs_fit fit;
    size_t host;
    size_t tie; /* servers that want to be together must all settle one the same way */
} ranked;

static int compare(const void *left, const void *right)
{
    const ranked *a = left;
    const ranked *b = right;
    int order = fs_fit_compare(&a->fit, &b->fit);
    return order ? order : FS_ORDER(a->tie, b->tie);
}

/* Adds up capacity and use per class. Returns false for a figure that is out of range. */
static bool add_up(const fs_packing *packing, int64_t *totals)
{
    size_t width = 2 * packing->classes + FS_EXTRA_COLUMNS;
    for (size_t host = 0; host < packing->hosts; host++) {
        const int64_t *row = packing->rows + host * width;
        for (size_t column = 0; column < width; column++)
            if (row[column] < 0 ||
                __builtin_add_overflow(totals[column], row[column], &totals[column]))
                return false;
    }
    return true;
}

static void rank_hosts(const fs_packing *packing, const int64_t *totals, ranked *ranks)
{
    size_t classes = packing->classes;
    fs_amount needs[FS_MAX_CLASSES];
    fs_amounts resources = {.items = needs};
    for (size_t c = 0; c < classes; c++)
        if (packing->request[c] > 0)
            needs[resources.count++] = (fs_amount){.class = c, .value = packing->request[c]};
    fs_class_demand per_class[FS_MAX_CLASSES];
    int64_t placed = totals[2 * classes + FS_COLUMN_GROUP_MEMBERS];
    int64_t expected = packing->group_size > 0 ? FS_MAX(packing->group_size - placed, 1) : 0;
    fs_demand demand = {classes, &resources, per_class, packing->affinity, .expected = expected};
    fs_demand_weigh(&demand, totals, totals + classes);

    for (size_t host = 0; host < packing->hosts; host++) {
        const int64_t *row = packing->rows + host * (2 * classes + FS_EXTRA_COLUMNS);
        const int64_t *extra = row + 2 * classes;
        fs_host_view view = {row, row + classes, extra[FS_COLUMN_SERVERS] > 0, false,
                             extra[FS_COLUMN_GROUP_MEMBERS]};
        ranks[host] = (ranked){fs_fit_of(&demand, &view), host, packing->affinity > 0 ? host : 0};
    }
    qsort(ranks, packing->hosts, sizeof *ranks, compare);
}

/* Nova adds these weights to those of its spreading weighers. Ranks keep the best host a fixed
 * step ahead however close the costs are, which no scaling of the costs could. */
bool fs_packing_weigh(const fs_packing *packing, double *weights, fs_error *error)
{
    fs_arena arena = {.error = error};
    int64_t totals[2 * FS_MAX_CLASSES + FS_EXTRA_COLUMNS] = {0};
    if (packing->classes > FS_MAX_CLASSES || !add_up(packing, totals))
        return fs_node_fail(&(fs_node){.arena = &arena},
                            "hosts: too many classes, or an amount below 0 or too large");
    ranked *ranks = FS_NEW(&arena, ranked, packing->hosts);
    if (!ranks)
        return false;
    rank_hosts(packing, totals, ranks);
    size_t place = 0;
    for (size_t i = 0; i < packing->hosts; i++) {
        place += i == 0 || compare(&ranks[i - 1], &ranks[i]) != 0;
        weights[ranks[i].host] = 1.0 / (double)place;
    }
    fs_arena_release(&arena);
    return true;
}

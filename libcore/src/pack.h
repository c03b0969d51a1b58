/* How well a server fits a host. The round and PackingWeigher both rank hosts with this. */
#ifndef FS_PACK_H
#define FS_PACK_H

#include "snapshot.h"

/* A server, and how much each of its classes matters among the hosts on offer. */
typedef struct {
    size_t class_count;
    const fs_amounts *resources;
    double weights[FS_MAX_CLASSES]; /* per item of `resources`; they add up to 1 */
    double sum_of_squares;
} fs_demand;

/* Compared member by member; lower is better. */
typedef struct {
    int spare_classes; /* that the host has free and the server does not use, such as GPUs */
    bool opens_host;
    double cost;
} fs_fit;

/* `capacity` and `used` are totals over the hosts on offer. */
void fs_demand_init(fs_demand *demand, size_t class_count, const fs_amounts *resources,
                    const int64_t *capacity, const int64_t *used);

fs_fit fs_fit_of(const fs_demand *demand, const int64_t *capacity, const int64_t *used,
                 bool occupied);
int fs_fit_compare(const fs_fit *a, const fs_fit *b);

#endif

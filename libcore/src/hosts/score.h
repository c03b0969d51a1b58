/* How well a server fits a host. The round and PackingWeigher both rank hosts with this. */
#ifndef FS_HOSTS_SCORE_H
#define FS_HOSTS_SCORE_H

#include "snapshot/snapshot.h"

/* One class of a server, among the hosts on offer. */
typedef struct {
    double use;        /* the fraction of it that they will have in use with the server */
    double weight;     /* that as a part of the sum over the server's classes */
    double unit_value; /* of one core, MB or GPU: `use` divided by how many they have */
} fs_class_demand;

typedef struct {
    size_t class_count;
    const fs_amounts *resources;
    fs_class_demand *per_class; /* per item of `resources`; the caller provides the room */
    int affinity;               /* of its server group: above 0 together, below 0 apart */
    int64_t expected;           /* members still to come, with this one; 0 if unknown */

    size_t scarcest[2]; /* the two items most in demand */
    double contention;  /* from 0 to 1 */
} fs_demand;

typedef struct {
    const int64_t *capacity, *used;
    bool occupied;
    bool expects_members; /* for a young server group */
    int64_t members;      /* of the server's own group */
} fs_host_view;

#define FS_SCORE_BITS 42

/* Compared member by member; lower is better. Only `score` matters without a server group. */
typedef struct {
    int64_t by_members;
    bool splits_group;
    uint64_t score;
} fs_fit;

/* Sets `per_class`, `scarcest` and `contention` from the totals over the hosts on offer. */
void fs_demand_weigh(fs_demand *demand, const int64_t *capacity, const int64_t *used);

fs_fit fs_fit_of(const fs_demand *demand, const fs_host_view *host);
int fs_fit_compare(const fs_fit *a, const fs_fit *b);

#endif

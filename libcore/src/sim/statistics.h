/* The figures of a simulation. */
#ifndef FS_SIM_STATISTICS_H
#define FS_SIM_STATISTICS_H

#include "sim/timeline.h"

typedef struct fs_statistics fs_statistics;

/* Use and shares are measured from `first` to `last`. NULL for lack of memory. */
fs_statistics *fs_statistics_create(fs_sim *sim, double first, double last, bool has_rounds);

/* Counts the present state as lasting until then. */
void fs_statistics_until(fs_statistics *statistics, double until);
void fs_statistics_arrival(fs_statistics *statistics);

/* A new object, or NULL for lack of memory. */
json_t *fs_statistics_write(const fs_statistics *statistics);

#endif

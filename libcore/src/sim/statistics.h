/* The figures of a simulation. */
#ifndef FS_SIM_STATISTICS_H
#define FS_SIM_STATISTICS_H

#include "sim/timeline.h"

typedef struct fs_measure fs_measure;

/* Use and shares are measured from the first arrival to the last. NULL for lack of memory. */
fs_measure *fs_measure_create(fs_sim *sim, double last_arrival);

/* Counts the present state as lasting until then. */
void fs_measure_until(fs_measure *measure, double until);
void fs_measure_arrival(fs_measure *measure);

/* A new object, or NULL for lack of memory. */
json_t *fs_measure_write(const fs_measure *measure);

#endif

/* The inside of a planner, for this folder only. */
#ifndef FS_PLANNER_SPANS_H
#define FS_PLANNER_SPANS_H

#include "planner/planner.h"

typedef struct {
    double end;
    const fs_amounts *amounts;
    const void *owner;
} fs_running_span;

/* Most spans that repeat can be ruled out by their outline, without a look at their recurrence. */
typedef struct {
    uint64_t outline;
    fs_planner_span span;
} fs_outlined_span;

static inline uint64_t fs_outline_of(const fs_times *times)
{
    return times->repeats ? times->repeats->outline : UINT64_MAX;
}

struct fs_planner {
    fs_planner_space *space;
    size_t running_count, running_room;
    fs_running_span *running; /* by end */
    size_t span_count, span_room;
    fs_outlined_span *spans; /* the others, in no order */
};

#endif

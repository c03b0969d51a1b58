/* The inside of a planner, for this folder only. */
#ifndef FS_PLANNER_SPANS_H
#define FS_PLANNER_SPANS_H

#include "planner/planner.h"

typedef struct {
    double end;
    const fs_amounts *amounts;
    const void *owner;
} fs_running_span;

struct fs_planner {
    fs_planner_space *space;
    size_t running_count, running_room;
    fs_running_span *running; /* by end */
    size_t span_count, span_room;
    fs_planner_span *spans; /* the others, in no order */
};

#endif

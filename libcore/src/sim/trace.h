/* A workload: a CSV file, the output of sacct, or a log in the Standard Workload Format. */
#ifndef FS_SIM_TRACE_H
#define FS_SIM_TRACE_H

#include "snapshot/snapshot.h"

#define FS_MAX_TRACE_ROWS 5000000
#define FS_MAX_TRACE_SERVERS 20000000
#define FS_MAX_TRACE_SECONDS 1e10

typedef struct {
    double submit, lifetime; /* the lifetime may be infinite */
    int64_t time_limit;      /* the seconds that its user asked for, or 0 */
    size_t request;
} fs_arrival;

typedef struct {
    fs_snapshot *snapshot; /* whose requests the rows become */
    fs_arena *arena;
    const fs_zone *zone;       /* of the dates that give none; NULL is UTC */
    const fs_zone *sacct_zone; /* for the output of sacct, if there is no `zone` */
    bool has_local_dates;
    size_t early_count;   /* of the first arrivals, which are older than the period of the trace */
    fs_arrival *arrivals; /* one per request, by time and then by line */
    int64_t servers;
    size_t most_rows, line;
    size_t limits_made_up; /* rows whose time limit is their run time, for want of another */
    json_t *skipped;       /* per cause: the number of rows, and the first one's line and column */
    json_t *warnings;      /* sentences */
} fs_trace;

/* For the readers of the formats. */

/* Reads a whole field such as "-1", "2.5" or "1e5", with `mark` as the decimal mark. */
bool fs_trace_number(const char *field, char mark, double *out);

/* Whether some host has the class. */
bool fs_trace_has_class(const fs_trace *trace, size_t class, int64_t *largest);

/* Whether requests should ask for the class, with a warning if no host has it. Hosts that are given
 * without memory or disk are taken to have enough of it. */
bool fs_trace_counts_class(fs_trace *trace, size_t class, bool *counts);

/* Adds a warning, and releases it. This and the call above fail only for lack of memory. */
bool fs_trace_warn(const fs_trace *trace, json_t *sentence);

/* The next request, with defaults. It counts only once it is added. */
fs_request *fs_trace_begin(fs_trace *trace);
bool fs_trace_add(fs_trace *trace, double submit, double lifetime, double time_limit);

/* Counts the present row as unusable. `column` may be NULL. Fails only for lack of memory. */
bool fs_trace_skip(fs_trace *trace, const char *cause, const char *column);

/* Reports "line N: cause" and is false. */
#define FS_TRACE_FAIL(trace, cause, ...)                                                           \
    fs_node_fail(&(fs_node){.arena = (trace)->arena}, "line %zu: " cause, (trace)->line,           \
                 __VA_ARGS__)

#endif

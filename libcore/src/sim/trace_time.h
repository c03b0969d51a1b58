/* The moments in a trace. */
#ifndef FS_SIM_TRACE_TIME_H
#define FS_SIM_TRACE_TIME_H

#include "sim/trace.h"

/* A smaller number of seconds is not a Unix time: it would be before March 1973. */
#define FS_FIRST_UNIX_TIME 1e8

/* A date as in base/dates.h, as Unix seconds. Without a zone it is in the trace's. */
bool fs_trace_date(fs_trace *trace, const char *field, double *out);

#endif

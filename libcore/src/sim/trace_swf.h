/* The Standard Workload Format: a job per line, in 18 numbers, with -1 for "unknown". A job's group
 * is its project, and its processors are VCPU. */
#ifndef FS_SIM_TRACE_SWF_H
#define FS_SIM_TRACE_SWF_H

#include "sim/trace.h"

/* The text must be terminated, and is written to. */
bool fs_swf_read(fs_trace *trace, char *text);

#endif

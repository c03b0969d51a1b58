/* Reads a trace in any of the formats. */
#ifndef FS_SIM_TRACE_READ_H
#define FS_SIM_TRACE_READ_H

#include "sim/trace.h"

/* Replaces the snapshot's requests. The caller sets the first four members, and releases the two
 * documents, also after a failure. */
bool fs_trace_read(fs_trace *trace, fs_text text);

#endif

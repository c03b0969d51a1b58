/* A trace as CSV. The header may have a title above it, and any of the usual separators.
 * The text must be terminated, and is written to. */
#ifndef FS_SIM_TRACE_CSV_H
#define FS_SIM_TRACE_CSV_H

#include "sim/trace.h"

/* The start of the CSV header and its separator, or NULL. It sets the trace's line. */
char *fs_csv_find_header(fs_trace *trace, char *text, char *separator);
bool fs_csv_read(fs_trace *trace, char *header, char separator);

#endif

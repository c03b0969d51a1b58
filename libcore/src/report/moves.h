/* Writes the moves of a round, and what drains do. Each function that returns a value returns a new
 * one, or NULL for lack of memory. */
#ifndef FS_REPORT_MOVES_H
#define FS_REPORT_MOVES_H

#include "cloud/spans.h"
#include "json/writer.h"

/* The plan's `move`, in the order of planning. */
void fs_moves_write(const fs_cloud *cloud, fs_output *output);

/* The entries of the plan's `preempt` for the servers that drains shelve. */
void fs_drained_write(const fs_cloud *cloud, fs_output *output);

/* The hosts on which room is held for a move that Placement does not show yet. */
json_t *fs_move_hosts_write(const fs_cloud *cloud);

/* What a drain does about each of the first `most` servers in its way. */
json_t *fs_clearing_write(const fs_booking_state *drain, size_t most);

#endif

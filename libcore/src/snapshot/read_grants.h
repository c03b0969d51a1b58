/* The snapshot's `grants`: credits that come or lapse at a date. */
#ifndef FS_SNAPSHOT_READ_GRANTS_H
#define FS_SNAPSHOT_READ_GRANTS_H

#include "snapshot/snapshot.h"

bool fs_snapshot_read_grants(fs_snapshot *snapshot, const fs_node *node);

#endif

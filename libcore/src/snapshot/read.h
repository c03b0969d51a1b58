/* Reads and checks a snapshot. */
#ifndef FS_SNAPSHOT_READ_H
#define FS_SNAPSHOT_READ_H

#include "snapshot/snapshot.h"

/* Fills a zeroed snapshot. The caller releases snapshot->json, also after a failure. */
bool fs_snapshot_read(fs_snapshot *snapshot, const fs_policy *policy, fs_text text,
                      fs_arena *arena);

#endif

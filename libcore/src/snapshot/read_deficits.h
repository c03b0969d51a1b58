/* Reads the deficits that an earlier plan has written. */
#ifndef FS_SNAPSHOT_READ_DEFICITS_H
#define FS_SNAPSHOT_READ_DEFICITS_H

#include "snapshot/snapshot.h"

/* Those of a pool that has left the policy are dropped. */
bool fs_snapshot_read_deficits(fs_snapshot *snapshot, const fs_policy *policy, const fs_node *root);

#endif

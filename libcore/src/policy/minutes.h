/* "6M" may mean six minutes or six months, so a new time must not have a capital M. The keys that
 * took one before that rule still read it as minutes. */
#ifndef FS_POLICY_MINUTES_H
#define FS_POLICY_MINUTES_H

#include "policy/units.h"

/* fs_node_duration() for such a key. */
bool fs_node_stored_duration(const fs_node *node, int64_t least, int64_t *seconds);

#endif

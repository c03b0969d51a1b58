/* How much of a pool a group or a user has. Lower goes first. */
#ifndef FS_CLOUD_STANDING_H
#define FS_CLOUD_STANDING_H

#include "cloud/cloud.h"

/* The group's standing in millionths, counting `request` in full unless it is NULL. */
fs_ratio fs_standing(const fs_pool *pool, const fs_group_usage *usage, const fs_request *request);

/* The same without a request. It is remembered until the group's use changes. */
const fs_ratio *fs_standing_now(const fs_pool *pool, const fs_group_usage *usage);

/* The standing by which a group or a user takes its turn in a round, with this request next. Room
 * that is reserved for it counts as used, and its deficit is taken off, so it may be below 0. */
fs_ratio fs_group_turn(const fs_pool *pool, const fs_group_usage *usage,
                       const fs_request_state *request);
fs_ratio fs_user_turn(const fs_pool *pool, const fs_request_state *request);

/* Begins and ends the boosts whose time has come. Returns when the next does, or infinity. */
double fs_boosts_follow(fs_pool *pool);

/* Call this after the pool's guarantees have changed. */
void fs_standings_changed(fs_pool *pool);

/* The largest fraction of the pool's capacity in any class. */
fs_ratio fs_dominant_use(const fs_pool *pool, const int64_t *used);

/* Standings compare only among siblings. This moves two leaves up to the siblings that they descend
 * from, and returns false if they are one and the same. */
bool fs_group_usage_to_siblings(const fs_group_usage **a, const fs_group_usage **b);

#endif

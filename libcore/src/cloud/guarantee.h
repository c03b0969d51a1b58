/* Guarantees: how large they are, and how much of a pool they commit. */
#ifndef FS_CLOUD_GUARANTEE_H
#define FS_CLOUD_GUARANTEE_H

#include "cloud/cloud.h"

/* Works out every guarantee in a pool where nothing runs yet. Fails only for lack of memory. */
bool fs_guarantees_set(fs_pool *pool);

/* Sets a group's guarantee as it was worked out before. */
void fs_guarantee_restore(const fs_pool *pool, fs_group_usage *usage, size_t class,
                          int64_t promised, int64_t guarantee);

/* Whether `count` servers would be inside the group's guarantee. */
bool fs_is_inside(const fs_pool *pool, const fs_group_usage *usage, const fs_amounts *resources,
                  int64_t count);

/* Whether the request is inside the guarantee of its group, or of an ancestor below `top`. */
bool fs_is_covered(const fs_pool *pool, const fs_request_state *request, const fs_group_usage *top);

/* What `more` use by a leaf would add to the pool's committed room. */
int64_t fs_committed_growth(const fs_group_usage *leaf, fs_view view, size_t class, int64_t more);
void fs_committed_add(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t more);

/* Whether that leaves the idle guarantees of others alone. */
bool fs_committed_allows(const fs_pool *pool, const fs_group_usage *leaf, size_t class,
                         int64_t more);

/* A request lacks room, so each lender whose guarantee it is inside stops lending. Returns whether
 * any had not yet. */
bool fs_lenders_reclaim(fs_pool *pool, const fs_request_state *request);
void fs_lenders_resume(fs_pool *pool);

#endif

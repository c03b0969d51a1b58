/* How much of a pool and of a limit the guarantees commit, and who is inside one. */
#ifndef FS_CLOUD_GUARANTEE_H
#define FS_CLOUD_GUARANTEE_H

#include "cloud/cloud.h"

/* Whether `count` servers would be inside the group's guarantee. */
bool fs_is_inside(const fs_pool *pool, const fs_group_usage *usage, const fs_amounts *resources,
                  int64_t count);

/* Whether the request is inside the guarantee of its group, or of an ancestor below `top`. */
bool fs_is_covered(const fs_pool *pool, const fs_request_state *request, const fs_group_usage *top);

/* What a group would commit with `more` committed below it. */
int64_t fs_committed_with(const fs_group_usage *usage, fs_view view, size_t class, int64_t more);

/* What `more` use by a leaf would add to the room that is committed below its ancestor `top`, or
 * in the whole pool if that is NULL. */
int64_t fs_committed_growth(const fs_group_usage *leaf, const fs_group_usage *top, fs_view view,
                            size_t class, int64_t more);
void fs_committed_add(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t more);

/* Changes the group's `stated` guarantee, and the room that it commits. */
void fs_committed_restate(fs_pool *pool, fs_group_usage *usage, size_t class, int64_t stated);

/* Whether `more` use by a leaf leaves the idle guarantees of others alone: under the limit of its
 * ancestor `top`, or in the pool's capacity if that is NULL. */
bool fs_committed_allows(const fs_pool *pool, const fs_group_usage *leaf, const fs_group_usage *top,
                         size_t class, int64_t more);

/* A request lacks room, so each lender whose guarantee it is inside stops lending. Returns whether
 * any had not yet. */
bool fs_lenders_reclaim(fs_pool *pool, const fs_request_state *request);
void fs_lenders_resume(fs_pool *pool);
void fs_lender_set_reclaiming(fs_pool *pool, fs_group_usage *usage, bool reclaiming);

#endif

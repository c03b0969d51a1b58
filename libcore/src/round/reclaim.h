/* Room for a group that reservations alone do not bring to its share.
 *
 * A reservation takes the room that is free soonest. If a group's servers are short-lived, that is
 * always its own, and long-lived servers of a group above its share are replaced for ever. So one
 * reservation keeps to the hosts of such groups. A lack of memory shows in the cloud's arena. */
#ifndef FS_ROUND_RECLAIM_H
#define FS_ROUND_RECLAIM_H

#include "cloud/cloud.h"
#include "cloud/fair_share.h"

/* The lowest of the request's user and groups that is stuck, if none of them is above its share. */
const fs_share *fs_share_stuck(const fs_pool *pool, const fs_request_state *request);

/* Finds each share's `surplus_size` in one walk over the servers, since thousands may be stuck. */
void fs_surplus_survey(fs_pool *pool);

/* The hosts for such a reservation, or NULL. There are none unless the `next_size` of `stuck` is
 * above its parent's `surplus_size`. */
const fs_host_set *fs_hosts_to_reclaim(fs_pool *pool, const fs_request_state *request,
                                       const fs_share *stuck);

/* Those of `hosts` that the request may still use. */
const fs_host_set *fs_hosts_still_allowed(fs_pool *pool, const fs_request_state *request,
                                          const fs_host_set *hosts);

#endif

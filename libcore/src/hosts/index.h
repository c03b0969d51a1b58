/* An index of a pool's hosts by how well one size of server fits them, so that a cloud with much
 * room need not score them all for each server. It catches up with the hosts that have changed when
 * it is next used. */
#ifndef FS_HOSTS_INDEX_H
#define FS_HOSTS_INDEX_H

#include "hosts/candidates.h"

/* Finds the best host that can take a server of a request without a server group, or NULL. `slots`
 * may be NULL; otherwise a host needs one left there. Returns false if there is no index: scoring
 * the few hosts with room is as quick, or there are too many sizes. */
bool fs_index_best_host(fs_pool *pool, const fs_request_state *request, const int64_t *slots,
                        fs_host **best);

#endif

/* Which servers one request may take, and the least that would make it fit. */
#ifndef FS_ROUND_VICTIMS_H
#define FS_ROUND_VICTIMS_H

#include "round/admit.h"

/* Takes a server out of its host's and its owners' figures, or puts it back. */
void fs_preemptible_set_taken(fs_preemptible *server, bool taken);

/* Takes it for the request, unless that would be unfair. */
bool fs_preemptible_take_for(fs_preemptible *server, const fs_request_state *request);

/* Takes victims so that the pool admits the request, and lists them in its `victims`. If that
 * cannot be done, it takes none. `effort` is what a round has left to spend on searching, and
 * `scratch` has room for three times the pool's preemptible servers. */
bool fs_victims_find(fs_pool *pool, fs_request_state *request, int64_t *effort,
                     fs_preemptible **scratch);

#endif

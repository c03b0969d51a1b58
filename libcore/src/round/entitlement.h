/* Which servers a request may take. */
#ifndef FS_ROUND_ENTITLEMENT_H
#define FS_ROUND_ENTITLEMENT_H

#include "round/admit.h"

/* The classes that a request lacks. Only those are tested against guarantees. */
typedef struct {
    const fs_pool *pool;
    const fs_request_state *request;
    bool in_totals[FS_MAX_CLASSES]; /* of the pool, or under a limit */
    bool lacking[FS_MAX_CLASSES];
    bool takes_only_idle;
} fs_shortage;

/* Finds what the totals lack. Call it before any of the request's own victims is taken. */
void fs_shortage_init(fs_shortage *shortage, const fs_pool *pool, const fs_request_state *request);

/* Sets `lacking` to what the totals and the host lack. The host may be NULL. If nothing is lacking,
 * all the request's classes are tested. */
void fs_shortage_at(fs_shortage *shortage, const fs_host *host);

/* Counts the server out, unless that would be unfair. See fs_preemptible_count_out(). */
bool fs_entitlement_try(const fs_shortage *shortage, fs_preemptible *server);

/* Whether the verdict is a limit under which idle servers could make room. */
bool fs_idle_servers_may_help(const fs_verdict *verdict);

/* Whether a request that is not placed may take a server that is a victim already. What the request
 * lacks may have changed since the server was named, so this is the more lenient test. It changes
 * no figures. */
bool fs_entitlement_holds(const fs_request_state *request, fs_preemptible *server);

#endif

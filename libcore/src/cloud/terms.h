/* The terms of the cloud's servers and requests. */
#ifndef FS_CLOUD_TERMS_H
#define FS_CLOUD_TERMS_H

#include "cloud/cloud.h"

/* What the request would be given in this pool. Its group's record there must be open. */
fs_term fs_request_term(const fs_pool *pool, const fs_request_state *request);

/* The seconds to which its term may shrink there, or 0 if it may not. */
int64_t fs_request_least_term(const fs_pool *pool, const fs_request_state *request);

/* One of its servers if it started there now, on no host yet. */
fs_run fs_request_run(fs_pool *pool, const fs_request_state *request);

/* The server with this number, on the host that it has been given. */
fs_run fs_request_placed_run(const fs_request_state *request, int64_t number);

/* The `end` of each. */
double fs_request_end(const fs_pool *pool, const fs_request_state *request);

/* The same, but infinite if it yields. It then counts under limits and caps until it is taken. */
double fs_request_leaves_at(const fs_pool *pool, const fs_request_state *request);

/* Whether it would have a term there, at whose end it could only be stopped. */
bool fs_request_outlasts_term(const fs_pool *pool, const fs_request_state *request);

/* The seconds from the end of a term until the room can be free. A server that yields then has its
 * notice still to come. */
double fs_end_lag(const fs_cloud *cloud, bool yields);

/* Whether it asks for more than the maximum there. */
bool fs_request_is_too_long(const fs_pool *pool, const fs_request_state *request);

/* What becomes of one of the snapshot's servers at its end. */
fs_at_end fs_server_at_end(const fs_cloud *cloud, const fs_server *server);

/* How much of a class the group's servers will still keep, at the time `from`, of the room of its
 * members' bookings that are over or have been deleted. */
int64_t fs_outstaying(const fs_pool *pool, size_t group, size_t class, double from);

#endif

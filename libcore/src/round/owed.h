/* When a waiting request is due for a reservation, and whether it is owed the room. */
#ifndef FS_ROUND_OWED_H
#define FS_ROUND_OWED_H

#include "cloud/fair_share.h"

/* A request that has waited so long is overdue, and no longer needs to be owed room. */
#define FS_OVERDUE_AFTER (3.0 * FS_DAY)

/* The part of a pool that may stand idle for long, for reservations without a date. */
#define FS_MOST_IDLE 0.25

/* Whose requests a reservation binds: with no group, everyone's. */
typedef struct {
    const fs_group_usage *group;
    bool is_only_user; /* only those of its own user, in that group */
} fs_scope;

/* When it will have waited long enough to be due. */
double fs_request_due(const fs_pool *pool, const fs_request_state *request);

/* The same, or when a deficit will pay for it, if that is sooner. */
double fs_request_due_or_paid(const fs_pool *pool, const fs_request_state *request);

/* Whether it needs several hosts, and more of the pool than may stand idle. */
bool fs_request_is_wide(fs_pool *pool, const fs_request_state *request);

/* When such a request is due for a reservation without a date. */
double fs_wide_request_due(const fs_request_state *request);

/* The widest scope within which it is owed room. */
fs_scope fs_request_owed(const fs_pool *pool, const fs_request_state *request);

/* When growing deficits could next widen that, or infinity. */
double fs_request_owed_at(const fs_pool *pool, const fs_request_state *request);

/* Whether its group and those above use less than their fair shares, less any surplus. */
bool fs_request_is_behind(const fs_pool *pool, const fs_request_state *request);

/* The part of the pool that it asks for. */
double fs_request_part(const fs_pool *pool, const fs_request_state *request);

#endif

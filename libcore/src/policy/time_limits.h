/* How long a server may run, and what becomes of it then. */
#ifndef FS_POLICY_TIME_LIMITS_H
#define FS_POLICY_TIME_LIMITS_H

#include "policy/policy.h"

/* What one server is given, in seconds. */
typedef struct {
    int64_t length; /* or FS_UNLIMITED */
    int64_t most;   /* that it could have asked for, or FS_UNLIMITED */
    int64_t notice;
    fs_at_end at_end;
    fs_at_end policy_at_end; /* of a request: what it gets if its user takes back a delete */
} fs_term;

bool fs_time_limit_read(fs_policy *policy, const fs_node *node, fs_time_limit *out);

/* The group's own setting, or the nearest ancestor's, or the pool's. The group may be NULL. */
const fs_time_limit *fs_time_limit_of(const fs_pool_policy *pool, const fs_group *group);

/* The term of a server whose user has `asked` for a time, and whose flavor has a maximum. Either
 * may be 0. A time above the maximum is cut to it. */
fs_term fs_term_of(const fs_time_limit *limit, int64_t asked, int64_t flavor_most);

/* The least that it gives a server whose user and flavor say nothing, or FS_UNLIMITED. */
int64_t fs_shortest_term(const fs_time_limit *limit);

/* What becomes of a server that was `given` an at_end under an earlier policy. */
fs_at_end fs_at_end_under(const fs_time_limit *limit, fs_at_end given);

/* The same for a server in a booking's room. NULL stands for a booking that has been removed. */
fs_at_end fs_at_end_in_booking(const fs_booking *booking, fs_at_end given);

/* The policy's booking with that id, or NULL. */
const fs_booking *fs_policy_booking(const fs_policy *policy, const char *id);

/* A resize to a lower maximum cuts a term to that maximum. Otherwise this is FS_UNLIMITED. */
int64_t fs_term_cut(const fs_term *before, const fs_term *after);

const char *fs_at_end_name(fs_at_end at_end);

/* A new number, or null for FS_UNLIMITED. */
json_t *fs_seconds_write(int64_t seconds);

/* Writes a time as a policy would have it, such as "1d12h". */
#define FS_DURATION_SIZE 48
const char *fs_duration_format(int64_t seconds, char text[FS_DURATION_SIZE]);

#endif

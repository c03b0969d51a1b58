/* Who a claim belongs to: its group, its user's seat in that group, and the purses that pay. */
#ifndef FS_CLOUD_OWNERS_H
#define FS_CLOUD_OWNERS_H

#include "base/name_table.h"
#include "snapshot/snapshot.h"

/* The credits of a user or a group over all pools, in millionths. */
typedef struct fs_purse {
    const char *name;
    bool of_user;
    const fs_allowance *allowance; /* NULL: nothing binds it */
    struct fs_purse *above;        /* the parent group's */
    fs_wide in_use;                /* the cost of its servers */
    fs_wide due;                   /* for launches that `spent` does not have yet */
    fs_wide spent;
} fs_purse;

/* One user in one leaf group. */
typedef struct {
    size_t index, group;
    fs_purse *user_purse, *group_purse;
} fs_seat;

/* The policy's groups come first. Each project that it leaves out is a top-level group too. */
typedef struct {
    const fs_policy *policy;
    size_t group_count;
    fs_group *own_groups;
    fs_purse *group_purses;
    fs_table projects, users, seats;
    size_t *project_groups;
    fs_purse *user_purses;
    fs_seat *all_seats;
} fs_owners;

/* Makes room for `most` claims or names, so that the calls below cannot fail. */
bool fs_owners_init(fs_owners *owners, const fs_policy *policy, size_t most, fs_arena *arena);

const fs_seat *fs_owners_seat(fs_owners *owners, const fs_claim *claim);
fs_purse *fs_owners_user(fs_owners *owners, const char *user);

/* The policy's group of that name, or else the group of that project. */
size_t fs_owners_add_named(fs_owners *owners, const char *name);

/* The same without adding one, or FS_ABSENT. */
size_t fs_owners_find_named(const fs_owners *owners, const char *name);

const fs_group *fs_owners_group(const fs_owners *owners, size_t group);

/* The purses that pay for a seat: the user's, then each group's upwards. Start with NULL. */
fs_purse *fs_seat_next_purse(const fs_seat *seat, const fs_purse *purse);

#endif

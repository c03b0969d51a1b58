/* Who a server belongs to: its group, its user, and the credit balances that pay for it. */
#ifndef FS_CLOUD_OWNERS_H
#define FS_CLOUD_OWNERS_H

#include "base/name_table.h"
#include "snapshot/snapshot.h"

/* The credits of a user or a group over all pools, in millionths. */
typedef struct fs_credit_balance {
    const char *name;
    bool of_user;
    const fs_credit_settings *settings; /* NULL: nothing binds it */
    struct fs_credit_balance *above;    /* the parent group's */
    fs_wide in_use;                     /* the cost of its servers */
    fs_wide due;                        /* for launches that `spent` does not have yet */
    fs_wide spent;
    struct fs_saving *savings;         /* under its cap */
    struct fs_user_usage *user_usages; /* of a user, in all groups and pools */
} fs_credit_balance;

/* One user in one leaf group. */
typedef struct {
    size_t index, group;
    fs_credit_balance *user_balance, *group_balance;
} fs_group_user;

/* The policy's groups come first. Each project that it leaves out is a top-level group too. */
typedef struct {
    const fs_policy *policy;
    size_t group_count;
    size_t active_count; /* of those; the rest have nothing but a deficit */
    fs_group *own_groups;
    fs_credit_balance *group_balances;
    fs_name_table projects, users, group_users;
    size_t *project_groups;
    fs_credit_balance *user_balances;
    fs_group_user *all_group_users;
} fs_owners;

/* Makes room for `most` servers or names, so that the calls below cannot fail. */
bool fs_owners_init(fs_owners *owners, const fs_policy *policy, size_t most, fs_arena *arena);

const fs_group_user *fs_owners_group_user(fs_owners *owners, const fs_server_spec *spec);
const fs_group_user *fs_owners_user_in(fs_owners *owners, size_t group, const char *user);
fs_credit_balance *fs_owners_user(fs_owners *owners, const char *user);

/* The policy's group of that name, or else the group of that project. */
size_t fs_owners_add_named(fs_owners *owners, const char *name);

/* The same without adding one, or FS_ABSENT. */
size_t fs_owners_find_named(const fs_owners *owners, const char *name);

const fs_group *fs_owners_group(const fs_owners *owners, size_t group);

/* The balances that pay for a user: the user's, then each group's upwards. Start with NULL. */
fs_credit_balance *fs_group_user_next_balance(const fs_group_user *owner,
                                              const fs_credit_balance *balance);

#endif

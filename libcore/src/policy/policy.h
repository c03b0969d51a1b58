/* The operator's policy: the group tree, the pools, and each group's settings in each pool. */
#ifndef FS_POLICY_POLICY_H
#define FS_POLICY_POLICY_H

#include "policy/price.h"
#include "policy/schedule.h"

#define FS_DEFAULT_POOL "default"
#define FS_MAX_POOLS 256
#define FS_MAX_DEPTH 32

typedef struct fs_group {
    const char *name;
    const struct fs_group *parent;
    int depth; /* 0 at the top */
    bool has_children;
    bool has_projects;
    bool is_exempt;    /* by its own key or an ancestor's */
    bool is_inhabited; /* false if `projects` is an empty list here, or in every leaf below */
} fs_group;

/* From the mildest to the harshest. */
#define FS_AT_ENDS "yield, shelve, delete"
typedef enum { FS_YIELD, FS_SHELVE, FS_DELETE } fs_at_end;

/* In seconds. */
typedef struct {
    bool is_given;       /* as an object or as null */
    int64_t least;       /* to which a term may shrink, or 0 */
    int64_t usual, most; /* the default and the maximum, or 0 */
    int64_t notice;
    fs_at_end at_end;
} fs_time_limit;

/* When a server counts as idle. Times are in seconds. */
typedef struct {
    bool is_given; /* as an object or as null */
    int64_t after; /* 0 if none ever does */
    int64_t notice;
    double cores, disk_rate, network_rate; /* the most that is no work; rates in KiB per second */
    bool judges_devices, reports_only;
} fs_idle;

/* How long a server that has been shelved for its term or for idleness is kept. */
typedef struct {
    bool is_given;   /* as a time or as null */
    int64_t seconds; /* 0: for ever */
} fs_keep_shelved;

/* What a group's users may book for themselves. */
typedef struct {
    bool is_given;
    fs_quantities resources; /* at once */
    double hours;            /* of windows outstanding; may be infinite */
    int64_t ahead;           /* seconds, or FS_UNLIMITED */
} fs_may_book;

/* Other shares for a while. Times are Unix seconds. */
typedef struct {
    int64_t shares; /* millionths; 0 if there is no boost */
    int64_t from, until;
} fs_boost;

/* What one group gets in one pool. */
typedef struct {
    const char *name;
    int64_t shares; /* millionths */
    fs_boost boost;
    fs_quantities limit;
    fs_quantities guarantee;
    int64_t priority;
    bool lend;
    fs_quantities user_limit;
    fs_time_limit time_limit;
    fs_idle idle;
    fs_keep_shelved keep_shelved;
    fs_may_book may_book;
} fs_group_settings;

#define FS_REFILLS "never, daily, weekly, monthly, yearly"
typedef enum { FS_NEVER, FS_DAILY, FS_WEEKLY, FS_MONTHLY, FS_YEARLY } fs_refill;

#define FS_CHARGES "launch, hour"
typedef enum { FS_AT_LAUNCH, FS_BY_THE_HOUR } fs_charge;

/* The credits of one user or group, in millionths. */
typedef struct {
    const char *name; /* folded, for a user */
    int64_t in_use;   /* or FS_UNLIMITED */
    int64_t budget;   /* or FS_UNLIMITED */
    fs_refill refill;
    fs_charge charge;
    bool shelves_when_empty;
    int64_t grace; /* seconds */
} fs_credit_settings;

typedef struct {
    size_t count;
    fs_credit_settings *items; /* sorted */
} fs_credit_settings_table;

typedef struct {
    const char *name;
    fs_names aggregates;
    fs_names access; /* everyone, unless given */
    fs_quantities headroom;
    int64_t half_life;      /* seconds; 0 without history */
    int64_t history_weight; /* millionths */
    int64_t reserve_after, reserve_for;
    bool has_reserve_after;
    bool migrates; /* to make room for requests and bookings */
    int64_t moves_at_once;
    fs_price price;
    fs_time_limit time_limit;
    fs_idle idle;
    fs_keep_shelved keep_shelved;
    int64_t shortest_term; /* of a server whose user and flavor say nothing; or FS_UNLIMITED */
    int64_t longest_term;  /* that any default or max gives, or 0 */
    bool has_guarantees;
    bool has_lenders;
    bool has_limits;
    bool has_boosts;
    size_t term_count;
    fs_group_settings *settings;
} fs_pool_policy;

/* What a drain does to the servers that would not end in time. */
#define FS_CLEARS "migrate, shelve"
typedef enum { FS_LEAVES = -1, FS_CLEARS_BY_MOVING, FS_CLEARS_BY_SHELVING } fs_clear;

/* Room for a group during some windows, or with no group, hosts that are drained. */
typedef struct {
    const char *id;
    const char *group, *user; /* either may be NULL */
    const char *pool;         /* NULL for a drain; one in a snapshot need not exist any more */
    int64_t count;
    const fs_pool_policy *written_in; /* NULL unless it is in the policy */
    const char *flavor;               /* or NULL; the snapshot says which hosts take it */
    fs_quantities resources;          /* may be empty if it has a flavor */
    fs_names hosts;                   /* any, unless given */
    fs_schedule schedule;
    int64_t release_after; /* or FS_UNLIMITED */
    fs_at_end at_end;
    fs_clear clear;
    int64_t notice; /* for the servers that a drain shelves */
} fs_booking;

/* A project and its group, or an aggregate and its pool. */
typedef struct {
    const char *name; /* folded */
    size_t owner;
} fs_link;

/* Every table is sorted by name. The names belong to `json` or the arena. */
struct fs_policy {
    json_t *json;
    fs_arena arena;
    size_t group_count, project_count, pool_count, aggregate_count;
    fs_group *groups;
    fs_link *projects;
    fs_pool_policy *pools;
    fs_link *aggregates;
    size_t former_name_count;
    fs_link *former_names; /* of groups; not folded */
    fs_credit_settings_table user_credits, group_credits;
    fs_classes classes;
    bool has_time_limits;
    bool has_idle, has_keep_shelved;
    json_t *zones_json;
    fs_zones zones;
    size_t booking_count;
    fs_booking *bookings;
};

/* Nova's own database ignores case in these names, and so does a policy, along with outer spaces.
 * Otherwise a wrong capital would silently exempt hosts or projects from their limits. */
#define FS_FOLDED_SIZE (4 * FS_MAX_NAME + 1)
const char *fs_fold(const char *name, char folded[FS_FOLDED_SIZE]);

/* The first of the links of this aggregate, or NULL. */
const fs_link *fs_policy_find_aggregate(const fs_policy *policy, const char *aggregate);

/* NULL for a project that is a group of its own. */
const fs_group *fs_policy_find_group(const fs_policy *policy, const char *project);

/* The first pool by name that has one of the aggregates. If a second pool has one too, it goes
 * into `other_pool`, which may be NULL. */
const fs_pool_policy *fs_policy_find_pool(const fs_policy *policy, const char *const *aggregates,
                                          size_t count, const fs_pool_policy **other_pool);

/* The group's own settings, or those of "*", or the defaults. */
const fs_group_settings *fs_policy_settings(const fs_pool_policy *pool, const fs_group *group);

/* The group's shares at this Unix time, in millionths. */
int64_t fs_shares_at(const fs_group_settings *settings, double time);

/* Their own settings, or those of "*", or NULL. */
const fs_credit_settings *fs_policy_user_credits(const fs_policy *policy, const char *user);
const fs_credit_settings *fs_policy_group_credits(const fs_policy *policy, const fs_group *group);

/* The group of that name, or NULL with an error at `place`. */
fs_group *fs_policy_need_group(const fs_policy *policy, const fs_node *place, const char *name);

/* fs_node_record() for an object of the policy, which may also have a description. */
#define FS_POLICY_RECORD(node, known) fs_policy_record((node), known ", " FS_DESCRIPTION)
bool fs_policy_record(const fs_node *node, const char *known);

#endif

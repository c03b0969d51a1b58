/* A policy applied to a snapshot: who uses how much of which pool. Decisions read it, and a round
 * changes it as requests start. Every int64_t array has one entry per class of the snapshot. */
#ifndef FS_CLOUD_CLOUD_H
#define FS_CLOUD_CLOUD_H

#include "base/heap.h"
#include "base/prefetch.h"
#include "cloud/owners.h"
#include "planner/planner.h"
#include "policy/time_limits.h"

/* Committed room is use plus idle guarantees. It is counted twice: with the guarantees of lenders
 * that have stopped lending, and without them. The second count keeps such a lender out of the
 * guarantees that others never lent. */
typedef enum { FS_WITH_RECLAIMS, FS_UNLENT, FS_VIEWS } fs_view;

/* One group in one pool. A parent's figures include its children's. */
typedef struct fs_group_usage {
    /* Walks over all pools read those before `group`, so they lie together. */
    size_t index;   /* of the group in the cloud */
    size_t waiting; /* requests, as of fs_demand_count_waiting() */
    struct fs_group_usage *parent;
    bool has_standing;
    fs_ratio standing; /* without a request, if `has_standing` */

    const fs_group *group;
    struct fs_group_usage *first_child, *next_sibling;
    const fs_group_settings *settings;
    const fs_time_limit *time_limit;
    int64_t *used;        /* on hosts that are up */
    int64_t *charged;     /* on any host: what limits count */
    int64_t *booked;      /* the part of `used` that is in booked room */
    int64_t *self_booked; /* and of that, in room that members have booked themselves */
    int64_t *limit;
    int64_t *absolute_limit; /* the part of `limit` that does not depend on capacity */
    fs_wide *average;        /* millionths */
    double averaged_at;
    struct fs_saving *savings;         /* under its limit */
    struct fs_user_usage *user_usages; /* if it has a user_limit */

    int64_t *promised;                  /* the guarantee as stated or inherited, */
    int64_t *guarantee;                 /* and after shrinking */
    int64_t *stated;                    /* the part of `guarantee` that is not inherited */
    int64_t *committed_below[FS_VIEWS]; /* a leaf's use, or what a parent's children commit */

    int64_t shares;         /* in millionths, with any boost */
    struct fs_share *share; /* NULL until it uses or asks for room */
    struct fs_rank *rank;   /* its place in the queue */

    bool has_access;
    bool reclaiming; /* it has stopped lending for this round */
} fs_group_usage;

/* What one user has in a group with a user_limit. */
typedef struct fs_user_usage {
    const fs_group_usage *usage;
    const fs_credit_balance *user;
    int64_t *charged;
    struct fs_saving *savings;
    struct fs_user_usage *above; /* in the nearest ancestor that has a user_limit too */
    struct fs_user_usage *next_of_user, *next_of_group;
} fs_user_usage;

/* One user of one leaf group, in one pool. */
typedef struct {
    int64_t *used; /* NULL until the record is opened */
    fs_user_usage *limited;
    struct fs_share *share;
    bool has_changed, has_new_use; /* since the queue last ranked it */
} fs_member;

/* A server group and the hosts that its members are on. */
typedef struct {
    const fs_server_group *facts;
    int64_t size, members;
    bool is_young;
    int64_t victims; /* members that are taken, while a preemption is worked out */
    struct fs_members_on_host *hosts;
} fs_server_group_state;

/* Whether a reservation has run out on a host. */
typedef enum { FS_FRESH, FS_TRIED } fs_host_history;

typedef struct fs_host {
    const fs_host_facts *facts;
    struct fs_pool *pool;
    size_t place;                     /* among the pool's hosts */
    const fs_pool_policy *other_pool; /* another pool that names one of its aggregates */
    int64_t servers;
    int64_t *capacity;
    int64_t *max_unit;
    int64_t *used;
    struct fs_run *runs;
    struct fs_host_span *host_spans; /* those of reservations come last */
    fs_planner *planner;             /* of its runs and host spans; NULL until it has one */
    size_t version;                  /* grows with each change to those */
    fs_host_history history;
    size_t device_classes; /* that it has */
    int groups_expecting;  /* young server groups that expect more members here */
    const fs_server_group_state *server_group; /* whose counts were loaded last, */
    int64_t members;                           /* and its members on this host */
    struct fs_preemptible *preemptibles;
} fs_host;

/* A server that runs, or would. */
typedef struct fs_run {
    double end; /* when its room is free, on the cloud's clock; infinite if that is not known */
    struct fs_run *next, *previous; /* on the host */
    const fs_server_spec *spec;
    const fs_group_user *owner;
    struct fs_pool *pool;
    fs_host *host; /* NULL if it is not known */
    fs_server_group_state *server_group;
    struct fs_booking_state *booking; /* whose room it is in */
    struct fs_preemptible *preemptible;
    const fs_server *facts; /* NULL unless it is of the snapshot */
    struct fs_move *move;   /* that it is in, or stands in for */
    size_t drained_in;      /* the last round in which a drain has named it to be shelved */
    double shelved_at;      /* when that drain is to shelve it, or 0 */
    double move_cost;       /* 0 until a search for moves needs it */
    double stays_until;     /* only a drain moves it before then */
    struct fs_request_state *request; /* that started it, unless it is of the snapshot */
    struct fs_run *next_of_request;   /* until one of them ends */
    struct fs_run *next_booked;       /* in the same booking */
    int64_t unplaced;                 /* servers of its request that have no host yet */
    size_t slot;                      /* among its pool's ends */
    size_t event;                     /* on a timeline */
    bool is_down;                     /* so it counts towards limits and credits only */
    bool is_preemptible;
    bool yields;      /* at its end it only becomes preemptible */
    bool outstays;    /* as in an fs_server */
    bool is_stand_in; /* it only takes room on its host, for a move */
    bool is_vacating; /* a move is to give its room back */
    bool has_paid;    /* its launch charge */
    bool is_taken;    /* as its `preemptible` */
} fs_run;

/* A running server that may be preempted, or that is idle. */
typedef struct fs_preemptible {
    fs_run *run;
    const fs_server_spec *spec;
    const fs_group_user *owner;
    fs_host *host;
    fs_server_group_state *server_group;
    struct fs_preemptible *next;                /* on the host */
    const struct fs_booking_state *cleared_for; /* it must leave that booking's room */
    bool has_yielded;                           /* its term is over */
    struct fs_request_state *leaving_for;
    bool was_named;        /* by an earlier round, perhaps for a request that has gone */
    bool being_taken;      /* it leaves whatever this round decides */
    bool is_for_guarantee; /* it was last taken for a request inside a guarantee */
    bool is_for_idleness;  /* it was last taken because it is idle */
    double idle_for;       /* 0 unless that is long enough for it to be taken */
    struct fs_preemptible *next_victim; /* of that request */
    double size;
    size_t number; /* settles ties */
    bool taken;    /* out of the figures, while a preemption is worked out */
} fs_preemptible;

/* A request whose reservation has run out. */
typedef struct fs_turn {
    struct fs_request_state *request;
    struct fs_turn *next;
} fs_turn;

/* A reservation without a date whose request has just gone. */
typedef struct {
    bool is_set;
    double age, gained_at, idle, idled; /* as in an fs_reservation */
} fs_abandoned;

/* The places of the latest hosts of a pool to which something has happened. */
typedef struct {
    size_t count;   /* since the beginning */
    size_t *places; /* a ring, as long as the pool has hosts */
} fs_host_log;

typedef struct fs_pool {
    struct fs_cloud *cloud;
    const fs_pool_policy *policy;
    size_t index;
    int64_t *capacity; /* less headroom */
    int64_t *headroom;
    int64_t *used;
    int64_t *committed[FS_VIEWS]; /* use, and the guarantees that are idle and not lent */
    fs_view first_view;           /* FS_UNLENT while admission is to ignore reclaims */
    fs_wide *wanted;              /* by the top-level guarantees, before shrinking */
    fs_group_usage **siblings;    /* room for sharing out guarantees */
    size_t device_count;
    struct fs_device *devices; /* that are guaranteed along with cores or memory */
    size_t version;            /* grows with each change to its hosts or its committed room */
    fs_host_set own;
    fs_group_usage **usages; /* per group; NULL where the group has nothing to do with the pool */
    fs_group_usage *first_usage; /* of those at the top */
    struct fs_share *share;      /* the root of the fair shares */
    fs_member *members;          /* per user of a group */
    size_t changed_count;
    size_t *changed_members;
    size_t reclaimers; /* lenders that have stopped lending */
    size_t preemptible_count;
    bool has_idle_servers;

    fs_heap ends;          /* of the runs that have one */
    struct fs_span *spans; /* in order, without those that drain hosts */
    fs_planner *planner;   /* of what those hold in its total */
    size_t host_span_count;
    fs_amounts classes; /* 1 of each that it has, once that is needed */
    bool has_outstayers;
    size_t stand_ins;
    int64_t moves_under_way;
    fs_turn *had_turn;
    fs_abandoned abandoned;
    double emptied_for; /* it has been emptied for the wide requests that waited at this time */
    double rests_until; /* it keeps little room idle for reservations before then */

    fs_host_log changes, gains; /* a gain is a change that may leave more room */
    size_t room_version;        /* grows whenever a request that did not fit its hosts may now */

    bool are_ranks_stale; /* standings have changed otherwise than by starts and ends */
    bool not_offered;     /* Nova has offered none of its hosts */
    bool is_tight;        /* its total may lack room although its hosts have some */
    bool has_tried_hosts;
} fs_pool;

typedef enum { FS_WAITING, FS_STARTED, FS_PREEMPTING, FS_FAILED } fs_stage;

/* A request while it is being decided. */
typedef struct fs_request_state {
    /* Each pool's queue reads those before `number`, so they lie together. */
    const fs_request *facts;
    const fs_group_user *owner;
    fs_server_group_state *server_group;
    struct fs_size *size; /* NULL if it has a list of hosts of its own */
    double since;         /* when it began to wait, or will, on the cloud's clock */
    struct fs_line *line;
    struct fs_reservation *reservation;
    bool is_queued;
    bool is_exempt, takes_reserved;
    bool has_savings;

    size_t number;             /* settles ties */
    struct fs_lifecycle *life; /* in a simulation */
    double start;              /* on a timeline; infinite until then */

    /* Its place in the queue. Both lists are in the order of waiting. */
    struct fs_request_state *older, *younger; /* of its user */
    struct fs_request_state *ahead, *behind;  /* in its line */
    struct fs_request_state *next_started;    /* in this round */
    const struct fs_verdict *verdict;         /* if it did not start */

    struct fs_booking_state *booking; /* whose room it is to start in */
    struct fs_booking_state **rooms;  /* that for each server, or NULL, if they differ */
    int64_t length;                   /* of its term in seconds, if that is cut short; or 0 */

    /* What a resized or moved server has now. */
    const fs_pool *from_pool;
    const fs_server_spec *from;

    fs_stage stage;
    int64_t missing; /* servers that have no host yet */
    fs_pool *pool;
    fs_host **placed;        /* a host per server */
    fs_run *runs;            /* in the round in which it starts */
    fs_preemptible *victims; /* none if it only shares the room of others' victims */
    int times_dropped;       /* from the requests that have room kept, */
    double dropped_at;       /* at this time */
} fs_request_state;

typedef struct fs_cloud {
    const fs_policy *policy;
    const fs_snapshot *snapshot;
    fs_arena *arena;
    size_t classes;
    fs_owners owners;
    fs_pool *pools;                       /* as in the policy */
    fs_host *hosts;                       /* as in the snapshot */
    fs_server_group_state *server_groups; /* as the snapshot's server groups */
    fs_request_state *requests;           /* as the snapshot's requests */
    fs_run **server_runs;                 /* as the snapshot's servers */
    const fs_group_user **server_owners;  /* as the snapshot's servers */
    int64_t *presence;                    /* per group: its running and waiting servers */
    size_t preemptibles_made;
    struct fs_sizes *sizes;

    double now;     /* the cloud's clock, in seconds; 0 at the snapshot */
    double epoch;   /* the Unix time at which it shows 0 */
    int64_t effort; /* grows with the work that is done */
    size_t booking_count;
    struct fs_booking_state *bookings; /* the policy's, then the snapshot's */
    struct fs_booking_state **bookings_by_id;
    double bookings_due; /* they are settled until then */
    struct fs_saving *savings;
    size_t rounds; /* that have begun */
    size_t reservations_made;
    struct fs_move *moves, *spare_moves; /* the latest first */
    fs_planner_space planners;
    struct fs_host_search *search; /* what hosts/ keeps between its searches */

    /* Records that can be used again. */
    fs_run *spare_runs;
    struct fs_host_span *spare_host_spans;
    struct fs_span *spare_spans;
    struct fs_reservation *spare_reservations;
    struct fs_saving *spare_savings;

    bool are_pools_alike; /* none has an access list or a price */
    bool is_partial;      /* the snapshot leaves out hosts that the request may use */
} fs_cloud;

int64_t *fs_cloud_new_amounts(const fs_cloud *cloud, size_t arrays);

/* Whether each of the policy's `aggregates` has a host, at the first link of its name. NULL for
 * lack of memory. */
const bool *fs_cloud_mark_aggregates(const fs_cloud *cloud);

/* The pool's `classes`. They are empty for lack of memory. */
const fs_amounts *fs_pool_classes(fs_pool *pool);

/* The planner at this place in a host or a pool, which is made if there is none. NULL for lack of
 * memory. */
fs_planner *fs_cloud_planner(fs_cloud *cloud, fs_planner **planner);

/* Call this after any change to a host, so that the index of hosts catches up. */
void fs_host_changed(fs_host *host, bool is_gain);

/* Tells the queue to rank a user and its groups again. */
void fs_member_changed(fs_pool *pool, const fs_group_user *owner, bool has_new_use);

/* Whether room may come free at a known time: when a server, a move or a window ends. */
static inline bool fs_pool_has_dates(const fs_pool *pool)
{
    return pool->ends.count || pool->stand_ins || pool->cloud->booking_count;
}

/* In a walk over the pools, has the processor load the group's record in one that is to come. */
FS_PREFETCHER void fs_usage_prefetch(const fs_pool *pool, size_t group)
{
    if (pool->index + FS_AHEAD < pool->cloud->policy->pool_count)
        fs_prefetch(pool[FS_AHEAD].usages[group], offsetof(fs_group_usage, group));
}

/* The host at this place among the pool's. */
static inline fs_host *fs_pool_host(const fs_pool *pool, size_t place)
{
    return &pool->cloud->hosts[pool->own.hosts[place]];
}

#endif

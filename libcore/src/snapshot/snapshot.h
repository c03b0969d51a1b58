/* The facts about a cloud at one moment, checked but not yet counted. */
#ifndef FS_SNAPSHOT_SNAPSHOT_H
#define FS_SNAPSHOT_SNAPSHOT_H

#include "base/amounts.h"
#include "base/ratio.h"
#include "policy/grants.h"
#include "policy/policy.h"

#define FS_HOST_BITS 20
#define FS_MAX_HOSTS 1000000
#define FS_MAX_WAITING_SERVERS 1000000
#define FS_MAX_GRANTS 1000 /* per holder; looking ahead at a budget grows with their square */
#define FS_MAX_PRICE_FACTOR 1e6

typedef struct {
    const char *name;
    fs_names aggregates;
    bool up;
    fs_amounts capacity;
    fs_amounts max_unit; /* the most that one server may take, where that is less */
    fs_amounts used;     /* by something other than the snapshot's servers */
} fs_host_facts;

/* Hosts that a request may use. Many requests can share a set that has a name. */
typedef struct {
    const char *name;
    size_t count;
    size_t *hosts; /* indexes into the snapshot's, ascending */
} fs_host_set;

#define FS_AFFINITIES "affinity, soft-affinity, anti-affinity, soft-anti-affinity"
typedef enum { FS_AFFINITY, FS_SOFT_AFFINITY, FS_ANTI_AFFINITY, FS_SOFT_ANTI_AFFINITY } fs_affinity;

/* A host for each of some servers. */
typedef struct {
    size_t count;
    size_t *hosts;
} fs_places;

/* One of Nova's server groups. */
typedef struct {
    const char *name;
    fs_affinity affinity;
    int64_t size; /* 0 if unknown */
    int64_t max_per_host;
    double age;
    fs_places members; /* besides those among the snapshot's servers */
} fs_server_group;

/* What servers and requests have in common. */
typedef struct {
    const char *id;
    const char *project;
    const char *user;
    fs_amounts resources;
    int64_t price_factor; /* millionths */
    int64_t paid;         /* towards budgets that are charged at launch; FS_UNLIMITED: in full */
    bool preemptible;
    const fs_server_group *server_group;
} fs_server_spec;

/* What the latest term of a server that is unshelved or resized said about its end. */
typedef enum { FS_IS_NEW, FS_WAS_TO_BE_KEPT, FS_WAS_TO_BE_DELETED } fs_last_term;

typedef struct {
    fs_server_spec spec;
    int64_t count;
    double waited;
    int64_t max_wait;         /* the seconds after which it gives up, or 0 */
    const char *pool;         /* only this pool, which need not exist */
    const fs_host_set *hosts; /* NULL: any host */
    fs_names paused;          /* pools to leave out of this round */
    fs_places kept;           /* where an earlier round is preempting for it */
    bool may_preempt;
    bool may_reserve;
    bool promoted;          /* by an operator, to the head of the queue */
    int64_t time_limit;     /* the seconds that its user asks for, or 0 */
    int64_t min_time_limit; /* the least that its user would take, or 0 */
    int64_t max_time_limit; /* its flavor's, or 0 */
    bool cuts_time_limit;   /* a time above the maximum is cut to it rather than refused */
    bool keeps_term;        /* it has one already, */
    double ends_in;         /* with this much left, which may be infinite */
    bool cannot_be_shelved; /* so only a delete frees its room at the end */
    bool user_deletes;      /* its user has chosen that end */
    fs_last_term last_term;
    double not_before; /* Unix time, or 0 */
    bool is_probe;     /* it only asks when it would start */
    bool is_row;       /* of a packed snapshot */
} fs_request;

typedef enum { FS_MOVABLE, FS_MOVABLE_FOR_DRAINS, FS_UNMOVABLE } fs_movability;

/* What a drain has told a server's user. */
typedef struct {
    bool is_given;
    double ends_in;
    double window; /* 0 while it stands; once withdrawn, the Unix time at which its window opens */
} fs_drain_notice;

/* What is known about moving a server. */
typedef struct {
    fs_movability movability;
    const fs_host_set *destinations; /* NULL: any host */
    double ago;                      /* the seconds since its last move, or infinity */
    const fs_host_facts *to;         /* where a move that has begun is taking it, or NULL */
    bool is_vacating;       /* this is only the room that such a move has yet to give back */
    const char *cause;      /* the request or the booking that either is for */
    bool cannot_be_shelved; /* by a drain */
    fs_drain_notice notice;
} fs_move_facts;

typedef struct {
    fs_server_spec spec;
    const fs_move_facts *moving; /* NULL if nothing is said */
    const fs_host_facts *host;   /* or else: */
    const fs_pool_policy *pool;  /* somewhere in this pool, */
    bool up;                     /* on a host that is up or not */
    double ends_in;              /* infinite if it has no end */
    fs_at_end at_end;            /* as given with its term; FS_DELETE leaves it to the policy */
    bool has_at_end;
    bool user_deletes; /* its user has chosen that end, so no policy makes it milder */
    bool is_stopped;
    double idle_for;     /* seconds, with its warning given */
    const char *booking; /* whose room it has started in, or NULL */
    const char *beside;  /* the booking with whose window it ends in free room, or NULL */
    bool outstays;       /* it started in a member's booking that is over or has been deleted */
    bool is_leaving;
    bool being_taken;              /* its notice has run out, and it cannot be spared any more */
    const fs_request *leaving_for; /* NULL if that request has gone */
} fs_server;

/* What an earlier round has held on one host. The amounts are per item of the servers' size. */
typedef struct {
    size_t host;
    int64_t servers;
    int64_t *spare, *held;
} fs_host_span_facts;

/* The room of a reservation, or of one window of a booking. Times are seconds from now. */
typedef struct {
    double from, until; /* `from` is infinite if the ends that it waits for are not known */
    double clears_from; /* from then on it takes no preemptible servers */
    bool is_open;
    size_t host_span_count;
    fs_host_span_facts *host_spans;
    json_t *hosts;  /* as written, with those that the snapshot lacks */
    int64_t *spare; /* in the pool's total and then in its group's guarantees, or NULL */
    const char *group;
    const char *scope, *scope_user; /* the only group, and user of it, that a reservation binds */
    const fs_pool_policy *pool;     /* of the room that a drain takes out of a total, */
    fs_amounts size;                /* and its classes */
} fs_room_facts;

typedef struct {
    const fs_request *request;  /* NULL if it is not in the snapshot */
    const fs_pool_policy *pool; /* NULL: that of its hosts */
    fs_host_set hosts;
    fs_host_set tried; /* by the reservations that ran out before it */
    fs_names had_turn; /* the ids of the requests that had those */
    double age;
    fs_amounts size;
    fs_room_facts room;
    int64_t place; /* in its pool's order */
    bool is_promoted, reclaims;
    double gained_at, turn, idle, idled; /* as in an fs_reservation */
    fs_server_spec owner;                /* its project and user, if room has stood idle */
    double gives_up_at;                  /* seconds from now */
} fs_reservation_facts;

/* Whether room has stood idle for a request that has been cancelled. */
static inline bool fs_idled_in_vain(const fs_reservation_facts *it)
{
    return !it->request && it->owner.project && it->idled > 0 && it->gives_up_at > 0;
}

/* A booking as an earlier round has left it. */
typedef struct {
    fs_booking booking; /* without its schedule and hosts */
    size_t room_count;
    fs_room_facts rooms[2];
    size_t extra_count;
    fs_room_facts *extras; /* as an fs_booking_state has them */
    double last_used;      /* Unix time */
    bool is_in_use, is_at_risk;
} fs_booked_facts;

/* What Nova makes of the flavor that a booking names. */
typedef struct {
    const char *booking;
    fs_amounts resources;
    const fs_host_set *hosts; /* NULL: any host */
} fs_booking_flavor;

/* Room under a limit or a cap that is saved for a request. */
#define FS_SAVED_UNDER "limit, user_limit, group_cap, user_cap"
typedef enum {
    FS_UNDER_LIMIT,
    FS_UNDER_USER_LIMIT,
    FS_UNDER_GROUP_CAP,
    FS_UNDER_USER_CAP
} fs_saved_under;

typedef struct {
    const fs_request *request; /* NULL if it is not in the snapshot */
    const fs_pool_policy *pool;
    fs_saved_under under;
    const char *group, *user;
    fs_amounts resources; /* of all its servers */
    int64_t cost;
    bool is_reserved;
    double from; /* of its reservation, in seconds from now */
} fs_saving_facts;

typedef struct {
    const fs_pool_policy *pool;
    const char *group;
    size_t class;
    fs_wide millionths;
} fs_average;

typedef struct {
    const char *name;
    bool of_user;
    int64_t millionths;
} fs_spending;

/* The dated grants of one user or group. */
typedef struct {
    const char *name;
    size_t count;
    fs_grant *grants;
} fs_grant_holder;

typedef struct {
    size_t count;
    fs_grant_holder *items;
} fs_grant_holders;
/* A group's or a user's deficit, and how it was moving when a plan wrote it. */
typedef struct {
    const fs_pool_policy *pool;
    const char *group, *user; /* `user` is NULL for the group's own */
    double deficit, due, use;
} fs_deficit_facts;

/* Whatever has a name or an id is sorted by it. The names belong to `json`. */
typedef struct {
    json_t *json;
    size_t host_count, set_count, server_group_count, server_count, request_count;
    size_t reservation_count, average_count, spending_count;
    fs_classes classes;
    int64_t totals[FS_MAX_CLASSES]; /* of all amounts read; bounded, so no later sum overflows */
    fs_host_facts *hosts;
    fs_host_set *sets;
    fs_server_group *server_groups;
    fs_server *servers;
    fs_request *requests;
    size_t probe_count; /* of the requests; they come last, and are not sorted */
    fs_reservation_facts *reservations;
    size_t booking_count, booked_count, saving_count;
    fs_booking *bookings; /* the oldest first, with room for one more */
    fs_zones zones;
    fs_booked_facts *booked;
    size_t flavor_count;
    fs_booking_flavor *flavors;
    fs_saving_facts *savings;
    double *rests_for;   /* per pool of the policy: the seconds for which it still rests */
    double *emptied_for; /* per pool: as in an fs_pool */
    fs_average *averages;
    fs_spending *spendings;
    fs_grant_holders user_grants, group_grants;
    size_t deficit_count;
    fs_deficit_facts *deficits;
    double deficits_age; /* seconds */
    bool writes_deficits;
    fs_amounts *capacities;   /* per pool of the policy; `items` is NULL unless stated */
    int64_t max_victims;      /* how many more servers a round may name for preemption */
    int64_t victims_per_hour; /* how many it may name in any hour */
    int64_t members_victims;  /* how many the bookings of members have had in the last hour */
    double now;               /* Unix time, or 0 if it is not given */
    int64_t max_wait;         /* for a request whose user has chosen none; 0 if it is not given */
    double shelve_takes, preemption_notice; /* seconds */
    bool may_move;                          /* false while no new move may begin */
    const fs_host_set *disabled; /* the hosts that are not up but still answer, or NULL */
    fs_host_set move_hosts;      /* where an earlier round holds room for moves */
    bool has_move_hosts;         /* also if the snapshot lacks them */
    bool forecast; /* whether to work out what is only shown: positions and fair shares */
    size_t template_count, known_count;
    fs_request *templates; /* of the requests that are packed as rows */
    int64_t *known_totals; /* digests of the groups' figures that the caller has, sorted; or NULL */
} fs_snapshot;

/* Reads amounts, of which there are `copies`, and adds their classes to the snapshot. */
bool fs_snapshot_amounts(fs_snapshot *snapshot, const fs_node *node, int64_t copies,
                         fs_amounts *out);

/* Counts an amount towards the bound on totals. */
bool fs_snapshot_count(fs_snapshot *snapshot, const fs_node *place, size_t class, fs_wide amount);

/* The policy's pool of that name, or NULL with an error at `place`. */
const fs_pool_policy *fs_snapshot_pool(const fs_policy *policy, const fs_node *place,
                                       const char *name);

/* The host of that name, or NULL with an error at `place`. */
const fs_host_facts *fs_snapshot_host(const fs_snapshot *snapshot, const fs_node *place,
                                      const char *name);

bool fs_host_set_has(const fs_host_set *set, size_t host);

/* Reads a list of host names, each of which counts once. */
bool fs_snapshot_set(const fs_snapshot *snapshot, const fs_node *node, fs_host_set *set);

bool fs_amounts_equal(const fs_amounts *a, const fs_amounts *b);
uint64_t fs_amounts_hash(const fs_amounts *amounts, uint64_t seed);

/* Whether they ask for the same servers on the same hosts. */
bool fs_requests_alike(const fs_request *a, const fs_request *b);

#endif

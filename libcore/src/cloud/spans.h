/* Room that is held from some time on: for a reservation, a window of a booking, or a drain.
 *
 * A span holds amounts on hosts and in its pool's total, and is a span in the planner of each.
 * There it also knows what is spare: the least that is free during its windows, beside the servers
 * that still run when it begins, its own amounts, and the spans before it. A server that would
 * still run then must fit in that. Of any spans that hold room at one moment, the last has counted
 * them all. So the filter, which knows no ends, can decide from what is spare alone. */
#ifndef FS_CLOUD_SPANS_H
#define FS_CLOUD_SPANS_H

#include "cloud/cloud.h"

typedef enum {
    FS_DRAIN = 1,
    FS_LOSS = 2, /* what a drain takes out of the total of a pool with guarantees */
    FS_BOOKING = 4,
    FS_RESERVATION = 8
} fs_span_kind;

/* Each int64_t array has an entry per item of the span's `size`. */
typedef struct fs_host_span {
    struct fs_span *span;
    fs_host *host;
    int64_t servers;
    int64_t *held, *spare;
    struct fs_host_span *next_on_host, *next_of_span;
} fs_host_span;

typedef struct fs_span {
    fs_span_kind kind;
    size_t number; /* settles the order */
    fs_cloud *cloud;
    fs_pool *pool;                /* NULL for a drain */
    const fs_amounts *size;       /* of one server; empty for a drain */
    double from, until;           /* on the cloud's clock; `from` is never before the last round */
    const fs_recurrence *repeats; /* if it stands for later windows too */
    bool has_no_date;             /* it waits for servers that have no end */
    bool admits_preemptible;
    struct fs_booking_state *booking;
    bool takes_detours; /* its later windows give way to spans that do not meet its first */
    bool is_detour; /* the room of one such window, on other hosts; it holds none in the total */
    struct fs_span *next_extra; /* of its booking */
    fs_host_span *host_spans;
    int64_t given_up; /* servers of a booking that it holds on no host, but in the total */
    int64_t ceded;    /* those of them that it does not hold in the total either */
    bool has_total;
    int64_t *total_held, *total_spare;
    int64_t *total_peak;        /* of the spans before it, which `total_spare` allows for */
    const fs_group_usage *leaf; /* of a reservation's request */
    int64_t *guarantee_spare;   /* what that leaves of the idle guarantees above it */
    struct fs_span *next;       /* in its pool */

    /* A reservation with a scope binds only the servers and reservations of that group, or of one
     * user of it. Others may make it later. Set these before it holds anything. */
    const fs_group_usage *scope;
    const fs_credit_balance *scope_user;
} fs_span;

typedef struct fs_reservation {
    fs_span span;
    fs_request_state *request; /* NULL in the filter */
    double made_at;
    double due_at;           /* when it was first to start, if that has passed */
    const fs_host_set *only; /* the hosts that it keeps to, or NULL */
    double gained_at;        /* when its hosts last freed room for it, */
    double turn;             /* and for how long it then waits for more, if it has no date */
    double idle;             /* the part of the pool that has stood idle for it */
    double idle_at;          /* since this time, */
    double idled;            /* and the seconds of the whole pool before that */
    bool is_planned;         /* on the best of the hosts as they were after so many `gains` */
    size_t gains;
    size_t home_version; /* of its host then, if it is for one server */
    double planned_for;
    struct fs_reservation *next_spare;
} fs_reservation;

/* What a drain does about one server in its way. */
typedef struct {
    fs_run *run; /* with its `move`, if it has one */
    bool may_move, is_stopped, is_shelved;
    bool is_late;  /* it stays because its notice would outlast the window */
    double notice; /* the seconds that it is still owed */
} fs_clearing;

typedef struct {
    size_t count;
    fs_host_span_facts *items;
} fs_booking_places;

typedef struct fs_booking_state {
    const char *id;
    const fs_booking *facts;
    fs_pool *pool; /* NULL for a drain, and if the pool has gone */
    size_t group;
    const fs_credit_balance *user;
    fs_amounts size;
    size_t device_classes;    /* in its size */
    const fs_group *top;      /* above its group, or that itself */
    const fs_host_set *hosts; /* that it may use, or NULL for any */

    double from, until; /* of the window that is open, or else the next; infinite if it is over */
    bool is_open, is_released, is_in_use;
    int64_t paid_count; /* while it is being changed: the servers of a window that stays open */
    double last_used;
    fs_recurrence recurrence;
    fs_span open, next;    /* the window that is open, and those to come */
    fs_span *extras;       /* its detours, or the losses of a drain */
    fs_clearing *clearing; /* in the round's arena */
    size_t clearing_count;
    bool has_made_way; /* for another booking */
    int64_t missing;   /* servers whose room is not sure */
    bool is_at_risk;   /* until it has been placed, as the last round has left it */
    fs_run *runs;

    fs_booking_places places[2]; /* where `open` and `next` have last had their room */
} fs_booking_state;

/* Sets up a span that holds nothing. These two fail only for lack of memory. */
bool fs_span_init(fs_span *span, fs_cloud *cloud, fs_span_kind kind, size_t number);

/* Adds a span for these times to the booking's `extras`. NULL for lack of memory. */
fs_span *fs_booking_add_extra(fs_booking_state *booking, fs_span_kind kind, fs_pool *pool,
                              fs_times times);

/* Removes all its `extras`, which must hold nothing and be in no list. */
void fs_booking_forget_extras(fs_booking_state *booking);

/* Whether the later windows of `span` take a detour where they meet `other`. */
bool fs_span_gives_way(const fs_span *span, const fs_span *other);

/* Holds room for more servers on a host. What is spare there is left to fs_span_recount(). */
fs_host_span *fs_span_hold(fs_span *span, fs_host *host, int64_t servers);

/* Tells the planners of the span's times, after those have changed. */
void fs_span_reschedule(fs_span *span);

/* Puts `total_held` in the planner of its pool's total, or takes it out. */
void fs_span_set_total(fs_span *span, bool has_total);

/* How many servers of a booking have no host yet and have not been given up. */
int64_t fs_span_missing(const fs_span *span);

/* Gives up its room on all hosts and in the total. What is spare for other spans stays as it was:
 * fs_span_let_go() also works that out again. */
void fs_span_drop(fs_span *span);

/* The same for its first host alone. Returns the host. */
fs_host *fs_span_leave_host(fs_span *span);

/* Puts a span in its pool's list, or takes it out if it is there. */
void fs_span_list(fs_span *span);
void fs_span_unlist(const fs_span *span);

fs_host_span *fs_host_span_of(const fs_span *span, const fs_host *host);
bool fs_span_precedes(const fs_span *a, const fs_span *b);

static inline fs_times fs_span_times(const fs_span *span)
{
    return (fs_times){span->from, span->until, span->repeats};
}

/* A booking's windows from now on, each made `lag` seconds longer. */
fs_recurrence fs_booking_recurrence(const fs_booking_state *booking, double lag);

/* Whether the span keeps its room from this owner's servers. NULL stands for anyone's. */
bool fs_span_binds(const fs_span *span, const fs_group_user *owner);

/* Whether the reservation, which may be NULL, has no scope. */
static inline bool fs_binds_all(const fs_reservation *reservation)
{
    return reservation && !reservation->span.scope;
}

/* Whether `wider` binds everyone that the span binds. */
bool fs_span_is_within(const fs_span *span, const fs_span *wider);

/* For how long a booking or a drain still holds its room after a window. */
double fs_span_lag(const fs_span *span);

/* When the first of its windows that ends after `time` does, or infinity. */
double fs_span_next_end(const fs_span *span, double time);

/* Whether the server's room would go back to its booking if it ended or were preempted by then. */
static inline bool fs_run_is_booked_at(const fs_run *run, double time)
{
    return run->booking && run->booking->is_open && time < run->booking->open.until;
}

/* Whether the server would still be there when the span begins. For a booking, so is one whose room
 * another window then still holds. */
bool fs_span_meets(const fs_span *span, const fs_run *run);

/* Whether a span without a date cannot have its room on the host while the server runs. */
bool fs_host_span_waits_for(const fs_host_span *host_span, const fs_run *run);

/* The index of the class among the items of the span's size, or FS_ABSENT. */
size_t fs_span_item(const fs_span *span, size_t class);

/* Whether the booking, which may be NULL, keeps room in this class. */
bool fs_booking_holds(const fs_booking_state *booking, size_t class);

/* The pool's first reservation, or the one after this. */
fs_reservation *fs_reservation_next(const fs_pool *pool, const fs_reservation *after);

/* When it is to start, or infinity if it has no date or holds no room. */
double fs_reservation_date(const fs_reservation *reservation);

/* Whether the class of a server in booked room has been counted by the span already. */
bool fs_span_has_counted(const fs_span *span, const fs_run *run, size_t class);

/* The lowest group that both the leaf and a reservation's request are in, or NULL. */
const fs_group_usage *fs_span_common_group(const fs_span *span, const fs_group_usage *leaf);

/* What more use by a leaf takes of the guarantees that it shares with a reservation's request, or
 * beyond them. It is 0 if they have no group in common. */
int64_t fs_span_shared_growth(const fs_span *span, const fs_group_usage *leaf, size_t class,
                              int64_t more);

/* A server in an open window gives its room back to the booking. Others get it with the window's
 * end. */
double fs_run_frees_room_at(const fs_run *run);

/* Puts a server on its host's planner, or takes it off. */
void fs_run_plan(const fs_run *run);
void fs_run_unplan(const fs_run *run);

/* Counts servers that start, or with a negative number end, against the spans on their host. */
void fs_host_spans_charge(const fs_run *run, int64_t times);

#endif

/* A cloud over time: servers start and end, history decays, budgets are charged and refilled. The
 * simulator and the forecast both run on it. Its functions fail only for lack of memory. */
#ifndef FS_SIM_TIMELINE_H
#define FS_SIM_TIMELINE_H

#include "round/state.h"

/* What becomes of a request of a trace. A preempted server comes back as a request of its own. */
typedef struct fs_lifecycle {
    double lifetime;
    double deadline;   /* infinite for one that has been preempted */
    double lost;       /* the seconds of its lifetime that its term has cut off */
    double end;        /* when its last server leaves, once it has started */
    int64_t preempted; /* of its servers */
    bool is_too_long;  /* for any pool's maximum */
} fs_lifecycle;

typedef struct fs_sim {
    fs_cloud *cloud;
    fs_queues *queues;
    fs_heap events; /* each server's end, or the time at which it yields */
    double due;     /* when the last round asked for another, as a plan's `again_in` does */
    bool is_first;  /* no round has run yet */
    size_t starts, preemptions, refusals, moves, requests_made;
    size_t probes_waiting;
    size_t hosts_in_use, peak_hosts;
    bool *in_use; /* per host */

    void (*refuse)(struct fs_sim *sim); /* runs after each round, unless it is NULL */

    struct fs_sim_server_group *server_groups; /* as the cloud's */

    size_t budget_count;
    struct fs_sim_budget *budgets;
    double charged_until;
} fs_sim;

/* Begins with the servers that the cloud has, and with no request waiting. */
bool fs_sim_init(fs_sim *sim, fs_cloud *cloud);

/* Counts servers that arrive, or with a negative number those that end or fail. A guarantee under
 * "*" comes and goes with its project's servers. */
void fs_sim_count_presence(const fs_sim *sim, const fs_group_user *owner, int64_t servers);

/* Moves the clock on. Nothing starts or ends in between. */
void fs_sim_advance(fs_sim *sim, double until);

/* Brings the averages of the user's groups up to date. It must come before their use changes. */
void fs_sim_decay_history(const fs_sim *sim, const fs_group_user *owner);

/* A round that has not run, in which to start requests by another order. */
fs_round fs_sim_round(const fs_sim *sim, fs_arena *arena);

/* Sets the ends of the servers that a round has started. */
bool fs_sim_started(fs_sim *sim, const fs_round *round);

/* Runs rounds until one changes nothing. Victims leave at once. */
bool fs_sim_serve(fs_sim *sim);

/* Takes a request out of the queue for good. */
void fs_sim_fail(fs_sim *sim, fs_request_state *request);

/* Ends the servers whose time is up. */
bool fs_sim_end_servers(fs_sim *sim);

/* Infinite if there is none. */
double fs_sim_next_refill(const fs_sim *sim);

#endif

/* A cloud over time: servers start and end, history decays, budgets are charged and refilled. */
#ifndef FS_SIM_TIMELINE_H
#define FS_SIM_TIMELINE_H

#include "cloud/cloud.h"
#include "sim/trace.h"

/* What becomes of a request. A preempted server comes back as a request of its own. */
typedef struct fs_lifecycle {
    fs_request *request;
    double submit, lifetime;
    double deadline; /* infinite for one that has been preempted */
    double start;    /* below 0 until then */
    fs_preemptible **preemptibles;
} fs_lifecycle;

typedef struct {
    fs_cloud *cloud;
    double now;
    size_t hosts_in_use, peak_hosts, preemptions;
    bool *in_use; /* per host */

    size_t waiting_count, running_count;
    fs_request_state **waiting;
    fs_request_state **running; /* a heap by end */
    size_t requests_made;

    size_t budget_count;
    struct fs_sim_budget *budgets;
} fs_sim;

bool fs_sim_init(fs_sim *sim, fs_cloud *cloud, const fs_trace *trace);

/* Counts servers that arrive, or with a negative number those that end or fail. A guarantee under
 * "*" comes and goes with its project's servers. */
void fs_sim_count_presence(const fs_sim *sim, const fs_request_state *request, int64_t servers);

/* Moves the clock on. Nothing starts or ends in between. */
void fs_sim_advance(fs_sim *sim, double until);

/* Brings the averages of the request's groups up to date. It must come before their use changes. */
void fs_sim_decay_history(const fs_sim *sim, const fs_request_state *request);

/* Records the start of a request that has been placed. These fail only for lack of memory. */
bool fs_sim_started(fs_sim *sim, fs_request_state *request);

/* Sends all victims back to wait, and starts the FS_PREEMPTING requests in their room. */
bool fs_sim_preempt(fs_sim *sim, fs_request_state *const *requests, size_t count);

/* Ends the servers whose time is up. */
void fs_sim_end_servers(fs_sim *sim);

/* These are infinite if there is none. */
double fs_sim_next_end(const fs_sim *sim);
double fs_sim_next_refill(const fs_sim *sim);

#endif

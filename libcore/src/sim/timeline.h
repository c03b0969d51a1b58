/* A cloud over time: servers start and end, history decays, and budgets are charged and refilled.
 */
#ifndef FS_SIM_TIMELINE_H
#define FS_SIM_TIMELINE_H

#include "cloud/cloud.h"
#include "sim/trace.h"

/* What becomes of a job. A preempted server comes back as a job of its own. */
typedef struct fs_life {
    fs_request *request;
    double submit, lifetime;
    double deadline; /* infinite for one that has been preempted */
    double start;    /* below 0 until then */
    fs_tenant **tenants;
} fs_life;

typedef struct {
    fs_cloud *cloud;
    double now;
    size_t hosts_in_use, peak_hosts, preemptions;
    bool *in_use; /* per host */

    size_t waiting_count, running_count;
    fs_job **waiting;
    fs_job **running; /* a heap by end */
    size_t jobs_made;

    size_t budget_count;
    struct fs_budget *budgets;
} fs_sim;

bool fs_sim_init(fs_sim *sim, fs_cloud *cloud, const fs_trace *trace);

/* Moves the clock on. Nothing starts or ends in between. */
void fs_sim_advance(fs_sim *sim, double until);

/* Brings the averages of the job's groups up to date. It must come before their use changes. */
void fs_sim_recall(const fs_sim *sim, const fs_job *job);

/* Records the start of a job that has been placed. These fail only for lack of memory. */
bool fs_sim_started(fs_sim *sim, fs_job *job);

/* Sends the victims of an FS_PREEMPTING job back to wait, and starts it in their room. */
bool fs_sim_preempt(fs_sim *sim, fs_job *job);

/* Ends the servers whose time is up. */
void fs_sim_end_servers(fs_sim *sim);

/* These are infinite if there is none. */
double fs_sim_next_end(const fs_sim *sim);
double fs_sim_next_refill(const fs_sim *sim);

#endif

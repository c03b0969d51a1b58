/* The running servers that may be preempted, listed by host. */
#ifndef FS_CLOUD_PREEMPTIBLE_H
#define FS_CLOUD_PREEMPTIBLE_H

#include "cloud/cloud.h"

/* NULL for lack of memory. */
fs_preemptible *fs_preemptible_add(fs_run *run);
void fs_preemptible_remove(fs_preemptible *server);

/* Lists one of the snapshot's servers if it is idle. Fails only for lack of memory. */
bool fs_preemptible_add_idle(fs_run *run, const fs_server *server);

/* Whether it could be taken even if it were not idle. */
bool fs_preemptible_when_busy(const fs_preemptible *server);

/* Makes the server one of the request's victims, or ends that. */
void fs_preemptible_assign(fs_preemptible *server, fs_request_state *request);
void fs_preemptible_unassign(fs_preemptible *server);

/* Takes a server out of its host's and its owners' figures, or puts it back. */
void fs_preemptible_set_taken(fs_preemptible *server, bool taken);

/* The same for a trial. It leaves the index of hosts behind, so it must be undone before the index
 * is used, or be followed by fs_host_changed(). */
void fs_preemptible_count_out(fs_preemptible *server, bool taken);

/* For qsort() on pointers: the longest idle first and then the largest, with like servers next to
 * each other. */
int fs_preemptible_compare(const void *left, const void *right);

#endif

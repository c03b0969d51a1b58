/* The running servers that may be preempted, listed by host. */
#ifndef FS_CLOUD_PREEMPTIBLE_H
#define FS_CLOUD_PREEMPTIBLE_H

#include "cloud/cloud.h"

/* Registers a preemptible server, which an earlier round may have named for `preemptor`. */
fs_preemptible *fs_preemptible_add(fs_host *host, const fs_server_spec *spec,
                                   const fs_group_user *owner, fs_request_state *preemptor);
void fs_preemptible_remove(fs_preemptible *server);

#endif

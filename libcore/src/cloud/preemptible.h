/* The running servers that may be preempted, listed by host. */
#ifndef FS_CLOUD_PREEMPTIBLE_H
#define FS_CLOUD_PREEMPTIBLE_H

#include "cloud/cloud.h"

/* Registers a preemptible server, which an earlier round may have named for `heir`. */
fs_tenant *fs_tenant_add(fs_host *host, const fs_claim *claim, const fs_seat *seat, fs_job *heir);
void fs_tenant_remove(fs_tenant *tenant);

#endif

/* One round: starts waiting jobs in fair order until nothing more can start. */
#ifndef FS_ROUND_H
#define FS_ROUND_H

#include "queue.h"

typedef struct {
    fs_cloud *cloud;
    fs_queues *queues;
    size_t start_count;
    fs_job **starts; /* in order */
} fs_round;

/* Fails only for lack of memory. */
bool fs_round_run(fs_round *round, fs_cloud *cloud);

/* Why a job did not start. It is hopeless unless `waits` is set. */
fs_verdict fs_round_verdict(const fs_round *round, const fs_job *job, bool *waits);

#endif

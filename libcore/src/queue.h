/* The fair order of the waiting jobs, in each pool. */
#ifndef FS_QUEUE_H
#define FS_QUEUE_H

#include "admit.h"

typedef struct fs_queues fs_queues;

/* Queues each job in every pool where it is not hopeless. The result lives in the cloud's arena. */
fs_queues *fs_queues_build(fs_cloud *cloud);

/* Whether the job was queued in this pool. */
bool fs_queues_has(const fs_queues *queues, const fs_pool *pool, const fs_job *job);

/* The pool's best job, or NULL. */
fs_job *fs_queues_best(const fs_queues *queues, const fs_pool *pool);

/* Takes the pool's best job out of that pool's queue. */
void fs_queues_pass_over(fs_queues *queues, const fs_pool *pool);

/* Takes a job that has been placed out of every queue, and re-ranks its user and groups. */
void fs_queues_started(fs_queues *queues, const fs_job *job);

#endif

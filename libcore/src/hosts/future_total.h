/* A pool's total as it will be once some of its servers have gone. The end of a server frees room
 * there only as far as no guarantee keeps it. The pool itself is left as it is, and a lack of
 * memory shows in the cloud's arena. */
#ifndef FS_HOSTS_FUTURE_TOTAL_H
#define FS_HOSTS_FUTURE_TOTAL_H

#include "cloud/cloud.h"

typedef struct {
    const fs_pool *pool;
    fs_arena scratch;
    fs_heap ahead;        /* the slots of the pool's ends that come next */
    int64_t *used;        /* per class */
    int64_t *uncommitted; /* per class, with no lender taking back its guarantee */
    int64_t **released;   /* per group and class: what is no longer committed below it, or NULL */
} fs_future_total;

/* Starts at the present. Returns false for lack of memory; close it in either case. */
bool fs_future_total_open(fs_future_total *total, const fs_pool *pool);
void fs_future_total_close(fs_future_total *total);

/* When the next server ends, or infinity. */
double fs_future_total_next_end(const fs_future_total *total);

/* Takes out that server. There must be one. */
void fs_future_total_end_next(fs_future_total *total);

/* Takes out any server, or with `times` of -1 puts it back. */
void fs_future_total_take_out(fs_future_total *total, const fs_run *run, int64_t times);

/* What `more` use by a leaf would then add to the room that is committed below `top`, or with NULL
 * in the pool. */
int64_t fs_future_total_growth(const fs_future_total *total, const fs_group_usage *leaf,
                               const fs_group_usage *top, size_t class, int64_t more);

/* What is then neither used nor lent of the guarantees of a group and those below it. */
int64_t fs_future_total_idle(const fs_future_total *total, const fs_group_usage *usage,
                             size_t class);

#endif

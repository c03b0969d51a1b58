/* Figures for people, which no decision depends on: fair shares and places in the queue. */
#ifndef FS_REPORT_POSITIONS_H
#define FS_REPORT_POSITIONS_H

#include "cloud/cloud.h"
#include "round/round.h"

/* Sets `asked`, `waiting` and `fair_share` in every account of the pool. A job counts wherever it
 * is not hopeless. */
void fs_shares_find(fs_pool *pool, fs_job *const *jobs, size_t count);

/* By each waiting job's place: its turn, from 1, in the pool where that comes soonest, if room came
 * free for one job after another and no server ended. NULL for lack of memory. */
size_t *fs_positions_find(fs_round *round);

#endif

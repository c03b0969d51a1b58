/* The servers that run, listed by host and by end. */
#ifndef FS_CLOUD_RUNS_H
#define FS_CLOUD_RUNS_H

#include "cloud/cloud.h"

/* Lists a server that has been charged. The record must last. Fails only for lack of memory. */
bool fs_run_list(fs_run *run);

/* The same with a copy of the record, which it returns. */
fs_run *fs_run_add(const fs_run *run);

/* Makes a server preemptible because its term is over. Fails only for lack of memory. */
bool fs_run_yield(fs_run *run);

/* For a listed server on a host. A lack of memory shows in the cloud's arena. */
void fs_run_move_end(fs_run *run, double end);

/* Puts a listed server on another host of its pool. Fails only for lack of memory. */
bool fs_run_relocate(fs_run *run, fs_host *to);

/* Makes a server in booked room an ordinary one. */
void fs_run_leave_booking(fs_run *run);

/* Ends a server. Its record will be used for another. */
void fs_run_end(fs_run *run);

#endif

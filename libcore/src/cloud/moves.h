/* Live migrations, planned and under way. A server that moves counts on its destination at once.
 * A stand-in keeps its room on the source until the move is over, and counts nowhere else. A lack
 * of memory shows in the cloud's arena. */
#ifndef FS_CLOUD_MOVES_H
#define FS_CLOUD_MOVES_H

#include "cloud/cloud.h"

/* What plans allow for one move: tens of gigabytes of memory and disk at a gigabit a second. A host
 * sends one server at a time. */
#define FS_MOVE_SECONDS 300.0

typedef struct fs_move {
    fs_run *run; /* NULL if only the room that it is leaving is known */
    fs_run *stand_in;
    const char *cause; /* the id of the request or the booking that it is for */
    bool awaits_room;  /* the server stays where it is, and its stand-in saves up room for it */
    bool has_begun;
    bool is_new; /* it has been planned in this round */
    struct fs_move *next;
} fs_move;

/* These two return NULL for lack of memory. */
fs_move *fs_move_plan(fs_run *run, fs_host *to, const char *cause);
fs_move *fs_move_await(fs_run *run, fs_host *to, const char *cause);

/* Begins a planned move, if its pool and its source have a turn free. */
void fs_move_begin_if_free(fs_move *move);

/* Takes back a move that has not begun. */
void fs_move_undo(fs_move *move);

/* The same for so many that were planned last. */
void fs_moves_undo_latest(fs_cloud *cloud, size_t count);

/* Ends a move, and leaves its server where it counts. */
void fs_move_finish(fs_move *move);

/* Takes back all that have not begun, since each round plans them anew. */
void fs_moves_undo_planned(fs_cloud *cloud);

/* Takes over those of the snapshot's servers. Fails only for lack of memory. */
bool fs_moves_restore(fs_cloud *cloud);

/* One thing at a time is done to a server. So none is preempted that moves, or that a drain
 * shelves. */
static inline bool fs_run_may_be_taken(const fs_run *run)
{
    return !run->move && (!run->drained_in || run->drained_in != run->pool->cloud->rounds);
}

/* Whether any server is being moved, or is about to be, for this request or booking. */
bool fs_moves_are_for(const fs_cloud *cloud, const char *cause);

#endif

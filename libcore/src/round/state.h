/* What the steps of one round share. */
#ifndef FS_ROUND_STATE_H
#define FS_ROUND_STATE_H

#include "round/queue.h"

typedef struct {
    fs_cloud *cloud;
    fs_arena *arena; /* for what the round alone needs */
    fs_queues *queues;
    int64_t max_victims;
    bool is_first; /* on its snapshot, so it takes over what earlier rounds have left */
    bool explains; /* requests that do not start get a verdict */

    int64_t effort;          /* how many more servers the searches for victims may look at */
    int64_t members_victims; /* how many servers it has named for the bookings of members */
    size_t ways_refused;     /* how often booked room could not move for a request */
    bool has_cleared;        /* some server must leave for a booking */
    double due;              /* when time alone could next change a decision */
    fs_request_state *started, *last_started; /* linked in order by `next_started` */
    struct fs_kept *kept;                     /* per pool, once one has kept requests */
    size_t preempting_count;
    fs_request_state **preempting;
} fs_round;

/* Moves a request into or out of the queue. */
void fs_round_set_stage(fs_round *round, fs_request_state *request, fs_stage stage);

/* A lack of memory shows in the round's arena. */
const fs_verdict *fs_round_set_verdict(const fs_round *round, fs_request_state *request,
                                       fs_verdict verdict);

/* Asks for another round by then. */
void fs_round_due(fs_round *round, double time);

/* Whether a request that did not start never could, or may not wait. */
bool fs_round_refuses(const fs_request_state *request);

#endif

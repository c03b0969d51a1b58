/* What the steps of one round share. */
#ifndef FS_ROUND_STATE_H
#define FS_ROUND_STATE_H

#include "round/queue.h"

typedef struct {
    fs_cloud *cloud;
    fs_arena *arena; /* for what the round alone needs */
    size_t request_count;
    fs_request_state **requests;
    int64_t max_victims;

    int64_t effort; /* how many more servers the searches for victims may look at */
    fs_queues *queues;
    bool needs_rewind; /* a request that was passed over may be able to start now */
    size_t start_count;
    fs_request_state **starts; /* in order */
    fs_verdict *verdicts;      /* by the request's place; of those that did not start */
} fs_round;

/* Records the start of a request that has been placed. */
void fs_round_started(fs_round *round, fs_request_state *request);

/* Whether a request that did not start never could. */
bool fs_round_refuses(const fs_round *round, const fs_request_state *request);

#endif

#include "round/state.h"

void fs_round_set_stage(fs_round *round, fs_request_state *request, fs_stage stage)
{
    request->stage = stage;
    if (stage == FS_WAITING && !request->is_queued)
        fs_queues_add(round->queues, request);
    else if (stage != FS_WAITING && request->is_queued)
        fs_queues_remove(round->queues, request);
}

const fs_verdict *fs_round_set_verdict(const fs_round *round, fs_request_state *request,
                                       fs_verdict verdict)
{
    fs_verdict *copy = round->explains ? FS_NEW(round->arena, fs_verdict, 1) : NULL;
    if (copy)
        *copy = verdict;
    return request->verdict = copy;
}

void fs_round_due(fs_round *round, double time)
{
    if (time > round->cloud->now && time < round->due)
        round->due = time;
}

bool fs_round_refuses(const fs_request_state *request)
{
    return request->stage == FS_WAITING &&
           (request->verdict->when == FS_EVER ||
            (request->is_exempt && request->verdict->cause != FS_TOO_EARLY));
}

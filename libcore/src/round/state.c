#include "round/state.h"

void fs_round_started(fs_round *round, fs_request_state *request)
{
    request->stage = FS_STARTED;
    round->starts[round->start_count++] = request;
}

bool fs_round_refuses(const fs_round *round, const fs_request_state *request)
{
    return request->stage == FS_WAITING && round->verdicts[request->place].when == FS_EVER;
}

#include "round/state.h"

void fs_round_started(fs_round *round, fs_job *job)
{
    job->stage = FS_STARTED;
    round->starts[round->start_count++] = job;
}

bool fs_round_refuses(const fs_round *round, const fs_job *job)
{
    return job->stage == FS_WAITING && round->verdicts[job->place].when == FS_EVER;
}

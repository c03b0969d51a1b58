#include "report/positions.h"

#include "cloud/charge.h"

size_t *fs_positions_find(fs_round *round)
{
    size_t *positions = FS_NEW(round->arena, size_t, round->job_count);
    fs_job **order = FS_NEW(round->arena, fs_job *, round->job_count);
    if (!positions || !order)
        return NULL;
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        fs_pool *pool = &round->cloud->pools[p];
        size_t count = 0;
        fs_queues_rewind(round->queues, pool);
        for (fs_job *job; (job = fs_queues_best(round->queues, pool));) {
            order[count++] = job;
            if (!positions[job->place] || count < positions[job->place])
                positions[job->place] = count;
            fs_pool_charge(pool, job->seat, &job->request->claim, job->request->count, true);
            fs_queues_pass_over(round->queues, pool);
        }
        for (size_t i = 0; i < count; i++) {
            const fs_request *request = order[i]->request;
            fs_pool_charge(pool, order[i]->seat, &request->claim, -request->count, true);
        }
    }
    return positions;
}

#include "report/positions.h"

#include "cloud/charge.h"

size_t *fs_positions_find(fs_round *round)
{
    size_t *positions = FS_NEW(round->arena, size_t, round->request_count);
    fs_request_state **order = FS_NEW(round->arena, fs_request_state *, round->request_count);
    if (!positions || !order)
        return NULL;
    for (size_t p = 0; p < round->cloud->policy->pool_count; p++) {
        fs_pool *pool = &round->cloud->pools[p];
        size_t count = 0;
        fs_queues_rewind(round->queues, pool);
        for (fs_request_state *request; (request = fs_queues_best(round->queues, pool));) {
            order[count++] = request;
            if (!positions[request->place] || count < positions[request->place])
                positions[request->place] = count;
            fs_pool_charge(pool, request->owner, &request->facts->spec, request->facts->count,
                           true);
            fs_queues_pass_over(round->queues, pool);
        }
        for (size_t i = 0; i < count; i++) {
            const fs_request *facts = order[i]->facts;
            fs_pool_charge(pool, order[i]->owner, &facts->spec, -facts->count, true);
        }
    }
    return positions;
}

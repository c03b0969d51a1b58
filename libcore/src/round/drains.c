#include "round/drains.h"

#include <math.h>

static void hold(fs_span *span)
{
    const fs_host_set *set = span->booking->hosts;
    bool has_loss[FS_MAX_POOLS + 1] = {false};
    for (size_t i = 0; !isinf(span->from) && i < set->count; i++) {
        fs_host *host = &span->cloud->hosts[set->hosts[i]];
        fs_pool *pool = host->pool;
        fs_span_hold(span, host, 0);
        if (!pool->policy->has_guarantees || has_loss[pool->index])
            continue;
        has_loss[pool->index] = true;
        fs_span *loss = fs_booking_add_extra(span->booking, FS_LOSS, pool, fs_span_times(span));
        if (!loss)
            return;
        loss->number = span->number;
        loss->size = fs_pool_classes(pool);
        fs_span_list(loss);
    }
}

void fs_drain_hold(fs_booking_state *drain)
{
    hold(&drain->open);
    hold(&drain->next);
}

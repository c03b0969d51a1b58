/* What the waiting requests ask of each pool, from which the fair shares follow. A lack of memory
 * shows in the cloud's arena. */
#ifndef FS_ROUND_DEMAND_H
#define FS_ROUND_DEMAND_H

#include "round/state.h"

/* Whether the request could start in this pool once enough servers have ended. */
bool fs_lacks_only_room(fs_pool *pool, const fs_request_state *request);

/* Finds the fair shares, and brings the deficits up to now. */
void fs_demand_count(const fs_round *round);

/* The same before a round. A simulation of a long queue leaves it out of most rounds. */
void fs_demand_before_round(const fs_round *round);

/* Sets how the deficits move, now that the round has started what it could. */
void fs_demand_after_round(const fs_round *round);

/* Counts for each group the requests that are not hopeless in a pool. That is only shown. */
void fs_demand_count_waiting(const fs_round *round);

#endif

/* Ranks hosts for FairShareWeigher: the planned host first, then by pool and avoidance. */
#include "fairshare.h"

/* An avoided host falls below the other hosts of its pool by more than PackingWeigher can add. In
 * the two best pools it stays above every host of the next pool. */
#define AVOIDED 0.7

double fs_preference_weight(size_t pool_rank, bool planned, bool avoid)
{
    return planned ? 1 : 0.5 / (1 + (double)pool_rank) * (avoid ? AVOIDED : 1);
}

/* Checks that the requests with room kept in a pool still have room, from victims that are fair. */
#ifndef FS_ROUND_REVIEW_H
#define FS_ROUND_REVIEW_H

#include "round/kept.h"

/* Hands over victims that have lost their request, spares those that are not needed, and sends back
 * to the queue each request that has no room, no right to its victims, or room that a cancellation
 * would take from it. The requests need not be placed beforehand. It leaves the pool as it will be.
 */
void fs_kept_review(fs_kept *kept);

#endif

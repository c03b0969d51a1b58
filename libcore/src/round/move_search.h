/* The least that must move so that some servers fit. A lack of memory shows in the arenas. */
#ifndef FS_ROUND_MOVE_SEARCH_H
#define FS_ROUND_MOVE_SEARCH_H

#include "hosts/future_room.h"
#include "round/destinations.h"
#include "round/state.h"

typedef struct {
    fs_round *round;
    fs_pool *pool;
    const char *id; /* of the request or the booking */
    fs_room_question room;
    const fs_host_set *hosts;
    int64_t count; /* of servers, besides those that a booking's span holds room for */
    const fs_request_state *request; /* NULL for a booking */
    bool checks_devices; /* the caller does, so hosts with guaranteed devices may be freed too */
    bool fills_gaps;     /* each server goes to the smallest gap, not where it packs best */
} fs_move_goal;

/* Plans moves that together make room for all, and returns how many. They are the first of the
 * cloud's `moves`. If that cannot be done, it plans none. */
size_t fs_moves_search(const fs_move_goal *goal);

#endif

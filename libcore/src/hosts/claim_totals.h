/* What a pool's total will have free for its claims. It matters only in a pool that `is_tight`. */
#ifndef FS_HOSTS_CLAIM_TOTALS_H
#define FS_HOSTS_CLAIM_TOTALS_H

#include "hosts/future_room.h"

/* The first time from `time` on at which the total has room for a reservation's request, or
 * infinity. It needs the room for `length` seconds. */
double fs_total_soonest(const fs_reservation *reservation, double time, double length);

/* Works out what each of the pool's claims holds in the total, and what is spare there. A lack of
 * memory shows in the cloud's arena. */
void fs_totals_recount(fs_pool *pool);

/* What is spare for the claim, counted beyond what anyone could use now. */
void fs_total_spare_in_full(const fs_claim *claim, int64_t *spare);

/* Whether the total has room for the claim already, with no server gone. */
bool fs_total_is_free(const fs_claim *claim);

/* Whether the total still lacks room for the claim, even without its preemptible servers. */
bool fs_total_is_short(const fs_claim *claim);

/* Gives up as many of a booking's `missing` servers as only its holder's idle guarantee has room
 * for. Call it for each of a pool's bookings in turn, and fs_totals_recount() once they have hosts.
 */
void fs_total_make_way(fs_claim *claim, int64_t missing);

/* The first claim whose room in the total `count` such servers would take, or NULL. Those from
 * `own` on, and those of the `ignored` kinds, do not count. */
const fs_claim *fs_totals_in_the_way(const fs_run *run, int64_t count, const fs_claim *own,
                                     unsigned ignored);

#endif

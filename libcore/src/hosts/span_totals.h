/* What a pool's total will have free for its spans. It matters only in a pool that `is_tight`. */
#ifndef FS_HOSTS_SPAN_TOTALS_H
#define FS_HOSTS_SPAN_TOTALS_H

#include "hosts/future_room.h"
#include "hosts/future_total.h"

/* The first time from `time` on at which the total has room for a reservation's request, or
 * infinity. It needs the room for `length` seconds. */
double fs_total_soonest(const fs_reservation *reservation, double time, double length);

/* Works out what each of the pool's reservations holds in the total, and what is spare there. A
 * lack of memory shows in the cloud's arena. */
void fs_totals_recount(fs_pool *pool);

/* The same from one reservation on. Those before it do not count it. */
void fs_totals_recount_from(fs_pool *pool, const fs_reservation *first);

/* The same for its bookings too. */
void fs_totals_recount_all(fs_pool *pool);

/* What is spare for the span, counted beyond what anyone could use now. */
void fs_total_spare_in_full(const fs_span *span, int64_t *spare);

/* The same in a total from which the caller has taken servers out. It is moved on to the span's
 * beginning. */
void fs_total_spare_in(fs_future_total *total, const fs_span *span, int64_t *spare);

/* Whether the total has room for a booking already, with no server gone. */
bool fs_total_is_free(const fs_span *span);

/* Whether the total lacks room for a booking even without its preemptible servers. Call it right
 * after fs_totals_recount_all(). */
bool fs_total_is_short(const fs_span *span);

/* In a pool that cannot keep both, a booking makes way for the guarantees that are not lent. This
 * sets each booking's `given_up`, before the bookings get hosts. Those that were at risk count
 * against no other. */
void fs_totals_make_way(fs_pool *pool);

/* Stores in `lack` what the total lacks for a booking even without its preemptible servers. Returns
 * whether that is anything. */
bool fs_total_find_lack(const fs_span *span, int64_t *lack);

/* The first span whose room in the total `count` such servers would take, or NULL. Those of the
 * `ignored` kinds do not count, nor do those from `own` on, unless they begin before it. */
const fs_span *fs_totals_in_the_way(const fs_run *run, int64_t count, const fs_span *own,
                                    unsigned ignored);

#endif

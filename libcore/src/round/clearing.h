/* Empties the hosts of the drains that have `clear`. A lack of memory shows in the arenas. */
#ifndef FS_ROUND_CLEARING_H
#define FS_ROUND_CLEARING_H

#include "cloud/spans.h"
#include "round/state.h"

/* For those among the first `count` bookings whose time has come. It sets their `clearing`. */
void fs_drains_clear(fs_round *round, size_t count);

/* The same for one drain as if its time had come. */
void fs_drain_preview(fs_round *round, fs_booking_state *drain);

#endif

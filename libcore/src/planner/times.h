/* A stretch of time, in seconds, which may come again each week. */
#ifndef FS_PLANNER_TIMES_H
#define FS_PLANNER_TIMES_H

#include <stdbool.h>
#include <stdint.h>

#define FS_WEEK (7 * 86400.0)
#define FS_WEEK_WORDS 8 /* a bit for each 20 minutes */

/* Windows that follow the same pattern in each period, on some local clock. */
typedef struct {
    /* The first start after `time`, and the first time after it at which the clock is put forward
     * or back. Both may be infinite. */
    double (*next)(const void *rule, double time);
    double (*next_shift)(const void *clock, double time);
    const void *rule, *clock;
    double origin;                /* their time at the planner's time 0 */
    double period;                /* a day or a week */
    double length;                /* of each window */
    double last;                  /* no window starts later */
    double drift;                 /* how far the clock's shifts can move a window */
    uint64_t week[FS_WEEK_WORDS]; /* set by fs_recurrence_index(), */
    uint64_t outline;             /* as is this, with a bit for each byte of `week` */
} fs_recurrence;

/* The first window includes `from` and not `until`. Either may be infinite. If there are later
 * windows, it is a whole one of them. */
typedef struct {
    double from, until;
    const fs_recurrence *repeats; /* the later windows, or NULL */
} fs_times;

/* Notes which parts of the week the windows from `first` on can touch. Call it once the other
 * members are set. */
void fs_recurrence_index(fs_recurrence *recurrence, double first);

/* The first window that ends after `time`. Both of its times are infinite if there is none. */
fs_times fs_times_window(const fs_times *times, double time);

/* When the clock of the later windows next shifts, or infinity. */
double fs_times_next_shift(const fs_times *times, double time);

/* A quick test, which is false only if they have no moment in common. */
bool fs_times_may_meet(const fs_times *a, const fs_times *b);

#endif

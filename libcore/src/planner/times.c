#include "planner/times.h"

#include <math.h>
#include <stddef.h>

#define WORD 64
#define PARTS ((int64_t)FS_WEEK_WORDS * WORD)

static double start_after(const fs_recurrence *recurrence, double time)
{
    return recurrence->next(recurrence->rule, time + recurrence->origin) - recurrence->origin;
}

/* The parts do not move with the planner's time 0, so every round finds the same windows near. */
static int64_t part_of(const fs_recurrence *recurrence, double time)
{
    return (int64_t)floor((time + recurrence->origin) / (FS_WEEK / PARTS));
}

void fs_recurrence_index(fs_recurrence *recurrence, double first)
{
    recurrence->outline = 0;
    for (size_t word = 0; word < FS_WEEK_WORDS; word++)
        recurrence->week[word] = 0;
    for (double from = first; !isinf(from) && from <= first + FS_WEEK + recurrence->drift;) {
        int64_t part = part_of(recurrence, from - recurrence->drift);
        int64_t last =
            part_of(recurrence, from + fmin(recurrence->length, FS_WEEK) + recurrence->drift);
        for (; part <= last; part++) {
            uint64_t bit = (uint64_t)part % PARTS;
            recurrence->week[bit / WORD] |= UINT64_C(1) << bit % WORD;
            recurrence->outline |= UINT64_C(1) << bit / FS_WEEK_WORDS;
        }
        from = start_after(recurrence, from);
    }
}

fs_times fs_times_window(const fs_times *times, double time)
{
    const fs_recurrence *repeats = times->repeats;
    if (time < times->until)
        return (fs_times){times->from, times->until, NULL};
    if (!repeats || isinf(time))
        return (fs_times){INFINITY, INFINITY, NULL};
    double from = start_after(repeats, time - repeats->length);
    /* Rounding can bring back the window that has just ended. */
    if (from + repeats->length <= time)
        from = start_after(repeats, from);
    return (fs_times){from, from + repeats->length, NULL};
}

double fs_times_next_shift(const fs_times *times, double time)
{
    const fs_recurrence *it = times->repeats;
    return it && it->clock ? it->next_shift(it->clock, time + it->origin) - it->origin : INFINITY;
}

bool fs_times_may_meet(const fs_times *a, const fs_times *b)
{
    if (!a->repeats || !b->repeats) {
        const fs_times *once = a->repeats ? b : a;
        double other = fs_times_window(once == a ? b : a, once->from).from;
        return other < once->until || other <= once->from;
    }
    uint64_t shared = 0;
    for (size_t word = 0; word < FS_WEEK_WORDS; word++)
        shared |= a->repeats->week[word] & b->repeats->week[word];
    return shared != 0;
}

/* Each question walks forward in time and keeps the amounts that are free. A heap has the next
 * start or end of each span that counts.
 *
 * Repeating spans never run out of events. But between one change and the next, each cycle looks
 * like the one before. So the walk looks at a cycle after each change and then jumps to the next. A
 * change is a first start, a last end, or a shift of one clock against another. */
#include "planner/planner.h"

#include "base/sorted.h"
#include "planner/spans.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Clocks shift with the seasons, so after a year their shifts bring nothing new. */
#define YEAR (53 * FS_WEEK)

/* More than a clock shifts, and less than lies between two windows. */
#define HALF_A_DAY (FS_WEEK / 14)

/* Ruling out so many spans takes as long as finding one window of a repeating span. */
#define SKIPS_PER_EFFORT 64

enum { STARTS, ENDS }; /* the `tie` of an event */

typedef struct {
    const fs_planner *planner;
    const fs_planner_question *question;
    fs_heap *events;
    double time;
    double period, drift;       /* the largest of the spans that count; a cycle is their sum */
    const fs_recurrence *first; /* of those spans */
    bool has_clocks;            /* they are not all on the same */
    double last_start;          /* the latest first start so far */
    double last_end;            /* the latest last end so far */
    size_t ended;               /* running spans that have been passed */
    size_t to_start;            /* spans that may have a start to come */
    int blocks;                 /* spans that take everything just now */
    int64_t free[FS_MAX_CLASSES];
} walk;

/* With `values`, those stand in for the amounts' own. */
static void add(walk *it, const fs_amounts *amounts, const int64_t *values, int64_t sign)
{
    const fs_amounts *classes = it->question->classes;
    for (size_t k = 0; k < amounts->count; k++) {
        size_t class = amounts->items[k].class;
        size_t i = k < classes->count && classes->items[k].class == class ? k : 0;
        while (i < classes->count && classes->items[i].class != class)
            i++;
        if (i < classes->count)
            it->free[i] += sign * (values ? FS_MAX(values[k], 0) : amounts->items[k].value);
    }
}

static void take(walk *it, const fs_planner_span *span, int times)
{
    if (span->classes)
        add(it, span->classes, span->amounts, -times);
    else
        it->blocks += times;
}

static int64_t free_in(const walk *it, size_t item)
{
    return it->blocks ? FS_MIN(it->free[item], 0) : it->free[item];
}

static fs_assumed_end end_of(const walk *it, const fs_running_span *span)
{
    const fs_planner_question *question = it->question;
    return question->end_of ? question->end_of(span->owner, question->context) : FS_ENDS_ON_TIME;
}

static double last_end_of(const fs_planner_span *span)
{
    return span->times.repeats ? span->times.repeats->last : span->times.until;
}

static void count_effort(const walk *it, size_t effort)
{
    if (it->planner->space->effort)
        *it->planner->space->effort += (int64_t)effort;
}

/* Takes the span's room if one of its windows is open, and awaits its next event. */
static void follow(walk *it, fs_planner_span *span)
{
    fs_times window = fs_times_window(&span->times, it->time);
    bool is_open = window.from <= it->time;
    if (span->times.from <= it->time)
        it->last_start = FS_MAX(it->last_start, span->times.from);
    if (isinf(window.from))
        it->last_end = it->time;
    count_effort(it, span->times.repeats != NULL);
    if (is_open)
        take(it, span, 1);
    fs_heap_entry event = {is_open ? window.until : window.from, is_open ? ENDS : STARTS, span,
                           NULL};
    if (!isinf(event.key) && fs_heap_push(it->events, event, it->planner->space->arena))
        it->to_start += !is_open || span->times.repeats;
}

static double next_running_end(const walk *it)
{
    const fs_planner *planner = it->planner;
    double end = it->ended < planner->running_count ? planner->running[it->ended].end : INFINITY;
    return end <= it->question->last_end ? end : INFINITY;
}

/* `time` must be finite. */
static void move_to(walk *it, double time)
{
    it->time = time;
    for (; it->ended < it->planner->running_count && next_running_end(it) <= time; it->ended++) {
        const fs_running_span *span = &it->planner->running[it->ended];
        it->last_end = FS_MAX(it->last_end, span->end);
        if (end_of(it, span) == FS_ENDS_ON_TIME)
            add(it, span->amounts, NULL, 1);
    }
    while (it->events->count && it->events->entries[0].key <= time) {
        fs_heap_entry event = fs_heap_take(it->events, 0);
        fs_planner_span *span = event.item;
        it->to_start -= event.tie == STARTS || span->times.repeats;
        if (event.tie == ENDS)
            take(it, span, -1);
        follow(it, span);
    }
}

static double next_event(const walk *it)
{
    double event = it->events->count ? it->events->entries[0].key : INFINITY;
    double end = next_running_end(it);
    return FS_MIN(event, end);
}

static double next_change(const walk *it, bool with_ends)
{
    double next = with_ends ? next_running_end(it) : INFINITY;
    for (size_t i = 0; i < it->events->count; i++) {
        const fs_planner_span *span = it->events->entries[i].item;
        if (span->times.from > it->time)
            next = FS_MIN(next, span->times.from);
        else if (with_ends)
            next = FS_MIN(next, last_end_of(span));
    }
    return next;
}

static void note_recurrence(walk *it, const fs_recurrence *repeats)
{
    if (!repeats)
        return;
    it->first = it->first ? it->first : repeats;
    it->has_clocks |= repeats->clock != it->first->clock;
    it->period = FS_MAX(it->period, repeats->period);
    it->drift = FS_MAX(it->drift, repeats->drift);
}

/* How long it takes for everything that repeats to have come round. */
static double cycle_of(const walk *it)
{
    return it->has_clocks ? YEAR : it->period + it->drift;
}

/* Starts at the beginning of `within`, and leaves out the spans that cannot meet it. */
static void begin(walk *it, const fs_planner *planner, const fs_planner_question *question,
                  const fs_times *within)
{
    it->planner = planner;
    it->question = question;
    it->events = &planner->space->events;
    it->time = it->last_start = it->last_end = within->from;
    it->period = it->drift = 0;
    it->first = NULL;
    it->has_clocks = false;
    it->events->count = it->ended = it->to_start = 0;
    it->blocks = 0;
    for (size_t i = 0; i < question->classes->count; i++)
        it->free[i] = question->free[i];
    for (size_t i = 0; question->end_of && i < planner->running_count; i++)
        if (end_of(it, &planner->running[i]) == FS_HAS_ENDED)
            add(it, planner->running[i].amounts, NULL, 1);
    note_recurrence(it, within->repeats);
    uint64_t outline = fs_outline_of(within);
    for (size_t i = 0; i < planner->span_count; i++) {
        fs_planner_span *span = &planner->spans[i].span;
        if (!(planner->spans[i].outline & outline) || !fs_times_may_meet(&span->times, within) ||
            (question->counts && !question->counts(span->owner, question->context)))
            continue;
        note_recurrence(it, span->times.repeats);
        follow(it, span);
    }
    count_effort(it, planner->span_count / SKIPS_PER_EFFORT);
    move_to(it, within->from);
}

/* The next moment of the question's windows at which less may be free than at any before. */
static double next_low(const walk *it)
{
    const fs_times *times = &it->question->times;
    double start = it->events->count ? it->events->entries[0].key : INFINITY;
    fs_times window = fs_times_window(times, it->time);
    if (start >= window.until)
        start = times->repeats ? window.until : INFINITY;
    if (!it->to_start || isinf(start))
        return INFINITY;
    return fmax(start, fs_times_window(times, start).from);
}

static double next_shift(const walk *it, double time)
{
    double next = fs_times_next_shift(&it->question->times, time);
    for (size_t i = 0; i < it->events->count; i++) {
        const fs_planner_span *span = it->events->entries[i].item;
        next = fmin(next, fs_times_next_shift(&span->times, time));
    }
    return next < it->last_start + YEAR ? next : INFINITY;
}

/* Moves `time` past the cycles that can bring no new low. `shift` is the latest shift of a clock
 * that has been looked at. Windows that are open at a shift take a cycle to clear. */
static double skip_repeats(const walk *it, double time, double *shift)
{
    const fs_times *times = &it->question->times;
    double cycle = it->period + it->drift;
    /* If nothing has begun since the question's first window did, a period of its windows is all.
     */
    bool has_come_round =
        times->repeats && it->last_start == times->from && !it->has_clocks &&
        fs_times_window(times, time).from >= times->from + it->period - HALF_A_DAY;
    double seen_at = it->last_start + (has_come_round ? 0 : cycle);
    while (!isinf(time) && time >= FS_MAX(seen_at, *shift + 2 * cycle)) {
        double start = next_change(it, false);
        double next =
            it->has_clocks ? next_shift(it, fmax(*shift, it->last_start - cycle)) : INFINITY;
        time = fmax(time, fmin(start, next - it->drift));
        time = fmax(time, fs_times_window(times, time).from);
        if (time >= start)
            break;
        *shift = next;
    }
    return time;
}

void fs_planner_available(const fs_planner *planner, const fs_planner_question *question,
                          int64_t *least)
{
    size_t count = question->classes->count;
    if (!planner || isinf(question->times.from)) {
        memmove(least, question->free, count * sizeof *least);
        return;
    }
    walk it;
    begin(&it, planner, question, &question->times);
    for (size_t i = 0; i < count; i++)
        least[i] = free_in(&it, i);
    double shift = -INFINITY;
    for (double time; !isinf(time = skip_repeats(&it, next_low(&it), &shift));) {
        move_to(&it, time);
        for (size_t i = 0; i < count; i++)
            least[i] = FS_MIN(least[i], free_in(&it, i));
    }
}

static bool has_room(const walk *it, const int64_t *need)
{
    for (size_t i = 0; i < it->question->classes->count; i++)
        if (free_in(it, i) < need[i])
            return false;
    return true;
}

double fs_planner_earliest(const fs_planner *planner, const fs_planner_question *question,
                           const int64_t *need, double latest)
{
    double from = question->times.from;
    if (isinf(from) || from > latest)
        return INFINITY;
    double length = question->times.until - from;
    fs_planner empty = {.space = &(fs_planner_space){0}};
    walk it;
    begin(&it, planner ? planner : &empty, question, &(fs_times){from, latest + length + 1, NULL});
    for (double since = INFINITY;;) {
        since = has_room(&it, need) ? FS_MIN(since, it.time) : INFINITY;
        bool fits = !isinf(since);
        double time = next_event(&it);
        /* A gap that is still open after a whole cycle stays so until something new starts. After
         * a last end, the pattern takes one cycle to show, and its gaps another to close. */
        if (fits && it.time > FS_MAX(since, it.last_start) + cycle_of(&it))
            time = next_change(&it, false);
        else if (!fits && it.time > FS_MAX(it.last_start, it.last_end) + 2 * cycle_of(&it))
            time = fmax(time, next_change(&it, true) - cycle_of(&it));
        if (fits && (!it.to_start || time >= since + length))
            return since;
        if (!fits && (isinf(time) || time > latest))
            return INFINITY;
        move_to(&it, time);
        if (fits && it.time > latest && !has_room(&it, need))
            return INFINITY;
    }
}

/* Returns the length of the line, which is `size` or more if it does not fit. */
static size_t write_line(const walk *it, char *text, size_t size)
{
    const fs_amounts *classes = it->question->classes;
    size_t used = (size_t)snprintf(text, size, "%.15g:", it->time);
    for (size_t i = 0; i < classes->count && used < size; i++)
        used +=
            (size_t)snprintf(text + used, size - used, " %s %" PRId64 "%c", classes->items[i].name,
                             free_in(it, i), i + 1 < classes->count ? ',' : '\n');
    return used;
}

void fs_planner_dump(const fs_planner *planner, const fs_planner_question *question, char *text,
                     size_t size)
{
    fs_times within = {question->times.from, question->times.until, NULL};
    fs_planner empty = {.space = &(fs_planner_space){0}};
    int64_t shown[FS_MAX_CLASSES] = {0};
    if (size)
        *text = '\0';
    if (!size || isinf(within.from))
        return;
    walk it;
    begin(&it, planner ? planner : &empty, question, &within);
    for (double shown_at = within.from;;) {
        bool has_changed = it.time == within.from;
        for (size_t i = 0; i < question->classes->count; i++) {
            has_changed |= shown[i] != free_in(&it, i);
            shown[i] = free_in(&it, i);
        }
        size_t length = has_changed ? write_line(&it, text, size) : 0;
        if (length >= size) {
            *text = '\0';
            return;
        }
        text += length;
        size -= length;
        shown_at = has_changed ? it.time : shown_at;
        double time = next_event(&it);
        if (it.time > fmax(shown_at, fmax(it.last_start, it.last_end)) + 2 * cycle_of(&it))
            time = next_change(&it, true);
        if (time >= within.until)
            return;
        move_to(&it, time);
    }
}

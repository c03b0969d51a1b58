/* The planner against a timeline that has a cell for every hour. */
#include "support.h"

#include "base/sorted.h"
#include "planner/planner.h"

#include <math.h>
#include <string.h>

#define HOUR 3600.0
#define WEEK 168
#define YEAR (52 * WEEK)
#define HOURS (2 * YEAR) /* a whole year lies after the last span's start and the last question */
#define SPANS 8
#define CLASSES 2
#define SEEDS 60

static fs_amount ITEMS[CLASSES] = {{"MEMORY_MB", 1, 0}, {"VCPU", 0, 0}};
static const fs_amounts BOTH = {CLASSES, ITEMS};
static const fs_amounts CORES = {1, ITEMS + 1};

typedef struct {
    int first, length; /* in hours; a length of HOURS never ends */
    int period, last;  /* a period of 0: once */
    bool has_summer;   /* its windows are an hour earlier for half of each year */
    fs_recurrence recurrence;
} windows;

typedef struct {
    windows when;
    bool is_running, is_left_out, is_removed, takes_all, is_cores_only;
    fs_assumed_end assumed;
    int64_t values[CLASSES];
    fs_amount items[CLASSES];
    fs_amounts amounts;
} span;

static int below(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)bound);
}

static int start_of(const windows *it, int number)
{
    int start = it->first + number * it->period;
    return start - (it->has_summer && start % YEAR >= YEAR / 2);
}

static double next_start(const void *rule, double time)
{
    const windows *it = rule;
    int number = (int)fmax((time / HOUR - it->first) / it->period - 1, 0);
    while (start_of(it, number) * HOUR <= time)
        number++;
    return start_of(it, number) <= it->last ? start_of(it, number) * HOUR : INFINITY;
}

static double next_shift(const void *clock, double time)
{
    (void)clock;
    return (floor(time / (YEAR * HOUR / 2)) + 1) * (YEAR * HOUR / 2);
}

/* Windows on one clock never shift against each other, so summers come with a clock each. */
static fs_times draw_times(uint64_t *seed, windows *it, bool may_repeat)
{
    static const int lengths[] = {1, 2, 5, 24, 30, 400, 1500, HOURS};
    *it = (windows){.first = below(seed, below(seed, 2) ? 60 : 20 * WEEK)};
    it->length = lengths[below(seed, COUNT(lengths))];
    if (!may_repeat || below(seed, 2))
        return (fs_times){it->first * HOUR,
                          it->length == HOURS ? INFINITY : (it->first + it->length) * HOUR, NULL};
    it->period = below(seed, 2) ? 24 : WEEK;
    it->length = 1 + below(seed, below(seed, 3) ? 6 : it->period + 2);
    it->last = below(seed, 2) ? 100 * HOURS : it->first + below(seed, 15 * WEEK);
    it->has_summer = !below(seed, 6);
    it->recurrence = (fs_recurrence){next_start,
                                     next_shift,
                                     it,
                                     .period = it->period * HOUR,
                                     .length = it->length * HOUR,
                                     .last = it->last > HOURS ? INFINITY : it->last * HOUR,
                                     .clock = it->has_summer ? it : NULL,
                                     .drift = it->has_summer * HOUR};
    fs_recurrence_index(&it->recurrence, it->first * HOUR);
    return (fs_times){it->first * HOUR, (it->first + it->length) * HOUR, &it->recurrence};
}

static void mark(const windows *it, bool *covered)
{
    memset(covered, 0, (size_t)HOURS * sizeof *covered);
    for (int number = 0; !number || it->period; number++) {
        int start = start_of(it, number);
        if (start >= HOURS || (number && start > it->last))
            break;
        for (int hour = start; hour < FS_MIN(start + it->length, HOURS); hour++)
            covered[hour] = true;
    }
}

static fs_assumed_end end_of(const void *owner, const void *context)
{
    (void)context;
    return ((const span *)owner)->assumed;
}

static bool counts(const void *owner, const void *context)
{
    (void)context;
    return !((const span *)owner)->is_left_out;
}

static double end_of_running(const span *it)
{
    return it->when.length == HOURS ? INFINITY : it->when.first * HOUR;
}

static void add_span(uint64_t *seed, fs_planner *planner, span *it)
{
    *it = (span){.is_running = !below(seed, 3)};
    it->is_left_out = !below(seed, 8);
    it->is_removed = !below(seed, 8);
    it->takes_all = !it->is_running && !below(seed, 12);
    it->is_cores_only = !below(seed, 4);
    it->assumed = below(seed, 3) ? FS_ENDS_ON_TIME : (fs_assumed_end)(1 + below(seed, 2));
    fs_times times = draw_times(seed, &it->when, !it->is_running);
    for (int c = it->is_cores_only; c < CLASSES; c++) {
        it->values[c] = 1 + below(seed, 5);
        it->items[c] = (fs_amount){ITEMS[c].name, ITEMS[c].class, it->values[c]};
    }
    it->amounts = (fs_amounts){(size_t)CLASSES - it->is_cores_only, it->items + it->is_cores_only};
    if (it->is_running)
        fs_planner_add_running(planner, it, &it->amounts, end_of_running(it));
    else
        fs_planner_add(planner, &(fs_planner_span){it, times, it->takes_all ? NULL : &it->amounts,
                                                   it->values + it->is_cores_only});
}

typedef struct {
    fs_error error;
    fs_arena arena;
    fs_planner_space space;
    fs_planner *planner;
    span spans[SPANS];
    int64_t at_present[CLASSES];
    fs_planner_question question;
    int64_t free[HOURS][CLASSES];
} timelines;

static void fill_cells(timelines *it)
{
    static bool covered[HOURS];
    static bool is_blocked[HOURS];
    memset(is_blocked, 0, sizeof is_blocked);
    for (int hour = 0; hour < HOURS; hour++)
        memcpy(it->free[hour], it->at_present, sizeof it->at_present);
    for (const span *each = it->spans; each < it->spans + SPANS; each++) {
        if (each->is_removed || (each->is_left_out && !each->is_running))
            continue;
        double end = end_of_running(each);
        if (each->assumed != FS_ENDS_ON_TIME || end > it->question.last_end)
            end = each->assumed == FS_HAS_ENDED ? 0 : INFINITY;
        mark(&each->when, covered);
        for (int hour = 0; hour < HOURS; hour++) {
            int sign = each->is_running ? hour * HOUR >= end : -(covered[hour] && !each->takes_all);
            is_blocked[hour] |= each->takes_all && covered[hour];
            for (int c = 0; c < CLASSES; c++)
                it->free[hour][c] += sign * each->values[c];
        }
    }
    for (int hour = 0; hour < HOURS; hour++)
        for (int c = 0; is_blocked[hour] && c < CLASSES; c++)
            it->free[hour][c] = FS_MIN(it->free[hour][c], 0);
}

static void draw_timelines(uint64_t *seed, timelines *it)
{
    it->arena = (fs_arena){.error = &it->error};
    it->space = (fs_planner_space){.arena = &it->arena};
    it->planner = fs_planner_create(&it->space);
    for (span *each = it->spans; each < it->spans + SPANS; each++)
        add_span(seed, it->planner, each);
    for (const span *each = it->spans; each < it->spans + SPANS; each++)
        if (each->is_removed && each->is_running)
            fs_planner_remove_running(it->planner, each, end_of_running(each));
        else if (each->is_removed)
            fs_planner_remove(it->planner, each);
    for (int c = 0; c < CLASSES; c++)
        it->at_present[c] = below(seed, 12);
    it->question = (fs_planner_question){&BOTH, it->at_present,
                                         .last_end = below(seed, 4) ? INFINITY : 500 * HOUR,
                                         .end_of = end_of, .counts = counts};
    fill_cells(it);
}

static const char *dumped(timelines *it)
{
    static char text[1500];
    fs_planner_question question = it->question;
    question.times.until = INFINITY;
    fs_planner_dump(it->planner, &question, text, sizeof text);
    return text;
}

START_TEST(what_is_available_is_the_least_of_any_hour)
{
    static timelines it;
    static bool covered[HOURS];
    uint64_t seed = (uint64_t)_i;
    draw_timelines(&seed, &it);
    for (int asked = 0; asked < 30; asked++) {
        windows when;
        int64_t least[CLASSES];
        it.question.times = draw_times(&seed, &when, true);
        fs_planner_available(it.planner, &it.question, least);
        mark(&when, covered);
        for (int c = 0; c < CLASSES; c++) {
            int64_t expected = INT64_MAX;
            for (int hour = 0; hour < HOURS; hour++)
                expected = covered[hour] ? FS_MIN(expected, it.free[hour][c]) : expected;
            if (least[c] != expected)
                ck_abort_msg("question %d: %ld of %s, not %ld, in\n%s", asked, least[c],
                             ITEMS[c].name, expected, dumped(&it));
        }
    }
    fs_arena_release(&it.arena);
}
END_TEST

static double first_fit(const timelines *it, const windows *when, const int64_t *need, int latest)
{
    int since = when->first;
    for (int hour = since; hour < HOURS && hour < since + when->length; hour++)
        if (it->free[hour][0] < need[0] || it->free[hour][1] < need[1])
            since = hour + 1;
    return since <= latest ? since * HOUR : INFINITY;
}

START_TEST(the_earliest_fit_is_the_first_hour_with_room_for_long_enough)
{
    static timelines it;
    uint64_t seed = (uint64_t)_i + SEEDS;
    draw_timelines(&seed, &it);
    for (int asked = 0; asked < 30; asked++) {
        windows when;
        int64_t need[CLASSES];
        for (int c = 0; c < CLASSES; c++)
            need[c] = 1 + below(&seed, 8);
        it.question.times = draw_times(&seed, &when, false);
        int latest = below(&seed, 2) ? 45 * WEEK : below(&seed, 10 * WEEK);
        double found = fs_planner_earliest(it.planner, &it.question, need, latest * HOUR);
        double expected = first_fit(&it, &when, need, latest);
        if (found != expected)
            ck_abort_msg("question %d: %g, not %g, in\n%s", asked, found, expected, dumped(&it));
    }
    fs_arena_release(&it.arena);
}
END_TEST

START_TEST(a_search_without_a_bound_ends_and_a_dump_has_whole_lines)
{
    fs_error error;
    fs_arena arena = {.error = &error};
    fs_planner *planner = fs_planner_create(&(fs_planner_space){.arena = &arena});
    windows daily = {2, 1, 24, .last = 100 * HOURS};
    fs_recurrence repeats = {next_start,          next_shift,     &daily,
                             .period = 24 * HOUR, .length = HOUR, .last = INFINITY};
    fs_recurrence_index(&repeats, 2 * HOUR);
    int64_t four = 4;
    fs_planner_add(planner,
                   &(fs_planner_span){&daily, {2 * HOUR, 3 * HOUR, &repeats}, &CORES, &four});
    fs_planner_add_running(planner, &four, &(fs_amounts){1, &(fs_amount){"VCPU", 0, 3}}, HOUR);
    fs_planner_question question = {
        &CORES, &(int64_t){1}, {0, 23 * HOUR, NULL}, .last_end = INFINITY};
    ck_assert(fs_planner_earliest(planner, &question, &four, INFINITY) == 3 * HOUR);
    question.times.until = 24 * HOUR;
    ck_assert(isinf(fs_planner_earliest(planner, &question, &four, INFINITY)));
    char text[60];
    fs_planner_dump(planner, &question, text, sizeof text);
    ck_assert_str_eq(text, "0: VCPU 1\n3600: VCPU 4\n7200: VCPU 0\n10800: VCPU 4\n");
    fs_planner_dump(planner, &question, text, 30);
    ck_assert_str_eq(text, "0: VCPU 1\n3600: VCPU 4\n");
    fs_arena_release(&arena);
}
END_TEST

void add_planner_tests(Suite *suite)
{
    TCase *tests = tcase_create("planner");
    tcase_add_loop_test(tests, what_is_available_is_the_least_of_any_hour, 0, SEEDS);
    tcase_add_loop_test(tests, the_earliest_fit_is_the_first_hour_with_room_for_long_enough, 0,
                        SEEDS);
    tcase_add_test(tests, a_search_without_a_bound_ends_and_a_dump_has_whole_lines);
    suite_add_tcase(suite, tests);
}

/* Fractions, durations, decay and host weights. */
#include "support.h"

#include "base/ratio.h"

static int compare(fs_wide a, fs_wide b, fs_wide c, fs_wide d)
{
    fs_ratio left = fs_ratio_of(a, b);
    fs_ratio right = fs_ratio_of(c, d);
    return fs_ratio_compare(&left, &right);
}

START_TEST(fractions_compare_exactly_where_doubles_cannot)
{
    const fs_wide big = (fs_wide)1 << 100;
    for (int a = 0; a < 12; a++)
        for (int b = 1; b < 12; b++)
            for (int k = 1; k < 12; k++)
                for (int nudge = a ? -1 : 0; nudge <= 1; nudge++) {
                    ck_assert_int_eq(compare(big * a * k + nudge, big * b * k, a, b), nudge);
                    ck_assert_int_eq(compare(a, b, big * a * k + nudge, big * b * k), -nudge);
                }
}
END_TEST

static const struct {
    const char *text;
    int64_t seconds; /* -1: refused */
} DURATIONS[] = {
    {"0", 0},           {"90", 90},        {"10m", 600},
    {"1h30m", 5400},    {" 7 D ", 604800}, {"1.5h", 5400},
    {"2w", 1209600},    {"0.1", 1},        {"", -1},
    {"h", -1},          {"1h30", -1},      {"-5", -1},
    {"1:30", -1},       {"5 min", -1},     {"99999999999999999999", -1},
    {"999999999w", -1},
};

START_TEST(durations_are_read)
{
    int64_t seconds = -1;
    ck_assert(fs_duration_parse(DURATIONS[_i].text, &seconds) == (DURATIONS[_i].seconds >= 0));
    ck_assert_int_eq(seconds, DURATIONS[_i].seconds);
}
END_TEST

START_TEST(an_average_decays_the_same_in_any_steps)
{
    fs_error error;
    fs_policy *policy =
        policy_from("{'version': 1, 'pools': {'p': {'history': {'half_life': '1h'}}}}", &error);
    ck_assert_double_eq_tol(fs_policy_decay(policy, "p", 8, 0, 3600), 4, 1e-9);
    double stepped = 8;
    for (int minute = 0; minute < 120; minute++)
        stepped = fs_policy_decay(policy, "p", stepped, 16, 60);
    ck_assert_double_eq_tol(stepped, 14, 1e-9);
    ck_assert_double_eq(fs_policy_decay(policy, "p", 8, 0, -5), 8);
    ck_assert_double_eq(fs_policy_decay(policy, "p", 8, 0, 3600 * 24), 0);
    ck_assert_double_eq(fs_policy_decay(policy, "default", 8, 8, 1), 0);
    fs_policy_destroy(policy);
}
END_TEST

/* Cores and disk, then servers and members of the server group. Disk is plentiful. */
static const int64_t REQUEST[] = {2, 1};
static const int64_t ROWS[][6] = {
    {8, 1000, 0, 0, 0, 0}, {8, 1000, 6, 3, 3, 1}, {8, 1000, 2, 9, 1, 0},
    {8, 1000, 4, 2, 2, 2}, {8, 1000, 0, 0, 0, 0},
};
static const struct {
    int affinity;
    int places[5];
} RANKINGS[] = {{0, {4, 1, 3, 2, 4}}, {1, {3, 2, 5, 1, 4}}, {-1, {2, 3, 1, 4, 2}}};

START_TEST(hosts_are_weighed_by_server_group_then_fit)
{
    fs_error error;
    double weights[COUNT(ROWS)];
    fs_packing packing = {2, REQUEST, RANKINGS[_i].affinity, 0, COUNT(ROWS), (const int64_t *)ROWS};
    ck_assert(fs_packing_weigh(&packing, weights, &error));
    for (int host = 0; host < COUNT(ROWS); host++)
        ck_assert_double_eq(weights[host], 1.0 / RANKINGS[_i].places[host]);
}
END_TEST

START_TEST(a_negative_amount_is_not_weighed)
{
    fs_error error;
    double weight;
    fs_packing packing = {1, REQUEST, 0, 0, 1, (const int64_t[]){8, -1, 0, 0}};
    ck_assert(!fs_packing_weigh(&packing, &weight, &error));
    ck_assert_int_eq(error.kind, FS_ERROR_INPUT);
}
END_TEST

void add_number_tests(Suite *suite)
{
    TCase *tests = tcase_create("numbers");
    tcase_add_test(tests, fractions_compare_exactly_where_doubles_cannot);
    tcase_add_loop_test(tests, durations_are_read, 0, COUNT(DURATIONS));
    tcase_add_test(tests, an_average_decays_the_same_in_any_steps);
    tcase_add_loop_test(tests, hosts_are_weighed_by_server_group_then_fit, 0, COUNT(RANKINGS));
    tcase_add_test(tests, a_negative_amount_is_not_weighed);
    suite_add_tcase(suite, tests);
}

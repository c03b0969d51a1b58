/* Traces, the event loop, and the calendar of budgets. */
#include "support.h"

#include <string.h>

#define NO_POLICY "{'version': 1}"
#define ONE_HOST "{'version': 1, 'hosts': [{'name': 'h', 'capacity': {'VCPU': 4}}]}"
#define TWO_HOSTS                                                                                  \
    "{'version': 1, 'hosts': [{'name': 'h', 'capacity': {'VCPU': 4}},"                             \
    "{'name': 'i', 'capacity': {'VCPU': 4}}]}"
#define HEADER "submit,lifetime,project,VCPU\n"
#define BUDGET(charge)                                                                             \
    "{'version': 1, 'pools': {'default': {'price': {'server': 3600}}}, 'credits': {'groups': {"    \
    "'*': {'budget': {'amount': 3600, 'refill': 'daily', 'charge': '" charge "'}}}}}"

static const struct {
    const char *name, *policy, *hosts, *trace, *expected;
} RUNS[] = {
    // clang-format off
    {"servers end before others arrive", NO_POLICY, ONE_HOST, HEADER "0,10,a,4\n10,,a,4\n",
     "{'started': 2, 'wait': {'longest': 0.0}, 'utilisation': {'VCPU': 1.0}, 'mean_hosts': 1.0}"},
    {"a wait ends in a start or at max_wait, and a hopeless request at once", NO_POLICY, ONE_HOST,
     HEADER "0,50,a,4\n0,,a,4\n0,,a,4\n0,1,a,5\n",
     "{'requests': 4, 'failed': 2, 'wait': {'longest': 50.0}, 'placements': [['h'], ['h'], null, null]}"},
    {"the group with less goes first", NO_POLICY, ONE_HOST,
     HEADER "0,,a,2\n0,10,a,2\n1,,a,2\n2,,b,2\n200,,c,9\n",
     "{'groups': {'a': {'failed': 1}, 'b': {'wait': {'median': 8.0}}}}"},
    {"a preempted server comes back for the rest of its time", NO_POLICY, TWO_HOSTS,
     "submit,lifetime,project,VCPU,count,preemptible\n0,100,a,4,2,yes\n10,20,b,4\n101,,c,4,2\n",
     "{'preemptions': 1, 'groups': {'b': {'wait': {'longest': 0.0}}, 'c': {'wait': {'longest': 19.0}}}}"},
    {"a launch budget refills at midnight", BUDGET("launch"), ONE_HOST,
     HEADER "0,1,a,1\n100,1,a,1\n86390,1,a,1\n",
     "{'placements': [['h'], null, ['h']], 'wait': {'longest': 10.0}}"},
    {"debt carries over", BUDGET("hour"), ONE_HOST,
     HEADER "0,4000,a,1\n86401,1,a,1\n172801,1,a,1\n", "{'placements': [['h'], null, ['h']]}"},
    {"a wide job becomes a multi-create", NO_POLICY, TWO_HOSTS,
     "; a log\n1 0 -1 10 6 -1 -1 6 -1 -1 1 7 3 -1 -1 -1 -1 -1\n2 5 -1 -1 1 -1 -1 1 -1 -1 1 7 3\n",
     "{'placements': [['h', 'i']], 'groups': {'3': {}}, 'skipped': {'no run time': {'rows': 1, 'first_line': 3}}}"},
    {"a spreadsheet's way of saving reads the same", NO_POLICY, ONE_HOST,
     "\xEF\xBB\xBFMy jobs\r\n\r\n Project ;SUBMIT;Lifetime;vcpu;\r\n'a;''b''';0;1,5;4;\r\n;;;;\r\nc;1;1E1; 4\r\n",
     "{'requests': 2, 'skipped': {}, 'groups': {'a;\\'b\\'': {}}, 'wait': {'longest': 0.5}}"},
    {"titles may be words, and names have any letter case", NO_POLICY, ONE_HOST,
     "Submit,Lifetime,Project,VCPU,Price Factor\n0,1,Lab,1,1\n0,1,LAB,1,x\n0,1,lab,1,1\n",
     "{'groups': {'Lab': {'requests': 2}}, 'warnings': []}"},
    {"unusable rows are counted", NO_POLICY, ONE_HOST, HEADER "0,-1,a,1\n0,1,a,1\n0,-1,a,1\n0,1,,1\n0,1,a,0.5\n",
     "{'requests': 1, 'skipped': {'lifetime is not a number of seconds from 0': {'rows': 2, 'first_line': 2},"
     "'no project': {'first_line': 5}, 'an amount is not a whole number from 0': {'rows': 1}}}"},
    // clang-format on
};

static const struct {
    const char *trace, *error;
} BAD_TRACES[] = {
    {"", "is neither CSV"},
    {HEADER, "has no rows"},
    {HEADER "noon,1,a,1", "no row can be used; line 2: submit is not a number of seconds"},
    {"submit,project,VCPU\n", "line 1: the header has no column lifetime"},
    {"submit,lifetime,project,cores\n", "is a resource class"},
    {"submit,lifetime,project,VCPU,vcpu\n", "the header has VCPU twice"},
    {HEADER "0,1,a,'1,000'", "line 2: \"1,000\" may have a thousands separator"},
    {HEADER "0,1,'a,1\n", "line 2: a quote is still open"},
    {HEADER "0,1,caf\xE9,1\n", "line 2: column 3 is not UTF-8"},
};

START_TEST(a_trace_gives_the_expected_result)
{
    assert_gives(simulate, RUNS[_i].policy, RUNS[_i].hosts, RUNS[_i].trace, RUNS[_i].expected);
}
END_TEST

START_TEST(each_failed_allocation_in_a_simulation_is_reported)
{
    assert_survives_failures(simulate, RUNS[_i].policy, RUNS[_i].hosts, RUNS[_i].trace);
}
END_TEST

START_TEST(a_bad_trace_names_the_cause)
{
    fs_error error;
    ck_assert_ptr_null(simulate(NO_POLICY, ONE_HOST, BAD_TRACES[_i].trace, &error));
    ck_assert_msg(strstr(error.text, BAD_TRACES[_i].error), "%s", error.text);
}
END_TEST

START_TEST(budgets_refill_on_calendar_boundaries)
{
    int64_t noon = 1835352000; /* Monday 28 February 2028, in a leap year */
    ck_assert_int_eq(fs_budget_next_refill("daily", noon), noon + 43200);
    ck_assert_int_eq(fs_budget_next_refill("daily", noon + 43200), noon + 43200 + 86400);
    ck_assert_int_eq(fs_budget_next_refill("monthly", noon), noon + 43200 + 86400);
    ck_assert_int_eq(fs_budget_next_refill("weekly", noon), noon - 43200 + 7L * 86400);
    ck_assert_int_eq(fs_budget_next_refill("never", noon), INT64_MAX);
    ck_assert_int_eq(fs_budget_refill(100, -30), 100);
    ck_assert_int_eq(fs_budget_refill(100, 30), 70);
    ck_assert_int_eq(fs_budget_refill(100, 130), 0);
    ck_assert_int_eq(fs_budget_accrue(7, 5, 1000) + fs_budget_accrue(7, 1000, 3605), 7);
}
END_TEST

void add_simulation_tests(Suite *suite)
{
    TCase *tests = tcase_create("simulation");
    tcase_add_loop_test(tests, a_trace_gives_the_expected_result, 0, COUNT(RUNS));
    tcase_add_loop_test(tests, each_failed_allocation_in_a_simulation_is_reported, 0, COUNT(RUNS));
    tcase_add_loop_test(tests, a_bad_trace_names_the_cause, 0, COUNT(BAD_TRACES));
    tcase_add_test(tests, budgets_refill_on_calendar_boundaries);
    suite_add_tcase(suite, tests);
}

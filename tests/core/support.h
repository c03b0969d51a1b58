/* Helpers for the C tests. JSON is written with ' for ". */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "fairshare.h"

#include <check.h>
#include <jansson.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

fs_policy *policy_from(const char *json, fs_error *error);

/* The plan, or the answer to `offer` if that is not NULL. NULL with `error` set on failure. */
json_t *decide(const char *policy, const char *snapshot, const char *offer, fs_error *error);

/* Asserts that the decision has every key of `expected`, at any depth. Lists must match whole. */
void assert_decides(const char *policy, const char *snapshot, const char *offer,
                    const char *expected);

/* A fair simulation with a max_wait of 100 s. */
json_t *simulate(const char *policy, const char *snapshot, const char *trace, fs_error *error);

typedef json_t *call(const char *policy, const char *snapshot, const char *third, fs_error *error);

call simulate_with_limits, extend, book, fits, account;

/* The same for any call. */
void assert_gives(call *function, const char *policy, const char *snapshot, const char *third,
                  const char *expected);

/* Makes each of libcore's allocations fail in turn, and asserts that this is reported. */
void assert_survives_failures(call *function, const char *policy, const char *snapshot,
                              const char *third);

void add_input_tests(Suite *suite);
void add_round_tests(Suite *suite);
void add_time_tests(Suite *suite);
void add_offer_tests(Suite *suite);
void add_simulation_tests(Suite *suite);
void add_number_tests(Suite *suite);
void add_planner_tests(Suite *suite);

#endif

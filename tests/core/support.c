#include "support.h"

#include <stdlib.h>
#include <string.h>

static long until_failure;

/* NOLINTBEGIN(bugprone-reserved-identifier): the names that the linker's --wrap uses */
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

void *__wrap_realloc(void *memory, size_t size)
{
    return until_failure && --until_failure == 0 ? NULL : __real_realloc(memory, size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return until_failure && --until_failure == 0 ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Not terminated, so that the sanitizer sees any read past the end. */
static fs_text quoted(const char *json)
{
    size_t size = strlen(json);
    char *bytes = malloc(size + !size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(json[i] == '\'' ? '"' : json[i]);
    return (fs_text){bytes, size};
}

fs_policy *policy_from(const char *json, fs_error *error)
{
    fs_text text = quoted(json);
    fs_policy *policy = fs_policy_create(text, error);
    free((char *)text.bytes);
    return policy;
}

typedef char *decider(const fs_policy *, fs_text, fs_text, fs_error *);

static char *plan_text(const fs_policy *policy, fs_text snapshot, fs_text unused, fs_error *error)
{
    (void)unused;
    return fs_plan(policy, snapshot, error);
}

static char *simulate_text(const fs_policy *policy, fs_text snapshot, fs_text trace,
                           fs_error *error)
{
    fs_text settings = quoted("{'max_wait': 100, 'placements': true}");
    char *text = fs_simulate(policy, snapshot, trace, settings, (fs_progress){0}, error);
    free((char *)settings.bytes);
    return text;
}

static char *limited_text(const fs_policy *policy, fs_text snapshot, fs_text trace, fs_error *error)
{
    static const char settings[] = "{\"max_wait\": 100, \"time_limits\": true}";
    return fs_simulate(policy, snapshot, trace, (fs_text){settings, sizeof settings - 1},
                       (fs_progress){0}, error);
}

static char *account_text(const fs_policy *policy, fs_text snapshot, fs_text question,
                          fs_error *error)
{
    (void)policy, (void)snapshot;
    return fs_account(question, error);
}

static json_t *run(const char *policy, const char *snapshot, const char *third, decider *function,
                   fs_error *error)
{
    fs_policy *read = policy_from(policy, error);
    if (!read)
        return NULL;
    fs_text facts = quoted(snapshot);
    fs_text more = quoted(third ? third : "");
    char *text = function(read, facts, more, error);
    json_t *answer = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    free((char *)facts.bytes);
    free((char *)more.bytes);
    fs_policy_destroy(read);
    return answer;
}

json_t *decide(const char *policy, const char *snapshot, const char *offer, fs_error *error)
{
    return run(policy, snapshot, offer, offer ? fs_admit : plan_text, error);
}

json_t *simulate(const char *policy, const char *snapshot, const char *trace, fs_error *error)
{
    return run(policy, snapshot, trace, simulate_text, error);
}

json_t *simulate_with_limits(const char *policy, const char *snapshot, const char *trace,
                             fs_error *error)
{
    return run(policy, snapshot, trace, limited_text, error);
}

json_t *extend(const char *policy, const char *snapshot, const char *question, fs_error *error)
{
    return run(policy, snapshot, question, fs_extend, error);
}

json_t *book(const char *policy, const char *snapshot, const char *question, fs_error *error)
{
    return run(policy, snapshot, question, fs_book, error);
}

json_t *fits(const char *policy, const char *snapshot, const char *question, fs_error *error)
{
    return run(policy, snapshot, question, fs_fits, error);
}

json_t *account(const char *policy, const char *snapshot, const char *question, fs_error *error)
{
    return run(policy, snapshot, question, account_text, error);
}

void assert_survives_failures(call *function, const char *policy, const char *snapshot,
                              const char *third)
{
    long number = 0;
    for (bool has_failed = true; has_failed;) {
        fs_error error = {0};
        until_failure = ++number;
        json_t *answer = function(policy, snapshot, third, &error);
        has_failed = !until_failure;
        until_failure = 0;
        ck_assert_int_eq(error.kind, has_failed ? FS_ERROR_MEMORY : 0);
        ck_assert(!answer == has_failed);
        json_decref(answer);
    }
    ck_assert_int_gt(number, 10);
}

static bool contains(json_t *got, json_t *want)
{
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach (want, key, value)
        if (!contains(json_object_get(got, key), value))
            return false;
    json_array_foreach (want, index, value)
        if (!contains(json_array_get(got, index), value))
            return false;
    if (json_is_array(want))
        return json_is_array(got) && json_array_size(got) == json_array_size(want);
    return json_is_object(want) ? json_is_object(got) : json_equal(got, want);
}

void assert_gives(call *function, const char *policy, const char *snapshot, const char *third,
                  const char *expected)
{
    fs_error error = {0};
    json_t *got = function(policy, snapshot, third, &error);
    ck_assert_msg(got, "%s", error.text);
    fs_text text = quoted(expected);
    json_t *want = json_loadb(text.bytes, text.size, 0, NULL);
    char *shown = json_dumps(got, 0);
    ck_assert_msg(want && contains(got, want), "want %s, got %.1000s", expected, shown);
    free(shown);
    free((char *)text.bytes);
    json_decref(want);
    json_decref(got);
}

void assert_decides(const char *policy, const char *snapshot, const char *offer,
                    const char *expected)
{
    assert_gives(decide, policy, snapshot, offer, expected);
}

int main(void)
{
    Suite *suite = suite_create("libcore");
    add_input_tests(suite);
    add_round_tests(suite);
    add_offer_tests(suite);
    add_time_tests(suite);
    add_simulation_tests(suite);
    add_number_tests(suite);
    add_planner_tests(suite);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

#include "support.h"

#include <stdlib.h>
#include <string.h>

static long until_failure;

/* NOLINTBEGIN(bugprone-reserved-identifier): the names that the linker's --wrap uses */
void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size)
{
    return until_failure && --until_failure == 0 ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

void fail_allocation(long number)
{
    until_failure = number;
}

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

json_t *decide(const char *policy, const char *snapshot, const char *offer, fs_error *error)
{
    fs_policy *read = policy_from(policy, error);
    if (!read)
        return NULL;
    fs_text facts = quoted(snapshot);
    fs_text offered = quoted(offer ? offer : "");
    char *text = offer ? fs_admit(read, facts, offered, error) : fs_plan(read, facts, error);
    json_t *answer = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    free((char *)facts.bytes);
    free((char *)offered.bytes);
    fs_policy_destroy(read);
    return answer;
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

void assert_decides(const char *policy, const char *snapshot, const char *offer,
                    const char *expected)
{
    fs_error error = {0};
    json_t *got = decide(policy, snapshot, offer, &error);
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

int main(void)
{
    Suite *suite = suite_create("libcore");
    add_input_tests(suite);
    add_round_tests(suite);
    add_offer_tests(suite);
    add_number_tests(suite);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The filter's decision for one request. */
#include "support.h"

#define POLICY                                                                                     \
    "{'version': 1, 'groups': {'a': {}}, 'pools': {"                                               \
    "'default': {'groups': {'a': {'limit': {'VCPU': 6}}}},"                                        \
    "'closed': {'aggregates': ['c'], 'access': []},"                                               \
    "'spare': {'aggregates': ['s'], 'headroom': {'VCPU': 4}}}}"

/* Project a has 4 cores in the default pool. In the ledger, h1 has room for 2 more and h2 none. */
#define ASKING(project, cores, count)                                                              \
    "{'version': 1, 'capacity': {'default': {'VCPU': 16}, 'spare': {'VCPU': 4}}, 'hosts': ["       \
    "{'name': 'h1', 'capacity': {'VCPU': 8}, 'used': {'VCPU': 6}},"                                \
    "{'name': 'h2', 'capacity': {'VCPU': 8}, 'used': {'VCPU': 8}},"                                \
    "{'name': 's1', 'capacity': {'VCPU': 8}, 'aggregates': ['s']}], 'servers': ["                  \
    "{'id': 'x', 'project': 'a', 'pool': 'default', 'resources': {'VCPU': 4}},"                    \
    "{'id': 'y', 'project': 'c', 'pool': 'default', 'resources': {'VCPU': 10}}], 'waiting': ["     \
    "{'id': 'r', 'project': '" project "', 'resources': {'VCPU': " #cores "}, 'count': " #count    \
    "}]}"
#define JOINING(size, count)                                                                       \
    "{'version': 1, 'hosts': [{'name': 'h1', 'capacity': {'VCPU': 16}}], 'server_groups': {'g': {" \
    "'policy': 'affinity', 'members': ['h1'], " size "}}, 'waiting': [{'id': 'r', 'project': 'b'," \
    "'resources': {'VCPU': 1}, 'server_group': 'g', 'count': " #count "}]}"
#define FROM(pool) "'from': {'pool': '" pool "', 'resources': {'VCPU': 4}}"

static const struct {
    const char *name, *snapshot, *offer, *expected;
} OFFERS[] = {
    {"with nobody waiting, Nova's word on room is enough", ASKING("b", 8, 1),
     "{'pools': ['default']}", "{'pools': ['default']}"},
    {"with others waiting, room that the ledger has not seen is theirs", ASKING("b", 8, 1),
     "{'pools': ['default'], 'contended': true}", "{'pools': [], 'reason': 'capacity'}"},
    {"but what the last round left may be used", ASKING("b", 1, 2),
     "{'pools': ['default'], 'contended': true}",
     "{'pools': ['default'], 'hosts': ['h1'], 'planned': ['h1', 'h1']}"},
    {"a multi-create adds to the size of its server group", JOINING("'size': 1", 2),
     "{'pools': ['default']}", "{'group_size': 3}"},
    {"but does not lower a stated one", JOINING("'size': 5", 2), "{'pools': ['default']}",
     "{'group_size': 5}"},
    {"a limit counts the whole multi-create", ASKING("a", 1, 3), "{'pools': ['default']}",
     "{'pools': [], 'reason': 'limit'}"},
    {"a limit in one pool leaves another", ASKING("a", 3, 1), "{'pools': ['default', 'spare']}",
     "{'pools': ['spare']}"},
    {"a pool that is known to fit all is preferred", ASKING("b", 2, 2),
     "{'pools': ['default', 'spare']}", "{'pools': ['spare']}"},
    {"headroom holds even with nobody waiting", ASKING("b", 5, 1), "{'pools': ['spare']}",
     "{'pools': [], 'reason': 'capacity'}"},
    {"a closed pool is refused", ASKING("b", 1, 1), "{'pools': ['closed']}",
     "{'pools': [], 'reason': 'access'}"},
    {"a resize counts what it adds", ASKING("a", 6, 1),
     "{'pools': ['default'], " FROM("default") "}", "{'pools': ['default']}"},
    {"and no less", ASKING("a", 7, 1), "{'pools': ['default'], " FROM("default") "}",
     "{'pools': [], 'reason': 'limit'}"},
    {"a move passes limits and headroom, and prefers its own pool", ASKING("a", 8, 1),
     "{'pools': ['closed', 'default', 'spare'], 'move': true, 'contended': true, " FROM(
         "default") "}",
     "{'pools': ['default', 'spare']}"},
    {"a move may stay in a pool that has been closed to it", ASKING("a", 4, 1),
     "{'pools': ['closed'], 'move': true, " FROM("closed") "}", "{'pools': ['closed']}"},
    {"but may not enter one", ASKING("a", 4, 1),
     "{'pools': ['closed'], 'move': true, " FROM("default") "}",
     "{'pools': [], 'reason': 'access'}"},
};

START_TEST(an_offer_gets_the_expected_answer)
{
    assert_decides(POLICY, OFFERS[_i].snapshot, OFFERS[_i].offer, OFFERS[_i].expected);
}
END_TEST

START_TEST(each_failed_allocation_in_an_offer_is_reported)
{
    assert_survives_failures(decide, POLICY, OFFERS[_i].snapshot, OFFERS[_i].offer);
}
END_TEST

START_TEST(an_offer_needs_one_request_and_known_pools)
{
    fs_error error;
    ck_assert_ptr_null(decide(POLICY, "{'version': 1}", "{}", &error));
    ck_assert_str_eq(error.text, "the snapshot must have exactly one waiting request");
    ck_assert_ptr_null(decide(POLICY, ASKING("a", 1, 1), "{'pools': ['x']}", &error));
    ck_assert_str_eq(error.text, "pools: the policy has no pool \"x\"");
}
END_TEST

void add_offer_tests(Suite *suite)
{
    TCase *tests = tcase_create("offer");
    tcase_add_loop_test(tests, an_offer_gets_the_expected_answer, 0, COUNT(OFFERS));
    tcase_add_loop_test(tests, each_failed_allocation_in_an_offer_is_reported, 0, COUNT(OFFERS));
    tcase_add_test(tests, an_offer_needs_one_request_and_known_pools);
    suite_add_tcase(suite, tests);
}

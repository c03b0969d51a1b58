/* Rounds that the worked examples in tests/cases do not cover. */
#include "support.h"

#define V1(members) "{'version': 1, " members "}"
#define NO_POLICY "{'version': 1}"
#define CORES(n) "{'VCPU': " #n "}"
#define HOST(name, cores, more) "{'name': '" name "', 'capacity': " CORES(cores) more "}"
#define ASK(id, project, cores, more)                                                              \
    "{'id': '" id "', 'project': '" project "', 'resources': " CORES(cores) more "}"
#define CLOUD(hosts, servers, waiting)                                                             \
    V1("'hosts': [" hosts "], 'servers': [" servers "], 'waiting': [" waiting "]")
#define IN(aggregate) ", 'aggregates': ['" aggregate "']"
#define ON(host) ", 'host': '" host "'"
#define TWO_POOLS V1("'pools': {'p': {'aggregates': ['p']}, 'q': {'aggregates': ['q']}}")
#define LENDER                                                                                     \
    V1("'groups': {'a': {}}, 'pools': {'default': {'groups': {'a': {'guarantee': {'VCPU': 4}, "    \
       "'lend': true}}}}")
#define SPOT(id, cores, host, more) ASK(id, "b", cores, ON(host) ", 'preemptible': true" more)
// clang-format off
#define STUCK(reservation) \
    V1("'hosts': [" HOST("h", 8, "") "," HOST("i", 8, "") "," HOST("j", 8, "") "]," \
       "'servers': [" ASK("x", "a", 1, ON("h")) "," ASK("y", "a", 2, ON("i")) "," \
                      ASK("z", "a", 3, ON("j")) "]," \
       "'waiting': [" ASK("big", "b", 8, ", 'waited': 30000") "]," \
       "'reservations': [{'for': 'big', " reservation "}]")
#define DEPARTMENT(settings) \
    V1("'groups': {'d': {}, 'a': {'parent': 'd'}, 'b': {'parent': 'd'}}," \
       "'pools': {'default': {'groups': {'d': {'limit': {'VCPU': 8}}, " settings "}}}")
#define GPU_OWNER \
    V1("'groups': {'a': {}}," \
       "'pools': {'default': {'groups': {'a': {'guarantee': {'VCPU': 4, 'PGPU': 2}}}}}")
#define GPU_HOST(name) "{'name': '" name "', 'capacity': {'VCPU': 8, 'PGPU': 2}}"
#define KEPT ", 'kept': ['h']"
// clang-format on

static const struct {
    const char *name, *policy, *snapshot, *expected;
} ROUNDS[] = {
    // clang-format off
    {"headroom comes off capacity, and a percentage of it rounds up",
     V1("'pools': {'default': {'headroom': {'VCPU': '10%'}}}"),
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 8, "")),
     "{'wait': [{'reason': 'capacity'}], 'pools': {'default': {'capacity': {'VCPU': 7}}}}"},
    {"a percentage limit proves nothing hopeless",
     V1("'pools': {'default': {'groups': {'*': {'limit': {'vcpu': '25 %'}}}}}"),
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 4, "")),
     "{'wait': [{'reason': 'limit'}]}"},
    {"* is not for a listed group, nor for a child",
     V1("'groups': {'top': {}, 'a': {'parent': 'top'}},"
        "'pools': {'default': {'groups': {'top': {}, '*': {'limit': {'VCPU': 1}}}}}"),
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 2, "") "," ASK("s", "b", 2, "")),
     "{'start': [{'id': 'r'}], 'refuse': [{'id': 's', 'reason': 'limit'}]}"},
    {"access for a parent admits its children, but no project that shares its name",
     V1("'groups': {'top': {}, 'lab': {'parent': 'top', 'projects': ['a']}},"
        "'pools': {'default': {'access': ['top']}}"),
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 1, "") "," ASK("s", "top", 1, "")),
     "{'start': [{'id': 'r'}], 'refuse': [{'id': 's', 'reason': 'access'}]}"},
    {"a tie of fractional shares goes to the longer wait",
     V1("'groups': {'a': {}, 'b': {}},"
        "'pools': {'default': {'groups': {'a': {'shares': 0.1}, 'b': {'shares': 0.3}}}}"),
     CLOUD(HOST("h", 7, ""), "", ASK("r", "a", 1, ", 'waited': 1") "," ASK("s", "b", 3, ", 'waited': 2")),
     "{'start': [{'id': 's'}, {'id': 'r'}]}"},
    {"a server on a host that is down does not count in the standing",
     NO_POLICY,
     CLOUD(HOST("h", 1, "") "," HOST("i", 8, ", 'up': false"), ASK("x", "a", 8, ON("i")),
           ASK("r", "a", 1, ", 'waited': 2") "," ASK("s", "b", 1, ", 'waited': 1")),
     "{'start': [{'id': 'r'}]}"},
    {"a user's running servers count within the group",
     NO_POLICY,
     CLOUD(HOST("h", 2, ""), ASK("x", "a", 1, ON("h") ", 'user': 'u'"),
           ASK("r", "a", 1, ", 'user': 'u', 'waited': 9") "," ASK("s", "a", 1, ", 'user': 'v'")),
     "{'start': [{'id': 's'}]}"},
    {"a request takes the pool where its group stands better",
     TWO_POOLS,
     CLOUD(HOST("h", 8, IN("p")) "," HOST("i", 8, IN("q")), ASK("x", "a", 1, ON("h")), ASK("r", "a", 1, "")),
     "{'start': [{'pool': 'q'}]}"},
    {"being next in one pool is no way past the queue of another",
     TWO_POOLS,
     CLOUD(HOST("h", 8, IN("p")) "," HOST("i", 8, IN("q")),
           ASK("x", "a", 6, ON("h")) "," ASK("y", "a", 1, ON("i")) "," ASK("z", "c", 5, ON("i")),
           ASK("r", "a", 2, ", 'waited': 9") "," ASK("s", "b", 2, ", 'pool': 'q'")),
     "{'start': [{'id': 's', 'pool': 'q'}, {'id': 'r', 'pool': 'p'}]}"},
    {"a multi-create does not span pools",
     TWO_POOLS,
     CLOUD(HOST("h", 8, IN("p")) "," HOST("i", 8, IN("q")), "", ASK("r", "a", 8, ", 'count': 2")),
     "{'refuse': [{'detail': 'the hosts of p could not hold 2 x (8 VCPU) even if empty'}]}"},
    {"a host in two pools counts for the first, with a warning",
     TWO_POOLS,
     CLOUD(HOST("h", 8, ", 'aggregates': ['q', 'p']"), "", ASK("r", "a", 1, "")),
     "{'start': [{'pool': 'p'}],"
     " 'warnings': ['host h is in aggregates of the pools p and q, and counts for p']}"},
    {"letter case and outer spaces in aggregates and projects do not matter",
     V1("'groups': {'lab': {'projects': ['8F2C ']}},"
        "'pools': {'p': {'aggregates': [' Bio'], 'access': ['lab']}}"),
     CLOUD(HOST("h", 8, IN("bIO")), "", ASK("r", "8f2c", 1, "")),
     "{'start': [{'pool': 'p'}], 'warnings': []}"},
    {"an aggregate without hosts gets a warning",
     TWO_POOLS,
     CLOUD(HOST("h", 8, IN("p")), "", ""),
     "{'warnings': ['pool q names the aggregate \\u0022q\\u0022, and no host is in it']}"},
    {"a closed pool is not the reason when an open one is full",
     V1("'pools': {'p': {'aggregates': ['p'], 'access': []}}"),
     CLOUD(HOST("h", 8, IN("p")) "," HOST("i", 1, ""), ASK("x", "a", 1, ON("i")), ASK("r", "a", 1, "")),
     "{'wait': [{'reason': 'capacity'}]}"},
    {"a paused pool is left out, and the request still waits",
     NO_POLICY,
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 1, ", 'paused': ['default']")),
     "{'wait': [{'detail': 'Nova found no valid host in default at the last try'}]}"},
    {"a request keeps to its set of hosts",
     NO_POLICY,
     V1("'hosts': [" HOST("h", 8, "") "," HOST("i", 8, "") "], 'host_sets': {'z': ['i']}, 'waiting': ["
        ASK("r", "a", 1, ", 'hosts': 'z'") "," ASK("s", "a", 1, ", 'hosts': []") "]"),
     "{'start': [{'hosts': ['i']}], 'refuse': [{'id': 's'}]}"},
    {"overcommit does not make a host larger for one server",
     NO_POLICY,
     CLOUD(HOST("h", 32, ", 'max_unit': " CORES(8)), "", ASK("r", "a", 9, "")),
     "{'refuse': [{'reason': 'capacity'}]}"},
    {"a hold without a host takes room from its pool",
     NO_POLICY,
     CLOUD(HOST("h", 8, ""), ASK("x", "b", 8, ", 'pool': 'default'"), ASK("r", "a", 1, "")),
     "{'wait': [{'reason': 'capacity'}]}"},
    {"a server without GPUs keeps off a host with free ones",
     NO_POLICY,
     CLOUD("{'name': 'h', 'capacity': {'VCPU': 8, 'CUSTOM_A100': 1}}," HOST("i", 8, ""),
           ASK("x", "a", 4, ON("h")), ASK("r", "a", 4, "")),
     "{'start': [{'hosts': ['i']}]}"},
    {"a parent's history is its children's",
     V1("'groups': {'top': {}, 'a': {'parent': 'top'}},"
        "'pools': {'default': {'history': {'weight': 0.25}}}"),
     V1("'hosts': [" HOST("h", 8, "") "], 'servers': [" ASK("x", "a", 2, ON("h")) "],"
        "'history': {'default': {'a': {'VCPU': 6}}}"),
     "{'pools': {'default': {'groups': {'top': {'standing': 0.375}}}}}"},
    {"sizes may have units",
     V1("'pools': {'default': {'groups': {'*': {'limit': {'MEMORY_MB': '1.5 GiB', 'DISK_GB': '2t'}}}}}"),
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 1, "")),
     "{'pools': {'default': {'groups': {'a': {'limit': {'MEMORY_MB': 1536, 'DISK_GB': 2048}}}}},"
     "'warnings': ['the policy names DISK_GB, and no host has any',"
     "'the policy names MEMORY_MB, and no host has any']}"},
    {"a shortfall is shown and warned of",
     LENDER, CLOUD(HOST("h", 3, ""), "", ""),
     "{'pools': {'default': {'groups': {'a': {'guarantee': {'VCPU': 3}, 'shortfall': {'VCPU': 1}}}}},"
     "'warnings': ['a\\u0027s guarantee of 4 VCPU in default has shrunk to 3']}"},
    {"a lender that waits does not take what others have not lent",
     V1("'groups': {'a': {}, 'c': {}}, 'pools': {'default': {'groups': {"
        "'a': {'guarantee': {'VCPU': 4}, 'lend': true}, 'c': {'guarantee': {'VCPU': 4}}}}}"),
     CLOUD(HOST("h", 8, ""), ASK("x", "b", 4, ON("h")), ASK("r", "a", 2, "") "," ASK("s", "a", 2, "")),
     "{'wait': [{'reason': 'guarantee'}, {'reason': 'guarantee'}]}"},
    {"a promoted request goes first, and positions take turns",
     NO_POLICY,
     CLOUD(HOST("h", 8, ""), ASK("x", "c", 8, ON("h")),
           ASK("a1", "a", 1, ", 'waited': 9") "," ASK("a2", "a", 1, ", 'waited': 8") ","
           ASK("b1", "b", 1, "") "," ASK("c1", "c", 1, ", 'promoted': true")),
     "{'wait': [{'position': 2}, {'position': 4}, {'position': 3}, {'position': 1}]}"},
    {"a server that has paid for its launch owes only the difference",
     V1("'pools': {'default': {'price': {'VCPU': 1}}}, 'credits': {'groups': {'*': {'budget': {'amount': 1}}}}"),
     CLOUD(HOST("h", 8, ""), "", ASK("r", "a", 4, ", 'paid': 3") "," ASK("s", "b", 4, ", 'paid': 2")),
     "{'start': [{'id': 'r'}], 'wait': [{'reason': 'credits'}]}"},
    {"a reservation that has run out moves on, to a host that has not been tried",
     NO_POLICY, STUCK("'hosts': ['i'], 'tried': ['h'], 'age': 21600"),
     "{'reservations': [{'for': 'big', 'hosts': ['j'], 'tried': ['h', 'i'], 'age': 0.0}]}"},
    {"and starts over when all have been",
     NO_POLICY, STUCK("'hosts': ['j'], 'tried': ['h', 'i'], 'age': 21600"),
     "{'reservations': [{'hosts': ['h'], 'tried': []}]}"},
    {"the rest of a reserved host is free for others",
     NO_POLICY,
     V1("'hosts': [" HOST("h", 8, "") "], 'reservations': [{'for': 'big', 'hosts': ['h']}],"
        "'waiting': [" ASK("big", "a", 6, "") "," ASK("r", "b", 2, "") "]"),
     "{'start': [{'id': 'r'}, {'id': 'big'}], 'reservations': []}"},
    {"the fewest cores are taken, even if that is two servers",
     LENDER,
     CLOUD(HOST("h", 9, ""), SPOT("x", 5, "h", "") "," SPOT("y", 3, "h", "") "," SPOT("z", 1, "h", ""),
           ASK("r", "a", 4, "")),
     "{'preempt': [{'id': 'z', 'cause': 'guarantee'}, {'id': 'y'}], 'wait': [{'kept': ['h']}]}"},
    {"a rate limit stops a preemption whole",
     LENDER,
     V1("'max_victims': 1, 'hosts': [" HOST("h", 4, "") "], 'waiting': [" ASK("r", "a", 4, "") "],"
        "'servers': [" SPOT("x", 2, "h", "") "," SPOT("y", 2, "h", "") "]"),
     "{'preempt': []}"},
    {"room that a victim has left is kept while another is leaving",
     LENDER,
     CLOUD(HOST("h", 4, ""), SPOT("x", 2, "h", ", 'leaving_for': 'r'"),
           ASK("r", "a", 4, ", 'kept': ['h']") "," ASK("s", "a", 1, ", 'waited': 9")),
     "{'start': [], 'preempt': [{'id': 'x', 'for': 'r'}]}"},
    {"a victim is spared if room comes free elsewhere",
     LENDER,
     CLOUD(HOST("h", 4, "") "," HOST("i", 4, ""), SPOT("x", 4, "h", ", 'leaving_for': 'r'"),
           ASK("r", "a", 4, ", 'kept': ['h']")),
     "{'start': [{'hosts': ['i']}], 'preempt': []}"},
    {"headroom can call for a victim although a host has room",
     V1("'groups': {'a': {}}, 'pools': {'default': {'headroom': {'VCPU': 4},"
        "'groups': {'a': {'guarantee': {'VCPU': 4}, 'lend': true}}}}"),
     CLOUD(HOST("h", 4, "") "," HOST("i", 4, ""), SPOT("x", 1, "h", "") "," SPOT("y", 3, "h", ""),
           ASK("r", "a", 2, "")),
     "{'preempt': [{'id': 'y'}]}"},
    {"one victim makes room for several requests",
     LENDER,
     CLOUD(HOST("h", 4, ""), SPOT("x", 4, "h", ""), ASK("r", "a", 2, "") "," ASK("s", "a", 2, "")),
     "{'preempt': [{'id': 'x', 'for': 'r'}], 'wait': [{'kept': ['h']}, {'kept': ['h']}]}"},
    {"and passes to another of them if the first is cancelled, even at the rate limit",
     LENDER,
     V1("'max_victims': 0, 'hosts': [" HOST("h", 6, "") "], 'waiting': [" ASK("s", "a", 2, KEPT) "],"
        "'servers': [" SPOT("x", 4, "h", ", 'leaving_for': 'r'") "," SPOT("y", 2, "h", "") "]"),
     "{'preempt': [{'id': 'x', 'for': 's'}], 'wait': [{'kept': ['h']}]}"},
    {"a new request prefers a server that has had notice",
     LENDER,
     CLOUD(HOST("h", 6, ""), SPOT("x", 4, "h", ", 'leaving_for': 'r'") "," SPOT("y", 2, "h", ""),
           ASK("s", "a", 2, "")),
     "{'preempt': [{'id': 'x', 'for': 's'}]}"},
    {"a notice that is no longer fair is withdrawn",
     NO_POLICY,
     CLOUD(HOST("h", 4, ""), SPOT("x", 4, "h", ", 'leaving_for': 'r'"), ASK("r", "a", 4, KEPT)),
     "{'preempt': []}"},
    {"unless the server is being taken already",
     NO_POLICY,
     CLOUD(HOST("h", 4, ""), SPOT("x", 4, "h", ", 'leaving_for': 'r', 'being_taken': true"),
           ASK("r", "a", 4, KEPT)),
     "{'preempt': [{'id': 'x'}]}"},
    {"an earlier victim is spared if a later one leaves enough for both",
     LENDER,
     CLOUD(HOST("h", 5, ""), SPOT("x", 1, "h", "") "," SPOT("y", 4, "h", ""),
           ASK("r", "a", 1, ", 'waited': 9") "," ASK("s", "a", 3, "")),
     "{'preempt': [{'id': 'y'}], 'wait': [{'kept': ['h']}, {'kept': ['h']}]}"},
    {"victims come from as few server groups as possible",
     LENDER,
     V1("'hosts': [" HOST("h", 6, "") "], 'waiting': [" ASK("r", "a", 4, "") "],"
        "'server_groups': {'f': {'policy': 'soft-affinity'}, 'g': {'policy': 'soft-affinity'}},"
        "'servers': [" SPOT("x", 2, "h", ", 'server_group': 'f'") ","
        SPOT("y", 2, "h", ", 'server_group': 'g'") "," SPOT("z", 2, "h", ", 'server_group': 'g'") "]"),
     "{'preempt': [{'id': 'z'}, {'id': 'y'}]}"},
    {"only the classes that a request lacks are tested against its guarantee",
     LENDER,
     CLOUD("{'name': 'h', 'capacity': {'VCPU': 8, 'MEMORY_MB': 8}}", SPOT("x", 8, "h", ""),
           "{'id': 'r', 'project': 'a', 'resources': {'VCPU': 4, 'MEMORY_MB': 8}}"),
     "{'preempt': [{'id': 'x', 'cause': 'guarantee'}]}"},
    {"a guarantee that a parent only inherits shields no borrower",
     V1("'groups': {'a': {}, 't': {}, 'b': {'parent': 't'}, 'idle': {'parent': 't'}},"
        "'pools': {'default': {'groups': {'a': {'guarantee': {'VCPU': 4}, 'lend': true},"
        "'idle': {'guarantee': {'VCPU': 4}, 'lend': true}}}}"),
     CLOUD(HOST("h", 8, ""), SPOT("x", 4, "h", "") "," ASK("y", "c", 4, ON("h")), ASK("r", "a", 4, "")),
     "{'preempt': [{'id': 'x'}]}"},
    {"under a limit, the least is taken, and only from below that limit",
     DEPARTMENT("'a': {'guarantee': {'VCPU': 4}, 'lend': true}"),
     CLOUD(HOST("h", 32, ""),
           SPOT("x", 3, "h", "") "," SPOT("y", 3, "h", "") "," SPOT("z", 2, "h", "") ","
           ASK("w", "c", 1, ON("h") ", 'preemptible': true"), ASK("r", "a", 3, "")),
     "{'preempt': [{'id': 'x'}], 'wait': [{'reason': 'limit', 'kept': ['h']}]}"},
    {"a request that shares a victim does not pass the limit before the victim has gone",
     DEPARTMENT("'a': {'guarantee': {'VCPU': 4}, 'lend': true}"),
     CLOUD(HOST("h", 32, ""), SPOT("x", 8, "h", ", 'leaving_for': 'r'"),
           ASK("r", "a", 2, KEPT) "," ASK("s", "a", 2, KEPT)),
     "{'start': [], 'preempt': [{'id': 'x'}]}"},
    {"a lender that a limit blocks gets the room as servers end",
     DEPARTMENT("'a': {'guarantee': {'VCPU': 4}, 'lend': true}"),
     CLOUD(HOST("h", 32, ""), ASK("x", "b", 6, ON("h")), ASK("r", "a", 4, "") "," ASK("s", "b", 1, "")),
     "{'start': [], 'wait': [{'reason': 'limit'}, {'reason': 'guarantee'}], 'reservations': []}"},
    {"guarantees shrink to fit a parent's limit",
     DEPARTMENT("'a': {'guarantee': {'VCPU': 12}}, 'b': {'guarantee': {'VCPU': 4}}"),
     CLOUD(HOST("h", 32, ""), "", ""),
     "{'pools': {'default': {'held': {'VCPU': 8}, 'groups': {'a': {'guarantee': {'VCPU': 6}}}}}}"},
    {"any host with the device may keep the guarantee's cores",
     GPU_OWNER,
     CLOUD(GPU_HOST("g") "," GPU_HOST("h") "," HOST("i", 4, ""), "",
           ASK("r", "b", 8, ", 'waited': 9") "," ASK("s", "b", 8, "")),
     "{'start': [{'id': 'r'}], 'wait': [{'reason': 'guarantee'}]}"},
    {"a reservation keeps off the cores of guaranteed devices",
     GPU_OWNER,
     CLOUD(GPU_HOST("g") "," HOST("i", 8, ""), ASK("x", "c", 1, ON("i")), ASK("r", "b", 8, ", 'waited': 900")),
     "{'start': [], 'reservations': [{'hosts': ['i']}]}"},
    {"a request that had its turn is remembered while it waits",
     NO_POLICY,
     V1("'hosts': [" HOST("h", 8, "") "], 'servers': [" ASK("x", "a", 7, ON("h")) "],"
        "'waiting': [" ASK("r", "b", 8, ", 'waited': 900") "," ASK("s", "c", 8, ", 'waited': 900") "],"
        "'reservations': [{'for': 'r', 'hosts': ['h'], 'had_turn': ['gone'], 'age': 21600}]"),
     "{'reservations': [{'for': 's', 'had_turn': ['r']}]}"},
    {"a request waits for a pool without hosts, unless its own list or its limit rules that out",
     V1("'pools': {'p': {'aggregates': ['p'], 'groups': {'*': {'limit': {'VCPU': 16}}}}}"),
     CLOUD(HOST("h", 8, ""), "",
           ASK("large", "a", 16, "") "," ASK("listed", "a", 1, ", 'pool': 'p', 'hosts': ['h']") ","
           ASK("none", "a", 1, ", 'hosts': []") "," ASK("over", "a", 17, "") ","
           ASK("small", "a", 16, ", 'hosts': ['h']")),
     "{'wait': [{'id': 'large', 'detail': 'the aggregates of p have no hosts just now'}, {'id': 'listed'}],"
     " 'refuse': [{'id': 'none'}, {'id': 'over'}, {'id': 'small'}]}"},
    {"a request waits for a pool that has lost the hosts of one aggregate, but not for a whole one",
     V1("'pools': {'default': {'aggregates': ['small', 'big']}, 'whole': {'aggregates': ['x', 'y']}}"),
     CLOUD(HOST("h", 8, ", 'aggregates': ['small']") "," HOST("i", 8, ", 'aggregates': ['x', 'y']"), "",
           ASK("large", "a", 16, "") "," ASK("pinned", "a", 16, ", 'pool': 'whole'")),
     "{'wait': [{'id': 'large', 'detail': 'an aggregate of default has no hosts just now'}],"
     " 'refuse': [{'id': 'pinned'}]}"},
    {"soft anti-affinity spreads before it packs",
     NO_POLICY,
     V1("'hosts': [" HOST("h", 8, "") "," HOST("i", 8, "") "],"
        "'server_groups': {'g': {'policy': 'soft-anti-affinity'}},"
        "'waiting': [" ASK("r", "a", 1, ", 'count': 3, 'server_group': 'g'") "]"),
     "{'start': [{'hosts': ['h', 'i', 'h'], 'group_size': 3}]}"},
    // clang-format on
};

START_TEST(a_round_gives_the_expected_plan)
{
    assert_decides(ROUNDS[_i].policy, ROUNDS[_i].snapshot, NULL, ROUNDS[_i].expected);
}
END_TEST

START_TEST(each_failed_allocation_is_reported)
{
    assert_survives_failures(decide, ROUNDS[_i].policy, ROUNDS[_i].snapshot, NULL);
}
END_TEST

void add_round_tests(Suite *suite)
{
    TCase *tests = tcase_create("round");
    tcase_add_loop_test(tests, a_round_gives_the_expected_plan, 0, COUNT(ROUNDS));
    tcase_add_loop_test(tests, each_failed_allocation_is_reported, 0, COUNT(ROUNDS));
    suite_add_tcase(suite, tests);
}

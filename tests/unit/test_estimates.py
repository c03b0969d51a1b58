"""The forecast keeps one cloud in memory, and the service builds one for each round. Both must
come to the same starts."""

from tests.unit.timed import EPOCH, Service, claim, one_pool

HOUR = 3600
NO_RESERVATIONS = {"reserve_for": 0}


def estimates(service):
    plan = service.policy.plan(service.text(forecast=True))
    return {each["id"]: each["expected_in"] for each in plan["wait"] if each["expected_in"]}


def assert_starts(service, times):
    """The requests that have to wait are expected at these times, and start at them."""
    assert estimates(service) == times
    service.settle()
    while service.elapsed < max(times.values()):
        service.step()
    assert {name: time for name, time in service.starts.items() if time} == times


def test_a_hopeless_request_leaves_the_forecast_after_the_first_round():
    waiting = [
        claim("a", 17),
        claim("b1", 1, time_limit=647),
        claim("b2", 1, user="v"),
        claim("b3", 4, time_limit=1039),
        claim("b4", 4, user="v", count=3, waited=700),
        claim("c", 9, time_limit=327),
        claim("d", 1),
        claim("e", 2),
    ]
    service = one_pool([16], {"reserve_after": 0}, waiting=waiting)
    assert_starts(service, {"b2": 327, "b3": 327, "b4": 1366})


def test_a_server_group_grows_old_in_the_forecast():
    servers = [
        claim("a1", 4, host="h1", server_group="together"),
        claim("a2", 4, host="h1", ends_in=600),
        claim("a3", 8, host="h2", ends_in=600),
    ]
    service = one_pool(
        [8, 8],
        NO_RESERVATIONS,
        servers=servers,
        server_groups={"together": {"policy": "affinity", "age": 0}},
        waiting=[claim("b", 4), claim("c", 8)],
    )
    assert_starts(service, {"b": 600, "c": 600})


def test_a_server_counts_as_use_in_the_forecast_once_its_window_has_closed():
    window = {"from": EPOCH - 3000, "for": 3600, "group": "a", "count": 1, "resources": {"VCPU": 4}}
    servers = [
        claim("a1", 4, host="h1", ends_in=600, booking="default/lab"),
        claim("c", 4, host="h1", ends_in=570),
    ]
    service = one_pool(
        [8],
        NO_RESERVATIONS | {"bookings": {"lab": window}},
        {"a": {"projects": ["a"]}},
        servers=servers,
        waiting=[claim("a2", 4, waited=100), claim("b", 4, waited=100)],
        deficits={"pools": {"default": {"a": [1000, 0, 0, 0]}}},
        shelve_takes=30,
    )
    assert_starts(service, {"b": 600, "a2": 630})


def test_a_server_that_has_yielded_takes_nothing_from_what_a_reservation_leaves_spare():
    servers = [
        claim("a1", 3, host="h1"),
        claim("a2", 4, host="h2"),
        claim("b1", 3, host="h2"),
        claim("c", 1, host="h2", ends_in=300, at_end="yield"),
        claim("d", 2, host="h1", ends_in=900, at_end="yield"),
    ]
    waiting = [claim("b2", 6), claim("b3", 1)]
    service = one_pool([8, 8], {"reserve_after": 0}, servers=servers, waiting=waiting)
    assert_starts(service, {"b3": 900})


def two_pools(p, q, cores, servers, waiting):
    """Each has one host, of the pool's name."""
    pools = {"p": p | {"aggregates": ["p"]}, "q": q | {"aggregates": ["q"]}}
    hosts = [
        {"name": name, "aggregates": [name], "capacity": {"VCPU": cores[name]}} for name in pools
    ]
    policy = {"version": 1, "groups": {"b": {}, "c": {}}, "pools": pools}
    return Service(policy, {"hosts": hosts, "servers": servers, "waiting": waiting})


def test_an_estimate_counts_on_the_room_that_has_just_come_free_in_another_pool():
    servers = [claim("a1", 4, host="p"), claim("a2", 1, host="q", ends_in=9 * HOUR)]
    servers += [claim(f"a{cores}", cores, host="q", ends_in=600) for cores in (5, 3)]
    waiting = [
        claim("b1", 3, time_limit=HOUR, pool="q", waited=900),
        claim("c1", 4, time_limit=HOUR, pool="q"),
        claim("d1", 4, time_limit=HOUR),
    ]
    p = {"reserve_after": 600}
    service = two_pools(p, p | {"headroom": {"VCPU": 2}}, {"p": 4, "q": 11}, servers, waiting)
    expected = estimates(service)
    service.settle()
    while service.snapshot["waiting"]:
        service.step()
    assert service.starts == expected


def test_the_not_before_of_a_refused_request_changes_no_estimate():
    """By then b's history would let it preempt, but nothing brings about a round."""
    pool = {"history": {"weight": 1, "half_life": "1h"}, "reserve_for": 0}
    service = one_pool(
        [8],
        pool,
        servers=[claim("a1", 8, host="h1", preemptible=True, ends_in=9 * HOUR)],
        waiting=[claim("b1", 1), claim("c1", 9, not_before=EPOCH + 5 * HOUR)],
        history={"default": {"b": {"VCPU": 8}}},
    )
    assert estimates(service) == {"b1": 9 * HOUR}


def test_a_reservation_that_a_limit_keeps_from_widening_does_not_use_up_the_forecast():
    p = {"groups": {"b": {"limit": {"VCPU": 6}}}, "reserve_after": 0, "headroom": {"VCPU": 1}}
    servers = [
        claim("a1", 40, host="p", ends_in=9 * HOUR),
        claim("c1", 8, host="q", ends_in=9 * HOUR),
    ]
    servers += [claim(f"c1{n}", 1, host="q", ends_in=60 * n) for n in range(1, 30)]
    waiting = [claim("b1", 4), claim("b2", 2), claim("b3", 2, time_limit=600)]
    waiting.append(claim("c2", 4, not_before=EPOCH + HOUR))
    service = two_pools(p, {"access": ["c"]}, {"p": 41, "q": 41}, servers, waiting)
    assert estimates(service)["c2"] == HOUR

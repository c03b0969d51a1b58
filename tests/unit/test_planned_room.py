"""Room over time: spans count by their peak, and only where they overlap."""

import pytest

from tests.unit.timed import EPOCH, claim, one_pool, reasons

HOUR = 3600


def course(begins, hours, cores, **more):
    window = {"from": EPOCH + begins * HOUR, "for": hours * HOUR}
    return {"group": "c", "count": 1, "resources": {"VCPU": cores}} | window | more


@pytest.mark.parametrize("repeat", ["never", "weekly"])
@pytest.mark.parametrize(("hosts", "pool"), [([8], {}), ([8, 8], {"headroom": {"VCPU": 8}})])
@pytest.mark.parametrize(("second_begins", "kept"), [(4, True), (3, False)])
def test_a_booking_needs_room_beside_the_peak_of_others(second_begins, kept, hosts, pool, repeat):
    bookings = {
        "first": course(2, 2, 4, repeat=repeat),
        "second": course(second_begins, 2, 4, repeat=repeat),
    }
    service = one_pool(hosts, pool | {"bookings": bookings}, {"c": {}})
    # It begins after the others' first windows, unless there are no later ones.
    long = course(1 if repeat == "never" else 7 * 24 + 1, 6, 4)
    assert service.policy.book(service.text(), **long)["kept"] == kept


def test_a_reservation_runs_beside_bookings_that_follow_each_other():
    bookings = {"first": course(2, 1, 4), "second": course(3, 1, 4)}
    service = one_pool(
        [8],
        {"bookings": bookings, "reserve_after": 0},
        {"c": {}},
        servers=[claim("a", 8, host="h1", ends_in=HOUR)],
        waiting=[claim("b", 4, time_limit=5 * HOUR)],
    )
    service.round()
    assert service.dates() == {"b": HOUR}


def test_a_request_that_will_yield_is_dated_after_a_drain():
    drain = {"hosts": ["h1"], "from": EPOCH + 2 * HOUR, "for": HOUR}
    pool = {"time_limit": {"default": "10m", "at_end": "yield"}, "reserve_after": 0}
    service = one_pool([8], pool | {"bookings": {"work": drain}}, waiting=[claim("b", 4)])
    assert reasons(service.round()) == {"b": "booked"}
    assert service.dates() == {"b": 3 * HOUR}


def test_room_that_a_booked_server_leaves_early_stays_the_bookings():
    service = one_pool(
        [8],
        {"bookings": {"lab": course(-1, 3, 8)}, "reserve_after": 0},
        {"c": {}},
        servers=[claim("c0", 8, host="h1", ends_in=HOUR, booking="default/lab")],
        waiting=[claim("b", 4, time_limit=HOUR, promoted=True)],
    )
    service.round()
    assert service.dates() == {"b": 2 * HOUR}


def queued_on_one_host():
    """Three groups are each owed a quarter of the pool. Only the first host will come free."""
    return one_pool(
        [8, 24],
        {"reserve_after": 0},
        servers=[claim("a0", 6, host="h1", ends_in=HOUR), claim("a1", 24, host="h2")],
        waiting=[claim(name, 8, time_limit=HOUR, waited=9 - n) for n, name in enumerate("bcd")],
    )


def test_reservations_queue_on_a_host_and_keep_their_order_when_a_server_is_late():
    service = queued_on_one_host()
    service.round()
    assert service.dates() == {"b": HOUR, "c": 2 * HOUR, "d": 3 * HOUR}
    service.snapshot["servers"][0]["ends_in"] += 60
    service.round()
    assert service.dates() == {"b": HOUR + 60, "c": 2 * HOUR + 60, "d": 3 * HOUR + 60}


@pytest.mark.parametrize(("term", "starts"), [(HOUR, True), (HOUR + 1, False)])
def test_a_server_is_backfilled_only_if_it_ends_before_the_first_of_them(term, starts):
    service = queued_on_one_host()
    service.round()
    assert ("planned" in service.submit(claim("e", 2, time_limit=term))) == starts


def beside_a_later_course(waiting, servers):
    """Only the total is short: 12 of its 16 cores may be used, and 8 are booked in two hours."""
    pool = {"headroom": {"VCPU": 4}, "reserve_after": 600, "bookings": {"lab": course(2, 1, 8)}}
    return one_pool([16], pool, {"c": {}}, servers=servers, waiting=waiting)


def test_backfill_that_ends_before_a_booking_may_run_beside_a_reservation_that_outlasts_it():
    servers = [claim("a", 9, host="h1", ends_in=600)]
    waiting = [claim("b", 4, waited=900), claim("d", 3, time_limit=HOUR)]
    service = beside_a_later_course(waiting, servers)
    service.settle()
    assert (service.starts, service.dates()) == ({"d": 0}, {"b": 600})
    service.step()
    assert service.starts["b"] == 600


def test_a_reservation_keeps_its_date_behind_another_although_no_server_has_an_end():
    waiting = [claim(name, 8, promoted=True, time_limit=HOUR) for name in "bd"]
    service = one_pool([8], servers=[claim("a", 8, host="h1", ends_in=600)], waiting=waiting)
    service.round()
    promised = service.dates()["d"]
    service.advance(600)
    service.round()
    assert service.dates() == {"d": promised}


def test_two_reservations_do_not_count_on_the_same_guarantee():
    pool = {"groups": {name: {"guarantee": {"VCPU": 4}} for name in "bc"}, "reserve_after": 600}
    servers = [claim("a1", 4, host="h1", ends_in=600), claim("a2", 4, host="h1", ends_in=HOUR)]
    servers.append(claim("a3", 2, host="h1", ends_in=900))
    waiting = [claim(f"b{n}", 4, waited=900, user=str(n), promoted=True) for n in (1, 2)]
    service = one_pool([12], pool, {"b": {}, "c": {}}, servers=servers, waiting=waiting)
    service.snapshot["hosts"].append({"name": "h2", "capacity": {"VCPU": 2}})
    service.round()
    promised = service.dates()
    while len(service.starts) < 2:
        service.step()
    assert service.starts == promised


def test_no_room_is_reserved_that_the_limit_would_not_let_both_requests_use():
    pool = {"groups": {"b": {"user_limit": {"VCPU": 6}}}, "reserve_after": 600}
    servers = [claim(f"a{n}", 4, host=f"h{n}", ends_in=600) for n in (1, 2, 3, 4)]
    waiting = [claim(f"b{n}", 4, waited=900, user="u") for n in (1, 2)]
    service = one_pool([4] * 4, pool, {"b": {}}, servers=servers, waiting=waiting)
    service.round()
    assert service.dates() == {"b1": 600}


def test_a_server_that_only_yields_is_not_backfilled_under_a_reservations_limit():
    pool = {"groups": {"b": {"limit": {"VCPU": 8}}}, "reserve_after": 600}
    pool["time_limit"] = {"max": HOUR, "at_end": "yield"}
    waiting = [claim("b1", 8, waited=900, user="u"), claim("b2", 2, time_limit=60, user="v")]
    servers = [claim("a", 8, host="h1", ends_in=600)]
    plan = one_pool([8, 2], pool, {"b": {}}, servers=servers, waiting=waiting).round()
    assert reasons(plan) == {"b1": "capacity", "b2": "limit"}


def test_a_drain_that_stops_a_server_which_would_yield_lets_its_like_with_a_real_end_start():
    drain = {"hosts": ["h1"], "from": EPOCH + 2 * HOUR, "for": "1h"}
    terms = {"a": {"time_limit": {"max": 600, "at_end": "yield"}}}
    pool = {"bookings": {"drain": drain}, "groups": terms}
    waiting = [claim("a", 1, waited=1), claim("b", 1, time_limit=HOUR)]
    plan = one_pool([8], pool, {"a": {}}, waiting=waiting).round()
    assert reasons(plan) == {"a": "booked"}


@pytest.mark.parametrize(("guarantee", "starts"), [(4, False), (8, True)])
def test_a_guarantee_does_not_let_a_group_take_the_limit_that_its_reservation_needs(
    guarantee, starts
):
    groups = {"top": {}, "b": {"parent": "top"}}
    settings = {"top": {"limit": {"VCPU": guarantee + 2}}, "b": {"guarantee": {"VCPU": guarantee}}}
    service = one_pool(
        [4, 16],
        {"reserve_after": "10m", "groups": settings},
        groups,
        servers=[claim("a1", 4, host="h1", ends_in=600)],
        waiting=[claim("b1", 4, hosts=["h1"], user="u", waited=900)],
    )
    service.round()
    assert service.dates() == {"b1": 600}
    newcomer = claim("b2", 4, user="v")
    assert ("planned" in service.fork().submit(newcomer)) == starts
    service.snapshot["waiting"].append(newcomer)
    assert bool(service.round()["start"]) == starts

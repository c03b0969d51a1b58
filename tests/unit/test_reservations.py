"""Who gets a pool's reservation, from round to round."""

import pytest

from nova_fairshare import engine


def plan(waiting, **more):
    snapshot = {
        "version": 1,
        "hosts": [{"name": "h", "capacity": {"VCPU": 8}}],
        "servers": [{"id": "s", "project": "a", "host": "h", "resources": {"VCPU": 2}}],
        "waiting": waiting,
        **more,
    }
    return engine.Policy(engine.EMPTY).plan(engine.encode(snapshot))


def request(name, cores, waited, **more):
    return {"id": name, "project": name, "resources": {"VCPU": cores}, "waited": waited, **more}


@pytest.mark.parametrize("earlier", [[], [{"for": "big", "hosts": ["h"], "age": 5}]])
@pytest.mark.parametrize("may_reserve", [True, False])
def test_a_request_that_may_not_reserve_keeps_no_room(may_reserve, earlier):
    waiting = [request("big", 8, 900, may_reserve=may_reserve), request("small", 1, 0)]
    result = plan(waiting, reservations=earlier)
    assert [each["for"] for each in result["reservations"]] == (["big"] if may_reserve else [])
    assert [each["id"] for each in result["start"]] == ([] if may_reserve else ["small"])


def test_a_request_that_may_not_reserve_sets_no_timer():
    assert plan([request("big", 8, 100)])["again_in"] == 500
    assert plan([request("big", 8, 100, may_reserve=False)])["again_in"] is None


@pytest.mark.parametrize("names", ["xy", "xyz", "wxyz"])
def test_every_request_gets_its_turn(names):
    waiting = [request(name, 8, 9000 - n) for n, name in enumerate(names)]
    earlier, turns = [], ""
    servers = [{"id": "s", "project": "a", "host": "h", "resources": {"VCPU": 6}}]
    for _ in range(3 * len(names)):
        (reservation,) = plan(waiting, servers=servers, reservations=earlier)["reservations"]
        (same,) = plan(waiting, servers=servers, reservations=[reservation])["reservations"]
        turns += same["for"]
        earlier = [same | {"age": 6 * 3600}]
    assert turns == 3 * names


def test_a_pool_that_stood_too_idle_in_vain_rests():
    waiting = [request("big", 8, 90000), request("small", 1, 0)]
    result = plan(waiting, reservations=[{"for": "big", "hosts": ["h"], "age": 6 * 3600}])
    assert (result["reservations"], [each["id"] for each in result["start"]]) == ([], ["small"])
    for age, count in ((3 * 86400 - 1, 0), (3 * 86400, 1)):
        later = plan(waiting, carried=result["carried"] | {"age": age})
        assert len(later["reservations"]) == count


def test_a_request_with_no_host_to_reserve_does_not_use_up_the_reservation():
    hosts = [
        {"name": "h", "capacity": {"VCPU": 8}},
        {"name": "down", "capacity": {"VCPU": 16}, "up": False},
    ]
    result = plan([request("huge", 16, 9000), request("big", 8, 900)], hosts=hosts)
    assert [each["for"] for each in result["reservations"]] == ["big"]

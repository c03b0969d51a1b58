"""Reservations, backfill, estimates and extensions, over many rounds."""

import math
import random

import pytest

from nova_fairshare import engine
from tests.unit import timed
from tests.unit.seeds import each_seed
from tests.unit.timed import claim, one_pool, reasons

DAY = 86400


def whole_seconds(time):
    """As an estimate is given."""
    return time if math.isinf(time) else math.ceil(time - 1e-3)


@each_seed(60, estimates=1.5)
def test_each_request_starts_at_its_estimate(seed, seen):
    """Up to the first preemption. From there the forecast and the service may go different ways,
    as by choosing differently between equal victims."""
    service, _ = timed.generate(seed)
    plan, began = service.policy.plan(service.text(forecast=True)), service.elapsed
    expected = {each["id"]: each["expected_in"] for each in plan["wait"]}
    last = began + max((time for time in expected.values() if time), default=0)
    while not (plan := service.round())["preempt"]:
        if service.has_changed():
            continue
        if not (wait := service.next_change()) or whole_seconds(service.elapsed + wait) > last:
            break
        service.advance(wait)
    until = whole_seconds(service.elapsed - began) if plan["preempt"] else math.inf
    found = {name: whole_seconds(service.starts.get(name, math.inf) - began) for name in expected}
    found, expected = (
        {name: time for name, time in times.items() if time is not None and 0 < time < until}
        for times in (found, expected)
    )
    assert found == expected
    seen["estimates"] += len(found)


def extend_one(service, rng):
    """As far as the decision allows."""
    server = rng.choice(service.snapshot["servers"])

    def ask(seconds):
        return service.policy.extend(service.text(), id=server["id"], time_limit=seconds)

    answer = ask(20_000)
    if not answer["granted"] and (answer["latest_in"] or 0) > max(server.get("ends_in", 0), 0):
        assert not ask(answer["latest_in"] + 1)["granted"]
        assert ask(answer["latest_in"])["granted"]
        server["ends_in"] = answer["latest_in"]
    elif answer["granted"]:
        server["ends_in"] = answer["ends_in"]
    return answer.get("reason", "extended")


def guarantees(pool):
    return {name: it["guarantee"] for name, it in pool["groups"].items() if it["guarantee"]}


def excused(service, before):
    """The pools where the last round may have made a reservation later: for a promotion, an exempt
    group, a lender that takes back its guarantee, or a project that comes for its own under "*"."""
    exempt, pools = service.document["groups"]["leaf2"], service.plan["pools"]
    for each in service.snapshot["waiting"] + service.snapshot["servers"]:
        if each.get("promoted") or (exempt["exempt"] and each["project"] in exempt["projects"]):
            return set(pools)
    return {
        name
        for name, pool in pools.items()
        if guarantees(pool) != guarantees(before["pools"][name])
        or any(
            it["reclaiming"]
            for plan in (before, service.plan)
            for it in plan["pools"][name]["groups"].values()
        )
    }


def promises(service):
    """A reservation that binds only some groups promises nothing. Nor does one for a member of a
    hard server group, whose hosts depend on where its owner starts the others."""
    groups = {each["id"]: each.get("server_group") for each in service.snapshot["waiting"]}
    return {
        each["for"]: (each["pool"], service.dates()[each["for"]])
        for each in service.plan["reservations"]
        if each["starts_in"] is not None
        and not each.get("binds")
        and groups[each["for"]] not in ("affinity", "anti-affinity")
    }


def broken(service, promised, spoiled):
    """A request whose budget has run out lacks more than room, and so has no reservation."""
    unpaid = {each["id"] for each in service.plan["wait"] if "budget" in each["detail"]}
    due = service.dates() | service.starts
    return {
        name
        for name, (pool, date) in promised.items()
        if pool not in spoiled
        and due.get(name, math.inf) > date
        and name not in unpaid - due.keys()
    }


@each_seed(80, promised=0.3, filter=0.03, extended=0.05, reserved=0.05)
def test_nothing_that_is_admitted_or_extended_makes_a_reservation_later(seed, seen):
    rng = random.Random(seed)
    service, late = timed.generate(seed)
    promised = {}

    def settle_and_check():
        spoiled = set()
        for _ in range(timed.MAX_ROUNDS):
            before = service.plan
            spoiled |= excused(service, before)  # a promoted request may start in this round
            service.round()
            spoiled |= excused(service, before)
            if not service.has_changed():
                break
        assert not broken(service, promised, spoiled)
        promised.clear()
        promised.update(promises(service))
        seen["promised"] += len(promised)

    settle_and_check()
    for request in late:
        if service.snapshot["servers"] and rng.random() < 0.3:
            seen[extend_one(service, rng)] += bool(promised)
            settle_and_check()
        if rng.random() < 0.5:
            seen["filter"] += bool(service.submit(request).get("planned") and promised)
        else:
            service.snapshot["waiting"].append(request | {"waited": 0})
        settle_and_check()
        if (wait := service.next_change()) and rng.random() < 0.4:
            service.advance(wait)
            settle_and_check()


def test_a_reservation_leaves_the_free_hosts_that_it_can_do_without():
    servers = [claim(f"a{n}", 1, host=f"h{n}", ends_in=600) for n in (2, 3, 4)]
    waiting = [claim("b", 1, count=3, waited=DAY), claim("c", 1)]
    plan = one_pool([1] * 4, {"reserve_after": "10m"}, servers=servers, waiting=waiting).round()
    assert plan["reservations"][0]["hosts"] == ["h2", "h3", "h4"]
    assert [each["id"] for each in plan["start"]] == ["c"]


def test_room_that_an_awaited_server_will_free_counts():
    waiting = [claim("b", 6, waited=900), claim("c", 2), claim("d", 1)]
    plan = one_pool([8], servers=[claim("a", 4, host="h1")], waiting=waiting).round()
    assert reasons(plan) == {"b": "capacity", "c": "reserved"}


def test_a_reservation_holds_room_in_the_total_too():
    """The hosts have room for b, and only the headroom keeps it out."""
    waiting = [claim("b", 8, waited=900), claim("c", 2), claim("d", 2, time_limit=600)]
    servers = [claim("a", 4, host="h1", ends_in=600)]
    plan = one_pool([8, 8], {"headroom": {"VCPU": 8}}, servers=servers, waiting=waiting).round()
    assert reasons(plan) == {"b": "capacity", "c": "reserved"}


@pytest.mark.parametrize(("term", "starts"), [(540, True), (541, False)])
def test_the_time_that_a_shelve_takes_is_allowed_for(term, starts):
    waiting = [claim("b", 8, waited=900), claim("c", 2, time_limit=term)]
    servers = [claim("a", 4, host="h1", ends_in=540)]
    plan = one_pool([8], servers=servers, waiting=waiting, shelve_takes=60).round()
    assert (bool(plan["start"]), plan["wait"][0]["expected_in"]) == (starts, 600)


def test_several_large_requests_have_reservations_at_once():
    servers = [claim(f"a{n}", 8, host=f"h{n + 1}", ends_in=1000 + n) for n in range(8)]
    waiting = [claim(f"b{n}", 8, waited=900 - n) for n in range(5)]
    waiting.append(claim("a9", 8))
    plan = one_pool([8] * 8, servers=servers, waiting=waiting).round()
    # The fifth would take b beyond its half of the pool.
    assert [each["starts_in"] for each in plan["reservations"]] == [1000, 1001, 1002, 1003]


def test_a_reservation_takes_a_server_that_has_yielded():
    """Of its own group, which fair share alone would never allow."""
    pool = {"reserve_after": "10m", "time_limit": {"max": "1h", "at_end": "yield"}}
    servers = [claim("a0", 8, host="h1", ends_in=-1)]
    assert not one_pool([8], pool, servers=servers, waiting=[claim("a1", 8)]).round()["preempt"]
    plan = one_pool([8], pool, servers=servers, waiting=[claim("a1", 8, waited=600)]).round()
    assert plan["preempt"] == [{"id": "a0", "for": "a1", "cause": "reservation"}]


def wide_requests(waited):
    """Half the pool is free, and the other half runs servers with no end."""
    servers = [claim(f"a{n}", 1, host=f"h{n}") for n in range(1, 5)]
    waiting = [claim("b", 1, count=5, waited=waited), claim("c", 1, count=7, waited=60)]
    return one_pool([1] * 8, servers=servers, waiting=waiting)


def test_a_wide_request_behind_servers_with_no_end_holds_nothing_until_it_is_overdue():
    plan = wide_requests(2 * DAY).round()
    assert (plan["reservations"], plan["again_in"]) == ([], DAY)


def test_the_pool_is_emptied_once_for_all_wide_requests_the_overdue_one_first():
    service = wide_requests(3 * DAY)
    assert [each["for"] for each in service.round()["reservations"]] == ["b"]
    service.snapshot["servers"] = service.snapshot["servers"][:1]
    assert [each["id"] for each in service.round()["start"]] == ["b"]
    assert [each["for"] for each in service.round()["reservations"]] == ["c"]


def test_saving_up_that_gets_nowhere_ends_and_the_pool_rests():
    service = wide_requests(3 * DAY)
    service.round()
    service.snapshot["waiting"].append(claim("d", 1))
    assert reasons(service.round())["d"] == "reserved"
    service.advance(3 * DAY)
    assert [each["id"] for each in service.round()["start"]] == ["d"]
    service.advance(2 * DAY)
    service.round()
    assert service.submit(claim("e", 1))["planned"]


@pytest.mark.parametrize(
    ("pool", "credits"),
    [
        ({"groups": {"*": {"limit": {"VCPU": 8}}}}, {}),
        ({"groups": {"*": {"user_limit": {"VCPU": 8}}}}, {}),
        ({"price": {"VCPU": 1}}, {"groups": {"*": {"in_use": 8}}}),
        ({"price": {"VCPU": 1}}, {"users": {"*": {"in_use": 8}}}),
    ],
)
def test_newcomers_hold_back_for_a_request_under_their_limit_or_cap(pool, credits):
    policy = {"version": 1, "pools": {"default": pool}, "credits": credits}
    snapshot = {
        "hosts": [{"name": "h", "capacity": {"VCPU": 64}}],
        "servers": [claim("a0", 4, host="h", user="u", ends_in=50)],
        "waiting": [claim("a1", 7, user="u", waited=600)],
    }
    service = timed.Service(policy, snapshot)
    service.round()
    assert "saved for a request" in service.submit(claim("a2", 2, user="u"))["detail"]
    assert service.submit(claim("b", 2, user="v"))["planned"]
    service.round()
    service.step()
    assert service.starts == {"b": 0, "a1": 50}


def test_not_before_delays_a_start_and_its_estimate():
    service = one_pool([8], waiting=[claim("a", 1, not_before=timed.EPOCH + 500)])
    (wait,) = service.round()["wait"]
    assert (wait["reason"], wait["expected_in"]) == ("not_before", 500)
    service.step()
    assert service.starts == {"a": 500}


def test_how_many_of_a_size_fit_or_when_one_would():
    servers = [claim("a1", 5, host="h1", ends_in=600), claim("a2", 4, host="h2", ends_in=900)]
    service = one_pool([8, 8], servers=servers)
    sizes = [claim(f"b{cores}", cores) for cores in (2, 6, 8, 9)]
    found = service.policy.fits(service.text(), sizes)["sizes"]
    assert [(each["fits"], each.get("expected_in"), each.get("hopeless")) for each in found] == [
        (3, None, None),
        (0, 600, False),
        (0, 600, False),
        (0, None, True),
    ]


def test_a_replay_may_fall_back_only_to_hosts_that_nothing_is_held_on():
    servers = [
        claim("a1", 4, host="h1", ends_in=60),
        claim("a2", 4, host="h2"),
        claim("a3", 4, host="h3"),
    ]
    service = one_pool([8] * 3, servers=servers, waiting=[claim("b", 8, waited=900), claim("c", 4)])
    (start,) = service.round()["start"]
    offer = {"pools": ["default"], "replay": {"pool": "default", "hosts": start["hosts"]}}
    answer = service.policy.admit(service.text(waiting=[claim("c", 4)]), engine.encode(offer))
    assert answer == {"pools": ["default"], "hosts": ["h2", "h3"]}


def test_a_long_queue_is_served_in_the_order_of_the_rules():
    waiting = [
        claim(f"{p}{n:03}", 9 if n % 2 else 1, waited=500 - n) for p in "ab" for n in range(200)
    ]
    plan = one_pool([8, 9], servers=[claim("c", 1, host="h2")], waiting=waiting).round()
    assert [each["id"] for each in plan["start"]] == [
        f"{p}{n:03}" for n in range(0, 16, 2) for p in "ab"
    ]


def test_an_end_that_is_years_away_gives_a_reservation_no_date():
    servers = [claim("a", 1, host="h1", ends_in=3000 * DAY)]
    waiting = [claim("b", 8, count=4, waited=2 * DAY), claim("c", 1)]
    assert reasons(one_pool([8] * 4, servers=servers, waiting=waiting).round()) == {"b": "capacity"}

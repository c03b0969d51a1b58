"""Rule 15: which servers move, and that no move does harm or is needless."""

import math
from collections import Counter

import pytest

from tests.unit import clouds, reference, timed
from tests.unit.clouds import CLASSES, DEVICE
from tests.unit.seeds import each_seed
from tests.unit.test_backfill import broken, excused, promises
from tests.unit.timed import EPOCH, claim, one_pool

HOUR, DAY = 3600, 86400


def with_moves(seed, **chances):
    """A service whose pools have just begun to migrate, and whose requests are due. In three of
    four, small servers are scattered over the hosts."""
    service, _ = timed.generate(seed, migrate=1, scattered=seed % 4 > 0, may_move=False, **chances)
    for request in service.snapshot["waiting"]:
        request["waited"] += DAY
    service.snapshot["may_move"] = True
    return service


def drains_in(plan):
    return {each["id"] for each in plan["bookings"] if not each["pool"]}


def being_cleared(plan):
    """The hosts of the drains that move servers, or may have reserved room to move them to.
    A server whose notice would be too late is shown as staying, even with such room."""
    for drain in plan["bookings"]:
        if any(
            each["step"] not in ("stay", "stopped")
            or (each.get("is_late") and plan["carried"].get("move_hosts"))
            for each in drain.get("clearing", ())
        ):
            yield from drain["hosts"]


def after(service, moves):
    hosts = {move["id"]: move["to"] for move in moves}
    return [s | {"host": hosts.get(s["id"], s["host"])} for s in service.snapshot["servers"]]


def moves_for_requests(service, plan):
    waiting = {each["id"]: each for each in service.snapshot["waiting"]}
    for name in sorted({move["for"] for move in plan["move"]} & waiting.keys()):
        yield waiting[name], [move for move in plan["move"] if move["for"] == name]


def slots_after(service, request, moves, ended=-math.inf):
    """Whatever is held on the hosts, and without the servers whose terms have `ended` by then."""
    servers = [each for each in after(service, moves) if each.get("ends_in", math.inf) > ended]
    cloud = reference.Cloud(service.document, service.snapshot | {"servers": servers})
    return {host: pool.slots(host, request, ever=False) for host, pool in cloud.pool_of.items()}


@each_seed(150, with_moves=0.15)
def test_the_moves_for_a_request_are_enough_and_none_can_be_spared(seed, seen):
    """The reference knows nothing of held room, for which a further move may be needed."""
    service = with_moves(seed)
    plan = service.policy.plan(service.text())
    reservations = plan["reservations"] + plan["carried"]["reservations"]
    for request, own in moves_for_requests(service, plan):
        if any(each["id"] == request["id"] for each in plan["start"]):
            continue  # only what is held there later was in its way
        (reserved,) = (each for each in reservations if each["for"] == request["id"])
        slots = slots_after(service, request, plan["move"], reserved["starts_in"])
        assert sum(slots[host] for host in reserved["hosts"]) >= request["count"]
        assert reserved["starts_in"] <= len(plan["move"]) * timed.MOVE_TAKES
        held = [each["hosts"] for each in reservations + plan["bookings"] if each is not reserved]
        for move in own:
            assert move["from"] in reserved["hosts"]
            if not any(set(hosts) & set(reserved["hosts"]) for hosts in held):
                fewer = slots_after(service, request, [it for it in plan["move"] if it is not move])
                assert sum(fewer[host] for host in reserved["hosts"]) < request["count"]
    seen["with_moves"] += any(moves_for_requests(service, plan))


@each_seed(150, with_moves=0.2, off_disabled=0.01)
def test_no_move_overfills_a_host_breaks_a_server_group_or_puts_a_booking_at_risk(seed, seen):
    service = with_moves(seed)
    plan, without = (service.policy.plan(service.text(may_move=it)) for it in (True, False))
    assert not without["move"]
    cloud = reference.Cloud(service.document, service.snapshot)
    servers = {each["id"]: each for each in service.snapshot["servers"]}
    drains, disabled = drains_in(plan), service.snapshot["disabled"]
    for move in plan["move"]:
        server, pool = servers[move["id"]], cloud.pool_of[move["from"]]
        assert move["to"] in pool.hosts.keys() & server.get("move_to", pool.hosts)
        assert server.get("movable", True) in (True, "drain" if move["for"] in drains else True)
        assert not server.get("stopped")
        assert pool.hosts[move["from"]]["up"] or (
            move["from"] in disabled and move["for"] in drains
        )
        assert pool.slots(move["to"], server | {"count": 1}, ever=False)
        cloud.move(server, move["to"])
    safe = {each["id"] for each in without["bookings"] if not each["at_risk"]}
    assert not any(each["at_risk"] for each in plan["bookings"] if each["id"] in safe)
    seen["with_moves"] += bool(plan["move"])
    seen["off_disabled"] += any(move["from"] in disabled for move in plan["move"])


@each_seed(150, with_moves=0.2, under_a_limit=0.05)
def test_a_server_that_moves_counts_once_under_each_limit(seed, seen):
    """When its move begins, while that is under way, and afterwards."""
    service = with_moves(seed)
    plan = service.round()
    moved = [move["id"] for move in plan["move"]]
    for _ in range(3 if moved else 0):
        cloud = reference.Cloud(service.document, service.snapshot)
        counted = service.policy.plan(service.text(waiting=[]))["pools"]
        for pool in cloud.pools.values():
            for name, group in counted[pool.name]["groups"].items():
                assert Counter(group["used"]) + Counter(group["offline"]) == +pool.charged[name]
                seen["under_a_limit"] += bool(group["limit"] and group["used"])
        service.advance(timed.MOVE_TAKES / 2)
    seen["with_moves"] += bool(moved)


def guaranteed_requests(service):
    """For each unlent guarantee: the rest of its cores, and one server for its devices."""
    for pool in reference.Cloud(service.document, service.snapshot).pools.values():
        for leaf in clouds.LEAVES:
            if not pool.stated(leaf, "VCPU") or pool.terms(leaf)["lend"]:
                continue
            owner = {"project": pool.groups[leaf]["projects"][0], "user": "new", "price_factor": 0}
            request = owner | {"id": "owed", "pool": pool.name}
            rest = {c: max(pool.guarantee(leaf, c) - pool.use_of(leaf, c), 0) for c in CLASSES}
            if rest["VCPU"]:
                yield request | {"resources": {"VCPU": 1}, "count": rest["VCPU"]}
            if rest[DEVICE]:
                yield request | {"resources": {c: n // rest[DEVICE] for c, n in rest.items()}}


@each_seed(150, owed=0.01, devices=0.05)
def test_a_guarantee_that_could_be_used_still_can_after_the_moves(seed, seen):
    """A drain's moves are left out, since the operator has taken that room away."""
    service = with_moves(seed, device_guarantees=0.7, guarantees=0.5, lenders=0, parents_limits=0)
    service.snapshot["may_move"] = False
    service.settle()
    plan = service.policy.plan(service.text(may_move=True))
    if not plan["move"] or plan["start"] or drains_in(plan) & {it["for"] for it in plan["move"]}:
        return
    moved = {"servers": after(service, plan["move"]), "booked": plan["bookings"]}
    for request in guaranteed_requests(service):
        if service.policy.plan(service.text(waiting=[request]))["start"]:
            assert service.policy.plan(service.text(waiting=[request], **moved))["start"]
            seen["devices" if request["resources"].get(DEVICE) else "owed"] += 1


@each_seed(150, beside_moves=0.1)
def test_no_move_makes_a_reservation_later(seed, seen):
    """But for a drain's, whose room is reserved ahead of the queue."""
    service = with_moves(seed)
    service.snapshot["may_move"] = False
    service.settle()
    service.snapshot["may_move"] = True
    hosts = {each["name"]: each["aggregates"] for each in service.snapshot["hosts"]}
    spoiled = set()
    for _ in range(10):
        promised, before = promises(service), service.plan
        if not service.has_changed() and any("moving_to" in s for s in service.snapshot["servers"]):
            service.advance(service.next_change())
        plan = service.round()
        spoiled |= excused(service, before)
        spoiled.update(*(hosts[host] for host in being_cleared(plan)))
        assert not broken(service, promised, spoiled)
        if not plan["move"] and not any("moving_to" in s for s in service.snapshot["servers"]):
            break
        seen["beside_moves"] += sum(pool not in spoiled for pool, _ in promised.values())


@each_seed(30, moved=0.3)
def test_with_no_arrivals_moves_come_to_an_end(seed, seen):
    """Within one day, in which only a drain may move a server again."""
    service, moved = with_moves(seed), Counter()
    service.round()
    while service.elapsed < DAY:
        drains = drains_in(service.plan)
        begun = [move for move in service.plan["move"] if move["begins"]]
        moved.update((move["id"], move["for"] in drains) for move in begun)
        if not service.has_changed():
            if not (wait := service.next_change()):
                assert not service.plan["move"]
                break
            service.advance(wait)
        service.round()
    assert max(moved.values(), default=0) <= 1
    seen["moved"] += moved.total()


def test_a_request_for_several_whole_hosts_need_not_be_overdue_if_moves_free_them():
    servers = [claim(f"a{n}", n, host=f"h{n}") for n in (1, 2, 3, 4)]
    pool, waiting = {"reserve_after": "10m", "migrate": {}}, [claim("b", 8, count=2, waited=600)]
    service = one_pool([8] * 4, pool, servers=servers, waiting=waiting)
    assert {move["id"] for move in service.round()["move"]} == {"a1", "a2"}
    service.step()
    assert service.starts == {"b": timed.MOVE_TAKES}


def test_a_date_allows_for_the_turns_that_moves_must_take():
    servers = [claim(f"a{n}", n, host=f"h{n}") for n in (1, 2, 3, 4)]
    pool = {"reserve_after": "10m", "migrate": {"at_once": 1}}
    service = one_pool([8] * 4, pool, servers=servers, waiting=[claim("b", 8, count=2, waited=600)])
    service.round()
    assert service.dates() == {"b": 2 * timed.MOVE_TAKES}


def test_a_server_that_backfills_a_host_does_not_stop_the_moves_from_it():
    servers = [claim("a1", 2, host="h1"), claim("a2", 2, host="h1"), claim("a3", 4, host="h2")]
    servers[2]["movable"] = False
    waiting = [claim("b", 8, waited=600), claim("c", 4, time_limit=550)]
    service = one_pool([8] * 2, {"migrate": {}}, servers=servers, waiting=waiting)
    service.settle()
    while service.snapshot["waiting"] and service.elapsed < DAY:
        service.step()
    assert service.starts == {"c": 0, "b": 2 * timed.MOVE_TAKES}


def test_a_request_waits_for_its_turn_to_move_and_preempts_nobody():
    pool = {"reserve_after": "10m", "migrate": {"at_once": 1}}
    pool["groups"] = {"b": {"guarantee": {"VCPU": 8}, "lend": True}}
    servers = [claim("a1", 2, host="h1", preemptible=True), claim("a2", 5, host="h2")]
    servers.append(claim("a3", 7, host="h3", moving_to="h4", moving_for="another"))
    waiting = [claim("b", 8, waited=600, hosts=["h1"])]
    plan = one_pool([8] * 4, pool, {"b": {}}, servers=servers, waiting=waiting).round()
    assert plan["preempt"] == []
    assert [(move["id"], move["begins"]) for move in plan["move"]] == [("a1", False)]


def drained(notice, told, **snapshot):
    """The plan for a server that cannot move, on a host whose window of two hours opens now."""
    server = claim("a1", 8, host="h1", movable=False) | ({"drain_notice": told} if told else {})
    drain = {"id": "d", "hosts": ["h1"], "from": EPOCH, "for": "2h", "clear": "shelve"}
    snapshot |= {"bookings": [drain | {"notice": notice}], "preemption_notice": 120}
    pool = {"groups": {"*": {"limit": {"VCPU": 8}}}}
    service = one_pool([8, 4], pool, servers=[server], **snapshot)
    return service.policy.plan(service.text())


@pytest.mark.parametrize(
    ("notice", "told", "owed"),
    [
        ("1h", None, HOUR),
        ("2h", None, None),
        ("1d", {"ends_in": 30}, 30),
        ("1d", {"ends_in": -30}, 0),
        ("1d", {"ends_in": 2 * HOUR}, None),
        ("1d", {"ends_in": 600.5, "window": EPOCH}, 600.5),
        ("1d", {"ends_in": 30, "window": EPOCH}, 120),
        ("1m", {"ends_in": 30, "window": EPOCH}, 60),
        ("1h", {"ends_in": 30, "window": EPOCH - DAY}, HOUR),
    ],
)
def test_a_drain_gives_the_notice_that_is_owed_unless_that_outlasts_its_window(notice, told, owed):
    plan = drained(notice, told)
    (drain,), is_late = plan["bookings"], owed is None
    assert [each["notice"] for each in plan["preempt"]] == ([] if is_late else [owed])
    step = {"step": "stay", "is_late": True} if is_late else {"step": "shelve"}
    assert (drain["clearing"], drain["at_risk"]) == ([{"id": "a1"} | step], is_late)


@pytest.mark.parametrize(
    ("notice", "told", "expected_in"),
    [("1h", None, HOUR), ("1d", {"ends_in": 600}, 600), ("1d", None, None)],
)
def test_an_estimate_waits_for_a_drains_notice(notice, told, expected_in):
    """The shelve frees room under the limit, and only the request fits the other host."""
    plan = drained(notice, told, waiting=[claim("a2", 4)])
    assert plan["wait"][0]["expected_in"] == expected_in

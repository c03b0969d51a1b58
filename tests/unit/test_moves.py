"""Rule 15: which servers move, and that no move does harm or is needless."""

from collections import Counter

from tests.unit import reference, timed
from tests.unit.seeds import each_seed
from tests.unit.timed import claim, one_pool

DAY = 86400


def with_moves(seed):
    """A service whose pools all migrate, and whose requests are due. No move has begun."""
    service, _ = timed.generate(seed, migrate=1)
    for request in service.snapshot["waiting"]:
        request["waited"] += DAY
    for server in service.snapshot["servers"]:
        if "moving_to" in server:
            server["host"] = server.pop("moving_to")
    return service


def moves_for_requests(service, plan):
    waiting = {each["id"]: each for each in service.snapshot["waiting"]}
    for name in sorted({move["for"] for move in plan["move"]} & waiting.keys()):
        yield waiting[name], [move for move in plan["move"] if move["for"] == name]


def slots_after(service, request, moves):
    """On the hosts of the moves' pool, whatever is held there."""
    hosts = {move["id"]: move["to"] for move in moves}
    servers = [s | {"host": hosts.get(s["id"], s["host"])} for s in service.snapshot["servers"]]
    cloud = reference.Cloud(service.document, service.snapshot | {"servers": servers})
    return {host: pool.slots(host, request, ever=False) for host, pool in cloud.pool_of.items()}


@each_seed(300, moved=0.02)
def test_the_moves_for_a_request_are_enough_and_none_can_be_spared(seed, seen):
    """The reference knows nothing of held room, for which a further move may be needed."""
    service = with_moves(seed)
    plan = service.policy.plan(service.text())
    reservations = plan["reservations"] + plan["carried"]["reservations"]
    for request, own in moves_for_requests(service, plan):
        (reserved,) = (each for each in reservations if each["for"] == request["id"])
        slots = slots_after(service, request, plan["move"])
        assert sum(slots[host] for host in reserved["hosts"]) >= request["count"]
        assert reserved["starts_in"] <= len(plan["move"]) * timed.MOVE_TAKES
        held = [each["hosts"] for each in reservations + plan["bookings"] if each is not reserved]
        for move in own:
            if not any(move["from"] in hosts for hosts in held):
                fewer = slots_after(service, request, [it for it in plan["move"] if it is not move])
                assert sum(fewer[host] for host in reserved["hosts"]) < request["count"]
        seen["moved"] += len(own)


@each_seed(300, moved=0.03)
def test_no_move_overfills_a_host_breaks_a_server_group_or_puts_a_booking_at_risk(seed, seen):
    service = with_moves(seed)
    plan, without = (service.policy.plan(service.text(may_move=it)) for it in (True, False))
    assert not without["move"]
    cloud = reference.Cloud(service.document, service.snapshot)
    servers = {each["id"]: each for each in service.snapshot["servers"]}
    drains = {each["id"] for each in plan["bookings"] if not each["pool"]}
    for move in plan["move"]:
        server, pool = servers[move["id"]], cloud.pool_of[move["from"]]
        assert move["to"] in pool.hosts.keys() & server.get("move_to", pool.hosts)
        assert server.get("movable", True) in (True, "drain" if move["for"] in drains else True)
        assert not server.get("stopped")
        assert pool.slots(move["to"], server | {"count": 1}, ever=False)
        cloud.move(server, move["to"])
    safe = {each["id"] for each in without["bookings"] if not each["at_risk"]}
    assert not any(each["at_risk"] for each in plan["bookings"] if each["id"] in safe)
    seen["moved"] += len(plan["move"])


@each_seed(40, moved=0.05)
def test_with_no_arrivals_moves_come_to_an_end(seed, seen):
    """Within one day, in which only a drain may move a server again."""
    service, moved = with_moves(seed), Counter()
    service.round()
    while service.elapsed < DAY:
        drains = {each["id"] for each in service.plan["bookings"] if not each["pool"]}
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


def test_a_request_waits_for_its_turn_to_move_and_preempts_nobody():
    pool = {"reserve_after": "10m", "migrate": {"at_once": 1}}
    pool["groups"] = {"b": {"guarantee": {"VCPU": 8}, "lend": True}}
    servers = [claim("a1", 2, host="h1", preemptible=True), claim("a2", 5, host="h2")]
    servers.append(claim("a3", 7, host="h3", moving_to="h4", moving_for="another"))
    waiting = [claim("b", 8, waited=600, hosts=["h1"])]
    plan = one_pool([8] * 4, pool, {"b": {}}, servers=servers, waiting=waiting).round()
    assert plan["preempt"] == []
    assert [(move["id"], move["begins"]) for move in plan["move"]] == [("a1", False)]

"""Preemption on random clouds, with each plan fed back as the queue service feeds it back."""

import copy
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from nova_fairshare import engine
from tests.unit import reference, timed
from tests.unit.seeds import each_seed
from tests.unit.timed import claim, one_pool

DAY = 86400


def run_round(policy, snapshot):
    return engine.Policy(engine.encode(policy)).plan(engine.encode(snapshot))


def victims(plan):
    """Those of requests. A booking names its own."""
    return {each["id"]: each["for"] for each in plan["preempt"] if each["cause"] != "booking"}


def kept(plan):
    return {each["id"]: each["kept"] for each in plan["wait"] if "kept" in each}


def reserved(plan):
    """A reservation that gets a date gives up its room until then."""
    listed = plan["reservations"] + plan["carried"]["reservations"]
    return {(each["for"], each["starts_in"] is None, *each["hosts"]) for each in listed}


def refused(service):
    return {each["id"] for each in service.policy.plan(service.text())["refuse"]}


def under_notice(seed):
    """A service whose last round has given notice to its victims, and that round's plan. Hopeless
    requests have gone before, since even they make a project's guarantee under "*" count."""
    service, _ = timed.generate(seed)
    keep_waiting(service, {each["id"] for each in service.snapshot["waiting"]} - refused(service))
    return service, service.round(notice=True)


def keep_waiting(service, names):
    """Cancels the other requests."""
    service.snapshot["waiting"] = [it for it in service.snapshot["waiting"] if it["id"] in names]


def keep_only_reservations_beside(service, names):
    """No further request may preempt, and the reserved room stays as it is."""
    keep_waiting(service, names | {name for name, *_ in reserved(service.plan)})
    for request in service.snapshot["waiting"]:
        request["may_preempt"] = request["id"] in names


def all_fit(service, places, without):
    """Whether each request is admitted on its hosts while all the others are on theirs."""
    snapshot = service.snapshot
    requests = [each for each in snapshot["waiting"] if each["id"] in places]
    servers = [server for server in snapshot["servers"] if server["id"] not in without]
    servers += (each | {"host": host} for each in requests for host in places[each["id"]])
    for request in requests:
        others = [server for server in servers if server["id"] != request["id"]]
        hosts = places[request["id"]]
        pool = reference.Cloud(service.document, snapshot | {"servers": others}).pool_of[hosts[0]]
        if not (pool.admits(request) and pool.has_slots(request, hosts)):
            return False
    return True


@each_seed(300, taken=0.3, shared=0.03)
def test_the_victims_are_enough_and_none_can_be_spared(seed, seen):
    """The reference knows nothing of held room, for which a further victim may be needed."""
    service, plan = under_notice(seed)
    named = set(victims(plan))
    assert all_fit(service, kept(plan), named)
    assert bool(named) == bool(kept(plan))
    is_held = plan["reservations"] or plan["bookings"] or plan["carried"]["held_back"]
    for victim in named:
        if is_held:
            assert not libcore_starts_all(service, kept(plan), named - {victim}), victim
        else:
            assert not all_fit(service, kept(plan), named - {victim}), victim
    seen.update(taken=len(named), shared=len(kept(plan).keys() - victims(plan).values()))


def libcore_starts_all(service, places, without):
    other = service.fork()
    other.remove(without)
    plan = other.round(notice=True)
    return places.items() <= {each["id"]: each["hosts"] for each in plan["start"]}.items()


@each_seed(300, taken=0.3)
def test_nothing_changes_while_the_victims_have_notice(seed, seen):
    """Unless a further request is served, whose victims may make earlier ones needless, or reserved
    room is given up, where a request may then start."""
    service, last = under_notice(seed)
    seen["taken"] += len(victims(last))
    for _ in range(3 if victims(last) else 0):
        plan = service.round(notice=True)
        assert kept(last).keys() <= kept(plan).keys() | {each["id"] for each in plan["start"]}
        if not reserved(last) <= reserved(plan):
            break
        assert kept(last).keys() <= kept(plan).keys()
        if kept(last).keys() == kept(plan).keys():
            assert (victims(plan).keys(), kept(plan)) == (victims(last).keys(), kept(last))
        last = plan


def lost_to_grown_guarantees(first, plan):
    """A project's guarantee under "*" goes with its last request. Guarantees that had shrunk beside
    it then grow, and no request is admitted to their room."""
    has_grown = any(
        amount > pool["groups"][name]["guarantee"].get(each, 0)
        for pool, later in zip(first["pools"].values(), plan["pools"].values(), strict=True)
        for name in pool["groups"].keys() & later["groups"].keys()
        for each, amount in later["groups"][name]["guarantee"].items()
    )
    blocked = {each["id"] for each in plan["wait"] if "another group's guarantee" in each["detail"]}
    return blocked - kept(plan).keys() if has_grown else set()


@each_seed(300, taken=0.3)
def test_victims_may_leave_in_any_order_and_no_other_is_taken_for_their_requests(seed, seen):
    service, first = under_notice(seed)
    owed, leaving = set(kept(first)), sorted(victims(first))
    seen["taken"] += len(leaving)
    random.Random(seed).shuffle(leaving)
    keep_only_reservations_beside(service, owed)
    while leaving:
        service.remove([leaving.pop()])
        plan = service.round(notice=True)
        owed -= {each["id"] for each in plan["start"]} | lost_to_grown_guarantees(first, plan)
        assert victims(plan).keys() <= set(leaving)
        assert kept(plan).keys() == owed
    assert not owed


def cancel_each_in_turn(service, first, seen):
    for cancelled in kept(first):
        after, left = service.fork(), kept(first).keys() - {cancelled}
        keep_waiting(after, {each["id"] for each in first["wait"]} - {cancelled})
        keep_only_reservations_beside(after, left)
        plan = after.policy.plan(after.text())
        seen["handed_over"] += any(victims(first).get(each) == cancelled for each in victims(plan))
        for server in after.snapshot["servers"]:
            server["being_taken"] = "leaving_for" in server
        plan = after.round(notice=True)
        assert victims(plan).keys() <= {each["id"] for each in first["preempt"]}, cancelled
        assert kept(plan).keys() | {each["id"] for each in plan["start"]} >= left, cancelled


@each_seed(300, handed_over=0.03)
def test_a_cancelled_request_costs_no_other_victim_once_the_first_is_being_taken(seed, seen):
    cancel_each_in_turn(*under_notice(seed), seen)


def test_no_room_is_kept_that_only_another_waiting_requests_use_of_its_guarantee_frees():
    """While e's cores are idle, they are kept beside the devices on h0."""
    pool = {"groups": {"e": {"guarantee": {"PGPU": 1, "VCPU": 3}}}}
    servers = [claim("f", 4, host="h1"), claim("d1", 15, host="h2"), claim("d2", 6, host="h3")]
    servers.append(claim("d3", 1, host="h2", preemptible=True))
    waiting = [claim("b", 4), claim("e", 1, count=3, hosts=["h2", "h3"])]
    service = one_pool([8, 16, 8], pool, {"e": {}}, servers=servers, waiting=waiting)
    service.snapshot["hosts"][0]["capacity"]["PGPU"] = 2
    first = service.round(notice=True)
    assert victims(first) == {"d3": "e"}
    cancel_each_in_turn(service, first, Counter())
    service.remove(["d3"])
    service.settle()
    assert list(service.starts) == ["e", "b"]


def test_a_request_keeps_its_victim_although_an_older_one_waits_under_its_limit():
    """Once b2 is counted, the limit blocks b1, and the rest of the limit is saved for b1."""
    pool = {"reserve_after": 600, "groups": {"b": {"limit": {"VCPU": 4}}}}
    servers = [claim("a1", 4, host="h1"), claim("a2", 4, host="h1", preemptible=True)]
    waiting = [claim("b1", 3, waited=900, hosts=["h2"]), claim("b2", 2)]
    service = one_pool([8, 8], pool, {"b": {}}, servers=servers, waiting=waiting)
    service.snapshot["hosts"][1]["up"] = False
    assert [victims(service.round(notice=True)) for _ in range(3)] == [{"a2": "b2"}] * 3


def test_no_notice_is_given_for_room_that_another_requests_victims_make_needless():
    """a has reserved the free cores of h2, and then gets its room on h1."""
    servers = [claim("a1", 2, host="h1"), claim("c1", 1, host="h1")]
    servers += (claim(f"c2.{n}", 1, host="h2") for n in range(5))
    servers += (claim(f"c{n + 2}", n, host="h1", preemptible=True) for n in (1, 4))
    waiting = [claim("a", 4, waited=600), claim("f", 1)]
    plan = one_pool([8, 8], servers=servers, waiting=waiting).round(notice=True)
    assert victims(plan) == {"c6": "a"}


def test_a_booking_takes_the_server_that_has_yielded_and_not_one_admitted_in_its_place():
    lab = {"group": "c", "count": 3, "resources": {"VCPU": 2}, "from": timed.EPOCH, "for": "1h"}
    servers = [claim("a", 9, host="h1", ends_in=-900, at_end="yield")]
    servers.append(claim("b", 2, host="h1", preemptible=True))
    service = one_pool([16], {"bookings": {"lab": lab}}, {"c": {}}, servers=servers)
    assert [each["id"] for each in service.round()["preempt"]] == ["a"]


def test_a_request_is_not_let_into_booked_room_of_the_total_by_sparing_its_victim():
    lab = {"group": "l", "count": 2, "resources": {"VCPU": 2}, "from": timed.EPOCH, "for": "1h"}
    pool = {"headroom": {"VCPU": 4}, "bookings": {"lab": lab}}
    servers = [claim("d1", 1, host="h1", preemptible=True), claim("d2", 7, host="h1")]
    plan = one_pool([16], pool, {"l": {}}, servers=servers, waiting=[claim("c", 1)]).round()
    assert (plan["start"], victims(plan)) == ([], {"d1": "c"})


def test_a_reservation_keeps_its_date_while_a_victim_on_its_host_has_notice():
    servers = [claim("c1", 3, host="h1", ends_in=3000), claim("c2", 1, host="h1")]
    servers.append(claim("c3", 4, host="h1", preemptible=True))
    waiting = [claim("c4", 3, waited=3 * DAY), claim("a", 4)]
    service = one_pool([8], servers=servers, waiting=waiting, preemption_notice=100)
    for _ in range(3):
        assert victims(service.round(notice=True)) == {"c3": "a"}
        assert service.dates() == {"c4": 3000}


def test_no_victim_is_taken_whose_room_a_guarantee_keeps_by_a_reservations_date():
    """Once a1 has ended, a2 is inside the guarantee, and the total gains nothing by its leaving."""
    pool = {"idle": {"after": "1d"}, "groups": {"a": {"guarantee": {"VCPU": 4}}}}
    servers = [claim("a1", 4, host="h1", ends_in=300), claim("d", 2, host="h2")]
    servers.append(claim("a2", 1, host="h2", idle_for=2 * DAY))
    waiting = [claim("b", 2, waited=DAY, may_preempt=False), claim("c", 1)]
    service = one_pool([4, 4], pool, {"a": {}}, servers=servers, waiting=waiting)
    assert not victims(service.round())
    assert service.dates() == {"b": 300}


def test_a_request_that_ends_before_a_reservations_date_costs_no_victim_for_it():
    servers = [claim("a1", 5, host="h1"), claim("a2", 1, host="h1", preemptible=True)]
    servers.append(claim("a3", 2, host="h1", preemptible=True, ends_in=1000))
    waiting = [claim("b", 1, waited=DAY, may_preempt=False), claim("d", 1)]
    waiting.append(claim("c", 1, waited=DAY, time_limit=600))
    pool = {"groups": {"d": {"shares": 2}}}
    plan = one_pool([8], pool, {"d": {}}, servers=servers, waiting=waiting).round(notice=True)
    assert (set(victims(plan)), set(kept(plan))) == ({"a3"}, {"c", "d"})


def test_a_request_starts_at_once_in_room_that_a_preempting_request_had_reserved():
    servers = [claim("c1", 3, host="h1"), claim("c2", 5, host="h1", preemptible=True)]
    servers += (claim(f"c3.{n}", 1, host="h2") for n in range(5))
    waiting = [claim("a", 4, waited=600), claim("f", 1, hosts=["h1", "h2"])]
    pool = {"groups": {"a": {"shares": 8}}}
    plan = one_pool([8, 8, 3], pool, {"a": {}}, servers=servers, waiting=waiting).round(notice=True)
    assert (victims(plan), [each["id"] for each in plan["start"]]) == ({"c2": "a"}, ["f"])


def test_no_notice_is_given_for_room_that_a_preemption_in_another_pool_sets_free():
    """a has reserved the free cores in p, and then gets its room in q."""
    policy = {"version": 1, "pools": {name: {"aggregates": [name]} for name in "pq"}}
    policy["groups"], policy["pools"]["q"]["groups"] = {"a": {}}, {"a": {"shares": 8}}
    hosts = [{"name": name, "aggregates": [name], "capacity": {"VCPU": 8}} for name in "pq"]
    servers = [claim("c0", 3, host="p"), claim("c1", 1, host="p"), claim("c2", 2, host="q")]
    servers.append(claim("c3", 1, host="p", preemptible=True))
    servers.append(claim("c4", 6, host="q", preemptible=True))
    waiting = [claim("a", 6, waited=600), claim("f", 1, pool="p")]
    service = timed.Service(policy, {"hosts": hosts, "servers": servers, "waiting": waiting})
    assert victims(service.round(notice=True)) == {"c4": "a"}


def test_a_request_that_is_sent_back_holds_its_reserved_room_again():
    def size(cores, memory):
        return {"resources": {"VCPU": cores, "MEMORY_MB": memory}}

    servers = [claim("e1", 6), claim("e2", 2, preemptible=True) | size(2, 8)]
    servers += claim("a1", 2) | size(2, 8), claim("a2", 1, ends_in=0, at_end="yield") | size(1, 8)
    service = one_pool(
        [16],
        {"headroom": {"VCPU": 4}},
        servers=[each | {"host": "h1"} for each in servers],
        waiting=[claim("c", 2), claim("a3", 1) | size(1, 2)],
        reservations=[{"for": "c", "hosts": ["h1"]}],
    )
    service.snapshot["hosts"][0]["capacity"]["MEMORY_MB"] = 32
    plan = service.round(notice=True)
    assert (kept(plan), plan["reservations"][0]["hosts"]) == ({}, ["h1"])


def test_no_preemptible_request_shares_a_victim_ahead_of_one_that_would_preempt_it():
    """a2 may not take its own user's idle server, but it stands better than c."""
    servers = [claim("a1", 2, host="h1", idle_for=2 * DAY, user="u"), claim("c1", 6, host="h1")]
    waiting = [claim("b", 1), claim("a2", 1, user="u"), claim("c2", 1, preemptible=True)]
    service = one_pool([8], {"idle": {"after": "1d"}}, servers=servers, waiting=waiting)
    assert preempted_as_time_passes(service) == ["a1"]


def test_a_request_with_a_victim_leaves_the_room_of_a_drains_next_move_alone():
    drain = {"hosts": ["h1"], "from": timed.EPOCH + 3600, "for": "1h", "clear": "migrate"}
    servers = [claim(f"a{n}", 2, host="h1") for n in (1, 2)]
    servers.append(claim("a3", 8, host="h3", preemptible=True))
    pool = {"bookings": {"drain": drain}, "migrate": {"at_once": 1}, "groups": {"b": {"shares": 8}}}
    waiting = [claim("b", 6)]
    service = one_pool([4, 8, 8], pool, {"b": {}}, servers=servers, waiting=waiting, may_move=True)
    assert [victims(service.round(notice=True)) for _ in range(2)] == [{"a3": "b"}] * 2


def test_a_drain_leaves_a_request_the_room_of_a_victim_that_is_being_taken():
    drain = {"hosts": ["h1"], "from": timed.EPOCH + 86400 + 30, "for": "1h", "clear": "migrate"}
    victim = claim("a2", 8, host="h2", preemptible=True)
    pool = {"bookings": {"drain": drain}, "migrate": {}, "groups": {"b": {"shares": 8}}}
    servers, waiting = [claim("a1", 4, host="h1"), victim], [claim("b", 8)]
    service = one_pool([4, 8], pool, {"b": {}}, servers=servers, waiting=waiting, may_move=True)
    assert victims(service.round(notice=True)) == {"a2": "b"}
    victim["being_taken"] = True
    service.advance(60)  # from now on the drain clears its host
    service.round(notice=True)
    service.remove(["a2"])
    assert [each["id"] for each in service.round()["start"]] == ["b"]


def weighs_history(pool):
    return pool.get("history", {}).get("weight")


def preempted_as_time_passes(service):
    """Nothing arrives, but servers end and reservations come and go. The victims queue again, and
    may preempt in their turn. Only the end of a term, a booking's window, or a standing that has
    moved with its `history` can be a reason to take one server a third time. A server's id gains a
    part with each start."""
    taken, lately, owed, rounds, steps = [], Counter(), set(), 0, 0
    service.requeues, pools = True, service.document["pools"].values()
    while steps < 40:
        plan = service.round()
        assert owed <= {each["id"] for each in plan["start"]}, "a victim has left in vain"
        owed = set(kept(plan))
        taken += victims(plan)
        lately.update(tuple(name.split(".")[:2]) for name in victims(plan))
        assert max(lately.values(), default=0) <= 2
        rounds += 1
        assert rounds <= timed.MAX_ROUNDS
        if service.has_changed():
            continue
        if not service.snapshot["waiting"] or not (wait := service.next_change()):
            break
        has_ends = any("ends_in" in each for each in service.snapshot["servers"])
        if plan["bookings"] or has_ends or any(map(weighs_history, pools)):
            lately.clear()
        service.advance(wait)
        rounds, steps = 0, steps + 1
    return taken


@each_seed(40, taken=0.3)
def test_no_server_is_preempted_in_vain_or_over_and_over(seed, seen):
    seen["taken"] += len(preempted_as_time_passes(timed.generate(seed)[0]))


def test_groups_that_could_each_take_from_the_next_go_in_no_circle():
    found = json.loads(Path(__file__).with_name("circle.json").read_text())
    service = timed.Service(found["policy"], found["snapshot"])
    service.requeues = True
    assert not service.settle()["preempt"]


def test_a_share_takes_nothing_that_a_sibling_could_take_back_by_guarantee():
    """If b took d's core, c would take b's for their parent's guarantee, and d would take c's."""

    def claim(name, cores, memory, **more):
        resources = {"VCPU": cores, "MEMORY_MB": memory}
        return {"id": name, "project": name[0], "user": "u", "resources": resources} | more

    policy = {
        "version": 1,
        "groups": {"parent": {}, "c": {"parent": "parent"}, "d": {"parent": "parent"}},
        "pools": {"default": {"groups": {"parent": {"guarantee": {"MEMORY_MB": "10%"}}}}},
    }
    with_device = {"VCPU": 1, "MEMORY_MB": 8, "CUSTOM_FPGA": 1}
    snapshot = {
        "version": 1,
        "hosts": [
            {"name": "h0", "capacity": {"VCPU": 8, "MEMORY_MB": 32, "CUSTOM_FPGA": 2}},
            {"name": "h1", "capacity": {"VCPU": 16}},
        ],
        "servers": [
            claim("a1", 2, 8, host="h0"),
            claim("b1", 1, 2, host="h0"),
            claim("b2", 9, 0, host="h1"),
            claim("c1", 1, 8, host="h0", resources=with_device),
            claim("d1", 1, 8, host="h0", preemptible=True),
            claim("f1", 3, 5, host="h0"),
            claim("f2", 5, 1, host="h1"),
        ],
        "waiting": [
            claim("b3", 1, 0, count=3, waited=3 * DAY),
            claim("b4", 1, 2, preemptible=True),
            claim("c2", 1, 0, preemptible=True),
        ],
    }
    assert not run_round(policy, snapshot)["preempt"]

    # Until b3 reserves the free core, c2 gets it, so the parent keeps its guarantee without d1.
    early = copy.deepcopy(snapshot)
    early["waiting"][0]["waited"] = 600
    for each in early["waiting"]:
        each.setdefault("preemptible", False)
    assert preempted_as_time_passes(timed.Service(policy, early)) == ["d1"]

    policy["pools"]["default"]["groups"]["parent"]["guarantee"]["VCPU"] = 1
    assert victims(run_round(policy, snapshot)) == {"d1": "b4"}


@pytest.mark.parametrize(("cores", "expected"), [(8, {"borrower": "r"}), (9, {})])
def test_a_guarantee_of_cores_comes_back_under_a_parents_limit_on_disk(cores, expected):
    groups = {"dept": {}, "lab": {"parent": "dept"}, "students": {"parent": "dept"}}
    terms = {"dept": {"limit": {"DISK_GB": 100}}, "lab": {"guarantee": {"VCPU": 8}, "lend": True}}
    policy = {"version": 1, "groups": groups, "pools": {"default": {"groups": terms}}}
    server = {"id": "borrower", "project": "students", "host": "h", "preemptible": True}
    snapshot = {
        "version": 1,
        "hosts": [{"name": "h", "capacity": {"VCPU": 64, "DISK_GB": 640}}],
        "servers": [server | {"resources": {"VCPU": 1, "DISK_GB": 100}}],
        "waiting": [{"id": "r", "project": "lab", "resources": {"VCPU": cores, "DISK_GB": 10}}],
    }
    assert victims(run_round(policy, snapshot)) == expected

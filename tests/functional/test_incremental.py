"""A leader that follows changes decides as one would that has just read everything."""

import json
import random
import threading
import time
from dataclasses import replace
from unittest import mock

import pytest
from nova import objects

from nova_fairshare.db import records, requests, tables
from nova_fairshare.ledger.moves import Destinations
from nova_fairshare.model import Allocation, GroupTotals, Host, Kinds, Stage
from nova_fairshare.nova_compat import census, rpc
from nova_fairshare.observe import observer, unsettled
from nova_fairshare.observe.ends import Ends
from nova_fairshare.observe.renames import Renames
from nova_fairshare.queue.round import Rounds, Shared
from nova_fairshare.queue.service import QueueService
from nova_fairshare.waiting import parked
from tests.testbed import config
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger

decide = Rounds.decide


def fresh_round(db):
    """From Nova, Placement and the tables alone, with the whole snapshot as JSON."""
    control = db.read(records.control)
    policy, rounds = db.read(lambda it: records.policy(it, control)), db.read(Rounds)
    looking = observer.Observer(lambda: None)
    looking.take_over(rounds.parked, [], [], Kinds())
    shared = db.read(lambda it: Shared.read(it, policy, rounds.calendar, rounds.parked, True))
    ends = Ends()
    db.read(ends.refresh)
    known = observer.Records(shared.holds, [it.id for it in shared.groups], [], time.time(), ends)
    seen = looking.observe(known, Renames(db, policy, policy), True)
    until(
        lambda: (
            looking.observe(known, Renames(db, policy, policy), True)
            and not seen.eligibility.filters.stale
        ),
        "the scheduler",
    )
    facts = decide(rounds, control, policy, seen, shared, Destinations()).facts
    everything = replace(
        facts,
        rows=None,
        requests=rounds.parked.among(rounds.parked.by_id),
        allocations=[each for some in seen.placed.on_host.values() for each in some],
    )
    return seen, policy.plan(everything.encode(forecast=False))


def decisions(plan):
    reserved = [(each["for"], each["hosts"]) for each in plan["reservations"]]
    return plan["start"], plan["refuse"], plan["preempt"], reserved


class Driver:
    """Runs passes by hand, whenever Nova is at rest, and checks each."""

    def __init__(self, cloud, admin):
        self.cloud, self.admin, self.service = cloud, admin, QueueService()
        self.starts = 0

    def is_at_rest(self):
        busy = "task_state IS NOT NULL OR vm_state IN ('building', 'deleted')"
        if ledger.query(
            self.cloud, f"SELECT 1 FROM instances WHERE deleted = 0 AND ({busy})", "cell1"
        ):
            return False
        rows = ledger.rows(self.cloud, "requests")
        waiting = {s for row in rows for s in json.loads(row["servers"])}
        unbuilt = {
            row["instance_uuid"] for row in ledger.query(self.cloud, "SELECT * FROM build_requests")
        }
        deleted = ledger.query(self.cloud, "SELECT uuid FROM instances WHERE deleted > 0", "cell1")
        return (
            unbuilt <= waiting
            and all(row["stage"] in ("waiting", "planned", "started") for row in rows)
            and Placement(self.cloud.placement_url)
            .consumers()
            .isdisjoint(it["uuid"] for it in deleted)
        )

    def checked(self, rounds, control, policy, seen, *more):
        decision = decide(rounds, control, policy, seen, *more)
        if policy.digest == control.policy_digest and not seen.eligibility.filters.stale:
            assert decisions(decision.plan) == decisions(fresh_round(self.service.db)[1])
            self.starts += len(decision.plan["start"])
        return decision

    def catch_up(self, sweep=False):
        db = self.service.db
        while True:
            until(self.is_at_rest, "Nova to be at rest")
            with mock.patch.object(Rounds, "decide", lambda *all: self.checked(*all)):
                self.service.run_pass(sweep)
            if all(each.stage is Stage.WAITING for each in db.read(requests.select_all)):
                break
        seen, plan = fresh_round(db)
        assert not plan["start"]
        assert {
            it.name: replace(it, promised={}) for it in db.read(lambda it: records.select(it, Host))
        } == seen.hosts
        stored = {
            (it.consumer, it.host): it for it in db.read(lambda it: records.select(it, Allocation))
        }
        assert stored == {
            (it.consumer, it.host): it for on in seen.placed.on_host.values() for it in on
        }
        totals = db.read(lambda it: records.select(it, GroupTotals, kind=["pools"]))
        assert {it.name: it.figures for it in totals} == plan["pools"]["default"]["groups"]


def change_something(rng, driver, group):
    """Gives whether only a sweep can find the change."""
    admin, db = driver.admin, driver.service.db
    user, servers = admin.acting_as(rng.choice("abc")), admin.list_all()
    running = [each["id"] for each in servers if each["status"] == "ACTIVE"]
    waiting = db.read(requests.select_all)
    what = rng.choice(
        ["create"] * 4
        + ["end"] * 3
        + ["many", "member", "cancel", "hold", "host", "move", "leader", "policy"]
    )
    if what == "end" and running:
        admin.delete(rng.choice(running))
    elif what == "move" and running:
        admin.act(server := rng.choice(running), "shelve")
        admin.wait_for(server, "SHELVED_OFFLOADED")
    elif what == "cancel" and waiting:
        admin.delete(rng.choice(rng.choice(waiting).servers))
        return True
    elif what == "hold" and waiting:
        request = rng.choice(waiting)
        db.exclusively(lambda it: requests.advance(it, request, on_hold=not request.on_hold))
    elif what == "host":
        admin.set_service("h2", status=rng.choice(["enabled", "disabled"]))
        return True
    elif what == "policy":
        terms = {"*": {"limit": {"VCPU": rng.choice([10, 16, 24])}}}
        pools = {"default": {"groups": terms, "reserve_after": rng.choice([0, 600])}}
        config.write_policy(driver.cloud.folder, {"version": 1, "pools": pools})
        return True
    elif what == "leader":
        db.exclusively(driver.service._resign)
        driver.service = QueueService()
    elif what == "many":
        user.create_many("c2", 2)
    elif what == "member":
        admin.acting_as("a").create("c2", {"group": group})
    else:
        user.create(rng.choice(["c2", "c4", "c8"]))
    return False


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
def test_random_changes_give_the_plan_of_a_fresh_snapshot(
    cloud, admin, alice, full, monkeypatch, seed
):
    """With the small pages and single look-ups of a large cloud."""
    cloud.stop_queue()
    monkeypatch.setattr(unsettled, "PROVIDERS_PER_LOOKUP", 0)
    monkeypatch.setattr(observer, "HOSTS_PER_SWEEP", 1)
    for module in (census, parked):
        monkeypatch.setattr(module, "PAGE", 2)
    rng, driver = random.Random(seed), Driver(cloud, admin)
    group = alice.add_server_group("anti-affinity")
    try:
        driver.catch_up()
        for _ in range(20):
            driver.catch_up(sweep=change_something(rng, driver, group))
    finally:
        driver.service.db.exclusively(driver.service._resign)
    assert driver.starts > 2


def test_a_park_and_an_end_wake_the_leader(admin, alice, full, between_sweeps):
    waiting = alice.create("c8")
    alice.wait_for_reason(waiting, "capacity")
    admin.delete(full["h1"])
    alice.wait_for(waiting, "ACTIVE")


def test_a_host_that_has_just_grown_keeps_a_request_from_being_ended(cloud, admin, alice):
    admin.add_flavor("novel", 1, 512, {"resources:CUSTOM_NOVEL": "1"})
    cloud.stop_queue()
    service = QueueService()
    service.run_pass()
    server = alice.create("novel")
    until(lambda: ledger.rows(cloud, "requests"), "the server to be parked")
    cloud.set_inventory("h1", CUSTOM_NOVEL={"total": 1})
    try:
        service.run_pass(sweep=False)
        assert [(it["stage"], it["fault"]) for it in ledger.rows(cloud, "requests")] == [
            ("waiting", None)
        ]
        service.run_pass()
        alice.wait_for(server, "ACTIVE")
    finally:
        service.db.exclusively(service._resign)
        alice.delete(server)
        alice.wait_until_gone(server)
        cloud.set_inventory("h1")


def test_a_plan_is_made_again_if_the_filter_has_given_its_room_away(cloud, admin, alice, bob, full):
    """The newcomer gets half of h1 between the plan and the lock. That half was of no use to the
    waiting request until the other half came free."""
    admin.delete(full["h1"])
    admin.wait_until_gone(full["h1"])
    half, waiting = admin.boot("c4"), alice.create("c8")
    alice.wait_for_reason(waiting, "capacity")
    planned = []

    def with_a_newcomer(rounds, *arguments):
        decision = decide(rounds, *arguments)
        if decision.plan["start"] and not planned:
            bob.boot("c4")
        if decision.plan["start"] or planned:
            planned.append(len(decision.plan["start"]))
        return decision

    with mock.patch.object(Rounds, "decide", with_a_newcomer):
        admin.delete(half)
        until(lambda: len(planned) > 1, "a second plan")
        ledger.wait_for_passes(cloud)
    assert planned[:2] == [1, 0]
    assert [(row["stage"], row["failures"]) for row in ledger.rows(cloud, "requests")] == [
        ("waiting", 0)
    ]


@pytest.fixture
def by_hand(cloud, alice, full):
    """A service whose passes the test runs, and two requests that wait."""
    waiting = [alice.create("c8") for _ in range(2)]
    for server in waiting:
        alice.wait_for_reason(server, "capacity")
    cloud.stop_queue()
    service = QueueService()
    with mock.patch.object(rpc, "send"):
        yield service, waiting
    service.db.exclusively(service._resign)
    unsent = tables.requests.update().values(stage="waiting", token=None, lease_until=None)
    service.db.write(lambda db: db.execute(unsent))


def states(cloud):
    rows = ledger.query(cloud, "SELECT * FROM fairshare_requests ORDER BY submitted_at")
    return [(row["stage"], row["fault"]) for row in rows]


def change(service, request, **changes):
    service.db.write(lambda db: requests.advance(db, requests.get(db, request), **changes))


@pytest.mark.slow
def test_what_a_leader_remembers_ends_and_starts_no_request_wrongly(cloud, admin, full, by_hand):
    service, (first, second) = by_hand
    with mock.patch.object(requests, "select_some", side_effect=OSError), pytest.raises(OSError):
        service.run_pass()
    service.run_pass(sweep=False)
    assert service._leader.parked.by_id.keys() == {first, second}

    with mock.patch.object(time, "time", lambda real=time.time: real() + 90000):
        service.run_pass(sweep=False)
    service.run_pass()
    assert states(cloud) == [("waiting", None)] * 2

    with mock.patch.object(requests, "_note_change"):  # as the last release writes
        change(service, first, on_hold=True)
    admin.delete(full["h1"])
    until(lambda: service.run_pass(sweep=False) or states(cloud)[1][0] == "sent", "a start")
    assert states(cloud)[0] == ("waiting", None)

    def renewed_meanwhile(*arguments, observe=observer.Observer.observe):
        change(service, second, lease_until=time.time() + 100)
        time.sleep(2)
        return observe(*arguments)

    change(service, second, stage=Stage.BUILDING, lease_until=time.time() + 2)
    with mock.patch.object(observer.Observer, "observe", renewed_meanwhile):
        service.run_pass(sweep=False)
    assert states(cloud)[1] == ("building", None)


@pytest.mark.slow
def test_a_launch_stays_due_while_its_server_is_on_the_way_to_a_cell(cloud, admin):
    budget = {"amount": 4, "charge": "launch", "refill": "monthly"}
    pools = {"default": {"price": {"VCPU": 1}}}
    ledger.publish(cloud, pools=pools, credits={"groups": {"*": {"budget": budget}}})
    user, may_go_on, create = (
        admin.acting_as("slow-payer"),
        threading.Event(),
        objects.Instance.create,
    )
    with mock.patch.object(
        objects.Instance, "create", lambda it: may_go_on.wait(60) and create(it)
    ):
        try:
            first = user.create("c4")
            until(lambda: ledger.rows(cloud, "claims"), "its allocation")
            ledger.wait_for_passes(cloud, 6)
            user.wait_for_reason(user.create("c4"), "credits")
        finally:
            may_go_on.set()
        user.wait_for(first, "ACTIVE")

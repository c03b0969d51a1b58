"""Idle servers are measured, warned, listed, and shelved when another user needs their room."""

import json
import time

import pytest

from nova_fairshare.db import idle
from tests.functional import bookings
from tests.functional.test_failed_actions import gauge
from tests.functional.test_names import ALICE, PHYSICS, named  # noqa: F401
from tests.testbed import clocks
from tests.testbed.client import until
from tests.testbed.in_process import ledger

slow = pytest.mark.slow
WARNING, DAY = "fairshare:idle", 86400


@pytest.fixture
def physics(cloud, admin, override):
    """Only h3 is left."""
    override("preempt_notice", 0)
    for host in ("h1", "h2"):
        admin.set_service(host, status="disabled")
    yield admin.acting_as(PHYSICS, ALICE)
    bookings.forget_all(cloud)


def publish(cloud, after="2s", notice="1s", **more):
    ledger.publish(cloud, pools={"default": {"idle": {"after": after, "notice": notice, **more}}})


def watch_of(cloud, server):
    return cloud.queue.db.read(lambda db: idle.get(db, server))


def listed(operator):
    return {
        row["server"]: row for row in operator("servers", "--state", "idle", "--format", "json")
    }


def wait_for_idle(operator, *servers):
    until(lambda: listed(operator).keys() == set(servers), "the idle servers", interval=0.5)
    return listed(operator)


def wait_for_readings(cloud, server, seconds=3):
    since = time.time() + seconds
    until(lambda: (it := watch_of(cloud, server)) and it.seen_at > since, "more readings")


def test_the_longest_idle_server_is_shelved_for_another_user_and_the_others_run_on(
    cloud, physics, bob, guests, operator
):
    stopped, later, busy = physics.boot("c2"), physics.boot("c2"), physics.boot("c4")
    guests.busy |= {later, busy}
    physics.act(stopped, "os-stop")
    physics.wait_for(stopped, "SHUTOFF")
    publish(cloud)
    assert wait_for_idle(operator, stopped)[stopped]["resources"]["VCPU"] == 2
    guests.busy.remove(later)
    wait_for_idle(operator, stopped, later)
    assert "server keep" in physics.show(later)["metadata"][WARNING]
    assert stopped not in guests.measured

    own = physics.create("c2")
    physics.wait_for_reason(own, "capacity")
    physics.delete(own)
    bob.boot("c2")
    assert "because it was idle" in physics.wait_for_notice(stopped, "shelved at")
    assert [physics.status(each) for each in (later, busy)] == ["ACTIVE"] * 2
    assert WARNING not in physics.show(stopped)["metadata"]
    until(lambda: not ledger.rows(cloud, "requests"), "no request, so that it does not return")


@slow
def test_work_or_keep_saves_a_server_even_under_its_last_notice(
    cloud,
    physics,
    bob,
    guests,
    named,  # noqa: F811
    override,
):
    override("preempt_notice", 3600)
    server = physics.boot("c8")
    publish(cloud, after="6s")
    bob.create("c8")
    for save in (
        lambda: named.openstack("physics", f"server keep {server}"),
        lambda: guests.busy.add(server),
    ):
        assert "it is idle" in physics.wait_for_notice(server, "to be shelved")
        (row,) = json.loads(named.openstack("physics", "server list -f json"))
        assert row["State"] == "idle"
        save()
        physics.wait_for_no_marks(server)
    assert physics.actions(server) == ["create"]


@slow
def test_what_cannot_be_judged_is_busy_and_an_operators_lock_protects(
    cloud, admin, physics, bob, guests, operator
):
    gpus = physics.boot("gpu"), physics.boot("a100")
    unknown, locked = physics.boot("c2"), physics.boot("c4")
    guests.unmeasurable.add(unknown)
    admin.act(locked, "lock")
    publish(cloud)
    waiting = bob.create("c1")
    assert "an operator has locked it" in wait_for_idle(operator, locked)[locked]["detail"]
    wait_for_readings(cloud, unknown)
    assert (listed(operator).keys(), bob.status(waiting)) == ({locked}, "BUILD")
    assert not set(gpus) & set(guests.measured)
    bob.delete(waiting)
    publish(cloud, devices=True)
    wait_for_idle(operator, locked, *gpus)


@slow
def test_with_report_only_nobody_is_told_and_afterwards_the_notice_is_whole(
    cloud, physics, bob, guests, operator
):
    server = physics.boot("c8")
    publish(cloud, after="4s", notice="4s", report_only=True)
    waiting = bob.create("c8")
    wait_for_idle(operator, server)
    assert "The idle ones hold 8 VCPU" in operator("servers", "--state", "idle")
    wait_for_readings(cloud, server)
    assert (physics.show(server)["metadata"], bob.status(waiting)) == ({}, "BUILD")
    assert gauge(cloud, "idle_servers", project=PHYSICS) == 1

    chosen_at = time.time()
    publish(cloud, after="4s", notice="4s")
    bob.wait_for(waiting, "ACTIVE")
    assert ledger.rows(cloud, "actions")[-1]["named_at"] >= chosen_at + 4


@slow
def test_the_time_of_an_outage_does_not_count(cloud, physics, guests):
    server = physics.boot("c1")
    publish(cloud, after="3d", notice="1d")
    until(lambda: watch_of(cloud, server), "its row")
    cloud.queue.db.write(lambda db: idle.look_by(db, 0))
    until(lambda: watch_of(cloud, server).reading, "a first reading")
    cloud.stop_queue()
    with clocks.advanced(5 * DAY):
        cloud.start_queue()
        wait_for_readings(cloud, server, 4 * DAY)
        watch = watch_of(cloud, server)
    assert watch.stage == idle.WATCHED
    assert 0 < watch.seen_at - watch.since < 3700
    assert not physics.show(server)["metadata"]
    cloud.queue.db.write(lambda db: idle.look_by(db, 0))

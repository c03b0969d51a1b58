"""The end of a term, whatever its cause. The terms here are written as a booking's are."""

import contextlib
import threading
import time
from unittest import mock

import oslo_messaging
import pytest
from nova import exception
from nova.compute import rpcapi

from nova_fairshare.actions import lock
from nova_fairshare.db import actions, tables, terms
from nova_fairshare.nova_compat import locks, notifications, rpc, shelving
from nova_fairshare.queue import timekeeper
from nova_fairshare.queue.timekeeper import Timekeeper
from tests.functional import terms as shared
from tests.functional.test_victims import add_encrypted_volume, in_cell, lock_of, set_task
from tests.testbed import clocks
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger, services

slow = pytest.mark.slow
CAUSE = terms.BOOKING


@pytest.fixture(scope="module", autouse=True)
def flavors(started):
    Nova(started.url).add_flavor("with-scratch", 1, 64, ephemeral=1)


@pytest.fixture(autouse=True)
def no_terms_left(cloud):
    yield
    shared.forget_all(cloud)


@pytest.fixture
def sent():
    with shared.notifications_sent() as sent:
        yield sent


def give(cloud, *servers, ends_in=0, notice=3600, at_end="shelve", cause=CAUSE):
    projects, end = dict.fromkeys(servers, "b"), time.time() + ends_in
    cloud.queue.db.exclusively(
        lambda db: terms.set_end(db, projects, cause, end, notice, "the class is over", at_end)
    )


def new_timekeeper(cloud):
    """As a new leader has it, here while no service runs."""
    keeper = Timekeeper(cloud.queue.db)
    keeper.follow(cloud.queue._leader.timekeeper._cloud, (), seen=0)
    return keeper


def stage(cloud, server, name):
    return shared.wait_for_stage(cloud, server, name, CAUSE)


def end_notice(cloud, *servers):
    for server in servers:
        stage(cloud, server, "notice")
        shared.move_end(cloud, server, 0, CAUSE)


def test_an_overdue_server_gets_its_whole_notice_and_is_shelved_with_its_lock(cloud, bob, sent):
    server = bob.boot("c1")
    bob.act(server, "lock")
    given_at = time.time()
    give(cloud, server, ends_in=-86400, at_end="delete")
    assert "the class is over" in bob.wait_for_notice(server, "to be deleted at")
    assert shared.shown(bob, server) >= given_at + 3600
    end_notice(cloud, server)
    stage(cloud, server, "ended")
    assert (bob.status(server), lock_of(cloud, server)) == ("SHELVED_OFFLOADED", "owner")
    assert list(bob.show(server)["metadata"]) == ["fairshare:notice"]
    assert "unshelve it" in bob.wait_for_notice(server, "shelved at")
    assert [(event, data["action"], data["user_id"]) for event, data in sent] == [
        ("term.notice", "delete", "b-user"),
        ("term.end", "shelve", "b-user"),
    ]
    bob.act(server, "unlock")
    bob.act(server, "unshelve")
    bob.wait_for_no_marks(server)
    until(lambda: not ledger.rows(cloud, "terms"), "the term to go")


@slow
def test_what_a_shelve_would_damage_is_stopped_whenever_that_comes_to_be(cloud, bob, sent):
    early, late, doomed = bob.boot("with-scratch"), bob.boot("c1"), bob.boot("with-scratch")
    give(cloud, early, late)
    give(cloud, doomed, at_end="delete")
    assert "ephemeral disk" in bob.wait_for_notice(early, "to be stopped")
    stage(cloud, late, "notice")
    cloud.stop_queue()
    with in_cell(late) as cell:
        add_encrypted_volume(cell, late)
    over = tables.terms.update().filter_by(server=late).values(ends_at=time.time())
    cloud.queue.db.write(lambda db: db.execute(over))
    cloud.start_queue()
    end_notice(cloud, early, doomed)
    assert "encrypted" in stage(cloud, late, "stopped").obstacle
    stage(cloud, early, "stopped")
    for server in (early, late):
        assert (bob.actions(server), lock_of(cloud, server)) == (["create", "stop"], None)
    stage(cloud, doomed, "ended")
    assert bob.show(doomed) is None
    ends = {data["server_id"]: data["action"] for event, data in sent if event == "term.end"}
    assert ends == {early: "stop", late: "stop", doomed: "delete"}

    bob.act(early, "os-start")
    bob.act(late, "rescue", {})
    for server in (early, late):
        assert stage(cloud, server, "notice").ends_at > time.time() + 3500


@slow
def test_an_operators_lock_protects_a_server_which_then_gets_a_new_notice(cloud, admin, bob):
    server = bob.boot("c1")
    give(cloud, server)
    stage(cloud, server, "notice")
    set_task(server, "image_uploading")
    end_notice(cloud, server)
    until(lambda: lock_of(cloud, server) == "admin", "the user to be locked out")
    admin.act(server, "lock")
    set_task(server, None)
    stage(cloud, server, "spared")
    bob.wait_for_no_marks(server)
    assert (bob.status(server), lock_of(cloud, server)) == ("ACTIVE", "admin")
    admin.act(server, "unlock")
    assert stage(cloud, server, "notice").ends_at > time.time() + 3500


@slow
def test_a_rescue_a_resize_and_an_edit_of_the_properties_dodge_nothing(cloud, bob):
    rescued, resized = bob.boot("c1"), bob.boot("c1")
    give(cloud, rescued, resized, at_end="delete")
    ends = [stage(cloud, each, "notice").ends_at for each in (rescued, resized)]
    bob.call("PUT", f"/servers/{rescued}/metadata", {"metadata": {shared.ENDS_AT: "never"}})
    bob.act(rescued, "rescue", {})
    bob.act(resized, "resize", {"flavorRef": "c2"})
    bob.wait_for(rescued, "RESCUE")
    bob.wait_for(resized, "VERIFY_RESIZE")
    ledger.wait_for_passes(cloud)
    assert [stage(cloud, each, "notice").ends_at for each in (rescued, resized)] == ends
    end_notice(cloud, rescued, resized)
    for server in (rescued, resized):
        stage(cloud, server, "ended")
        assert bob.status(server) == "SHELVED_OFFLOADED"


@slow
def test_a_server_is_stopped_if_its_snapshot_fails_or_it_could_not_return(cloud, bob):
    friend, unlucky = bob.boot("c1"), bob.boot("c1")
    bob.act(unlucky, "lock")
    stuck = bob.boot("c1", {"same_host": [friend]})
    bob.delete(friend)
    bob.wait_until_gone(friend)
    give(cloud, stuck)
    give(cloud, unlucky, at_end="delete")
    with mock.patch.object(services.CloudDriver, "snapshot", side_effect=exception.NovaException):
        end_notice(cloud, unlucky, stuck)
        assert stage(cloud, unlucky, "stopped").obstacle == "Nova failed to shelve it"
    assert "return" in stage(cloud, stuck, "stopped").obstacle
    assert (bob.status(unlucky), bob.actions(stuck)) == ("SHUTOFF", ["create", "stop"])

    bob.act(unlucky, "unlock")
    an_hour_on = {"named_at": time.time() - 3600, "next_at": 0}
    term = shared.term_of(cloud, unlucky, CAUSE)
    assert cloud.queue.db.write(lambda db: terms.advance(db, term, **an_hour_on))
    stage(cloud, unlucky, "ended")
    assert bob.status(unlucky) == "SHELVED_OFFLOADED"


@slow
def test_a_task_that_never_ends_is_shown_and_its_user_is_not_left_locked_out(cloud, bob):
    server = bob.boot("c1")
    give(cloud, server)
    set_task(server, "image_uploading")
    with mock.patch.object(lock, "TASK_SECONDS", 0):
        end_notice(cloud, server)
        assert stage(cloud, server, "failed").obstacle == "its tasks did not end"
    assert lock_of(cloud, server) is None
    bob.wait_for_notice(server, "overdue since")
    set_task(server, None)
    stage(cloud, server, "ended")


@slow
def test_an_end_that_is_called_off_too_late_is_lifted_if_the_shelve_fails(cloud, bob):
    server = bob.boot("c1")
    give(cloud, server)

    def call_off_and_fail(*_):
        cloud.queue.db.exclusively(lambda db: terms.call_off(db, [server], CAUSE))
        raise exception.NovaException

    with mock.patch.object(services.CloudDriver, "snapshot", call_off_and_fail):
        end_notice(cloud, server)
        until(lambda: not shared.term_of(cloud, server, CAUSE), "the term to go")
    assert "a shelve failed" in bob.wait_for_notice(server, "restarted at")
    assert list(bob.show(server)["metadata"]) == ["fairshare:notice"]
    assert (bob.actions(server)[-1], lock_of(cloud, server)) == ("reboot", None)


@slow
def test_a_backlog_is_worked_off_at_the_set_rate(cloud, bob, override):
    override("max_endings_per_minute", 2)
    servers = [bob.wait_for(each, "ACTIVE")["id"] for each in bob.create_many("c1", 3)]
    give(cloud, *servers)
    end_notice(cloud, *servers)
    for server in servers[:2]:
        stage(cloud, server, "ended")
    ledger.wait_for_passes(cloud, 3)
    assert bob.actions(servers[2]) == ["create"]
    override("max_endings_per_minute", 3)
    stage(cloud, servers[2], "ended")


@slow
@pytest.mark.parametrize("how", ["pause", "enforce"])
def test_nothing_ends_or_gets_notice_in_a_pause_and_notices_are_whole_afterwards(
    cloud, bob, override, operator, how
):
    told, untold = bob.boot("c1"), bob.boot("c1")
    give(cloud, told)
    stage(cloud, told, "notice")
    operator("pause") if how == "pause" else override("enforce", False)
    give(cloud, untold)
    end_notice(cloud, told)
    for server in (told, untold):
        stage(cloud, server, "running")
        assert list(bob.show(server)["metadata"]) == [shared.ENDS_AT]
    operator("resume") if how == "pause" else override("enforce", True)
    for server in (told, untold):
        assert stage(cloud, server, "notice").ends_at > time.time() + 3500
        assert bob.actions(server) == ["create"]


@slow
def test_an_end_that_is_called_off_leaves_the_other_and_a_silent_scheduler_ends_none(cloud, bob):
    server = bob.boot("c1")
    give(cloud, server, ends_in=86400, cause=terms.BUDGET)
    give(cloud, server)
    timeout = oslo_messaging.MessagingTimeout("")
    with mock.patch.object(rpc, "ask_scheduler", side_effect=timeout):
        end_notice(cloud, server)
        until(lambda: shared.term_of(cloud, server, CAUSE).next_at, "the end to be put off")
    cloud.queue.db.exclusively(lambda db: terms.call_off(db, [server], CAUSE))
    until(lambda: list(bob.show(server)["metadata"]) == [shared.ENDS_AT], "the notice to go")
    assert shared.shown(bob, server) > time.time() + 86000
    assert bob.actions(server) == ["create"]


def test_one_wrong_clock_ends_nothing_early(cloud, bob):
    told, untold = bob.boot("c1"), bob.boot("c1")
    give(cloud, told)
    give(cloud, untold, ends_in=86400)
    before = [stage(cloud, told, "notice"), stage(cloud, untold, "running")]
    cloud.stop_queue()
    week = 7 * 86400
    for ahead in ({"host": week}, {"database": week}, {"host": week, "database": week}):
        keeper = new_timekeeper(cloud)
        with clocks.wrong(**ahead):
            for _ in range(3):
                keeper.run()
        assert [shared.term_of(cloud, each, CAUSE) for each in (told, untold)] == before

    with clocks.advanced(week):
        for _ in range(3):
            keeper.run()
    assert shared.term_of(cloud, told, CAUSE).ends_at > time.time() + week + 3500
    assert bob.actions(told) == bob.actions(untold) == ["create"]


def test_terms_get_their_notice_while_a_slow_scheduler_holds_up_an_ending(cloud, bob):
    ending, other = bob.boot("c1"), bob.boot("c1")
    give(cloud, ending)
    stage(cloud, ending, "notice")
    cloud.stop_queue()
    give(cloud, other)
    over = tables.terms.update().filter_by(server=ending).values(ends_at=1, next_at=None)
    cloud.queue.db.write(lambda db: db.execute(over))
    waited = []

    def time_out(*_, **__):
        waited.append(20)
        raise oslo_messaging.MessagingTimeout("")

    with (
        mock.patch.object(rpc, "ask_scheduler", time_out),
        mock.patch.object(timekeeper, "time", monotonic=lambda: time.monotonic() + sum(waited)),
    ):
        new_timekeeper(cloud).run()
    assert waited
    assert shared.term_of(cloud, other, CAUSE).stage is terms.TermStage.NOTICE


class Killed(BaseException):
    pass


@slow
@pytest.mark.parametrize(
    ("flavor", "at_end", "status", "call"),
    [
        ("c1", "shelve", "SHELVED_OFFLOADED", "shelve_instance"),
        ("with-scratch", "shelve", "SHUTOFF", "stop_instance"),
        ("c1", "delete", None, "terminate_instance"),
    ],
)
def test_the_service_may_be_killed_before_and_after_each_step(
    cloud, bob, override, flavor, at_end, status, call
):
    override("replay_timeout", 1)
    server, db, me = bob.boot(flavor), cloud.queue.db, threading.current_thread()
    if status:
        bob.act(server, "lock")
    cloud.stop_queue()
    give(cloud, server, notice=1, at_end=at_end)
    killed_at, moments = set(), {}

    def kill_once(*step):
        term = shared.term_of(cloud, server, CAUSE)
        action = db.read(lambda it: actions.live_on(it, server))
        progress = action and (action.prior_lock, bool(action.token))
        place = (*step, term.stage, progress, term.next_at == 0)
        if (threading.current_thread() is me or step[0] == call) and place not in killed_at:
            killed_at.add(place)
            raise Killed

    def deadly(owner, name):
        real = getattr(owner, name)

        def step(*arguments, **options):
            kill_once(name, "before")
            if name == call:
                moments["call"] = time.time()
            result = real(*arguments, **options)
            if name == "mark" and "to be" in str(arguments):
                moments.setdefault("notice", time.time())
            kill_once(name, "after")
            return result

        return mock.patch.object(owner, name, step)

    def is_over():
        with contextlib.suppress(Killed):
            new_timekeeper(cloud).run()
        term = shared.term_of(cloud, server, CAUSE)
        return term.stage.value in ("ended", "stopped") and term.next_at != terms.AT_ONCE

    steps = [(db, "write"), (shelving, "mark"), (locks, "put"), (rpcapi.ComputeAPI, call)]
    with contextlib.ExitStack() as patches:
        for step in steps:
            patches.enter_context(deadly(*step))
        until(is_over, "the end", interval=0.02)
    assert {place[:2] for place in killed_at} == {
        (name, when) for _, name in steps for when in ("before", "after")
    }
    assert moments["call"] >= moments["notice"] + 1
    if status:
        assert (bob.wait_for(server, status)["locked"], lock_of(cloud, server)) == (True, "owner")
    else:
        assert bob.show(server) is None


def test_a_notification_has_a_version_and_no_context_and_a_dead_bus_delays_nobody(override):
    override("driver", ["test"], "oslo_messaging_notifications")
    is_back, arrived = threading.Event(), []

    def notify(driver, context, message, *_):
        is_back.wait(60)
        if message["event_type"] == "fairshare.term.test":
            arrived.append((context, message["payload"]))

    with mock.patch("oslo_messaging.notify._impl_test.TestDriver.notify", notify):
        for number in range(3):
            notifications.send("term.test", "1.0", number=number)
        assert not arrived
        is_back.set()
        until(lambda: len(arrived) == 3, "all three")
    context, payload = arrived[-1]
    assert (context, payload["fairshare_object.version"]) == ({}, "1.0")
    assert payload["fairshare_object.data"] == {"number": 2}

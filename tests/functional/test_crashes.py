"""Lost messages, and conductors that go silent or die at any step, harm no server."""

import datetime
from unittest import mock

import pytest
from nova import exception

from nova_fairshare import hints
from nova_fairshare.conductor import parking
from nova_fairshare.db import requests
from nova_fairshare.nova_compat import build_requests, placement, schedule_and_build
from tests.functional.replaying import Killed, assert_built_once, deliver, dying_once, expire_lease
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger

pytestmark = pytest.mark.slow


def test_a_lost_replay_is_sent_again(cloud, alice, held_back):
    expire_lease()
    assert_built_once(cloud, alice, held_back[0])


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_conductor_that_goes_silent_after_scheduling(cloud, alice, held_back, comes_back):
    server, message = held_back
    select_hosts = schedule_and_build.Create.select_hosts

    def then_go_silent(create):
        patch.stop()
        selections = select_hosts(create)
        expire_lease()
        alice.wait_for(server, "ACTIVE")  # by the next attempt
        if not comes_back:
            raise Killed
        return selections

    patch = mock.patch.object(schedule_and_build.Create, "select_hosts", then_go_silent)
    patch.start()
    if comes_back:
        deliver(cloud, message)
    else:
        with pytest.raises(Killed):
            deliver(cloud, message)
    assert_built_once(cloud, alice, server)


@pytest.mark.parametrize(
    "step",
    [
        (requests, "advance"),
        (schedule_and_build, "load"),
        (placement, "release"),
        (schedule_and_build.Create, "select_hosts_again"),
        (schedule_and_build.Create, "build"),
    ],
    ids=lambda step: step[1],
)
def test_a_conductor_that_dies_after_any_step_of_a_replay(cloud, alice, held_back, step):
    server, message = held_back
    cloud.stop_queue()
    with dying_once(*step), pytest.raises(Killed):
        deliver(cloud, message)
    if step[1] == "build":
        alice.wait_for(server, "ACTIVE")
    expire_lease()
    cloud.start_queue()
    assert_built_once(cloud, alice, server)


@pytest.mark.parametrize(
    ("step", "is_parked"),
    [
        ((schedule_and_build.Create, "dump"), False),
        ((build_requests, "show_reason"), False),
        ((requests, "insert"), False),
        ((parking, "_store"), True),
    ],
    ids=lambda step: step[1] if isinstance(step, tuple) else "",
)
def test_a_conductor_that_dies_after_any_step_of_parking(
    cloud, admin, alice, full, step, is_parked
):
    """The request is stored whole or not at all, and a second delivery then parks it once."""
    manager = cloud.conductor.manager
    with mock.patch.object(manager, "_on_create") as received:
        server = alice.create("c4")
        until(lambda: received.called, "the create to arrive")
    with dying_once(*step), pytest.raises(Killed):
        manager._on_create(*received.call_args.args)
    assert len(ledger.rows(cloud, "requests")) == is_parked
    manager._on_create(*received.call_args.args)
    admin.delete(full["h1"])
    assert_built_once(cloud, alice, server)


@pytest.mark.parametrize(
    ("step", "parked"), [((requests, "insert"), 0), ((parking, "_store"), 3)], ids=["in", "after"]
)
def test_a_conductor_that_dies_while_parking_an_array_parks_all_of_it_or_none(
    cloud, admin, alice, full, step, parked
):
    manager = cloud.conductor.manager
    with mock.patch.object(manager, "_on_create") as received:
        servers = alice.create_many("c2", 3, {hints.TOGETHER: "false"})
        until(lambda: received.called, "the create to arrive")
    with dying_once(*step), pytest.raises(Killed):
        manager._on_create(*received.call_args.args)
    assert len(ledger.rows(cloud, "requests")) == parked
    manager._on_create(*received.call_args.args)
    admin.delete(full["h1"])
    for server in servers:
        alice.wait_for(server, "ACTIVE")


@pytest.mark.parametrize(
    "step", ["_recheck_quota", "_delete_build_request", "_create_and_bind_arq_for_instance"]
)
def test_a_conductor_that_dies_while_building_leaves_one_server_in_error(
    cloud, alice, held_back, step
):
    server, message = held_back
    tasks = type(cloud.conductor.manager.compute_task_mgr)
    with (
        mock.patch.object(tasks, step, side_effect=Killed),
        pytest.raises(Killed),
    ):
        deliver(cloud, message)
    expire_lease()
    assert "A conductor stopped" in alice.wait_for_fault(server)
    until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")
    listed = alice.call("GET", "/servers/detail")["servers"]
    assert [(each["id"], each["status"]) for each in listed] == [(server, "ERROR")]
    may_have_reached_a_host = step == "_create_and_bind_arq_for_instance"
    assert (server in Placement(cloud.placement_url).consumers()) == may_have_reached_a_host


def test_a_build_message_that_never_reaches_its_host_ends_in_error(cloud, alice, held_back):
    server, message = held_back
    with mock.patch("nova.compute.rpcapi.ComputeAPI.build_and_run_instance"):
        deliver(cloud, message)
    (row,) = ledger.rows(cloud, "requests")
    assert (row["stage"], row["sealed"]) == ("started", b"")
    expire_lease()
    assert "never began to build" in alice.wait_for_fault(server)


def test_a_replay_that_reaches_the_scheduler_late_allocates_nothing(cloud, alice, held_back):
    server, message = held_back
    select_hosts = schedule_and_build.Create.select_hosts

    def stall_first(create):
        patch.stop()
        expire_lease()
        alice.wait_for(server, "ACTIVE")  # by the next attempt
        return select_hosts(create)

    patch = mock.patch.object(schedule_and_build.Create, "select_hosts", stall_first)
    patch.start()
    deliver(cloud, message)
    assert_built_once(cloud, alice, server)


def test_a_create_that_reaches_the_scheduler_after_it_has_failed_allocates_nothing(cloud, alice):
    with mock.patch.object(
        schedule_and_build.Create, "select_hosts", autospec=True
    ) as select_hosts:
        select_hosts.side_effect = schedule_and_build.Timeout("the scheduler is stalled")
        server = alice.create("c4")
        alice.wait_for_fault(server)
    (create,) = select_hosts.call_args.args
    create.context.timestamp -= datetime.timedelta(minutes=1)
    with pytest.raises(exception.NoValidHost, match="given up"):
        create.select_hosts()
    assert not Placement(cloud.placement_url).consumers()


def test_a_server_deleted_while_a_dying_conductor_schedules_it_leaks_nothing(
    cloud, alice, held_back
):
    server, message = held_back
    select_hosts = schedule_and_build.Create.select_hosts

    def delete_then_die(create):
        alice.delete(server)
        select_hosts(create)
        raise Killed

    with (
        mock.patch.object(schedule_and_build.Create, "select_hosts", delete_then_die),
        pytest.raises(Killed),
    ):
        deliver(cloud, message)
    assert server in Placement(cloud.placement_url).consumers()
    expire_lease()
    until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")
    assert server not in Placement(cloud.placement_url).consumers()

"""A server stays counted, and keeps its allocation, wherever a process stalls on its way."""

import contextlib
import datetime
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from nova import objects
from nova.compute.manager import ComputeManager
from nova.conductor.api import ComputeTaskAPI
from nova.conductor.manager import ComputeTaskManager
from nova.db.api import models
from nova.scheduler import utils as scheduler
from nova.scheduler.client import report

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, tables
from nova_fairshare.nova_compat import rpc, schedule_and_build
from nova_fairshare.observe import metering
from tests.functional.replaying import Killed, assert_built_once, deliver, dying_once, expire_lease
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger, services

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def stalling(owner, name):
    """The first call of this function waits until the block ends, and is then seen through.

    Gives a function that waits for that call.
    """
    function = getattr(owner, name)
    reached, resumed, done = threading.Event(), threading.Event(), threading.Event()

    def call(*arguments, **options):
        if reached.is_set():
            return function(*arguments, **options)
        reached.set()
        resumed.wait()
        try:
            return function(*arguments, **options)
        finally:
            done.set()

    with mock.patch.object(owner, name, call):
        try:
            yield lambda: until(reached.is_set, f"a call of {name}")
        finally:
            resumed.set()
        until(done.is_set, f"{name} to return")


def test_a_server_deleted_before_its_claim_counts_until_nova_lets_go(cloud, alice):
    ledger.limit_everyone(cloud, 4)
    with stalling(scheduler, "claim_resources") as wait_for_stall:
        deleted = alice.create("c4")
        wait_for_stall()
        alice.delete(deleted)
        ledger.wait_for_passes(cloud)
        successor = alice.create("c4")
        alice.wait_for_reason(successor, "limit")
    assert_built_once(cloud, alice, successor)


def test_a_server_between_two_hosts_still_counts_for_a_new_leader(cloud, admin, alice):
    ledger.limit_everyone(cloud, 4)
    with (
        services.first_build_failing(before=lambda: ledger.wait_for_passes(cloud)) as tried,
        stalling(ComputeTaskAPI, "build_instances") as wait_for_stall,
    ):
        server = alice.create("c4")
        wait_for_stall()
        assert not Placement(cloud.placement_url).consumers()
        cloud.stop_queue()
        cloud.start_queue()
        alice.wait_for_reason(alice.create("c4"), "limit")
    alice.wait_for(server, "ACTIVE")
    admin.boot("c1", host=tried[0])  # Nova avoids a host whose last build failed


def test_a_replay_is_counted_while_it_replaces_an_earlier_allocation(cloud, alice, held_back):
    server, message = held_back
    cloud.stop_queue()
    with dying_once(schedule_and_build.Create, "select_hosts_again"), pytest.raises(Killed):
        deliver(cloud, message)
    resent = tables.requests.update().values(stage="sent")
    database.Database(CONF).write(lambda connection: connection.execute(resent))
    read = metering.read

    with stalling(scheduler, "claim_resources") as wait_for_stall:

        def replay_between_observing_and_deciding(*arguments):
            rpc.send(*message)
            wait_for_stall()
            return read(*arguments)

        with mock.patch.object(metering, "read", replay_between_observing_and_deciding):
            cloud.start_queue()
        ledger.wait_for_passes(cloud)
        assert [row["server"] for row in ledger.rows(cloud, "holds")] == [server]
    assert_built_once(cloud, alice, server)


def test_a_scheduler_that_claims_late_adds_nothing_to_a_running_server(
    cloud, admin, alice, full, held_back
):
    server, message = held_back
    with stalling(scheduler, "claim_resources") as wait_for_stall:
        rpc.send(*message)
        wait_for_stall()
        admin.set_service("h1", status="disabled")
        admin.delete(full["h2"])
        expire_lease()
        alice.wait_for(server, "ACTIVE")  # by a later attempt
    assert alice.host_of(server) == "h2"
    assert_built_once(cloud, alice, server)


def test_a_conductor_that_clears_up_late_takes_nothing_from_a_running_server(
    cloud, alice, held_back
):
    server, message = held_back
    session = report.report_client_singleton()._client
    send, is_stalled = session.request, threading.Event()

    def stall_on_the_way_to_placement(url, *arguments, **options):
        if url == f"/allocations/{server}" and not is_stalled.is_set():
            is_stalled.set()
            expire_lease()
            alice.wait_for(server, "ACTIVE")  # by the next attempt
        return send(url, *arguments, **options)

    with mock.patch.object(session, "request", stall_on_the_way_to_placement):
        deliver(cloud, message)
    assert is_stalled.is_set()
    assert_built_once(cloud, alice, server)


@pytest.mark.parametrize(
    "step",
    [
        (objects.HostMapping, "get_by_host"),
        (objects.Instance, "create"),
        (ComputeTaskManager, "_recheck_quota"),
        (ComputeTaskManager, "_create_tags"),
        (objects.InstanceMapping, "save"),
    ],
    ids=lambda step: step[1],
)
def test_a_conductor_that_builds_late_leaves_the_failed_server_whole(cloud, alice, held_back, step):
    server, message = held_back
    with ThreadPoolExecutor(1) as thread, stalling(*step) as wait_for_stall:
        thread.submit(deliver, cloud, message)
        wait_for_stall()
        expire_lease()
        until(lambda: not ledger.rows(cloud, "requests"), "the request to be given up")
    assert "A conductor stopped" in alice.wait_for_fault(server)
    listed = alice.call("GET", "/servers/detail")["servers"]
    assert [(each["id"], each["status"]) for each in listed] == [(server, "ERROR")]
    assert server not in Placement(cloud.placement_url).consumers()
    live = "SELECT uuid FROM instances WHERE NOT deleted"
    assert {"uuid": server} not in ledger.query(cloud, live, "cell1")


def test_a_server_that_waited_long_is_watched_until_its_host_begins(cloud, alice, held_back):
    """Nova dates the new row by its BuildRequest, so it does not look like a recent change."""
    server, message = held_back
    long_ago = datetime.datetime(2020, 1, 1)
    backdate = models.BuildRequest.__table__.update().values(
        created_at=long_ago, updated_at=long_ago
    )
    database.Database(CONF).write(lambda connection: connection.execute(backdate))
    with stalling(ComputeManager, "_do_build_and_run_instance") as wait_for_stall:
        deliver(cloud, message)
        wait_for_stall()
        ledger.wait_for_passes(cloud)
        assert [row["stage"] for row in ledger.rows(cloud, "requests")] == ["started"]
    assert_built_once(cloud, alice, server)


def test_what_a_dead_conductor_left_of_a_deleted_server_is_not_counted(cloud, alice):
    """Nova keeps listing this copy, which has no mapping, and nobody can delete it."""
    ledger.limit_everyone(cloud, 4)
    with stalling(ComputeTaskManager, "_recheck_quota") as wait_for_stall:
        server = alice.create("c4")
        wait_for_stall()
        ledger.wait_for_passes(cloud)
        alice.delete(server)
        alice.boot("c4")

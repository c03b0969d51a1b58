"""Messages that come twice, and conductors that stall or die, harm no server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from nova_fairshare import vault
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, tables
from nova_fairshare.nova_compat import creates, replays
from tests.cloud import ledger, services
from tests.cloud.client import Placement, until


class Killed(BaseException):
    """Ends a conductor's work on the spot, past every `except Exception`."""


@pytest.fixture
def held_back(cloud, admin, alice, full):
    """A parked server that has been given room, and its replay, which has not been delivered."""
    server = alice.create("c4")
    alice.wait_for_reason(server, "capacity")
    with mock.patch.object(replays, "send") as send:
        admin.delete(full["h1"])
        until(lambda: send.called, "the replay to be sent")
    return server, send.call_args.args


def expire_lease():
    update = tables.requests.update().values(lease_until=0)
    database.Database(CONF).write(lambda connection: connection.execute(update))


def deliver(cloud, message):
    cloud.conductor.manager._on_replay(*message)


def assert_built_once(cloud, alice, server):
    alice.wait_for(server, "ACTIVE")
    assert [each["server"] for each in services.CloudDriver.spawned].count(server) == 1
    allocations = Placement(cloud.placement_url).get(f"/allocations/{server}")["allocations"]
    assert [each["resources"]["VCPU"] for each in allocations.values()] == [4]
    assert [each["id"] for each in alice.call("GET", "/servers")["servers"]] == [server]
    until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")


def test_a_replay_sent_twice_in_turn(cloud, alice, held_back):
    server, message = held_back
    replays.send(*message)
    alice.wait_for(server, "ACTIVE")
    deliver(cloud, message)
    assert_built_once(cloud, alice, server)


def test_a_replay_sent_many_times_at_once(cloud, alice, held_back):
    server, message = held_back
    together = threading.Barrier(4)

    def deliver_together(_):
        together.wait()
        replays.send(*message)
        deliver(cloud, message)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(deliver_together, range(4)))
    assert_built_once(cloud, alice, server)


def test_a_replay_with_another_token_does_nothing(cloud, alice, held_back):
    server, message = held_back
    deliver(cloud, (message[0], "another"))
    assert ledger.rows(cloud, "requests")[0]["stage"] == "sent"
    deliver(cloud, message)
    assert_built_once(cloud, alice, server)


def test_a_server_deleted_while_its_replay_is_on_the_way(cloud, alice, held_back):
    server, message = held_back
    alice.delete(server)
    deliver(cloud, message)
    until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")
    assert alice.show(server) is None
    assert server not in Placement(cloud.placement_url).consumers()


def test_the_create_itself_coming_again(cloud, admin, alice, full):
    manager = cloud.conductor.manager
    with mock.patch.object(manager, "_on_create", wraps=manager._on_create) as received:
        server = alice.create("c4")
        alice.wait_for_reason(server, "capacity")
    manager._on_create(*received.call_args.args)
    admin.delete(full["h1"])
    alice.wait_for(server, "ACTIVE")
    until(lambda: not ledger.rows(cloud, "requests"), "the request to be erased")
    manager._on_create(*received.call_args.args)
    assert_built_once(cloud, alice, server)


def test_a_lost_replay_is_sent_again(cloud, alice, held_back):
    expire_lease()
    assert_built_once(cloud, alice, held_back[0])


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_conductor_that_goes_silent_after_scheduling(cloud, alice, held_back, comes_back):
    server, message = held_back
    select_hosts = creates.Create.select_hosts

    def then_go_silent(create):
        patch.stop()
        selections = select_hosts(create)
        expire_lease()
        alice.wait_for(server, "ACTIVE")  # by the next attempt
        if not comes_back:
            raise Killed
        return selections

    patch = mock.patch.object(creates.Create, "select_hosts", then_go_silent)
    patch.start()
    if comes_back:
        deliver(cloud, message)
    else:
        with pytest.raises(Killed):
            deliver(cloud, message)
    assert_built_once(cloud, alice, server)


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


def test_a_conductor_with_the_wrong_key_loses_nothing(cloud, alice, held_back, tmp_path):
    server, message = held_back
    vault.create_key(tmp_path / "other.key")
    with mock.patch.object(cloud.conductor.manager, "_vault", vault.Vault(tmp_path / "other.key")):
        deliver(cloud, message)
    assert ledger.rows(cloud, "requests")[0]["failures"] == 1
    assert_built_once(cloud, alice, server)


def test_a_quota_lowered_while_the_replay_is_on_the_way(cloud, admin, alice, held_back):
    server, message = held_back
    admin.call("PUT", "/os-quota-sets/a", {"quota_set": {"cores": 1}})
    deliver(cloud, message)
    alice.wait_for_reason(server, "quota")
    assert server not in Placement(cloud.placement_url).consumers()
    admin.call("DELETE", "/os-quota-sets/a")
    assert_built_once(cloud, alice, server)

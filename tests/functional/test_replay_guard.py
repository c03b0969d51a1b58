"""A replay that comes twice, or after things have changed, harms no server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from nova_fairshare.nova_compat import build_requests, rpc
from nova_fairshare.waiting import vault
from tests.functional.replaying import assert_built_once, deliver
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger


def test_a_replay_sent_twice_in_turn(cloud, alice, held_back):
    server, message = held_back
    rpc.send(*message)
    alice.wait_for(server, "ACTIVE")
    deliver(cloud, message)
    assert_built_once(cloud, alice, server)


def test_a_replay_sent_many_times_at_once(cloud, alice, held_back):
    server, message = held_back
    together = threading.Barrier(4)

    def deliver_together(_):
        together.wait()
        rpc.send(*message)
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


def test_a_member_deleted_while_the_replay_is_on_the_way(cloud, admin, alice, full):
    deleted, server = alice.create_many("c4", 2)
    alice.wait_for_reason(server, "capacity")
    with mock.patch.object(rpc, "send") as send:
        admin.delete(full["h1"])
        until(lambda: send.called, "the replay to be sent")
    alice.delete(deleted)
    deliver(cloud, send.call_args.args)
    assert_built_once(cloud, alice, server)
    assert not build_requests.without_cell([deleted])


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

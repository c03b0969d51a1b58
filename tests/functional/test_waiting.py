"""A server on a full cloud waits, starts, is cancelled, or ends with a reason."""

import base64
import json
from unittest import mock

import pytest

from nova_fairshare.conductor import bounds
from nova_fairshare.conf import CONF
from nova_fairshare.db import database
from nova_fairshare.model import Need, Request
from nova_fairshare.waiting import vault
from tests.testbed.client import NETWORK, Placement, until
from tests.testbed.in_process import ledger, services

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJdD7y3aLq454yWBdwLWbieU1ebz9/cu7/QEXn9OIeZJ"
USER_DATA = base64.b64encode(b"#cloud-config\nsecret: planted-user-data\n").decode()


def test_a_parked_server_starts_with_everything_it_was_created_with(cloud, admin, alice, full):
    alice.call("POST", "/os-keypairs", {"keypair": {"name": "mine", "public_key": PUBLIC_KEY}})
    group = alice.add_server_group("soft-affinity")
    server = alice.create(
        "c4",
        {"group": group},
        user_data=USER_DATA,
        key_name="mine",
        metadata={"job": "42"},
        tags=["blue", "batch"],
        networks=[{"uuid": NETWORK}],
        adminPass="planted-password",
    )
    reason = alice.wait_for_reason(server, "capacity")
    assert reason == "capacity: no room for 4 VCPU, 2048 MEMORY_MB, 1 DISK_GB in default"
    alice.call("PUT", f"/servers/{server}", {"server": {"name": "renamed"}})

    admin.delete(full["h2"])

    shown = admin.wait_for(server, "ACTIVE")
    assert shown["OS-EXT-SRV-ATTR:host"] == "h2"
    assert (shown["tenant_id"], shown["user_id"], shown["name"]) == ("a", "a-user", "renamed")
    assert shown["OS-EXT-SRV-ATTR:user_data"] == USER_DATA
    assert shown["key_name"] == "mine"
    assert shown["metadata"] == {"job": "42"}
    assert sorted(shown["tags"]) == ["batch", "blue"]
    assert shown["server_groups"] == [group]
    (port,) = alice.call("GET", f"/servers/{server}/os-interface")["interfaceAttachments"]
    assert port["net_id"] == NETWORK
    assert [each for each in services.CloudDriver.spawned if each["server"] == server] == [
        {
            "server": server,
            "token": alice.token,
            "password": "planted-password",
            "keys": [PUBLIC_KEY],
        }
    ]


def test_secrets_are_in_no_table_and_no_log(cloud, alice, full):
    server = alice.create("c1", user_data=USER_DATA, adminPass="planted-password")
    alice.wait_for_reason(server, "capacity")
    (row,) = ledger.rows(cloud, "requests")
    stored = repr(row) + repr(base64.urlsafe_b64decode(row["sealed"]))
    logged = (cloud.folder / "nova.log").read_text()
    assert server in logged
    for secret in (alice.token, "planted-password", USER_DATA):
        assert secret not in stored + logged


def test_delete_cancels_a_parked_server(cloud, admin, alice, full):
    cancelled, kept = alice.create("c8"), alice.create("c8")
    for server in (cancelled, kept):
        alice.wait_for_reason(server, "capacity")

    alice.delete(cancelled)
    admin.delete(full["h1"])

    alice.wait_for(kept, "ACTIVE")
    assert alice.show(cancelled) is None
    until(lambda: not ledger.rows(cloud, "requests"), "the queue to be empty")
    for table in ("instance_mappings", "request_specs"):
        assert not ledger.query(cloud, f"SELECT 1 FROM {table} WHERE instance_uuid = '{cancelled}'")


@pytest.mark.parametrize("position", [0, 2])
def test_a_deleted_member_of_a_multi_create_needs_no_room(cloud, admin, alice, full, position):
    servers = alice.create_many("c4", 3)
    admin.delete(full["h1"])
    admin.wait_until_gone(full["h1"])
    for server in servers:
        assert "3 x (4 VCPU" in alice.wait_for_reason(server, "capacity")

    deleted = servers.pop(position)
    alice.delete(deleted)

    for server in servers:
        assert admin.wait_for(server, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == "h1"
    assert alice.show(deleted) is None
    assert Placement(cloud.placement_url).consumers() == {*servers, full["h2"], full["h3"]}


def test_a_hopeless_request_ends_at_once_with_the_reason(alice):
    server = alice.create("c16", tags=["kept"], metadata={"job": "1"})
    assert "can never start. capacity: no host in default has 16 VCPU" in alice.wait_for_fault(
        server
    )
    shown = alice.wait_for(server, "ERROR")
    assert (shown["tags"], shown["metadata"]) == (["kept"], {"job": "1"})


def test_a_wait_ends_at_the_hint_or_the_operators_limit_whichever_is_first(alice, full, override):
    override("max_wait", "7s")
    by_hint = alice.create_many("c1", 2, {"fairshare:max_wait": "6"})
    by_operator = alice.create("c1", {"fairshare:max_wait": "1h"})
    for server in by_hint:
        assert "max_wait of 6 s. capacity: no room for 2 x" in alice.wait_for_fault(server)
    assert "max_wait of 7 s" in alice.wait_for_fault(by_operator)
    assert alice.status(by_operator) == "ERROR"


def test_a_max_wait_of_0_fails_as_in_stock_nova(cloud, alice, full):
    server = alice.create("c1", {"fairshare:max_wait": 0})
    assert alice.wait_for_fault(server).strip() == "No valid host was found."


def test_the_cap_counts_the_servers_of_one_project(alice, bob, full, override):
    override("max_waiting_per_project", 3)
    alice.wait_for_reason(alice.create_many("c1", 2)[0], "capacity")
    for server in alice.create_many("c1", 2):
        assert "at most 3 servers waiting" in alice.wait_for_fault(server)
    alice.wait_for_reason(alice.create("c1"), "capacity")
    bob.wait_for_reason(bob.create("c1"), "capacity")


def test_a_full_queue_refuses_only_projects_above_their_equal_part(alice, bob, full, override):
    override("max_waiting", 4)
    alice.wait_for_reason(alice.create_many("c1", 4)[0], "capacity")
    assert "full at 4 servers" in alice.wait_for_fault(alice.create("c1"))
    bob.wait_for_reason(bob.create_many("c1", 2)[0], "capacity")
    assert "at most 2 waiting" in bob.wait_for_fault(bob.create("c1"))

    returning = Request("r", ["r"], Need("a", "u", {"VCPU": 1}, 1, 1, preempted=True), 0, 1)
    database.Database(CONF).read(lambda connection: bounds.check(connection, returning))


def test_a_conductor_with_the_wrong_key_says_so_until_it_has_the_right_one(
    cloud, admin, alice, full, tmp_path
):
    server = alice.create("c1")
    alice.wait_for_reason(server, "capacity")
    vault.create_key(tmp_path / "other.key")
    with mock.patch.object(cloud.conductor.manager, "_vault", vault.Vault(tmp_path / "other.key")):
        admin.delete(full["h1"])
        assert "key_file" in alice.wait_for_reason(server, "key")
        ledger.limit_everyone(cloud, "0%")  # rounds now have a reason of their own for it
        assert alice.reason(server).startswith("key")
    ledger.publish(cloud)
    assert alice.wait_for(server, "ACTIVE")["metadata"] == {}


def test_a_bad_hint_fails_only_its_own_server(alice):
    bad = [
        ("fairshare:max_wait", "soon"),
        ("fairshare:max_wait", "-1"),
        ("fairshare:max_wait", ["1", "2"]),
        ("fairshare:pool", "no-such-pool"),
        ("fairshare:pool", "two\nlines"),
        ("fairshare:pol", "default"),
    ]
    servers = [(name, alice.create("c1", {name: value})) for name, value in bad]
    good = alice.create("c1", {"fairshare:pool": "default", "fairshare:max_wait": "10m"})
    for name, server in servers:
        assert name in alice.wait_for_fault(server)
    alice.wait_for(good, "ACTIVE")


@pytest.mark.parametrize("from_placement", [False, True])
def test_a_request_over_novas_quota_keeps_waiting(admin, full, override, from_placement):
    override("count_usage_from_placement", from_placement, "quota")
    project = f"quota-{from_placement}"
    user = admin.acting_as(project)
    admin.call("PUT", f"/os-quota-sets/{project}", {"quota_set": {"cores": 4, "instances": 3}})
    first, second, third = (user.create("c2") for _ in range(3))
    user.wait_for_reason(third, "capacity")

    admin.delete(full["h1"])

    user.wait_for(first, "ACTIVE")
    user.wait_for(second, "ACTIVE")
    user.wait_for_reason(third, "quota")
    admin.boot("c4")  # the room that it cannot use is not kept for it
    user.delete(first)
    user.wait_for(third, "ACTIVE")


def test_a_quota_refusal_does_not_send_a_started_request_back_to_wait(cloud, admin, full):
    user = admin.acting_as("tight")
    admin.call("PUT", "/os-quota-sets/tight", {"quota_set": {"cores": 8}})
    first, second = user.create("c8"), user.create("c8")
    for server in (first, second):
        user.wait_for_reason(server, "capacity")

    def stages():
        return {row["id"]: row["stage"] for row in ledger.rows(cloud, "requests")}

    with mock.patch("nova.compute.rpcapi.ComputeAPI.build_and_run_instance"):  # a slow host
        admin.delete(full["h1"])
        until(lambda: stages()[first] == "started", "the first request to start")
    admin.delete(full["h2"])

    user.wait_for_reason(second, "quota")
    assert stages() == {first: "started", second: "waiting"}


def test_a_request_that_nova_keeps_refusing_holds_up_nobody(cloud, admin, alice, bob, full):
    odd = alice.create("c1", {"site_fickle": "yes"})
    alice.wait_for_reason(odd, "capacity")
    whole_host = bob.create("c8")
    bob.wait_for_reason(whole_host, "capacity")

    admin.delete(full["h1"])

    bob.wait_for(whole_host, "ACTIVE")
    assert alice.status(odd) == "BUILD"
    (row,) = (row for row in ledger.rows(cloud, "requests") if row["id"] == odd)
    assert row["failures"] >= 1
    assert list(json.loads(row["paused"])) == ["default"]


def test_a_request_for_a_trait_is_not_tried_until_a_host_has_it(cloud, alice):
    server = alice.create("odd")
    assert "traits" in alice.wait_for_reason(server, "capacity")
    assert ledger.rows(cloud, "requests")[0]["failures"] == 0
    with Placement(cloud.placement_url).with_trait("h2", "HW_CPU_X86_AVX512F"):
        assert alice.host_of(alice.wait_for(server, "ACTIVE")["id"]) == "h2"


def test_a_pool_beyond_max_placement_results_is_reached(cloud, admin, alice, override):
    override("max_placement_results", 1, "scheduler")
    for host in cloud.computes:
        admin.add_aggregate(host, [host])
    ledger.publish(cloud, pools={host: {"aggregates": [host]} for host in cloud.computes})
    for host in cloud.computes:
        assert alice.host_of(alice.boot("c1", {"fairshare:pool": host})) == host


def test_lowering_max_wait_to_0_empties_the_queue(cloud, alice, full, override):
    server = alice.create("c1")
    alice.wait_for_reason(server, "capacity")
    cloud.stop_queue()
    override("max_wait", 0)
    cloud.start_queue()
    assert "max_wait of 0 s" in alice.wait_for_fault(server)


def test_gpus_on_a_child_provider_are_queued_for_like_any_class(alice):
    running = [alice.boot("gpu") for _ in range(2)]
    waiting = alice.create("gpu")
    assert "1 VGPU" in alice.wait_for_reason(waiting, "capacity")
    alice.delete(running[0])
    alice.wait_for(waiting, "ACTIVE")


def test_a_request_waits_for_its_own_zone(request, cloud, admin, alice):
    admin.add_aggregate("east", ["h2"], zone="east")
    full = request.getfixturevalue("full")
    server = alice.create("c8", availability_zone="east")
    admin.delete(full["h1"])
    admin.wait_until_gone(full["h1"])
    alice.wait_for_reason(server, "capacity")
    ledger.wait_for_passes(cloud, 3)
    assert ledger.rows(cloud, "requests")[0]["failures"] == 0

    admin.delete(full["h2"])

    assert admin.wait_for(server, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == "h2"


def test_members_of_an_anti_affinity_group_do_not_race_for_one_host(cloud, admin, alice, full):
    group = alice.add_server_group("anti-affinity")
    first, second = (alice.create("c1", {"group": group}) for _ in range(2))
    alice.wait_for_reason(second, "capacity")
    alice.wait_for_reason(first, "capacity")

    admin.delete(full["h1"])

    alice.wait_for(first, "ACTIVE")
    assert alice.status(second) == "BUILD"
    admin.delete(full["h2"])
    alice.wait_for(second, "ACTIVE")
    assert (alice.host_of(first), alice.host_of(second)) == ("h1", "h2")

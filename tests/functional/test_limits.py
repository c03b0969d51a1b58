"""Limits hold, whatever the operation, and never stand in the way of a move."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from nova_fairshare.nova_compat import request_specs
from tests.testbed.client import until
from tests.testbed.in_process import ledger


def wait_for_failed_action(user, server, action):
    def has_failed():
        actions = user.call("GET", f"/servers/{server}/os-instance-actions")["instanceActions"]
        return actions[0]["action"] == action and actions[0]["message"] == "Error"

    until(has_failed, f"the {action} to fail")


def test_a_limit_holds_in_one_aggregate_and_not_in_another(cloud, admin, alice):
    admin.add_aggregate("small", ["h1"])
    admin.add_aggregate("large", ["h2", "h3"])
    ledger.publish(
        cloud,
        groups={"lab": {"projects": ["a"]}},
        pools={
            "capped": {"aggregates": ["small"], "groups": {"lab": {"limit": {"VCPU": 4}}}},
            "open": {"aggregates": ["large"]},
        },
    )
    first = alice.boot("c4", {"fairshare:pool": "capped"})
    over = alice.create("c2", {"fairshare:pool": "capped"})
    assert alice.wait_for_reason(over, "limit") == (
        "limit: lab would pass its limit of 4 VCPU in capped"
    )
    assert {alice.host_of(alice.boot("c8")) for _ in range(2)} == {"h2", "h3"}
    hopeless = alice.create("c8", {"fairshare:pool": "capped"})
    assert "over lab's limit of 4 VCPU in capped" in alice.wait_for_fault(hopeless)

    alice.delete(first)

    assert admin.wait_for(over, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == "h1"


def test_parallel_creates_and_multi_creates_do_not_pass_a_limit(cloud, admin):
    ledger.limit_everyone(cloud, 6)
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda _: admin.acting_as("a").create("c1"), range(10)))
        list(threads.map(lambda _: admin.acting_as("b").create_many("c1", 4), range(3)))

    def settled():
        states = Counter(
            (each["tenant_id"], each["metadata"].get("fairshare:waiting", each["status"])[:6])
            for each in admin.list_all()
        )
        return {state for _, state in states} <= {"ACTIVE", "limit:"} and states

    assert until(settled, "every server to run or wait") == {
        ("a", "ACTIVE"): 6,
        ("a", "limit:"): 4,
        ("b", "ACTIVE"): 4,
        ("b", "limit:"): 8,
    }


def test_headroom_is_for_moves_only(cloud, admin, alice):
    ledger.publish(cloud, pools={"default": {"headroom": {"VCPU": 8}}})
    server = alice.boot("c8")
    alice.boot("c8")
    alice.wait_for_reason(alice.create("c1"), "capacity")
    source = alice.host_of(server)
    admin.act(server, "os-migrateLive", {"host": None, "block_migration": "auto"})
    until(lambda: alice.host_of(server) != source, "the migration")
    alice.wait_for(server, "ACTIVE")


def test_a_resize_counts_only_what_it_adds(cloud, alice):
    ledger.limit_everyone(cloud, 4)
    server = alice.boot("c2")
    alice.act(server, "resize", {"flavorRef": "c8"})
    wait_for_failed_action(alice, server, "resize")
    assert alice.wait_for(server, "ACTIVE")["flavor"]["vcpus"] == 2

    alice.act(server, "resize", {"flavorRef": "c4"})
    alice.wait_for(server, "VERIFY_RESIZE")
    alice.act(server, "confirmResize")
    assert alice.wait_for(server, "ACTIVE")["flavor"]["vcpus"] == 4
    alice.wait_for_reason(alice.create("c1"), "limit")


@pytest.mark.slow
def test_a_resize_gives_back_an_allocation_that_nova_has_moved_to_its_migration(cloud, alice):
    """Nova does so before it asks the scheduler, and a round may come in between."""
    ledger.limit_everyone(cloud, 4)
    server, operation = alice.boot("c2"), request_specs.operation

    def after_a_round(spec):
        ledger.wait_for_passes(cloud)
        return operation(spec)

    with mock.patch.object(request_specs, "operation", after_a_round):
        assert not is_resize_refused(alice, server, "c4")


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def resize(user, server, flavor, then="confirmResize"):
    user.act(server, "resize", {"flavorRef": flavor})
    user.wait_for(server, "VERIFY_RESIZE")
    user.act(server, then)
    user.wait_for(server, "ACTIVE")


def is_resize_refused(user, server, flavor):
    user.act(server, "resize", {"flavorRef": flavor})
    shown = until(
        lambda: (it := user.show(server))["status"] != "RESIZE" and it, "the resize to end"
    )
    return shown["status"] == "ACTIVE"


@pytest.mark.parametrize(
    "history", ["created", *map(slow, ("resized", "one of several", "reverted"))]
)
def test_a_resize_passes_no_limit_while_the_service_is_down(cloud, alice, history):
    """The ledger then has a server as a hold, or at an earlier size."""
    ledger.limit_everyone(cloud, {"created": 7, "resized": 7, "one of several": 3}.get(history, 5))
    if history == "resized":
        server = alice.boot("c1")
        ledger.wait_for_passes(cloud)
    cloud.stop_queue()
    if history == "created":
        assert is_resize_refused(alice, alice.boot("c4"), "c8")
    elif history == "resized":
        resize(alice, server, "c4")
        assert is_resize_refused(alice, server, "c8")
    elif history == "one of several":
        first, *_ = [alice.wait_for(each, "ACTIVE")["id"] for each in alice.create_many("c1", 3)]
        assert is_resize_refused(alice, first, "c2")
    else:
        resize(alice, alice.boot("c4"), "c1", "revertResize")
        refused = alice.create("c2")
        until(lambda: alice.reason(refused) or alice.status(refused) == "ACTIVE", "an answer")
        assert alice.status(refused) == "BUILD"


def test_a_renamed_aggregate_stays_in_its_pool(cloud, admin, alice, bob, operator):
    number = admin.add_aggregate("cluster", ["h1"])
    groups = {"lab": {"projects": ["a"]}}
    ledger.publish(
        cloud, groups=groups, pools={"private": {"aggregates": ["cluster"], "access": ["lab"]}}
    )
    cloud.stop_queue()
    admin.rename_aggregate(number, "old")
    admin.add_aggregate("cluster", ["h2"])
    until(lambda: "h2" in cloud.scheduler.manager.host_manager.host_aggregates_map, "the news")
    assert bob.host_of(bob.boot("c8")) == "h3"
    outsider = bob.create("c8")
    until(lambda: bob.reason(outsider) or bob.status(outsider) == "ACTIVE", "an answer")
    assert bob.status(outsider) == "BUILD"

    cloud.start_queue()
    bob.wait_for_reason(outsider, "capacity")
    status = operator("status", "--format", "json")
    assert {row["pool"]: row["hosts"] for row in status["pools"]} == {"private": 2, "default": 1}
    assert status["warnings"] == [
        "the aggregate 'old' has been renamed, and still counts as 'cluster' in the policy"
    ]

    pools = {"private": {"aggregates": ["cluster"], "access": ["lab"]}}
    ledger.publish(cloud, groups=groups, pools=pools | {"public": {"aggregates": ["old"]}})
    assert admin.wait_for(outsider, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == "h1"


def test_a_shelved_server_frees_its_share_and_needs_it_back(cloud, alice):
    ledger.limit_everyone(cloud, 4)
    shelved = alice.boot("c4")
    alice.act(shelved, "shelve")
    alice.wait_for(shelved, "SHELVED_OFFLOADED")
    other = alice.boot("c4")
    alice.act(shelved, "unshelve")
    alice.wait_for_reason(shelved, "limit", "SHELVED_OFFLOADED")

    alice.delete(other)
    alice.wait_for(shelved, "ACTIVE")


def test_a_server_over_its_limit_can_be_migrated_rebuilt_and_evacuated(cloud, admin, alice):
    admin.add_aggregate("other", ["h1"])
    pools = {"other": {"aggregates": ["other"]}}
    ledger.publish(cloud, pools=pools)
    server = alice.boot("c4", {"fairshare:pool": "default"})
    admin.boot("c1", {"fairshare:pool": "other"})  # so that packing would choose h1
    ledger.publish(cloud, pools=pools | {"default": {"groups": {"*": {"limit": {"VCPU": 1}}}}})

    first = alice.host_of(server)
    (second,) = {"h2", "h3"} - {first}
    admin.act(server, "migrate")
    admin.wait_for(server, "VERIFY_RESIZE")
    admin.act(server, "confirmResize")
    assert admin.wait_for(server, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == second
    alice.act(server, "rebuild", {"imageRef": "a2459075-d96c-40d5-893e-577ff92e721c"})
    assert alice.wait_for(server, "ACTIVE")["image"]["id"].startswith("a2459075")

    admin.set_service(second, forced_down=True)
    admin.act(server, "evacuate", {})
    until(lambda: alice.host_of(server) != second, "the evacuation")
    assert admin.wait_for(server, "SHUTOFF")["OS-EXT-SRV-ATTR:host"] == first
    ledger.wait_for_passes(cloud)
    counted = [row["host"] for row in ledger.rows(cloud, "claims") if row["project"] == "a"]
    assert counted == [first]
    cloud.clean_up_evacuations(second)


def test_a_forced_host_is_counted_not_refused(cloud, admin):
    ledger.limit_everyone(cloud, 2)
    admin.boot("c4", availability_zone="nova:h2")
    ledger.wait_for_passes(cloud)
    admin.wait_for_reason(admin.create("c1"), "limit")


def test_without_enforce_a_refusal_is_only_logged(cloud, alice, override):
    ledger.limit_everyone(cloud, 2)
    override("enforce", False)
    server = alice.boot("c4")
    log = (cloud.folder / "nova.log").read_text()
    assert f"[instance: {server}] Would refuse: limit: a would pass its limit of 2 VCPU" in log

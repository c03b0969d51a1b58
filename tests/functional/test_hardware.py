"""GPUs by PCI alias, pinned cores, bare metal, and devices on several child providers."""

import contextlib
import json

import pytest

from nova_fairshare.db import tables
from nova_fairshare.observe import trace
from tests.testbed.client import Placement, until
from tests.testbed.config import GPU_CLASS
from tests.testbed.in_process import ledger


def pool(operator):
    (found,) = operator("status", "--format", "json")["pools"]
    return found


def limit(cloud, **amounts):
    ledger.publish(cloud, pools={"default": {"groups": {"*": {"limit": amounts}}}})


@contextlib.contextmanager
def inventory(cloud, host, **classes):
    cloud.set_inventory(host, **classes)
    try:
        ledger.wait_for_passes(cloud)
        yield
    finally:
        cloud.set_inventory(host)


def test_an_alias_gpu_is_counted_limited_and_waited_for(cloud, alice, bob, operator):
    limit(cloud, **{GPU_CLASS: 1})
    assert GPU_CLASS in alice.wait_for_fault(alice.create_many("a100", 2)[0])
    first, second = alice.create("a100"), alice.create("a100")
    first, second = until(
        lambda: next(
            ((a, b) for a, b in ((first, second), (second, first)) if alice.reason(b)), None
        ),
        "one to wait",
    )
    assert f"limit of 1 {GPU_CLASS}" in alice.wait_for_reason(second, "limit")
    alice.wait_for(first, "ACTIVE")
    bob.boot("a100")
    third = bob.acting_as("c").create("a100")
    assert GPU_CLASS in bob.acting_as("c").wait_for_reason(third, "capacity: no room")
    found = pool(operator)
    assert (found["capacity"][GPU_CLASS], found["used"][GPU_CLASS]) == (2, 2)
    assert [row["failures"] for row in ledger.rows(cloud, "requests")] == [0, 0]

    bob.acting_as("c").delete(third)
    alice.delete(first)
    alice.wait_for(second, "ACTIVE")


@pytest.mark.slow
def test_a_guarantee_of_alias_gpus_is_kept_and_taken_back(cloud, admin, alice, bob, override):
    override("preempt_notice", 0)
    cloud.queue.db.write(lambda db: db.execute(tables.actions.delete()))
    specs = {"pci_passthrough:alias": "a100:1", "fairshare:preemptible": "true"}
    admin.add_flavor("a100-spot", 1, 512, specs)

    def guarantee(**terms):
        groups = {"lab": {"guarantee": {GPU_CLASS: 1}, **terms}}
        ledger.publish(
            cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": {"groups": groups}}
        )

    guarantee()
    spots = [bob.boot("a100-spot"), bob.create("a100-spot")]
    bob.wait_for_reason(spots[1], "guarantee")
    guarantee(lend=True)
    bob.wait_for(spots[1], "ACTIVE")
    alice.boot("a100")
    assert sorted(bob.status(each) for each in spots) == ["ACTIVE", "SHELVED_OFFLOADED"]


@pytest.mark.slow
def test_a_guarantee_of_gpus_keeps_cores_on_their_host(cloud, admin, alice, bob):
    groups = {"lab": {"guarantee": {GPU_CLASS: 2, "VCPU": 2}}}
    ledger.publish(
        cloud, groups={"lab": {"projects": ["a"]}}, pools={"default": {"groups": groups}}
    )
    admin.add_flavor("seven-cores", 7, 512)
    bob.wait_for_reason(bob.create("seven-cores", {"site_not_on": ["h1", "h2"]}), "guarantee")
    assert alice.host_of(alice.boot("a100")) == "h3"


def test_an_alias_gpu_and_a_pinned_core_are_charged_as_nova_gives_them(cloud, admin):
    price = {GPU_CLASS: 100, "VCPU": 1, "PCPU": 10}
    credits = {"groups": {"*": {"budget": {"amount": 1000}}}}
    ledger.publish(cloud, pools={"default": {"price": price}}, credits=credits)
    user = admin.acting_as("hardware")
    user.boot("a100")
    user.boot("pinned2")

    def charges():
        rows = ledger.rows(cloud, "entries")
        return sorted(
            r["amount"] for r in rows if r["name"] == "hardware" and r["type"] == "charge"
        )

    until(lambda: len(charges()) == 2, "both charges")
    assert charges() == [-101_000_000, -2_000_000]
    export = trace.Export(cloud.queue.db.read(lambda db: trace.Record.read(db, 0)), 0)
    rows = [row for row in export.rows() if row["project"] == "hardware"]
    assert sorted(row.get(GPU_CLASS, 0) for row in rows) == [0, 1]


@pytest.mark.slow
def test_a_pinned_server_counts_as_vcpu_or_pcpu_as_its_host_gives_it(cloud, admin, alice, operator):
    limit(cloud, VCPU=2)
    alice.boot("pinned2")
    second = alice.create("pinned2")
    assert "2 VCPU" in alice.wait_for_reason(second, "limit")
    with inventory(cloud, "h3", PCPU={"total": 2}):
        assert alice.host_of(alice.wait_for(second, "ACTIVE")["id"]) == "h3"
        third = alice.create("pinned2")
        assert "2 VCPU" in alice.wait_for_reason(third, "limit")
        assert [pool(operator)["used"][name] for name in ("PCPU", "VCPU")] == [2, 2]
        for server in (third, second):
            alice.delete(server)
            alice.wait_until_gone(server)
        until(lambda: second not in Placement(cloud.placement_url).consumers(), "the delete")


@pytest.mark.slow
def test_a_bare_metal_node_that_is_reserved_is_capacity_in_use(cloud, admin, alice, operator):
    admin.add_flavor("metal", 1, 512, {"resources:CUSTOM_METAL": "1"})
    free, reserved = {"total": 1, "reserved": 0}, {"total": 1, "reserved": 1}

    def figures():
        ledger.wait_for_passes(cloud)
        (host,) = (row for row in ledger.rows(cloud, "hosts") if row["name"] == "h1")
        return [
            each["CUSTOM_METAL"] for each in (pool(operator)["capacity"], json.loads(host["used"]))
        ]

    with inventory(cloud, "h1", CUSTOM_METAL=free):
        first = alice.boot("metal")
        cloud.set_inventory("h1", CUSTOM_METAL=reserved)
        second = alice.create("metal")
        alice.wait_for_reason(second, "capacity: no room")
        assert figures() == [1, 1]
        alice.delete(first)
        alice.wait_until_gone(first)
        assert figures() == [1, 1]  # while it is cleaned
        assert [row["failures"] for row in ledger.rows(cloud, "requests")] == [0]
        cloud.set_inventory("h1", CUSTOM_METAL=free)
        alice.wait_for(second, "ACTIVE")
        alice.delete(second)
        until(lambda: not Placement(cloud.placement_url).consumers(), "the delete")


@pytest.mark.slow
def test_each_part_of_a_request_must_fit_one_child_provider(cloud, admin, alice, full):
    admin.add_flavor("one-part", 1, 512, {"resources:FPGA": "2"})
    two = {"resources1:FPGA": "1", "resources2:FPGA": "1", "group_policy": "none"}
    admin.add_flavor("two-parts", 1, 512, two)
    # AggregateInstanceExtraSpecsFilter takes group_policy for a key of its own.
    admin.add_aggregate("fpga", ["h1"], metadata={"group_policy": "none"})
    placement, one = Placement(cloud.placement_url), {"FPGA": {"total": 1}}
    with placement.with_child("h1", one), placement.with_child("h1", one):
        assert "can never start" in alice.wait_for_fault(alice.create("one-part"))
        server = alice.create("two-parts")
        alice.wait_for_reason(server, "capacity: no room")
        admin.delete(full["h1"])
        alice.delete(alice.wait_for(server, "ACTIVE")["id"])


@pytest.mark.slow
def test_a_thread_policy_binds_only_hosts_that_give_pcpu(cloud, admin, alice, full):
    admin.add_flavor(
        "isolate", 2, 512, {"hw:cpu_policy": "dedicated", "hw:cpu_thread_policy": "isolate"}
    )
    with Placement(cloud.placement_url).with_trait("h2", "HW_CPU_HYPERTHREADING"):
        server = alice.create("isolate", {"nova_object.data": "a hint like any other"})
        alice.wait_for_reason(server, "capacity: no room")
        admin.delete(full["h2"])
        alice.wait_for(server, "ACTIVE")


def test_the_queue_shows_the_gpus_of_an_alias_and_the_deadline(alice, full, operator):
    alice.wait_for_reason(alice.create("a100"), "capacity")

    def listed():
        (row,) = operator("queue", "list", "--format", "json")
        return row["resources"].get(GPU_CLASS) == 1 and row

    deadline = until(listed, "the forecast")["expires_at"]
    assert GPU_CLASS in operator("queue", "list")
    assert deadline in operator("queue", "list", "--long")

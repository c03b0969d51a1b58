"""After each operation, the ledger shows what Placement has, in the right pool."""

import json

from tests.testbed.client import until
from tests.testbed.in_process import ledger, services

VOLUME = "6ca404f3-d844-4169-bb96-bc792f37de98"  # bootable, in Nova's Cinder fixture


def assert_use(cloud, name="VCPU", **per_pool):
    def matches():
        rows = ledger.rows(cloud, "usage")
        used = {row["pool"]: json.loads(row["used"]).get(name, 0) for row in rows}
        return used == per_pool and not ledger.rows(cloud, "holds")

    until(matches, f"the ledger to show {per_pool}")


def split_off_h1(cloud, admin):
    admin.add_aggregate("side", ["h1"])
    ledger.publish(cloud, pools={"side": {"aggregates": ["side"]}})


def test_a_resize_counts_both_sizes_until_it_is_reverted(cloud, alice):
    server = alice.boot("c4")
    alice.act(server, "resize", {"flavorRef": "c1"})
    alice.wait_for(server, "VERIFY_RESIZE")
    assert_use(cloud, default=5)
    alice.act(server, "revertResize")
    alice.wait_for(server, "ACTIVE")
    assert_use(cloud, default=4)


def test_a_live_migration_to_another_pool(cloud, admin, alice):
    split_off_h1(cloud, admin)
    server = alice.boot("c2", {"fairshare:pool": "default"})
    admin.act(server, "os-migrateLive", {"host": "h1", "block_migration": "auto"})
    assert_use(cloud, side=2)
    alice.wait_for(server, "ACTIVE")


def test_a_host_that_joins_another_aggregate_takes_its_servers_along(cloud, admin, alice):
    ledger.publish(cloud, pools={"side": {"aggregates": ["side"]}})
    server = alice.boot("c2")
    assert_use(cloud, default=2)
    admin.add_aggregate("side", [alice.host_of(server)])
    assert_use(cloud, side=2)


def test_a_soft_deleted_server_counts_until_it_is_really_gone(cloud, alice, override):
    override("reclaim_instance_interval", 3600, None)
    server = alice.boot("c2")
    alice.delete(server)
    alice.wait_for(server, "SOFT_DELETED")
    ledger.wait_for_passes(cloud)
    assert_use(cloud, default=2)
    alice.act(server, "restore")
    alice.wait_for(server, "ACTIVE")
    assert_use(cloud, default=2)
    alice.act(server, "forceDelete")
    assert_use(cloud)


def test_a_failed_build_is_rescheduled_within_its_pool(cloud, admin, alice):
    split_off_h1(cloud, admin)
    with services.first_build_failing() as tried:
        server = alice.boot("c2", {"fairshare:pool": "default"})
    assert sorted(tried) == ["h2", "h3"]
    assert_use(cloud, default=2)
    until(lambda: [row["host"] for row in ledger.rows(cloud, "claims")] == tried[1:], "the claim")
    alice.delete(server)
    # Nova avoids a host whose last build failed.
    admin.boot("c1", host=tried[0])


def test_a_parked_server_boots_from_its_volume_and_takes_no_disk(cloud, admin, alice, full):
    root = {"uuid": VOLUME, "source_type": "volume", "destination_type": "volume", "boot_index": 0}
    server = alice.create("c8", imageRef="", block_device_mapping_v2=[root])
    assert "DISK_GB" not in alice.wait_for_reason(server, "capacity")
    admin.delete(full["h1"])
    attached = alice.wait_for(server, "ACTIVE")["os-extended-volumes:volumes_attached"]
    assert [volume["id"] for volume in attached] == [VOLUME]
    ledger.wait_for_passes(cloud)
    (row,) = (row for row in ledger.rows(cloud, "claims") if row["consumer"] == server)
    assert json.loads(row["resources"]) == {"VCPU": 8, "MEMORY_MB": 4096}

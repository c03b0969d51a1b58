"""With a part of nova-fairshare down the cloud stays safe, and it recovers by itself."""

import json
import signal
import time
import uuid

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings


def test_with_both_queue_services_stopped(physics):
    ledger.limit_everyone(4)
    processes.stop(*processes.QUEUES, number=signal.SIGTERM)
    first = physics.boot("c4")
    over = physics.create("c1")
    physics.wait_for_reason(over, "queued")
    api.nova("biology").boot("c4")
    physics.delete(first)

    processes.start(*processes.QUEUES)

    physics.wait_for(over, "ACTIVE")


def test_with_the_fairshare_database_unreachable(physics):
    ledger.limit_everyone(4)
    first = physics.boot("c4")
    waiting = physics.create("c4")
    physics.wait_for_reason(waiting, "limit")
    with ledger.unreachable("fairshare"):
        assert "ledger is unavailable" in physics.wait_for_fault(physics.create("c1"))
        physics.delete(first)
        physics.wait_until_gone(first)
        assert physics.status(waiting) == "BUILD"
    physics.wait_for(waiting, "ACTIVE")


def test_with_a_cell_down_its_servers_still_count_and_the_other_cell_goes_on(admin, physics):
    pools = {"annex": {"aggregates": ["annex"], "groups": {"*": {"limit": {"VCPU": 4}}}}}
    ledger.publish(pools=pools)
    in_cell2 = physics.boot("c4", {"fairshare:pool": "annex"})
    blocker = admin.boot("c16", {"fairshare:pool": "default"})
    admin.boot("c16", {"fairshare:pool": "default"})
    for_cell2 = physics.create("c4", {"fairshare:pool": "annex"})
    for_cell1 = physics.create("c4", {"fairshare:pool": "default"})
    physics.wait_for_reason(for_cell2, "limit")
    physics.wait_for_reason(for_cell1, "capacity")

    with ledger.unreachable("cell2"):
        until(lambda: not all(row["up"] for row in ledger.rows("hosts")), "the cell to be missed")
        admin.delete(blocker)
        physics.wait_for(for_cell1, "ACTIVE")
        assert in_cell2 in {row["consumer"] for row in ledger.rows("claims")}
        physics.wait_for_reason(for_cell2, "limit")

    physics.delete(in_cell2)
    assert admin.wait_for(for_cell2, "ACTIVE")["OS-EXT-SRV-ATTR:host"] == settings.IN_CELL2


def test_installed_on_a_full_cloud_the_ledger_is_right_after_one_pass(full):
    processes.stop(*processes.QUEUES)
    ledger.execute("DROP DATABASE fairshare")
    ledger.execute("CREATE DATABASE fairshare")
    ledger.execute("KILL CONNECTION USER fairshare")
    processes.manage("nova-fairshare", "db", "sync")
    processes.start("queue-1")
    first_pass = until(
        lambda: ledger.execute(
            "SELECT epoch, used FROM fairshare.fairshare_control"
            " LEFT JOIN fairshare.fairshare_usage ON true WHERE epoch > 0"
        ),
        "the first pass",
    )
    assert [(row["epoch"], json.loads(row["used"])["VCPU"]) for row in first_pass] == [(1, 48)]
    assert {row["consumer"] for row in ledger.rows("claims")} == set(full)


def test_requests_that_no_host_can_serve_hold_up_nobody(admin, physics):
    numa, trait = uuid.uuid4().hex, uuid.uuid4().hex
    admin.add_flavor(numa, 16, 1024, {"hw:numa_nodes": "4"})  # no host has so many
    admin.add_flavor(trait, 16, 1024, {"trait:HW_CPU_X86_AVX512F": "required"})
    began = time.monotonic()
    stuck = physics.create(numa), physics.create(trait)
    for server in stuck:
        physics.wait_for_reason(server, "capacity")
    biology = api.nova("biology")
    others = [biology.boot("c16") for _ in settings.HOSTS]
    biology.delete(others[0])
    time.sleep(max(began + 60 - time.monotonic(), 0))

    failures = {row["id"]: row["failures"] for row in ledger.rows("requests")}
    assert failures == dict.fromkeys(stuck, 0)
    assert "NUMATopologyFilter" in physics.reason(stuck[0])

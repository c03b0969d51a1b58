"""The ledger heals, and a failure never lets a limit be passed."""

import json
import threading
from unittest import mock

import pytest
from oslo_db import exception

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, tables
from nova_fairshare.nova_compat import cells, checks
from nova_fairshare.queue import service
from tests.testbed import config
from tests.testbed.in_process import ledger

LIMITED = {"default": {"groups": {"*": {"limit": {"VCPU": 4}}}}}


def test_with_the_queue_service_down_servers_boot_within_limits(cloud, alice, bob):
    ledger.publish(cloud, pools=LIMITED)
    cloud.stop_queue()
    first = alice.boot("c4")
    over = alice.create("c1")
    alice.wait_for_reason(over, "queued")
    bob.boot("c4")
    alice.delete(first)
    cloud.start_queue()
    alice.wait_for(over, "ACTIVE")


def test_with_the_database_down_creates_fail_and_moves_go_on(cloud, admin, alice):
    server = alice.boot("c1")
    down = mock.Mock(side_effect=exception.DBConnectionError("down"))
    with mock.patch.multiple(database.Database, read=down, write=down):
        assert "ledger is unavailable" in alice.wait_for_fault(alice.create("c1"))
        admin.act(server, "migrate")
        admin.wait_for(server, "VERIFY_RESIZE")
    admin.act(server, "confirmResize")
    admin.wait_for(server, "ACTIVE")
    alice.boot("c1")


def test_a_bad_policy_edit_keeps_the_last_good_one(cloud, alice):
    ledger.publish(cloud, pools=LIMITED)
    config.write_policy(cloud.folder, '{"version": 1, "pols": {}}')
    cloud.stop_queue()
    cloud.start_queue()
    assert "limit of 4 VCPU" in alice.wait_for_fault(alice.create("c8"))
    log = (cloud.folder / "nova.log").read_text()
    assert f"Keeping the last good policy. {cloud.folder}/fairshare.json: pols: unknown key" in log


def test_one_pass_fills_an_empty_ledger(cloud, full):
    cloud.stop_queue()
    for table in (tables.allocations, tables.usage, tables.hosts, tables.holds):
        database.Database(CONF).write(lambda connection, t=table: connection.execute(t.delete()))
    restarted, stopped = service.QueueService(), threading.Event()
    restarted.run_pass()
    stopped.set()
    restarted.run(stopped)

    assert {row["host"]: row["consumer"] for row in ledger.rows(cloud, "claims")} == full
    (usage,) = ledger.rows(cloud, "usage")
    assert json.loads(usage["used"]) == {"VCPU": 24, "MEMORY_MB": 12288, "DISK_GB": 3}


def test_a_second_queue_service_stands_by(cloud):
    leader = ledger.rows(cloud, "control")[0]["leader"]
    service.QueueService().run_pass()
    assert ledger.rows(cloud, "control")[0]["leader"] == leader


def test_a_queue_service_that_stalled_writes_nothing_stale(cloud, alice):
    cloud.stop_queue()
    stalled = service.QueueService()
    observe = stalled._observer.observe

    def observe_then_stall(*known):
        seen = observe(*known)
        alice.boot("c1")
        cloud.start_queue()
        cloud.stop_queue()
        return seen

    stalled._observer.observe = observe_then_stall
    stalled.run_pass()
    assert len(ledger.rows(cloud, "claims")) == 1
    assert ledger.rows(cloud, "control")[0]["leader"] is None


def test_a_disabled_host_is_waited_for(admin, alice):
    admin.set_service("h3", status="disabled")
    server = alice.create("gpu")
    alice.wait_for_reason(server, "capacity")
    admin.set_service("h3", status="enabled")
    alice.wait_for(server, "ACTIVE")


def test_a_cell_that_is_down_makes_no_request_hopeless(cloud, admin, alice, full):
    server = alice.create("c8")
    alice.wait_for_reason(server, "capacity")
    with mock.patch.object(cells, "_read_servers", side_effect=exception.DBConnectionError("down")):
        ledger.wait_for_passes(cloud, 3)
        assert [row["up"] for row in ledger.rows(cloud, "hosts")] == [False] * 3
        assert len(ledger.rows(cloud, "claims")) == 3
    admin.delete(full["h1"])
    alice.wait_for(server, "ACTIVE")


def test_the_start_up_check_names_what_has_moved(cloud, monkeypatch):
    monkeypatch.delattr("nova.conductor.manager.ComputeTaskManager._bury_in_cell0")
    with pytest.raises(checks.UnsupportedNova, match="_bury_in_cell0"):
        checks.verify()

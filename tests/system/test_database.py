"""What MariaDB does to us: frozen lock holders, old snapshots, its own clock, three-byte text."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import sqlalchemy as sa
from oslo_config import cfg

from nova_fairshare.db import clock, database, records, requests
from nova_fairshare.model import Need, Request, Stage
from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings

CREATES = 80  # more than a conductor or a scheduler has threads


def connect():
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[str(settings.STATE / "nova.conf")])
    return database.Database(conf)


def is_locked():
    try:
        ledger.execute("SELECT id FROM fairshare.fairshare_control FOR UPDATE NOWAIT")
    except sa.exc.OperationalError:
        return True
    return False


def leader():
    return ledger.rows("control")[0]["leader"]


@contextlib.contextmanager
def leader_frozen_with_the_lock():
    """Gives the time at which it froze. The other queue service stands by."""
    processes.stop("queue-2", number=signal.SIGTERM)
    epoch = ledger.rows("control")[0]["epoch"]
    until(lambda: ledger.rows("control")[0]["epoch"] > epoch + 1, "queue-1 to lead")
    processes.start("queue-2")

    def freeze():
        until(is_locked, "the leader to take the lock", interval=0)
        processes.send("queue-1", signal.SIGSTOP)
        time.sleep(0.2)
        return is_locked() or processes.send("queue-1", signal.SIGCONT)

    try:
        until(freeze, "the leader to freeze with the lock")
        yield time.monotonic() - 0.2
    finally:
        processes.send("queue-1", signal.SIGCONT)


def test_a_process_frozen_with_the_lock_holds_up_nothing_for_long(admin, physics):
    ledger.publish(pools={"annex": {"aggregates": ["annex"]}})
    moving = physics.boot("c1", {"fairshare:pool": "default"})  # in a cell with two hosts
    ledger.limit_everyone(3)
    seconds = {}

    def create(_=None):
        return api.nova("physics", physics.token).create("c1")

    with leader_frozen_with_the_lock() as frozen_at, ThreadPoolExecutor(8) as threads:
        frozen, began = leader(), time.monotonic()
        physics.wait_for_reason(create(), "queued")
        seconds["a create is parked"] = time.monotonic() - began

        flood = threads.map(create, range(CREATES))
        began = time.monotonic()
        admin.act(moving, "migrate")
        until(lambda: ledger.migration_has_a_host(moving), "the migration to be scheduled")
        assert is_locked()
        admin.wait_for(moving, "VERIFY_RESIZE")
        seconds["a migration finishes"] = time.monotonic() - began

        until(lambda: not is_locked(), "the holder to be cut off")
        seconds["the holder is cut off"] = time.monotonic() - frozen_at
        until(lambda: leader() != frozen, "the standby to lead")
        seconds["a standby leads"] = time.monotonic() - frozen_at
        services = admin.call("GET", "/os-services?binary=nova-compute")["services"]
        assert {each["state"] for each in services} == {"up"}
        list(flood)

    print({what: round(took, 1) for what, took in seconds.items()})
    assert seconds["a create is parked"] < 10
    assert seconds["a standby leads"] < 60
    admin.act(moving, "confirmResize")
    until(lambda: len(admin.list_all("status=ACTIVE", detail=False)) == 3, "the limit to fill")
    until(lambda: len(ledger.rows("requests")) == CREATES - 1, "the others to wait")
    assert not admin.list_all("status=ERROR", detail=False)


@pytest.mark.parametrize("variable", ["idle_write_transaction_timeout", "one_that_mysql_lacks"])
def test_a_silent_transaction_is_cut_off_and_a_slow_one_is_not(variable, monkeypatch):
    monkeypatch.setattr(database, "IDLE_SECONDS", 2)
    monkeypatch.setattr(database, "IDLE_VARIABLE", variable)
    db = connect()

    def think(connection):
        time.sleep(3)
        return records.control(connection)

    def think_aloud(connection):
        with database.kept_alive(connection, 60):
            return think(connection)

    def hang(connection):
        with database.kept_alive(connection, 0.5):
            return think(connection)

    assert db.exclusively(think_aloud)
    for work in (think, hang):
        with pytest.raises(database.ERRORS):
            db.exclusively(work)
    assert db.read(records.control)
    (others,) = ledger.execute("SELECT @@innodb_lock_wait_timeout AS a, @@wait_timeout AS b")
    assert others == {"a": 50, "b": 28800}


def test_a_request_is_withdrawn_although_it_has_moved_on_since_the_snapshot():
    db, request = connect(), Request("r", ["r"], Need("a", "u", {"VCPU": 1}, 1, 1), 1, 2)

    def withdraw_late(connection):
        assert requests.get(connection, "r").stage is Stage.WAITING
        ledger.execute("UPDATE fairshare.fairshare_requests SET stage = 'sent'")
        return requests.withdraw(connection, "r")

    with processes.stopped(*processes.QUEUES):
        db.write(lambda connection: requests.insert(connection, request, b""))
        assert db.exclusively(withdraw_late).stage is Stage.SENT
        assert not ledger.rows("requests")


def test_a_lease_is_written_by_the_clock_of_the_database():
    real, db = time.time, connect()
    with processes.stopped(*processes.QUEUES):
        with mock.patch.object(time, "time", lambda: real() + 3600):
            db.exclusively(lambda it: records.set_control(it, lease_until=clock.now() + 5))
        assert ledger.rows("control")[0]["lease_until"] == pytest.approx(real() + 5, abs=2)


def test_text_that_the_tables_cannot_hold_stops_no_round(admin, physics, biology, full):
    odd = [
        physics.create("c1", {"fairshare:pool": "\N{ROCKET}"}),
        physics.create("c1", {"fairshare:pool": "物理"}),
    ]
    assert "\\U0001f680" in physics.wait_for_fault(odd[0])
    assert "物理" in physics.wait_for_fault(odd[1])
    other = biology.create("c1")
    biology.wait_for_reason(other, "capacity")
    admin.delete(full[0])
    biology.wait_for(other, "ACTIVE")

"""Reads the fairshare tables, publishes policies, and makes the database and the queue fail."""

import contextlib
import functools
import json

import sqlalchemy as sa

from tests.testbed import config
from tests.testbed.client import until
from tests.testbed.processes import processes, settings

CELLS = ("nova",) if settings.HAS_GUESTS else ("nova", "cell2")  # their databases


@functools.cache
def _engine():
    return sa.create_engine(
        settings.database_url("nova"), pool_pre_ping=True, isolation_level="AUTOCOMMIT"
    )


def execute(sql):
    with _engine().connect() as connection:
        result = connection.execute(sa.text(sql))
        return [dict(row) for row in result.mappings()] if result.returns_rows else None


def rows(table):
    return execute(f"SELECT * FROM fairshare.fairshare_{table}")


def wait_until_trusts_are_swept():
    """Without the ten minutes between two sweeps."""

    def are_swept():
        execute("DELETE FROM fairshare.fairshare_notes WHERE name = 'next_trust_sweep'")
        return not rows("trusts")

    until(are_swept, "the trusts to be deleted", timeout=120, interval=0.5)


def migration_has_a_host(server):
    query = "SELECT 1 FROM {}.migrations WHERE instance_uuid = '{}' AND dest_compute IS NOT NULL"
    return any(execute(query.format(cell, server)) for cell in CELLS)


@contextlib.contextmanager
def unreachable(database):
    """Lock the account of one of the private databases, and cut its connections."""
    account = f"{database}@'127.0.0.1'"
    execute(f"ALTER USER {account} ACCOUNT LOCK")
    try:
        execute(f"KILL CONNECTION USER {database}")
        yield
    finally:
        execute(f"ALTER USER {account} ACCOUNT UNLOCK")


@contextlib.contextmanager
def slow_inserts(table, seconds):
    """In each cell."""
    for cell in CELLS:
        execute(
            f"CREATE TRIGGER {cell}.slow BEFORE INSERT ON {cell}.{table}"
            f" FOR EACH ROW SET @slept = SLEEP({seconds})"
        )
    try:
        yield
    finally:
        for cell in CELLS:
            execute(f"DROP TRIGGER {cell}.slow")


def publish(**policy):
    """Names in it become ids, so the published text may differ from the file."""
    text = json.dumps({"version": 1, **policy})
    path, before = settings.STATE / "fairshare.json", rows("control")[0]["policy"]
    is_new = path.read_text() != text
    config.write_policy(settings.STATE, text)

    def is_published():
        published = rows("control")[0]["policy"]
        return published == text.encode() or not is_new or published != before

    until(is_published, "the policy", timeout=90)


def limit_everyone(cores):
    publish(pools={"default": {"groups": {"*": {"limit": {"VCPU": cores}}}}})


def kill_the_queue_when(probe, what, timeout=120, interval=0.005):
    """The lease is ended by hand only to save the half minute until it would run out."""
    until(probe, what, timeout, interval)
    processes.stop(*processes.QUEUES)
    execute("UPDATE fairshare.fairshare_control SET lease_until = 0")
    processes.start("queue-1")

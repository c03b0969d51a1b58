"""What the tests of moves and drains share."""

import contextlib
import threading
from unittest import mock

from nova_fairshare.db import tables
from tests.testbed.client import Placement, until
from tests.testbed.in_process import ledger, services

Driver = services.CloudDriver


def allow(cloud, **pool):
    ledger.publish(cloud, pools={"default": {"migrate": {}, "reserve_after": 0} | pool})


def boot_on(admin, user, host, flavor, hints=None, **fields):
    """Through the scheduler, with the other hosts disabled."""
    others = {"h1", "h2", "h3"} - {host}
    for each in others:
        admin.set_service(each, status="disabled")
    try:
        return user.boot(flavor, hints, **fields)
    finally:
        for each in others:
            admin.set_service(each, status="enabled")


def scatter(admin, user, small="c2", **fields):
    """No host is free. Moving the small server, which is returned, is the least that frees one."""
    server = boot_on(admin, user, "h1", small, **fields)
    for host in ("h2", "h3"):
        boot_on(admin, admin.acting_as("filler"), host, "c4")
    return server


def record(cloud):
    rows = (row for row in ledger.rows(cloud, "actions") if row["verb"] == "migrate")
    return sorted(rows, key=lambda row: row["named_at"])


def wait_for_stages(cloud, *stages):
    def reached():
        found = [row for row in record(cloud) if row["stage"] != "withdrawn"]
        return [row["stage"] for row in found] == list(stages) and found

    return until(reached, f"the moves to be {stages}")


def assert_placement_is_right(cloud, admin):
    """Each server that has a host has an allocation, and no migration has one."""
    servers = {it["id"] for it in admin.list_all() if it["OS-EXT-SRV-ATTR:host"]}
    until(lambda: Placement(cloud.placement_url).consumers() == servers, "Placement to be right")


@contextlib.contextmanager
def slow_migrations():
    """They run until the block ends or they are aborted. Gives the servers that have begun."""
    begun, aborted, over = [], set(), threading.Event()

    def migrate(driver, context, server, host, post, recover, block=False, data=None):
        migration = data.migration
        migration.status = "running"
        migration.save()
        begun.append(server.uuid)
        until(lambda: over.is_set() or server.uuid in aborted, "the end of the migration", 300)
        if server.uuid in aborted:
            recover(context, server, host, data, migration_status="cancelled")
        else:
            post(context, server, host, block, data)

    with (
        mock.patch.object(Driver, "live_migration", migrate),
        mock.patch.object(Driver, "live_migration_abort", lambda _, it: aborted.add(it.uuid)),
        mock.patch.object(Driver, "live_migration_force_complete", side_effect=AssertionError),
    ):
        try:
            yield begun
        finally:
            over.set()


def forget_all(cloud):
    def is_at_rest():
        return not any(row["live"] for row in ledger.rows(cloud, "actions"))

    ledger.publish(cloud)
    until(is_at_rest, "the actions to end")
    cloud.queue.db.exclusively(lambda db: db.execute(tables.actions.delete()))

"""The fixtures of all tests that run on the cloud of real processes."""

import json
import os
import subprocess

import pytest

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes, settings

TABLES = ("claims", "holds", "usage", "requests")


def empty_the_cloud():
    """Delete every server, after which nothing may be left anywhere."""
    admin, placement = api.nova("admin"), api.placement()

    def delete_all():
        # The waiting ones go first, or they would start.
        servers = admin.list_all("vm_state=building", detail=False) or admin.list_all(detail=False)
        for server in servers:
            admin.delete(server["id"])
        return not servers

    until(delete_all, "the servers to be deleted", timeout=300)
    # A compute node clears up after its own failed deletes once a minute.
    until(lambda: not placement.consumers(), "Placement to be empty", timeout=150)
    for table in TABLES:
        until(lambda table=table: not ledger.rows(table), f"the {table} table to be empty")
    ledger.wait_until_trusts_are_swept()
    assert api.service("identity").get("/OS-TRUST/trusts").json()["trusts"] == []


@pytest.fixture(autouse=True)
def clean_cloud():
    yield
    processes.stop("stock-conductor")
    processes.start("keystone", *processes.CONDUCTORS, *processes.QUEUES)
    try:
        empty_the_cloud()
    finally:
        # Shelves that one test made fail would stop those of the next.
        ledger.execute("DELETE FROM fairshare.fairshare_notes WHERE name IN ('shelves', 'outages')")
        ledger.publish()


@pytest.fixture
def admin():
    return api.nova("admin")


@pytest.fixture
def physics():
    return api.nova("physics")


@pytest.fixture
def biology():
    return api.nova("biology")


def _run(*command, status=0, **environment):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=180, env=os.environ | environment
    )
    assert done.returncode == status, done.stdout + done.stderr
    return (
        json.loads(done.stdout) if "json" in command and done.stdout else done.stdout + done.stderr
    )


@pytest.fixture
def openstack():
    """Runs the real client as one of the users."""
    clouds = str(settings.STATE / "clouds.yaml")
    program = processes.OTHERS / "openstack"
    return lambda user, *words, status=0: _run(
        program, *words, status=status, OS_CLIENT_CONFIG_FILE=clouds, OS_CLOUD=user
    )


@pytest.fixture
def operator():
    command = [processes.NOVA / "nova-fairshare", "--config-file", settings.STATE / "nova.conf"]
    return lambda *words, status=0: _run(*command, *words, status=status)

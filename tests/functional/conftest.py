"""One cloud for the whole run: three hosts of 8 cores.

h2 and h3 have two NUMA cells. h3 also has two VGPUs, and two GPUs that only a PCI alias gives.
"""

import json
from unittest import mock

import pytest

from nova_fairshare.cmd import main
from nova_fairshare.conf import CONF
from nova_fairshare.db import records
from nova_fairshare.ledger.deficits import Deficits
from nova_fairshare.nova_compat import rpc
from tests.functional import guests as fake_guests
from tests.testbed.client import Nova, until
from tests.testbed.in_process import ledger, services

HOST = {"VCPU": 8, "MEMORY_MB": 16384}


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    hosts = {"h1": HOST, "h2": HOST | {"NUMA": 2}, "h3": HOST | {"NUMA": 2, "VGPU": 2, "PCI": 2}}
    cloud = services.Cloud(tmp_path_factory.mktemp("cloud"), hosts)
    admin = Nova(cloud.url)
    for cores in (1, 2, 4, 8, 16):
        admin.add_flavor(f"c{cores}", cores, 512 * cores)
    admin.add_flavor("gpu", 1, 512, {"resources:VGPU": "1"})
    admin.add_flavor("odd", 1, 512, {"trait:HW_CPU_X86_AVX512F": "required"})
    admin.add_flavor("numa", 4, 512, {"hw:numa_nodes": "4"})  # no host has so many
    admin.add_flavor("a100", 1, 512, {"pci_passthrough:alias": "a100:1"})
    for cores in (2, 3):
        admin.add_flavor(f"pinned{cores}", cores, 512, {"hw:cpu_policy": "dedicated"})
    admin.add_flavor("spot", 8, 512, {"fairshare:preemptible": "true"})
    yield cloud
    cloud.stop()


@pytest.fixture
def cloud(started):
    """Every test ends by deleting its servers, after which nothing may be left anywhere."""
    yield started
    with mock.patch.object(Deficits, "after", lambda *_: Deficits(0, {})):  # they would break ties
        clear(started)


def clear(started):
    admin = Nova(started.url)
    if not started.is_queue_running:
        started.start_queue()

    def delete_all():
        servers = admin.list_all(detail=False)
        for server in servers:
            admin.delete(server["id"])
        return not servers

    until(delete_all, "the servers to be deleted")
    for aggregate in admin.call("GET", "/os-aggregates")["aggregates"]:
        path = f"/os-aggregates/{aggregate['id']}"
        for host in aggregate["hosts"]:
            admin.call("POST", f"{path}/action", {"remove_host": {"host": host}})
        admin.call("DELETE", path)
    for host in started.computes:
        admin.set_service(host, status="enabled", forced_down=False)
    started.queue.db.exclusively(lambda db: records.set_notes(db, shelves={}, outages={}))
    ledger.publish(started)
    ledger.wait_until_empty(started)
    started.sync_scheduler()


@pytest.fixture
def admin(cloud):
    return Nova(cloud.url)


@pytest.fixture
def alice(admin):
    return admin.acting_as("a")


@pytest.fixture
def bob(admin):
    return admin.acting_as("b")


@pytest.fixture
def full(admin):
    """Fills every host. Gives the server on each."""
    filler = admin.acting_as("filler")
    servers = filler.create_many("c8", 3)
    return {filler.host_of(filler.wait_for(server, "ACTIVE")["id"]): server for server in servers}


@pytest.fixture
def held_back(cloud, admin, alice, full):
    """A parked server that has been given room, and its replay, which has not been delivered."""
    server = alice.create("c4")
    alice.wait_for_reason(server, "capacity")
    with mock.patch.object(rpc, "send") as send:
        admin.delete(full["h1"])
        until(lambda: send.called, "the replay to be sent")
    return server, send.call_args.args


@pytest.fixture
def between_sweeps(cloud):
    """The queue service sees only what wakes it, as a large cloud's does most of the time. Gives
    the list of its passes."""
    run_pass, passes = cloud.queue.run_pass, []

    def without_sweep(sweep):
        passes.append(sweep)
        if not sweep:
            run_pass(sweep)

    with mock.patch.object(cloud.queue, "run_pass", without_sweep):
        until(lambda: passes, "the last sweep to end")
        yield passes


@pytest.fixture
def override(cloud):
    """Sets an option of nova.conf for one test."""
    changed = []

    def set_option(name, value, group="fairshare"):
        changed.append((name, group))
        CONF.set_override(name, value, group)

    yield set_option
    for name, group in changed:
        CONF.clear_override(name, group)


@pytest.fixture
def operator(cloud, capsys):
    """Runs `nova-fairshare` on the cloud. Gives its output, parsed if JSON was asked for."""

    def run(*arguments, status=0):
        capsys.readouterr()
        assert main.run([*arguments, "--config-file", cloud.conf_file]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "json" in arguments else out

    return run


@pytest.fixture
def guests(cloud):
    with fake_guests.acting(cloud) as acting:
        yield acting

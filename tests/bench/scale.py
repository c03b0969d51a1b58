"""A real Nova and Placement whose tables are filled with a large cloud: the plugins' part of a
whole `select_destinations`, and the cost of the idle queue service."""

from tests.testbed.in_process import services

# isort: split
import contextlib
import gc
import json
import os
import sqlite3
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path
from unittest import mock

from nova import context
from nova.scheduler import weights

from nova_fairshare.cmd.queue_service import YOUNG_OBJECTS
from nova_fairshare.conf import CONF
from nova_fairshare.db import records, requests
from nova_fairshare.filters import FairShareFilter
from nova_fairshare.model import Need, Request
from nova_fairshare.nova_compat import placement
from nova_fairshare.observe import idle
from nova_fairshare.queue.service import QueueService
from tests.bench import plugins
from tests.bench import round as rounds
from tests.testbed.in_process import ledger as ledger_of

LONG_AGO = "2020-01-01 00:00:00.000000"
CLASSES = {
    "VCPU": (0, 64, 6),
    "MEMORY_MB": (1, 262144, 4096),
    "DISK_GB": (2, 4000, 20),
}  # id, host, server


def name(kind, number):
    return str(uuid.UUID(int=kind << 64 | number, version=4))


def insert(cloud, database, table, rows):
    rows = [row | {"created_at": LONG_AGO} for row in rows]
    columns = ", ".join(f'"{key}"' for key in rows[0])
    with contextlib.closing(sqlite3.connect(cloud.folder / f"{database}.db", timeout=60)) as db, db:
        db.executemany(
            f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(rows[0]))})",
            [tuple(row.values()) for row in rows],
        )


def add_hosts(cloud, numbers):
    """Each runs ten servers."""
    hosts = [(n, f"h{n}", name(1, n)) for n in numbers]
    servers = [(n, host, 10 * n + k) for n, host, _ in hosts for k in range(10)]
    sizes = {
        "vcpus": 64,
        "memory_mb": 262144,
        "local_gb": 4000,
        "vcpus_used": 60,
        "memory_mb_used": 40960,
        "local_gb_used": 200,
    }
    sizes |= {
        "free_ram_mb": 221184,
        "free_disk_gb": 3800,
        "hypervisor_type": "fake",
        "hypervisor_version": 1,
        "cpu_info": "{}",
    }
    sizes |= {f"{kind}_allocation_ratio": 1 for kind in ("cpu", "ram", "disk")} | {
        "deleted": 0,
        "mapped": 1,
        "stats": '{"num_instances": "10"}',
        "metrics": "[]",
        "supported_instances": '[["x86_64", "fake", "hvm"]]',
    }
    service = {
        "binary": "nova-compute",
        "topic": "compute",
        "report_count": 1,
        "disabled": 0,
        "deleted": 0,
        "forced_down": 0,
        "last_seen_up": time.strftime("%F %T.000000", time.gmtime()),
        "version": 99,
    }
    server = {
        "user_id": "u",
        "vm_state": "active",
        "deleted": 0,
        "updated_at": LONG_AGO,
        "launched_at": LONG_AGO,
        "instance_type_id": 1,
    }
    inventory = {"reserved": 0, "min_unit": 1, "step_size": 1, "allocation_ratio": 1}
    insert(
        cloud, "cell1", "services", [service | {"host": h, "uuid": name(2, n)} for n, h, _ in hosts]
    )
    insert(
        cloud,
        "cell1",
        "compute_nodes",
        [sizes | {"host": h, "hypervisor_hostname": h, "uuid": u} for _, h, u in hosts],
    )
    insert(
        cloud,
        "cell1",
        "instances",
        [
            server | {"uuid": name(3, s), "host": h, "node": h, "project_id": f"p{s % 1000}"}
            for _, h, s in servers
        ],
    )
    insert(cloud, "api", "host_mappings", [{"host": h, "cell_id": 2} for _, h, _ in hosts])
    insert(
        cloud,
        "placement",
        "resource_providers",
        [
            {"id": n, "root_provider_id": n, "name": h, "uuid": u, "generation": 1}
            for n, h, u in hosts
        ],
    )
    insert(
        cloud,
        "placement",
        "inventories",
        [
            inventory
            | {"resource_provider_id": n, "resource_class_id": c, "total": size, "max_unit": size}
            for n, _, _ in hosts
            for c, size, _ in CLASSES.values()
        ],
    )
    insert(
        cloud,
        "placement",
        "consumers",
        [
            {"uuid": name(3, s), "project_id": 9, "user_id": 9, "generation": 1}
            for _, _, s in servers
        ],
    )
    insert(
        cloud,
        "placement",
        "allocations",
        [
            {
                "resource_provider_id": n,
                "consumer_id": name(3, s),
                "resource_class_id": c,
                "used": used,
            }
            for n, _, s in servers
            for c, _, used in CLASSES.values()
        ],
    )
    (trait,) = ledger_of.query(
        cloud, "SELECT id FROM traits WHERE name = 'OWNER_NOVA'", "placement"
    )
    insert(
        cloud,
        "placement",
        "resource_provider_traits",
        [{"resource_provider_id": n, "trait_id": trait["id"]} for n, _, _ in hosts],
    )
    for (
        _,
        host,
        _,
    ) in hosts:  # as the hosts would report, or the scheduler asks the database each time
        cloud.scheduler.manager.host_manager._instance_info[host] = {
            "instances": {},
            "updated": True,
        }


def whole_request(cloud, service):
    manager, admin = cloud.scheduler.manager, context.get_admin_context()
    hosts = manager.host_manager
    ours = [each for each in hosts.weighers if type(each).__module__.startswith("nova_fairshare")]
    weigh, real_filter = weights.HostWeightHandler().get_weighed_objects, FairShareFilter.filter_all
    shares, wholes = [], []
    for _ in range(11):
        spec, spent = plugins.request_spec(), []

        def timed_filter(*arguments, spent=spent):
            began = time.perf_counter()
            passed = real_filter(*arguments)
            spent += [time.perf_counter() - began, passed]
            return passed

        with mock.patch.object(
            FairShareFilter, "filter_all", lambda s, h, r: timed_filter(s, list(h), r)
        ):
            whole = rounds.seconds(
                lambda spec=spec: manager.select_destinations(
                    admin,
                    spec_obj=spec,
                    instance_uuids=[spec.instance_uuid],
                    return_objects=True,
                    return_alternates=False,
                )
            )
        filtering, passed = spent
        both, neither = plugins.median_seconds(
            *(lambda w=w, p=passed, s=spec: weigh(w, p, s) for w in (ours, [])), repeat=3
        )
        shares.append((filtering + both - neither) / whole)
        wholes.append(whole)
        placement.release([spec.instance_uuid])
        service.run_pass()
    print(
        f"All three plugins at {len(passed):,} hosts: {statistics.median(shares):.1%} of a "
        f"select_destinations of {statistics.median(wholes):.2f} s"
    )


def add_waiting(cloud, service, count):
    ids, now = [name(4, n) for n in range(count)], time.time()
    insert(
        cloud, "api", "build_requests", [{"instance_uuid": each, "project_id": "p"} for each in ids]
    )
    spec = plugins.request_spec()
    stored = json.dumps(spec.obj_to_primitive())
    insert(cloud, "api", "request_specs", [{"instance_uuid": each, "spec": stored} for each in ids])
    reason = "capacity: no room for 8 VCPU in default"

    def park(connection):
        for number, each in enumerate(ids):
            need = Need(f"p{number % 1000}", "u", {"VCPU": 8}, 8, 0)
            requests.insert(
                connection, Request(each, [each], need, now - 700, now + 86400, reason=reason), b""
            )

    service.db.exclusively(park)


def cpu_seconds(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def idle_service(service):
    """Placement and SQLite work in this process too, and are counted."""
    while not service._rest:
        service.run_pass()
    poll = statistics.median(cpu_seconds(service.run_pass) for _ in range(21))
    period = service._size * idle.SECONDS_PER_RECORD
    service._rest, service._next_round = None, 0
    began = time.perf_counter()
    full = cpu_seconds(service.run_pass)
    wall = time.perf_counter() - began
    locked = service.db.read(lambda db: records.note(db, "round", {}))["seconds"]
    print(
        "Idle with 10,000 hosts, 100,000 servers and 100,000 waiting: a poll takes "
        f"{poll * 1e3:.0f} ms; "
        f"every {period:.0f} s a pass takes {full:.1f} s of CPU ({wall:.1f} s, {locked:.1f} s of "
        "it under the lock); "
        f"{poll / CONF.fairshare.poll_interval + full / period:.1%} of a core"
    )


def main(folder):
    cloud = services.Cloud(folder, {})
    cloud.stop_queue()
    CONF.set_override("poll_interval", 1, "fairshare")
    CONF.set_override("service_down_time", 10**6)
    for table in ("projects", "users"):
        insert(cloud, "placement", table, [{"id": 9, "external_id": "bench"}])
    gc.set_threshold(YOUNG_OBJECTS)
    service = QueueService()
    add_hosts(cloud, range(1, 1001))
    service.run_pass()
    whole_request(cloud, service)
    add_hosts(cloud, range(1001, 10_001))
    add_waiting(cloud, service, 100_000)
    service.db.exclusively(service._resign)
    idle_service(QueueService())  # a new one reads the backdated servers


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
        sys.stdout.flush()
    os._exit(0)  # Nova's threads would keep the process alive

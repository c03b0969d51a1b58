"""The filter and PackingWeigher beside the stock plugins, through Nova's own handlers."""

from nova_fairshare.nova_compat import process

# isort: split
import json
import random
import statistics
import tempfile
import time
import uuid
from pathlib import Path

from nova import context, objects
from nova.scheduler import filters, host_manager, weights
from nova.scheduler.filters import aggregate_multitenancy_isolation, num_instances_filter
from nova.scheduler.weights import affinity, cpu, disk, ram

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, records, schema, tables
from nova_fairshare.filters import FairShareFilter
from nova_fairshare.ledger import totals
from nova_fairshare.model import Allocation
from nova_fairshare.weights import PackingWeigher
from tests.bench import round as rounds
from tests.testbed.in_process import plumbing


def median_seconds(*functions, before=lambda: None, repeat=31):
    """The functions take turns, so that a busy moment slows them alike."""
    times = [[] for _ in functions]
    for _ in range(repeat):
        for function, own in zip(functions, times, strict=True):
            before()
            own.append(rounds.seconds(function))
    return [statistics.median(own) for own in times]


def request_spec():
    flavor = objects.Flavor(
        id=1, vcpus=2, memory_mb=4096, root_gb=20, ephemeral_gb=0, swap=0, extra_specs={}
    )
    return objects.RequestSpec(
        context.get_admin_context(),
        instance_uuid=str(uuid.uuid4()),
        project_id="p1",
        user_id="u",
        flavor=flavor,
        num_instances=1,
        scheduler_hints={},
        instance_group=None,
        is_bfv=False,
        requested_destination=None,
        ignore_hosts=None,
        force_hosts=None,
        force_nodes=None,
        availability_zone=None,
        image=objects.ImageMeta.from_dict({}),
        pci_requests=None,
        numa_topology=None,
        requested_resources=[],
        retry=None,
    )


def host_states(count):
    """Each is in a zone and a rack."""
    rng = random.Random(1)
    limits = {"filter_tenant_id": "p1,p2", "max_instances_per_host": "99"}
    zones = [objects.Aggregate(id=n, name=f"zone{n}", metadata=limits) for n in range(2)]
    racks = [objects.Aggregate(id=2 + n, name=f"rack{n}", metadata={}) for n in range(count // 40)]
    states = []
    for number in range(count):
        state = host_manager.HostState(f"h{number}", f"h{number}", "cell")
        state.vcpus_total, state.total_usable_ram_mb, state.total_usable_disk_gb = 64, 262144, 4000
        state.cpu_allocation_ratio = state.ram_allocation_ratio = state.disk_allocation_ratio = 1.0
        state.num_instances = rng.randrange(12)
        state.vcpus_used = state.num_instances * rng.randint(2, 5)
        state.free_ram_mb = 262144 - state.vcpus_used * rng.choice([2048, 3072, 4096])
        state.free_disk_mb = 1024 * (4000 - 20 * state.num_instances)
        state.aggregates = [zones[number // 40 % 2], racks[number // 40]]
        states.append(state)
    return states


def fill_ledger(db, hosts):
    """As a round leaves it, with ten servers per host."""
    policy, snapshot = rounds.documents(hosts)
    document = json.loads(snapshot) | {"waiting": []}
    rules = engine.Policy(policy)
    claims = [
        Allocation(s["id"], s["host"], s["project"], s["user"], s["resources"])
        for s in document["servers"]
    ]

    def write(connection):
        records.replace_all(connection, Allocation, claims)
        totals.publish(connection, rules.plan(engine.encode(document)), time.time())
        records.set_control(connection, policy=policy, policy_digest=rules.digest)

    db.write(write)


def main(folder):
    plumbing.create_database(folder / "api.db")
    (folder / "nova.conf").write_text(
        f"[api_database]\nconnection = sqlite:///{folder}/api.db\nsqlite_synchronous = false\n"
    )
    process.read_configuration(["bench", "--config-file", str(folder / "nova.conf")])
    db = database.Database(CONF)
    db.write(schema.upgrade)
    weigh, sift = (
        weights.HostWeightHandler().get_weighed_objects,
        filters.HostFilterHandler().get_filtered_objects,
    )
    stock_weighers = [
        ram.RAMWeigher(),
        cpu.CPUWeigher(),
        disk.DiskWeigher(),
        affinity.ServerGroupSoftAffinityWeigher(),
    ]
    stock_filters = [
        aggregate_multitenancy_isolation.AggregateMultiTenancyIsolation(),
        num_instances_filter.AggregateNumInstancesFilter(),
    ]
    ours, packer, spec = [FairShareFilter()], [PackingWeigher()], request_spec()

    def release():
        db.write(lambda connection: connection.execute(tables.holds.delete()))
        spec._context = context.get_admin_context()

    def compare(what, hosts, handler, new, stock):
        mine, theirs = median_seconds(
            lambda: handler(new, hosts, spec), lambda: handler(stock, hosts, spec), before=release
        )
        print(
            f"{what}, {len(hosts):6,} hosts: {mine * 1e3:6.2f} ms against {theirs * 1e3:6.2f} ms, "
            f"{theirs / mine:.1f} x faster"
        )

    for count in (1000, 10_000):
        fill_ledger(db, count)
        compare("PackingWeigher", host_states(count), weigh, packer, stock_weighers)
        compare("FairShareFilter", host_states(count), sift, ours, stock_filters)
    hosts, times = host_states(1000), []
    for count in (10_000, 100):
        fill_ledger(db, count)
        times += median_seconds(lambda: sift(ours, hosts, spec), before=release, repeat=201)
    print(
        "FairShareFilter with 100,000 servers in the ledger, against 1,000: "
        f"{times[0] / times[1]:.2f} x"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

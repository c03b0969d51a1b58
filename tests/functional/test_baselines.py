"""The simulator's baselines choose as Nova's own weigher classes do."""

import random

import pytest
from nova import objects
from nova.scheduler import host_manager, weights
from nova.scheduler.weights import cpu, disk, ram

from nova_fairshare import engine

CLASSES = ("VCPU", "MEMORY_MB", "DISK_GB")


def host_state(name, capacity, used):
    state = host_manager.HostState(name, name, "cell")
    state.vcpus_total, state.total_usable_ram_mb, state.total_usable_disk_gb = capacity
    state.cpu_allocation_ratio, state.vcpus_used = 1.0, used[0]
    state.free_ram_mb, state.free_disk_mb = capacity[1] - used[1], 1024 * (capacity[2] - used[2])
    return state


@pytest.mark.parametrize(("way", "multiplier"), [("spread", 1.0), ("stack", -1.0)])
def test_a_baseline_places_each_server_where_novas_weighers_would(override, way, multiplier):
    for name in ("ram", "cpu", "disk"):
        override(f"{name}_weight_multiplier", multiplier, "filter_scheduler")
    rng = random.Random(1)
    hosts = {f"h{n}": (rng.choice([16, 32]), rng.choice([32768, 65536]), 500) for n in range(8)}
    jobs = [
        (
            n,
            rng.randint(1, 60),
            rng.choice([1, 2, 8]),
            rng.choice([1024, 4096, 16384]),
            rng.choice([10, 80]),
        )
        for n in range(300)
    ]
    trace = "\n".join(",".join(map(str, (*row, "p"))) for row in jobs)
    listed = [
        {"name": name, "capacity": dict(zip(CLASSES, size, strict=True))}
        for name, size in hosts.items()
    ]
    placements = engine.Policy(engine.EMPTY).simulate(
        engine.encode({"version": 1, "hosts": listed}),
        f"submit,lifetime,{','.join(CLASSES)},project\n{trace}".encode(),
        abs,
        hosts=way,
        placements=True,
    )["placements"]

    handler, running = weights.HostWeightHandler(), []
    weighers = [ram.RAMWeigher(), cpu.CPUWeigher(), disk.DiskWeigher()]
    for (submit, lifetime, *size), placed in zip(jobs, placements, strict=True):
        running = [each for each in running if each[0] > submit]
        states = []
        for name, capacity in hosts.items():
            used = [sum(each[2][c] for each in running if each[1] == name) for c in range(3)]
            if all(u + n <= c for u, n, c in zip(used, size, capacity, strict=True)):
                states.append(host_state(name, capacity, used))
        weighed = handler.get_weighed_objects(weighers, states, objects.RequestSpec())
        assert placed == ([weighed[0].obj.host] if weighed else None)
        running += [(submit + lifetime, placed[0], size)] if placed else []
    assert len({tuple(each) for each in placements if each}) > 4

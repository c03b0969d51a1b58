"""The simulator's speed, and packing and fairness on real workloads."""

import gzip
import os
import time
from pathlib import Path

from nova_fairshare import engine
from nova_fairshare.views import columns

TRACES = Path(os.environ["TRACES"])
POLICY = engine.Policy(engine.EMPTY)
SHAPES = [(64, 196_608), (48, 196_608), (96, 262_144), (128, 393_216)]


def run(trace, count, cores, memory=0, **settings):
    hosts = [
        {"name": f"h{n:05}", "capacity": {"VCPU": cores, "MEMORY_MB": memory}} for n in range(count)
    ]
    return POLICY.simulate(engine.encode({"version": 1, "hosts": hosts}), trace, abs, **settings)


def fewest_hosts(trace, cores, memory):
    """What the peak of demand fills."""
    events = []
    for line in trace.decode().splitlines()[1:]:
        submit, lifetime, _, vcpu, mb = line.split(",")
        events.append((int(submit), int(vcpu), int(mb)))
        if lifetime:
            events.append((int(submit) + int(lifetime), -int(vcpu), -int(mb)))
    used_cores = used_memory = peak = 0
    for _, vcpu, mb in sorted(events):
        used_cores, used_memory = used_cores + vcpu, used_memory + mb
        peak = max(peak, -(-used_cores // cores), -(-used_memory // memory))
    return peak


def packing(trace):
    began = time.perf_counter()
    requests = run(trace, 950, *SHAPES[0])["requests"]
    print(
        f"Simulating {requests:,} requests: {requests / (time.perf_counter() - began):,.0f} a "
        "second"
    )
    for shape in SHAPES:
        floor = fewest_hosts(trace, *shape)
        print(f"Hosts of {shape[0]} VCPU and {shape[1]} MB; the floor is {floor}:")
        for way in ("pack", "spread", "stack"):
            ample, tight = (
                run(trace, count, *shape, hosts=way) for count in (round(floor * 1.35), floor)
            )
            print(
                f"  {way:6} peak {ample['peak_hosts']:5} (+{ample['peak_hosts'] / floor - 1:.1%}), "
                f"mean {ample['mean_hosts']:5.0f}; on the floor {tight['failed']:5} fail"
            )


def fairness(name, trace, count, cores):
    print(f"{name} on {count} hosts of {cores} cores, waiting 30 days at most:")
    for order in ("fair", "fcfs"):
        result = run(trace, count, cores, order=order, max_wait=30 * 86400)
        print(
            f"  {order}: use {result['utilisation']['VCPU']:.1%}, owed to waiting groups "
            f"{result['share_gap']:.1%}, median wait {columns.duration(result['wait']['median'])}"
        )
        sizes = (
            f"{each['cores']}: {each['started'] / each['requests']:.0%}" for each in result["sizes"]
        )
        print(f"    started, by cores: {', '.join(sizes)}")


def read(name):
    if (TRACES / name).exists():
        return gzip.decompress((TRACES / name).read_bytes())
    print(f"{TRACES / name} is absent, so its figures are left out. Set TRACES to its folder.")
    return None


if __name__ == "__main__":
    if azure := read("azure-2017-3days.csv.gz"):
        packing(azure)
    for name, machines in (
        ("KTH-SP2.swf.gz", [(1, 48), (6, 8)]),
        ("NASA-iPSC-1993.swf.gz", [(1, 32), (4, 8)]),
    ):
        for machine in machines if (log := read(name)) else ():
            fairness(name, log, *machine)

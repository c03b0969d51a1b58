"""The simulator's speed, and packing and fairness on real and generated workloads."""

import gzip
import itertools
import math
import os
import random
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from nova_fairshare import engine
from nova_fairshare.views import columns

TRACES = Path(os.environ["TRACES"])
POLICY = engine.Policy(engine.EMPTY)
CLASSES = ("VCPU", "MEMORY_MB", "PGPU")
SPARE = 1.35  # times the floor, for the runs that find the peak

AZURE_FILES = ("azure-2017-earlier.csv.gz", "azure-2017-3days.csv.gz")
AZURE_SHAPES = [(64, 192), (96, 256), (128, 256)]  # cores and GiB

# How often each flavor of cores, GiB and GPUs is asked for.
GENERAL = {
    (1, 2, 0): 20, (2, 4, 0): 25, (2, 8, 0): 15, (4, 8, 0): 12, (4, 16, 0): 12,
    (8, 16, 0): 6, (8, 32, 0): 5, (16, 32, 0): 2, (16, 64, 0): 2, (32, 128, 0): 0.5,
}  # fmt: skip
MEMORY_HEAVY = {
    (1, 2, 0): 15, (2, 4, 0): 20, (4, 8, 0): 15, (8, 16, 0): 8, (16, 32, 0): 3,
    (2, 16, 0): 12, (4, 32, 0): 10, (4, 64, 0): 2, (8, 64, 0): 6, (16, 128, 0): 2,
}  # fmt: skip
GPU = {
    (4, 16, 1): 25, (8, 64, 1): 30, (8, 192, 1): 4, (12, 48, 1): 10, (24, 96, 1): 8,
    (16, 128, 2): 12, (32, 256, 4): 6, (64, 512, 8): 2,
}  # fmt: skip

# A workload's flavors, and the pools that it runs on. A pool's hosts take its shapes in turn.
GENERATED = {
    "General": (GENERAL, [[(64, 192)], [(64, 256)], [(96, 256)], [(128, 256)]]),
    "Memory-heavy": (MEMORY_HEAVY, [[(64, 192)], [(64, 256)], [(96, 512)], [(48, 384)]]),
    "GPU": (GPU, [[(64, 512, 8)], [(96, 768, 8)], [(128, 1024, 8)]]),
    "Memory-heavy, two kinds of host": (MEMORY_HEAVY, [[(64, 128), (64, 512)]]),
    "GPU, two kinds of host": (GPU, [[(64, 512, 8), (128, 1024, 8)]]),
}
SEEDS = range(6)


def amounts(cores, gib=0, gpus=0):
    return cores, gib * 1024, gpus


def run(trace, count, *shapes, policy=POLICY, **settings):
    capacities = [dict(zip(CLASSES, amounts(*shape), strict=True)) for shape in shapes]
    hosts = [{"name": f"h{n:05}", "capacity": capacities[n % len(shapes)]} for n in range(count)]
    return policy.simulate(engine.encode({"version": 1, "hosts": hosts}), trace, abs, **settings)


def generate(flavors, seed):
    """Six days of 4,000 batches, each of about three servers of one flavor."""
    rng = random.Random(seed)
    weights = [weight * rng.lognormvariate(0, 0.5) for weight in flavors.values()]
    rows = []
    for batch, flavor in enumerate(rng.choices(list(flavors), weights, k=4000)):
        submit = int(86400 * (rng.randrange(6) + rng.triangular(0, 1)))  # most come at noon
        usual_lifetime = 60 + rng.lognormvariate(9, 1.6)
        for _ in range(1 + int(rng.expovariate(0.4))):
            lifetime = int(usual_lifetime * rng.uniform(0.7, 1.3))
            rows.append((submit, lifetime, batch, *amounts(*flavor)))
    lines = [("submit", "lifetime", "project", *CLASSES), *sorted(rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def fewest_hosts(trace, *shapes):
    """The floor: how many hosts of the mean shape the peak of demand fills."""
    events = []
    for line in trace.decode().splitlines()[1:]:
        submit, lifetime, _, *sizes = line.split(",")
        events.append((int(submit), [int(size) for size in sizes]))
        if lifetime:
            events.append((int(submit) + int(lifetime), [-int(size) for size in sizes]))
    changes = zip(*(sizes for _, sizes in sorted(events)), strict=True)
    capacities = map(statistics.mean, zip(*(amounts(*shape) for shape in shapes), strict=True))
    return max(
        math.ceil(max(itertools.accumulate(change)) / capacity)
        for change, capacity in zip(changes, capacities, strict=False)
        if capacity
    )


class Comparison(NamedTuple):
    floor: int
    peak: int
    stacking_peak: int
    failed: int
    stacking_failed: int


def compare(trace, *shapes):
    floor = fewest_hosts(trace, *shapes)
    ways = ("pack", "stack")
    return Comparison(
        floor,
        *(run(trace, round(floor * SPARE), *shapes, hosts=way)["peak_hosts"] for way in ways),
        *(run(trace, floor, *shapes, hosts=way)["failed"] for way in ways),
    )


def summary(runs):
    """The mean of the peaks above the floor and the sum of the failures: ours, then stacking's."""
    return (
        f"{statistics.mean(each.peak / each.floor - 1 for each in runs):+.1%}",
        f"{statistics.mean(each.stacking_peak / each.floor - 1 for each in runs):+.1%}",
        f"{sum(each.failed for each in runs):,}",
        f"{sum(each.stacking_failed for each in runs):,}",
    )


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*first):
    titles = (*first, "Peak: ours", "Peak: stacking", "Failed: ours", "Failed: stacking")
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def speed(trace):
    floor = fewest_hosts(trace, AZURE_SHAPES[0])
    began = time.perf_counter()
    requests = run(trace, floor, AZURE_SHAPES[0])["requests"]
    rate = requests / (time.perf_counter() - began)
    print(f"Simulating {requests:,} requests: {rate:,.0f} a second")


def azure_packing(traces):
    print_heading("File", "Host: VCPU, GiB", "Floor")
    everything = []
    for name, trace in traces.items():
        label = name.removeprefix("azure-2017-").removesuffix(".csv.gz")
        runs = [compare(trace, shape) for shape in AZURE_SHAPES]
        for (cores, gib), each in zip(AZURE_SHAPES, runs, strict=True):
            print_row(label, f"{cores}, {gib}", *(f"{figure:,}" for figure in each))
        print_row(label, "All three", "", *summary(runs))
        everything += runs
    if len(traces) > 1:
        print_row("Both", "All three", "", *summary(everything))


def generated_packing():
    print_heading("Workload", "Runs with fewer, as many, more hosts", "Most extra hosts")
    for name, (flavors, pools) in GENERATED.items():
        traces = [generate(flavors, seed) for seed in SEEDS]
        runs = [compare(trace, *shapes) for trace in traces for shapes in pools]
        extra = [each.peak - each.stacking_peak for each in runs]
        counts = f"{sum(n < 0 for n in extra)}, {extra.count(0)}, {sum(n > 0 for n in extra)}"
        print_row(name, counts, max(0, *extra), *summary(runs))
    print()


def fairness(name, trace, count, cores):
    print(f"{name} on {count} hosts of {cores} cores, waiting 30 days at most:")
    for order in ("fair", "fcfs"):
        result = run(trace, count, (cores,), order=order, max_wait=30 * 86400)
        print(
            f"  {order}: use {result['utilisation']['VCPU']:.1%}, owed to waiting groups "
            f"{result['share_gap']:.1%}, median wait {columns.duration(result['wait']['median'])}"
        )
        sizes = (
            f"{each['cores']}: {each['started'] / each['requests']:.0%}" for each in result["sizes"]
        )
        print(f"    started, by cores: {', '.join(sizes)}")


def loaded(hosts, load, projects):
    """Ten days of single servers from projects of unequal appetite, with `load` times the room."""
    rng = random.Random(1)
    cores = sum(flavor[0] * weight for flavor, weight in GENERAL.items()) / sum(GENERAL.values())
    count = round(load * hosts * 64 / cores * 10)
    flavors = rng.choices(list(GENERAL), list(GENERAL.values()), k=count)
    owners = rng.choices(range(projects), [1 / (n + 5) for n in range(projects)], k=count)
    rows = sorted(
        (rng.randrange(10 * 86400), 1 + int(rng.expovariate(1 / 86400)), owner, *amounts(*flavor))
        for flavor, owner in zip(flavors, owners, strict=True)
    )
    lines = [("submit", "lifetime", "project", *CLASSES), *rows]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def overload():
    def cost(hosts, load, projects):
        trace, began = loaded(hosts, load, projects), time.thread_time()
        run(trace, hosts, (64, 256), max_wait=7 * 86400)
        return time.thread_time() - began

    small = cost(100, 1.3, 50)
    for projects in (50, 500):
        large, spare = cost(1000, 1.3, projects), cost(1860, 0.7, projects)
        print(
            f"30% more work than room on 1,000 hosts with {projects} projects: {large:.1f} s, "
            f"{large / small:.0f} x that on 100 hosts with 50, "
            f"and {large / spare:.1f} x that with room to spare",
            flush=True,
        )


def waiting(name, trace, count):
    print(f"{name} on {count} hosts of one core, waiting 30 days at most:")
    lab = {"group": "class", "count": count // 4, "resources": {"VCPU": 1}}
    lab |= {"from": "2027-03-09T09:00", "for": "3h", "repeat": "weekly"}
    booked = {
        "version": 1,
        "groups": {"class": {}},
        "pools": {"default": {"bookings": {"lab": lab}}},
    }
    for label, settings in {
        "EASY backfill": {"order": "easy", "time_limits": True},
        "time limits": {"time_limits": True},
        "a quarter booked weekly": {
            "time_limits": True,
            "policy": engine.Policy(engine.encode(booked)),
        },
        "no time limits": {},
        "time limits, waiting a day at most": {"time_limits": True, "max_wait": 86400},
    }.items():
        result = run(trace, count, (1,), **{"max_wait": 30 * 86400} | settings)
        windows = "".join(
            f", {each['kept']} of {each['windows']} windows kept"
            for each in result["bookings"].values()
        )
        print(
            f"  {label}: {result['failed']} never start, slowdown {result['slowdown']:.1f}, "
            f"mean wait {result['wait']['mean'] / 3600:.2f} h, "
            f"longest {result['wait']['longest'] / 3600:.0f} h{windows}",
            flush=True,
        )


def shares():
    """Each group asks for 60% of the pool for 60 days. A shape has cores, hours and a count."""
    mixes = {
        "1, 4, 12 and 24 cores, for 4 hours": [(1, 4, 1), (4, 4, 1), (12, 4, 1), (24, 4, 1)],
        "2, 6, 16 and 24 cores, for a day": [(2, 24, 1), (6, 24, 1), (16, 24, 1), (24, 24, 1)],
        "3 cores for a week, 24 for an hour": [(3, 168, 1), (24, 1, 1)],
        "2 cores, 8 cores, three whole hosts": [(2, 6, 1), (8, 12, 1), (24, 12, 3)],
    }
    for label, shapes in mixes.items():
        rng, rows = random.Random(7), []
        for group, (cores, hours, count) in enumerate(shapes):
            now, seconds = 0, hours * 3600
            while (
                now := now + rng.expovariate(0.6 * 288 / (cores * count * seconds))
            ) < 60 * 86400:
                lifetime = int(seconds * rng.uniform(0.5, 1.5))
                rows.append((int(now), lifetime, int(1.5 * seconds), group, count, cores))
        lines = [("submit", "lifetime", "time_limit", "project", "count", "VCPU"), *sorted(rows)]
        trace = "".join(",".join(map(str, line)) + "\n" for line in lines).encode()
        results = (
            run(trace, 12, (24,), max_wait=86400, **settings)
            for settings in ({"time_limits": True}, {}, {"order": "fcfs"})
        )
        figures = (f"{it['share_error']:.1%}, {it['utilisation']['VCPU']:.1%}" for it in results)
        print_row(label, *figures)


def read(name):
    if (TRACES / name).exists():
        return gzip.decompress((TRACES / name).read_bytes())
    print(f"{TRACES / name} is absent, so its figures are left out. Set TRACES to its folder.")
    return None


if __name__ == "__main__":
    if azure := {name: trace for name in AZURE_FILES if (trace := read(name))}:
        speed(next(iter(azure.values())))
        azure_packing(azure)
    generated_packing()
    overload()
    shares()
    for name, counts in (("KTH-SP2.swf.gz", (100, 110, 128)), ("NASA-iPSC-1993.swf.gz", (128, 64))):
        for count in counts if (log := read(name)) else ():
            waiting(name, log, count)
    for name, machines in (
        ("KTH-SP2.swf.gz", [(1, 48), (6, 8)]),
        ("NASA-iPSC-1993.swf.gz", [(1, 32), (4, 8)]),
    ):
        for machine in machines if (log := read(name)) else ():
            fairness(name, log, *machine)

"""The choice of host: by the weigher, by a round, and over a workload against Nova's stacking."""

import json
import random
from pathlib import Path

import pytest

from nova_fairshare import engine

AZURE = Path(__file__).parents[1] / "data" / "azure-2017-first-500.csv"
POLICY = engine.Policy(engine.EMPTY)


def favourite(request, *hosts):
    """The place of the host that the weigher ranks first. A host is its capacity, then its use."""
    rows = tuple((*capacity, *used, int(any(used)), 0) for capacity, used in hosts)
    weights = engine.packing_weights(request, rows, 0, 0)
    assert weights.count(max(weights)) == 1
    return weights.index(max(weights))


def simulate(trace, capacities, **settings):
    hosts = [{"name": f"h{n:03}", "capacity": each} for n, each in enumerate(capacities)]
    return POLICY.simulate(engine.encode({"version": 1, "hosts": hosts}), trace, abs, **settings)


@pytest.mark.parametrize(("few", "many", "cores"), [(16, 32, 12), (32, 96, 28), (24, 48, 20)])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_gpu_server_with_many_cores_leaves_cores_for_the_other_gpus(
    plan, few, many, cores, names
):
    hosts = [
        {"name": name, "capacity": {"VCPU": count, "PGPU": 8}}
        for name, count in zip(names, (few, many), strict=True)
    ]
    waiting = [
        {"id": f"r{n}", "project": "p", "waited": 99 - n, "resources": {"VCPU": size, "PGPU": 1}}
        for n, size in enumerate([cores] + [1] * 15)
    ]
    result = json.loads(
        plan({"version": 1}, {"version": 1, "hosts": hosts, "waiting": waiting}).out
    )
    assert (result["start"][0]["id"], result["start"][0]["hosts"]) == ("r0", [names[1]])
    assert len(result["start"]) == 16


def test_each_server_opens_the_kind_of_host_that_it_strands_least_on():
    hosts = [((64, 128), (0, 0)), ((64, 512), (0, 0))]
    assert (favourite((8, 16), *hosts), favourite((8, 64), *hosts)) == (0, 1)


def test_an_empty_host_is_opened_before_a_lopsided_one_only_when_the_pool_is_nearly_full():
    lopsided, empty = ((64, 256), (16, 208)), ((64, 256), (0, 0))
    full = [((64, 256), (64, 256))] * 30
    rows = [(*capacity, *used, int(any(used)), 0) for capacity, used in (lopsided, empty, *full)]
    roomy, crowded = (engine.packing_weights((2, 16), tuple(r), 0, 0) for r in (rows[:2], rows))
    assert roomy[0] > roomy[1]
    assert crowded[0] < crowded[1]


def test_plentiful_disk_does_not_outweigh_cores():
    assert favourite((2, 20), ((64, 9000), (40, 900)), ((64, 9000), (48, 100))) == 1


def test_a_host_with_a_free_device_comes_after_an_empty_one():
    plain = ((64, 256, 0), (0, 0, 0))
    assert favourite((2, 8, 0), ((64, 256, 4), (62, 248, 3)), plain) == 1
    assert favourite((2, 8, 0), ((64, 256, 4), (62, 248, 4)), plain) == 0


@pytest.mark.parametrize(
    "hosts",
    [
        [((0, 0), (0, 0)), ((8, 8), (0, 0))],
        [((8, 8), (99, 99)), ((8, 0), (1, 1))],
        [((10**15, 1), (10**14, 0)), ((10**15, 10**15), (0, 10**15 - 1))],
    ],
    ids=["no capacity", "overfull", "extreme sizes"],
)
def test_an_odd_host_still_comes_before_one_with_a_free_device(hosts):
    rows = [(*capacity, 0, *used, 0, int(any(used)), 0) for capacity, used in hosts]
    *odd, device = engine.packing_weights((1, 1, 0), (*rows, (8, 8, 1, 7, 7, 0, 1, 0)), 0, 0)
    assert min(odd) > device


@pytest.mark.parametrize(("cores", "gib"), [(64, 192), (96, 256), (128, 256), (32, 128)])
@pytest.mark.parametrize("count", [30, 60])
def test_a_small_pool_needs_no_more_hosts_than_with_stacking(cores, gib, count):
    capacities = [{"VCPU": cores, "MEMORY_MB": gib * 1024}] * count
    ours, stacking = (
        simulate(AZURE.read_bytes(), capacities, hosts=way)["peak_hosts"]
        for way in ("pack", "stack")
    )
    assert ours <= stacking


def test_two_kinds_of_host_take_a_mixed_workload_that_stacking_cannot():
    """Half of the servers have each kind's shape. Together they fill 90% of the pool."""
    flavors = [(4, 8192), (4, 32768)] * 144
    random.Random(0).shuffle(flavors)
    rows = [f"{n},,p,{cores},{mb}\n" for n, (cores, mb) in enumerate(flavors)]
    trace = "".join(["submit,lifetime,project,VCPU,MEMORY_MB\n", *rows]).encode()
    capacities = [{"VCPU": 64, "MEMORY_MB": gib * 1024} for gib in (128, 512)] * 10
    assert simulate(trace, capacities, hosts="pack")["failed"] == 0
    assert simulate(trace, capacities, hosts="stack")["failed"] > 0

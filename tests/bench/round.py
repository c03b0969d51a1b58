"""Times a round at two sizes, rounds of unusual shapes, the live round and the estimates."""

import ctypes
import ctypes.util
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nova_fairshare import _core, engine
from nova_fairshare.ledger import packed
from tests.bench.timing import seconds

NOW = 1_800_000_000
HOST = {"VCPU": 64, "MEMORY_MB": 262_144, "DISK_GB": 4000}

PEAK_MEMORY = """
import pathlib, re, sys
from nova_fairshare import engine
policy, snapshot = (pathlib.Path(path).read_bytes() for path in sys.argv[1:])
engine.Policy(policy).plan(snapshot)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def server_or_request(rng, name, projects):
    cores = rng.choice([1, 2, 2, 4, 4, 8, 8, 16])
    memory = cores * rng.choice([2048, 4096, 4096, 8192])
    project = rng.randrange(projects)
    return {
        "id": name,
        "project": f"p{project}",
        "user": f"u{project}-{rng.randrange(5)}",
        "resources": {"VCPU": cores, "MEMORY_MB": memory, "DISK_GB": 20},
    }


def documents(hosts):
    """Ten servers and ten requests per host. A tenth of the groups have guarantees."""
    rng, projects = random.Random(1), hosts // 10
    groups = {f"faculty{number}": {} for number in range(10)}
    for number in range(projects):
        groups[f"lab{number}"] = {"parent": f"faculty{number % 10}", "projects": [f"p{number}"]}
    terms = {
        f"lab{n}": {"guarantee": {"VCPU": 640}, "lend": n % 20 == 0} for n in range(0, projects, 10)
    }
    servers = []
    for host in range(hosts):
        while True:
            tenants = [
                server_or_request(rng, f"s{host}-{n}", projects) | {"host": f"h{host}"}
                for n in range(10)
            ]
            if all(sum(each["resources"][name] for each in tenants) <= HOST[name] for name in HOST):
                break
        servers += tenants
    snapshot = {
        "version": 1,
        "hosts": [{"name": f"h{number}", "capacity": HOST} for number in range(hosts)],
        "servers": servers,
        "waiting": [
            server_or_request(rng, f"r{n}", projects) | {"waited": rng.randrange(9999)}
            for n in range(10 * hosts)
        ],
    }
    policy = {"version": 1, "groups": groups, "pools": {"default": {"groups": terms}}}
    return engine.encode(policy), engine.encode(snapshot)


def with_release(function):
    """glibc would otherwise leave part of one call's freeing to be paid by the next."""
    return seconds(lambda: (function(), ctypes.CDLL(None).malloc_trim(0)))


def parse_with_jansson(text):
    """To build the document and to release it, as every reader must."""
    jansson = ctypes.CDLL(ctypes.util.find_library("jansson"))
    jansson.json_loadb.restype = ctypes.c_void_p
    reject_duplicates = ctypes.c_size_t(1)
    document = jansson.json_loadb(text, ctypes.c_size_t(len(text)), reject_duplicates, None)
    jansson.json_delete(ctypes.c_void_p(document))


def peak_megabytes(*texts):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text)
        return (
            int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *paths])) * 1024 / 1e6
        )


def report(hosts):
    policy, snapshot = documents(hosts)
    handle = _core.read_policy(policy)
    runs = [
        (
            with_release(lambda: _core.plan(handle, snapshot)),
            with_release(lambda: parse_with_jansson(snapshot)),
        )
        for _ in range(5)
    ]
    whole, parsing = map(min, zip(*runs, strict=True))
    starts = len(engine.Policy(policy).plan(snapshot)["start"])
    print(
        f"{hosts:6,} hosts, {starts:6,} starts: {whole:.3f} s from text to text, of which "
        "jansson's parse "
        f"{parsing:.3f} s and the round {whole - parsing:.3f} s "
        f"({(whole - parsing) / parsing:.2f} x the parse); "
        f"{peak_megabytes(policy, snapshot):.0f} MB at the peak"
    )
    return whole - parsing


def processor_seconds(policy, snapshot, runs=2):
    """The least of some runs, from text to text."""
    handle, times = _core.read_policy(engine.encode(policy)), []
    for _ in range(runs):
        began = time.thread_time()
        _core.plan(handle, snapshot)
        times.append(time.thread_time() - began)
    return min(times)


def many_pools(policy, snapshot):
    terms = policy["pools"]["default"]
    policy["pools"] = {f"pool{n}": {"aggregates": [f"a{n}"]} for n in range(100)}
    policy["pools"]["pool0"] |= terms
    for number, host in enumerate(snapshot["hosts"]):
        host["aggregates"] = [f"a{number % 100}"]


def fill_hosts(snapshot, free_cores=0):
    """The last server of each host grows."""
    servers = snapshot["servers"]
    for first in range(0, len(servers), 10):
        used = sum(each["resources"]["VCPU"] for each in servers[first : first + 10])
        servers[first + 9]["resources"]["VCPU"] += max(HOST["VCPU"] - used - free_cores, 0)


def large_preemption(policy, snapshot):
    fill_hosts(snapshot)
    for server in snapshot["servers"]:
        server["preemptible"] = True
    for request in snapshot["waiting"]:
        request["may_preempt"] = False
    policy["groups"]["owner"] = {}
    policy["pools"]["default"]["groups"]["owner"] = {"guarantee": {"VCPU": 6400}, "lend": True}
    resources = {"VCPU": 4, "MEMORY_MB": 4096}
    snapshot["waiting"].append(
        {"id": "x", "project": "owner", "count": 800, "resources": resources}
    )


def spread_multi_creates(policy, snapshot):
    snapshot["server_groups"] = {f"g{n}": {"policy": "soft-anti-affinity"} for n in range(100)}
    for number, request in enumerate(snapshot["waiting"][:100]):
        resources = {"VCPU": 1, "MEMORY_MB": 512}
        request |= {
            "server_group": f"g{number}",
            "count": 800,
            "resources": resources,
            "promoted": True,
        }


def many_sizes(policy, snapshot):
    fill_hosts(snapshot, free_cores=1)
    for number, request in enumerate(snapshot["waiting"]):
        request["resources"] = {
            "VCPU": 1 + number % 10,
            "MEMORY_MB": 1024 + 64 * (number // 10 % 1000),
        }


def whole_hosts_by_moves(policy, snapshot):
    """No host is empty, and there is room for the servers of a hundred."""
    policy["pools"]["default"]["migrate"] = {"at_once": 100}
    for request in snapshot["waiting"][:100]:
        request |= {"resources": HOST, "promoted": True}


SHAPES = {
    "100 pools that are open to all": many_pools,
    "a multi-create of 800 among preemptible servers": large_preemption,
    "100 soft-anti-affinity multi-creates of 800": spread_multi_creates,
    "10,000 sizes on nearly full hosts": many_sizes,
}


def report_shapes(hosts=10_000):
    texts = documents(hosts)
    plain = processor_seconds(json.loads(texts[0]), texts[1])
    print(f"Against the plain round at {hosts:,} hosts, which takes {plain:.2f} s:")
    for name, change in SHAPES.items():
        policy, snapshot = map(json.loads, texts)
        change(policy, snapshot)
        took = processor_seconds(policy, engine.encode(snapshot))
        print(f"  {name}: {took / plain:.1f} x", flush=True)


def report_moves(hosts=10_000):
    """The queue service's round makes no estimates. A plan does, since moves give them."""
    policy, snapshot = map(json.loads, documents(hosts))
    texts = [engine.encode(snapshot | {"forecast": it}) for it in (False, True)]
    plain = [processor_seconds(policy, text) for text in texts]
    whole_hosts_by_moves(policy, snapshot)
    texts = [engine.encode(snapshot | {"forecast": it}) for it in (False, True)]
    bare, full = (processor_seconds(policy, t) / p for t, p in zip(texts, plain, strict=True))
    served = {move["for"] for move in engine.Policy(engine.encode(policy)).plan(texts[0])["move"]}
    print(
        f"  100 requests for whole hosts, of which {len(served)} get moves in this round: "
        f"{bare:.1f} x, or {full:.1f} x with estimates"
    )


def with_time_limits(hosts):
    """The hosts are full, every server has an end, and every request a term of up to a week."""
    policy, snapshot = map(json.loads, documents(hosts))
    rng = random.Random(2)
    fill_hosts(snapshot)
    for server in snapshot["servers"]:
        server["ends_in"] = rng.randrange(1, 7 * 86400)
    for request in snapshot["waiting"]:
        request["time_limit"] = rng.choice([1, 4, 24, 168]) * 3600
        request["waited"] *= 10
    return policy, snapshot | {"now": NOW}


def pack(snapshot):
    """As the queue service gives it."""
    templates, requests = {}, []
    for each in snapshot["waiting"]:
        shape = {key: each[key] for key in ("resources", "time_limit")}
        template = templates.setdefault(
            str(shape), shape | {"id": str(len(templates)), "project": "p"}
        )
        submitted = NOW - each["waited"]
        requests.append(
            packed.request(each["id"], each["project"], each["user"], template["id"], submitted)
        )
    servers = []
    for each in map(dict, snapshot["servers"]):
        each["ends_at"] = NOW + each.pop("ends_in")
        servers.append(packed.server(each))
    document = {"version": 1, "forecast": False, "templates": list(templates.values())}
    document |= {key: snapshot.get(key, []) for key in ("reservations", "bookings", "booked")}
    hosts = sorted(map(packed.host, snapshot["hosts"]))
    return packed.snapshot(document, NOW, hosts, sorted(requests), sorted(servers))


def time_with_limits(hosts):
    """The seconds of the live round and of a plan with estimates, and that plan's waits."""
    policy, snapshot = with_time_limits(hosts)
    rules = engine.Policy(engine.encode(policy))
    snapshot["reservations"] = rules.plan(pack(snapshot))["reservations"]
    live = processor_seconds(policy, pack(snapshot), runs=5)
    text, began = engine.encode(snapshot), time.thread_time()
    waits = rules.plan(text)["wait"]
    return live, time.thread_time() - began, waits


def report_time_limits(hosts):
    live, took, waits = time_with_limits(hosts)
    dated = sum(each["expected_in"] is not None for each in waits)
    print(
        f"{hosts:6,} full hosts with time limits: the live round {1000 * live:.0f} ms; "
        f"a plan with estimates for {dated:,} of {len(waits):,} requests {took:.2f} s",
        flush=True,
    )


def with_weekly_bookings(count):
    """Courses of two to four servers, for one to three hours of a working day."""
    policy, snapshot = with_time_limits(100)
    rng = random.Random(3)
    snapshot["bookings"] = [
        {
            "id": f"b{number}",
            "pool": "default",
            "group": f"lab{number % 10}",
            "count": rng.randint(2, 4),
            "resources": {"VCPU": 4, "MEMORY_MB": 8192},
            "from": NOW + 86400 * rng.randint(1, 5) + 3600 * rng.randrange(10),
            "for": 3600 * rng.randint(1, 3),
            "repeat": "weekly",
        }
        for number in range(count)
    ]
    return policy, snapshot


def report_bookings():
    times = {}
    for count in (100, 1000):
        policy, snapshot = with_weekly_bookings(count)
        first = processor_seconds(policy, pack(snapshot), runs=5)
        plan = engine.Policy(engine.encode(policy)).plan(pack(snapshot))
        snapshot |= {"booked": plan["bookings"], "reservations": plan["reservations"]}
        times[count] = processor_seconds(policy, pack(snapshot), runs=5)
        at_risk = sum(each["at_risk"] for each in plan["bookings"])
        print(
            f"{count:6,} weekly bookings on 100 full hosts, {at_risk} at risk: the live round "
            f"{1000 * times[count]:.0f} ms, or {1000 * first:.0f} ms if none has hosts yet"
        )
    print(f"The round with more bookings takes {times[1000] / times[100]:.1f} x the other.")


if __name__ == "__main__":
    print("A round with 10 servers and 10 waiting requests per host, and a group per 10 hosts:")
    small, large = report(1000), report(10_000)
    print(f"The larger round takes {large / small:.1f} x the smaller.")
    report_shapes()
    report_moves()
    for count in (1000, 10_000):
        report_time_limits(count)
    report_bookings()

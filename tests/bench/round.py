"""Times a round at two sizes, beside jansson's parse of the same snapshot."""

import ctypes
import ctypes.util
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nova_fairshare import _core, engine

HOST = {"VCPU": 64, "MEMORY_MB": 262_144, "DISK_GB": 4000}

PEAK_MEMORY = """
import pathlib, re, sys
from nova_fairshare import engine
policy, snapshot = (pathlib.Path(path).read_bytes() for path in sys.argv[1:])
engine.Policy(policy).plan(snapshot)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def claim(rng, name, projects):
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
                claim(rng, f"s{host}-{n}", projects) | {"host": f"h{host}"} for n in range(10)
            ]
            if all(sum(each["resources"][name] for each in tenants) <= HOST[name] for name in HOST):
                break
        servers += tenants
    snapshot = {
        "version": 1,
        "hosts": [{"name": f"h{number}", "capacity": HOST} for number in range(hosts)],
        "servers": servers,
        "waiting": [
            claim(rng, f"r{n}", projects) | {"waited": rng.randrange(9999)}
            for n in range(10 * hosts)
        ],
    }
    policy = {"version": 1, "groups": groups, "pools": {"default": {"groups": terms}}}
    return engine.encode(policy), engine.encode(snapshot)


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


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


if __name__ == "__main__":
    print("A round with 10 servers and 10 waiting requests per host, and a group per 10 hosts:")
    small, large = report(1000), report(10_000)
    print(f"The larger round takes {large / small:.1f} x the smaller.")

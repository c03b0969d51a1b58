"""Times a round over 1,000 hosts and 10,000 waiting requests, beside parsing the same snapshot."""

import json
import random
import timeit

from nova_fairshare import engine

HOSTS, WAITING, PROJECTS = 1000, 10_000, 200
HOST = {"VCPU": 64, "MEMORY_MB": 262_144, "DISK_GB": 4000}


def claim(rng, name):
    cores = rng.choice([1, 2, 2, 4, 4, 8, 16])
    memory = cores * rng.choice([2048, 4096, 4096, 8192])
    project = rng.randrange(PROJECTS)
    return {
        "id": name,
        "project": f"p{project}",
        "user": f"u{project}-{rng.randrange(5)}",
        "resources": {"VCPU": cores, "MEMORY_MB": memory, "DISK_GB": 20},
    }


def documents(fullness):
    rng = random.Random(1)
    groups = {f"faculty{number}": {} for number in range(10)}
    for number in range(PROJECTS):
        groups[f"lab{number}"] = {"parent": f"faculty{number % 10}", "projects": [f"p{number}"]}
    servers = []
    for host in range(HOSTS):
        room = {name: amount * fullness for name, amount in HOST.items()}
        for attempt in range(40):
            server = claim(rng, f"s{host}-{attempt}") | {"host": f"h{host}"}
            left = {name: room[name] - amount for name, amount in server["resources"].items()}
            if min(left.values()) >= 0:
                room = left
                servers.append(server)
    snapshot = {
        "version": 1,
        "hosts": [{"name": f"h{number}", "capacity": HOST} for number in range(HOSTS)],
        "servers": servers,
        "waiting": [claim(rng, f"r{n}") | {"waited": rng.randrange(9999)} for n in range(WAITING)],
    }
    return {"version": 1, "groups": groups}, snapshot


def fastest(function):
    return min(timeit.repeat(function, number=1, repeat=5))


def report(label, fullness):
    policy, snapshot = documents(fullness)
    rules, text = engine.Policy(engine.encode(policy)), engine.encode(snapshot)
    seconds, parsing = fastest(lambda: rules.plan(text)), fastest(lambda: json.loads(text))
    print(
        f"{label:>5} cloud, {len(snapshot['servers']):6,} running, "
        f"{len(rules.plan(text)['start']):6,} start: {seconds * 1000:4.0f} ms, "
        f"{seconds / parsing:4.1f} x Python's json.loads of the snapshot"
    )


if __name__ == "__main__":
    print(f"A round over {HOSTS:,} hosts and {WAITING:,} waiting requests, from JSON to JSON:")
    report("full", 0.95)
    report("half", 0.5)
    report("empty", 0)

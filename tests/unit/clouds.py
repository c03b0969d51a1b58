"""Seeded random policies and snapshots."""

import random
from collections import Counter

CLASSES = ["VCPU", "MEMORY_MB", "CUSTOM_FPGA"]
LARGE_HOST = {"VCPU": 64, "MEMORY_MB": 256, "CUSTOM_FPGA": 4}
PROJECTS = list("abcdef")


def _groups(rng):
    groups = {"top": {}, "middle": {"parent": "top"}}
    for number, project in enumerate(rng.sample(PROJECTS, 4)):
        leaf = groups.setdefault(f"leaf{number % 3}", {"projects": []})
        leaf["projects"].append(project)
        if parent := rng.choice([None, "top", "middle"]):
            leaf["parent"] = parent
    return groups


def _guarantee(rng):
    """At most one level of a tree is absolute, so that children never promise too much."""
    return {
        name: rng.choice([0, 2, 6, 12] if name != "CUSTOM_FPGA" else [1])
        for name in rng.sample(CLASSES, rng.choice([1, 1, 2]))
    }


def _add_guarantees(rng, groups, pool):
    for name in rng.sample(list(groups), 3):
        terms = pool["groups"].setdefault(name, {})
        terms.pop("limit", None)
        guarantee = _guarantee(rng)
        if not name.startswith("leaf") or rng.random() < 0.3:
            guarantee = {each: f"{rng.choice([10, 30, 70])}%" for each in guarantee}
        terms |= {
            "guarantee": guarantee,
            "lend": rng.random() < 0.4,
            "priority": rng.choice([0, 0, 1]),
        }


def _pool(rng, groups):
    pool = {"groups": {}}
    for name in rng.sample([*groups, "*"], 3):
        pool["groups"][name] = {"shares": rng.choice([0.1, 0.3, 1, 2])}
        if rng.random() < 0.5:
            pool["groups"][name]["limit"] = {"VCPU": rng.choice([3, 8, 20, "25%", "60%"])}
    if rng.random() < 0.2:
        pool["access"] = rng.sample(list(groups), 2)
    if rng.random() < 0.3:
        pool["history"] = {"weight": rng.choice([0.25, 0.5, 1])}
    if rng.random() < 0.7:
        _add_guarantees(rng, groups, pool)
    return pool


def _claim(rng, name):
    resources = {"VCPU": rng.choice([1, 1, 2, 4, 9]), "MEMORY_MB": rng.choice([1, 2, 8])}
    if rng.random() < 0.1:
        resources["CUSTOM_FPGA"] = 1
    project, user = rng.choice(PROJECTS), rng.choice("uv")
    return {"id": name, "project": project, "user": user, "resources": resources}


def generate(seed, pools):
    """Each pool has the aggregate of its own name."""
    rng = random.Random(seed)
    groups = _groups(rng)
    policy = {
        "version": 1,
        "groups": groups,
        "pools": {name: _pool(rng, groups) | {"aggregates": [name]} for name in pools},
    }
    hosts = [
        {
            "name": f"h{number}",
            "aggregates": [rng.choice(pools)],
            "up": rng.random() < 0.85,
            "capacity": dict(
                zip(CLASSES, (rng.choice([8, 16]), 32, rng.choice([0, 2])), strict=True)
            ),
        }
        for number in range(rng.randint(1, 7))
    ]
    servers = [
        _claim(rng, f"s{number}") | {"host": rng.choice(hosts)["name"]}
        for number in range(rng.randint(0, 8))
    ]
    waiting = [
        _claim(rng, f"r{number:02}") | {"waited": rng.randint(0, 9), "count": rng.choice([1, 1, 3])}
        for number in range(rng.randint(1, 30))
    ]
    for request in rng.sample(waiting, len(waiting) // 6):
        request["hosts"] = [host["name"] for host in rng.sample(hosts, min(2, len(hosts)))]
    history = {name: {"leaf0": {"VCPU": rng.randint(0, 40) / 4}} for name in pools}
    return policy, {
        "version": 1,
        "hosts": hosts,
        "servers": servers,
        "waiting": waiting,
        "history": history,
    }


def under_limits(seed, pools):
    """The leaves have guarantees, and their parents have limits that bind before the hosts do."""
    policy, snapshot = generate(seed, pools)
    rng = random.Random(seed)
    for pool in policy["pools"].values():
        pool.pop("access", None)
        pool["groups"] = {
            "top": {"limit": {"VCPU": rng.choice([8, 12, 20, "40%"])}},
            "middle": {"limit": {"VCPU": rng.choice([4, 8, 16, "25%"])}},
        }
        for name in rng.sample(["middle", "leaf0", "leaf1", "leaf2"], 3):
            guarantee = {"VCPU": "20%" if name == "middle" else rng.choice([2, 4, 8])}
            pool["groups"][name] = pool["groups"].get(name, {}) | {
                "guarantee": guarantee | rng.choice([{}, {"MEMORY_MB": 0}]),
                "lend": rng.random() < 0.5,
            }
    for name in ("leaf0", "leaf1", "leaf2"):
        policy["groups"][name]["parent"] = rng.choice(["top", "middle"])
    return policy, snapshot


def used_on(host, servers):
    there = (Counter(each["resources"]) for each in servers if each["host"] == host["name"])
    return sum(there, Counter())


def carry_out(plan, snapshot):
    """Victims go back to the queue at once, and their room is kept for the request."""
    waiting = {request["id"]: request for request in snapshot["waiting"]}
    victims = {each["id"] for each in plan["preempt"]}
    servers = [server for server in snapshot["servers"] if server["id"] not in victims]
    for request in waiting.values():
        request.pop("kept", None)
    for each in plan["wait"]:
        waiting[each["id"]] |= {"kept": each["kept"]} if "kept" in each else {}
    for start in plan["start"]:
        request = waiting.pop(start["id"])
        claim = {key: request[key] for key in ("project", "user", "resources", "preemptible")}
        servers += (
            claim | {"id": f"{start['id']}.{n}", "host": host}
            for n, host in enumerate(start["hosts"])
        )
    for server in snapshot["servers"]:
        if server["id"] in victims:
            assert server["preemptible"]
            waiting[server["id"]] = {key: value for key, value in server.items() if key != "host"}
    return snapshot | {
        "servers": servers,
        "waiting": list(waiting.values()),
        "reservations": plan["reservations"],
    }


def add_credits(seed, policy, snapshot):
    rng = random.Random(seed)
    for pool in policy["pools"].values():
        pool["price"] = rng.choice([{}, {"server": 1}, {"VCPU": 0.5, "server": 0.25}])
    budget = {"amount": 20, "charge": rng.choice(["launch", "hour"])}
    policy["credits"] = {
        "users": {"*": {"in_use": 12}},
        "groups": {rng.choice(["top", "leaf0", "*"]): {"budget": budget}},
    }
    snapshot["spent"] = {"groups": {"top": 12, "leaf0": 9.5}}
    for claim in snapshot["servers"] + snapshot["waiting"]:
        claim["price_factor"] = rng.choice([0, 1, 1, 2])


def add_server_groups(seed, snapshot):
    rng = random.Random(seed)
    policies = ["affinity", "soft-affinity", "anti-affinity", "soft-anti-affinity"]
    snapshot["server_groups"] = {name: {"policy": name} for name in policies}
    snapshot["server_groups"]["anti-affinity"]["max_server_per_host"] = 2
    for request in snapshot["waiting"]:
        request["waited"] *= 100  # long enough for reservations
        if rng.random() < 0.4:
            request["server_group"] = rng.choice(policies)


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    if isinstance(value, list):
        return [shuffled(item, rng) for item in rng.sample(value, len(value))]
    return value

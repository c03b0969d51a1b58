"""The one generator of random policies and snapshots. Any feature may meet any other.

Each seed draws how common each feature is, from absent to everywhere. A fault that needs one
feature to be plentiful and another to be absent then turns up too.
"""

import random
from collections import Counter

EPOCH = 1_804_579_200  # Tuesday 9 March 2027, 08:00 UTC
CLASSES = ["VCPU", "MEMORY_MB", "CUSTOM_FPGA"]
DEVICE = "CUSTOM_FPGA"
PROJECTS = list("abcdef")
LEAVES = ["leaf0", "leaf1", "leaf2"]
TERMS = [300, 600, 1000, 3600, 9000]
IDLE_AFTER = 86400
AFFINITIES = ["affinity", "soft-affinity", "anti-affinity", "soft-anti-affinity"]
MOST_PER_HOST = 2  # of the anti-affinity group

# The chances from which a seed draws one for each feature.
CHANCES = {
    "access": [0, 0.3],
    "bookings": [0, 0, 0.7],
    "boosts": [0, 0, 0.2],
    "budgets": [0, 0, 0.7],
    "caps": [0, 0, 0.7],
    "clearing": [0, 1, 1],
    "deadlines": [0, 0, 0.5],
    "deficits": [0, 0.6],
    "device_guarantees": [0, 0.7],
    "devices": [0.1, 0.3],
    "drains": [0, 0, 0.7],
    "exempt": [0, 0, 0, 0.3],
    "flavors": [0, 0.5],
    "forced": [0, 0, 0, 1],
    "guarantees": [0, 0.5, 0.9, 0.9],
    "headroom": [0, 0.6],
    "hints": [0, 0.1],
    "history": [0, 0.7],
    "idle": [0, 0, 0.6],
    "lenders": [0, 0.5, 0.9],
    "limits": [0, 0.3],
    "migrate": [0, 0, 1],
    "minimums": [0, 0.6],
    "parents_limits": [0, 0, 1],
    "preemptible": [0, 0.4, 0.9, 0.9],
    "promoted": [0, 0, 0.05],
    "server_groups": [0, 0, 0.3],
    "skips": [0, 0.5],
    "terms": [0, 0.6, 1, 1],
    "time_limits": [0, 0.6],
    "unmovable": [0, 0, 0.3],
    "user_limits": [0, 0, 0.3],
}


class Draw(random.Random):
    def __init__(self, seed, fixed=()):
        super().__init__(seed)
        self.chances = {feature: self.choice(among) for feature, among in CHANCES.items()}
        self.chances.update(fixed)
        self.is_scattered = self.chances.pop("scattered", seed % 8 == 7)  # so that moves help

    def has(self, feature):
        return self.random() < self.chances[feature]


def _groups(draw):
    groups = {"top": {}, "middle": {"parent": "top"}}
    parents = ["top", "middle"] + [None] * (not draw.chances["parents_limits"])
    for number, project in enumerate(draw.sample(PROJECTS, 4)):
        leaf = groups.setdefault(LEAVES[number % 3], {"projects": []})
        leaf["projects"].append(project)
        if parent := draw.choice(parents):
            leaf["parent"] = parent
    groups["leaf2"]["exempt"] = draw.has("exempt")
    return groups


def _guarantee(draw, group):
    """Only leaves state amounts, so that children never promise more than their parent has."""
    if draw.has("device_guarantees") and group in LEAVES:
        devices = draw.choice([1, 1, 2])
        cores = {DEVICE: devices, "VCPU": devices * draw.randint(1, 4)}
        return cores | draw.choice([{}, {"MEMORY_MB": 0}])
    names = draw.choice([["VCPU"], draw.sample(CLASSES, 1), draw.sample(CLASSES, 2)])
    if group in LEAVES and draw.random() < 0.7:
        return {name: 1 if name == DEVICE else draw.choice([0, 2, 4, 6, 12]) for name in names}
    return {name: f"{draw.choice([10, 30, 70])}%" for name in names}


def _time_limit(draw):
    limit = draw.choice([{"max": 3000}, {"default": 900}, {"default": 1200, "max": 20_000}])
    if draw.has("minimums"):
        limit["min"] = draw.choice([100, 600])
    return limit | {"at_end": draw.choice(["shelve", "delete", "yield"])}


def _idle(draw):
    return {"after": draw.choice([IDLE_AFTER, 3 * IDLE_AFTER]), "devices": draw.random() < 0.5}


def _settings(draw, group):
    settings = {"shares": draw.choice([0.1, 0.3, 1, 1, 1, 2])}
    if group in ("top", "middle") and draw.has("parents_limits"):
        cores = [8, 12, 20, "40%"] if group == "top" else [4, 8, 16, "25%"]
        settings["limit"] = {"VCPU": draw.choice(cores)}
    elif draw.has("guarantees") and draw.random() < (0.7 if group in LEAVES else 0.4):
        settings["guarantee"] = _guarantee(draw, group)
        settings |= {"lend": draw.has("lenders"), "priority": draw.choice([0, 0, 1])}
    elif draw.has("limits"):
        settings["limit"] = {"VCPU": draw.choice([3, 8, 20, "25%", "60%"])}
    if draw.has("boosts"):
        start = EPOCH + draw.randrange(-2000, 2000)
        settings["boost"] = {"shares": 4, "from": start, "until": start + 2500}
    if draw.has("user_limits"):
        settings["user_limit"] = {"VCPU": draw.choice([4, 12, "30%"])}
    if draw.has("time_limits") and draw.random() < 0.3:
        settings["time_limit"] = draw.choice([None, _time_limit(draw)])
    if draw.has("idle") and draw.random() < 0.3:
        settings["idle"] = draw.choice([None, _idle(draw)])
    return settings


def _window(draw):
    window = {
        "from": EPOCH + draw.randrange(-500, 6000),
        "for": draw.choice([900, 2000, 4000]),
        "repeat": draw.choice(["never", "daily"]),
    }
    if window["repeat"] == "daily" and draw.has("skips"):
        window["skip"] = [draw.choice(["2027-03-09", "2027-03-10"])]
    return window


def _drain(draw, hosts):
    """An operator often disables the host first."""
    down = [host for host in hosts if draw.is_scattered and not host["up"]]
    drain = _window(draw) | {"hosts": [draw.choice(down * 3 + hosts)["name"]]}
    if draw.has("clearing"):
        drain["clear"] = draw.choice(["migrate", "shelve"])
        drain |= draw.choice([{}, {"notice": 300}])
    return drain


def _some(draw, hosts):
    return [host["name"] for host in draw.sample(hosts, min(2, len(hosts)))]


def _name_flavors(draw, bookings, hosts):
    """Some bookings name a flavor in place of their size. Returns what Nova makes of those."""
    flavors = {}
    for name, each in bookings.items():
        if "group" in each and draw.has("flavors"):
            each["flavor"] = "lab"
            flavors[name] = {"resources": each.pop("resources"), "hosts": _some(draw, hosts)}
    return flavors


def booking(draw):
    room = {"VCPU": draw.choice([2, 4])} | draw.choice([{}, {"MEMORY_MB": 2}])
    return _window(draw) | {
        "group": draw.choice(LEAVES[:2]),
        "count": draw.randint(1, 3),
        "resources": room,
        "release_after": draw.choice([None, 600]),
        "at_end": draw.choice(["shelve", "delete", "yield"]),
    }


def _pool(draw, name, groups, hosts):
    pool = {
        "aggregates": [name],
        "groups": {group: _settings(draw, group) for group in (*groups, "*")},
        "price": draw.choice([{}, {"server": 1}, {"VCPU": 0.5, "server": 0.25}]),
        "bookings": {lab: booking(draw) for lab in ("a", "b") if draw.has("bookings")},
    }
    pool |= draw.choice([{}, {"reserve_after": 0}, {"reserve_after": 600}])
    pool |= draw.choice([{}, {}, {}, {"reserve_for": 0}, {"reserve_for": 2000}])
    if draw.has("access"):
        pool["access"] = draw.sample(list(groups), 2)
    if draw.has("history"):
        pool["history"] = {"weight": draw.choice([0.25, 0.5, 1]), "half_life": "1h"}
    if draw.has("headroom"):
        pool["headroom"] = {"VCPU": draw.choice([2, "20%"])}
    if draw.has("time_limits"):
        pool["time_limit"] = _time_limit(draw)
    if draw.has("idle"):
        pool["idle"] = _idle(draw)
    if draw.has("migrate"):
        pool["migrate"] = draw.choice([{}, {"at_once": 1}])
    own = [host for host in hosts if host["aggregates"] == [name]]
    if own and draw.has("drains"):
        pool["bookings"]["drain"] = _drain(draw, own)
    return pool


def _credits(draw):
    """For the policy, and what the snapshot says of them."""
    terms, spent, grants = ({"users": {}, "groups": {}} for _ in range(3))
    for kind, name in (
        ("users", draw.choice("u*")),
        ("groups", draw.choice(["top", "leaf0", "*"])),
    ):
        if draw.has("caps"):
            terms[kind].setdefault(name, {})["in_use"] = draw.choice([6, 12, 24])
        if not draw.has("budgets"):
            continue
        terms[kind].setdefault(name, {})["budget"] = {
            "amount": draw.choice([10, 20, 60]),
            "charge": draw.choice(["launch", "hour"]),
            "refill": draw.choice(["never", "daily"]),
        }
        holder = name.replace("*", "v" if kind == "users" else "top")
        lapsing = {"credits": 8, "until": EPOCH + draw.randrange(100, 5000)}
        coming = {"credits": 30, "from": EPOCH + draw.randrange(100, 5000)}
        grants[kind][holder] = draw.choice([[], [lapsing], [lapsing, coming]])
        spent[kind][holder] = draw.choice([0, 9.5]) - 8 * bool(grants[kind][holder])
    return terms, {"spent": spent, "grants": grants}


def _deficits(draw, groups):
    """In seconds of the whole pool. The largest are more than a deficit may move a group by."""
    return {
        group: [draw.choice([300, 300, 5000]) * draw.uniform(-1, 1), 0, 0, 0]
        for group in groups
        if draw.has("deficits")
    }


def _host(draw, name, pools):
    capacity = draw.choice([8, 16]), 32, draw.choice([0, 2])
    return {
        "name": name,
        "aggregates": [draw.choice(pools)],
        "up": draw.random() < 0.9,
        "capacity": dict(zip(CLASSES, capacity, strict=True)),
    }


def _spec(draw, name):
    resources = {"VCPU": draw.choice([1, 1, 2, 4, 9]), "MEMORY_MB": draw.choice([1, 2, 8])}
    return {
        "id": name,
        "project": draw.choice(PROJECTS),
        "user": draw.choice("uv"),
        "resources": resources | ({DEVICE: 1} if draw.has("devices") else {}),
        "price_factor": draw.choice([0, 1, 1, 2]),
        "preemptible": draw.has("preemptible"),
    }


def _request(draw, name, pools, hosts):
    request = _spec(draw, name)
    request |= {"waited": draw.randint(0, 9) * 100, "count": draw.choice([1, 1, 1, 3])}
    if draw.is_scattered and draw.random() < 0.6:
        request["resources"]["VCPU"] = draw.choice([8, 12, 16, 16])
        request["count"] = draw.choice([1, 1, 1, 2])
    if draw.random() < 0.15:
        request["hosts"] = _some(draw, hosts)
    if draw.has("terms"):
        request["time_limit"] = draw.choice(TERMS) + draw.randrange(50)
        request["cut_time_limit"] = draw.random() < 0.8
    if draw.has("minimums") and draw.random() < 0.3:
        request["min_time_limit"] = draw.choice([60, 300])
    if draw.has("server_groups"):
        request["server_group"] = draw.choice(AFFINITIES)
    if draw.has("deadlines"):
        request["max_wait"] = draw.choice([3600, 86400])
    if draw.has("promoted"):
        request["promoted"] = True
    if draw.has("hints"):
        later = {"not_before": EPOCH + draw.randrange(3000)}
        request |= draw.choice([later, {"pool": draw.choice(pools)}])
    return request


def _scattered(draw, host):
    """Small servers, most of them lasting, that leave no room for a large one."""
    cores = host["capacity"]["VCPU"]
    left, apart = draw.randint(1, cores * 5 // 8), 0
    while left > 0:
        server = _spec(draw, f"forced-{host['name']}-{left}") | {"host": host["name"]}
        server["resources"] = {"VCPU": draw.choice([1, 2, 2, 4]), "MEMORY_MB": draw.choice([1, 2])}
        if draw.has("terms") and draw.random() < 0.3:
            server |= {"ends_in": draw.choice(TERMS), "at_end": "shelve"}
        if draw.has("server_groups"):
            server["server_group"] = draw.choice(AFFINITIES[1:])
            apart += server["server_group"] == "anti-affinity"
            if apart > MOST_PER_HOST:
                del server["server_group"]
        left -= server["resources"]["VCPU"]
        yield server


def observe(draw, server):
    """What is learnt about a server only once it runs."""
    if draw.has("idle"):
        server["idle_for"] = draw.choice([0.5, 2, 4, 5]) * IDLE_AFTER
        server |= draw.choice([{}, {}, {"stopped": True}])
    if draw.has("unmovable"):
        server |= draw.choice(
            [{"movable": False}, {"movable": "drain"}, {"moved_ago": 85_000}, {"shelvable": False}]
        )


def generate(seed, pools=None, **chances):
    """A policy and a snapshot. Each pool has the aggregate of its own name. The servers, if any,
    are as an admin might have forced them: they keep to no limit, and may overfill a host."""
    draw = Draw(seed, chances)
    pools = pools or list(draw.choice(["p", "p", "p", "pq", "pqr"]))
    groups = _groups(draw)
    count = draw.randint(1, 4 + len(pools)) + 3 * len(pools) * draw.is_scattered
    hosts = [_host(draw, f"h{n}", pools) for n in range(count)]
    credits, balances = _credits(draw)
    policy = {
        "version": 1,
        "groups": groups,
        "pools": {name: _pool(draw, name, groups, hosts) for name in pools},
        "credits": credits,
    }
    servers = [
        _spec(draw, f"forced{n}")
        | {"host": draw.choice(hosts)["name"]}
        | ({"ends_in": draw.choice(TERMS), "at_end": "shelve"} if draw.has("terms") else {})
        for n in range(draw.randint(1, 8) * draw.has("forced"))
    ]
    servers += (each for host in hosts if draw.is_scattered for each in _scattered(draw, host))
    requests = (4, 16) if draw.is_scattered else (8, 60)
    server_groups = {name: {"policy": name} for name in AFFINITIES}
    server_groups["anti-affinity"]["max_server_per_host"] = MOST_PER_HOST
    members = booking(draw) | {"id": "own", "pool": pools[0], "user": "u"}
    bookings = {"own": members} | {
        f"{name}/{lab}": each
        for name, pool in policy["pools"].items()
        for lab, each in pool["bookings"].items()
    }
    return policy, balances | {
        "version": 1,
        "now": EPOCH,
        "shelve_takes": draw.choice([0, 30]),
        "preemption_notice": draw.choice([0, 100]),
        "hosts": hosts,
        "disabled": [host["name"] for host in hosts[1:] if not host["up"]],
        "servers": servers,
        "waiting": [
            _request(draw, f"r{n:02}", pools, hosts) for n in range(draw.randint(*requests))
        ],
        "server_groups": server_groups,
        "history": {name: {"leaf0": {"VCPU": draw.randint(0, 40) / 4}} for name in pools},
        "deficits": {"age": 0, "pools": {name: _deficits(draw, groups) for name in pools}},
        "bookings": [members] * draw.has("bookings"),
        "booking_flavors": _name_flavors(draw, bookings, hosts),
    }


def used_on(host, servers):
    used = Counter()
    for server in servers:
        if host["name"] in (server["host"], server.get("moving_to")):
            used.update(server["resources"])
    return used

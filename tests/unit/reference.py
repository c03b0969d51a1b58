"""The rules for one pool, written as plainly and slowly as possible, to check libcore against."""

import functools
import math
from collections import Counter
from fractions import Fraction

from tests.unit.clouds import CLASSES

DEVICE = "CUSTOM_FPGA"


class Pool:
    def __init__(self, policy, snapshot, name):
        self.groups = policy["groups"]
        self.settings = policy["pools"][name]
        self.history = snapshot["history"][name]
        self.hosts = {h["name"]: h for h in snapshot["hosts"] if h["aggregates"] == [name]}
        self.servers = [server for server in snapshot["servers"] if server["host"] in self.hosts]
        up = [host for host in self.hosts.values() if host["up"]]
        self.capacity = {c: sum(host["capacity"][c] for host in up) for c in CLASSES}
        self.reclaiming = set()
        claims = snapshot["servers"] + snapshot["waiting"]
        self.all_groups = {*self.groups, *(self.path(claim)[-1] for claim in claims)}

    @functools.cache  # noqa: B019
    def children(self, group):
        return [
            each for each in self.all_groups if self.groups.get(each, {}).get("parent") == group
        ]

    @functools.cache  # noqa: B019
    def can_enter(self, group):
        listed = self.settings.get("access", [group])
        return any(group in self.lineage(each) or each in self.lineage(group) for each in listed)

    def limit(self, group, name, ever=False):
        limit = self.terms(group).get("limit", {}).get(name, math.inf)
        if not isinstance(limit, str):
            return limit
        return math.inf if ever else math.ceil(Fraction(int(limit[:-1]), 100) * self.capacity[name])

    @functools.cache  # noqa: B019
    def stated(self, group, name):
        """The guarantee that the policy states or implies for a group that can use it, or None."""
        return self.written(self.terms(group), name) if self.can_enter(group) else None

    def written(self, terms, name):
        named = terms.get("guarantee", {})
        source = name if name in named else {"VCPU": "MEMORY_MB", "MEMORY_MB": "VCPU"}.get(name)
        if source not in named:
            return None
        if isinstance(named[source], str):
            return self.capacity[name] * int(named[source][:-1]) // 100
        if source == name:
            return named[name]
        return (
            self.capacity[source] and named[source] * self.capacity[name] // self.capacity[source]
        )

    @functools.cache  # noqa: B019
    def promised(self, group, name):
        stated = self.stated(group, name)
        return (
            sum(self.wanted(child, name) for child in self.children(group))
            if stated is None
            else stated
        )

    def wanted(self, group, name):
        return min(self.promised(group, name), self.limit(group, name))

    @functools.cache  # noqa: B019
    def guarantee(self, group, name):
        if group is None:
            return self.capacity[name]
        parent = self.groups.get(group, {}).get("parent")
        asked = Counter()
        for sibling in self.children(parent):
            asked[self.terms(sibling).get("priority", 0)] += self.wanted(sibling, name)
        priority, own = self.terms(group).get("priority", 0), self.wanted(group, name)
        left = max(
            self.guarantee(parent, name) - sum(n for p, n in asked.items() if p > priority), 0
        )
        return own if asked[priority] <= left else own * left // asked[priority]

    def use_of(self, group, name):
        return self.used(name, lambda server: group in self.path(server))

    def held(self, group, name, reclaiming, extra=None):
        """By the group, or with None by all. `extra` is a leaf group and more use by it."""
        amount = sum(self.held(child, name, reclaiming, extra) for child in self.children(group))
        if not self.children(group):
            amount = self.use_of(group, name) + (extra[1] if extra and extra[0] == group else 0)
        if group is None or self.stated(group, name) is None:
            return amount
        lends = self.terms(group).get("lend") and group not in reclaiming
        return amount if lends else max(amount, self.guarantee(group, name))

    def is_inside(self, group, request):
        asked = {
            c: request["resources"].get(c, 0) * request["count"]
            for c in CLASSES
            if self.promised(group, c)
        }
        return any(asked.values()) and all(
            self.use_of(group, c) + n <= self.guarantee(group, c) for c, n in asked.items()
        )

    def reclaim_for(self, request):
        path, cores = self.path(request), request["resources"]["VCPU"] * request["count"]
        fitting = [g for g in path if self.use_of(g, "VCPU") + cores <= self.guarantee(g, "VCPU")]
        fitting += (group for group in path if self.is_inside(group, request))
        if all(
            self.within_limit(group, request, ever=False) or set(path[depth + 1 :]) & set(fitting)
            for depth, group in enumerate(path)
        ):
            self.reclaiming |= {
                group for group in self.path(request) if self.is_inside(group, request)
            }

    @functools.cache  # noqa: B019
    def lineage(self, group):
        parent = self.groups.get(group, {}).get("parent")
        return [*self.lineage(parent), group] if parent else [group]

    def path(self, claim):
        """The claim's groups, from the top down."""
        owners = (g for g, it in self.groups.items() if claim["project"] in it.get("projects", ()))
        return self.lineage(next(owners, claim["project"]))

    def terms(self, group):
        listed = self.settings["groups"]
        return listed.get(group, listed.get("*", {}) if len(self.lineage(group)) == 1 else {})

    def used(self, name, among=lambda server: True, only_up=True):
        return sum(
            server["resources"].get(name, 0)
            for server in self.servers
            if among(server) and (self.hosts[server["host"]]["up"] or not only_up)
        )

    def dominant(self, amount_of):
        return max((Fraction(amount_of(c)) / n for c, n in self.capacity.items() if n), default=0)

    def standing(self, group, request):
        weight = Fraction(self.settings.get("history", {}).get("weight", 0))

        def counted(name):
            past = (it.get(name, 0) for g, it in self.history.items() if group in self.lineage(g))
            present = self.use_of(group, name)
            asked = request["resources"].get(name, 0) * request["count"]
            use = (1 - weight) * present + weight * Fraction(sum(past)) + asked
            return max(use - self.guarantee(group, name), 0)

        return self.dominant(counted) / Fraction(str(self.terms(group).get("shares", 1)))

    def slots(self, host, request, ever):
        if host not in request.get("hosts", [host]) or not (ever or self.hosts[host]["up"]):
            return 0

        def room(name):
            taken = 0 if ever else self.used(name, lambda server: server["host"] == host)
            return max(self.hosts[host]["capacity"][name] - taken, 0)

        return min(room(name) // amount for name, amount in request["resources"].items())

    def within_limit(self, group, request, ever):
        cores, limit = (
            request["resources"]["VCPU"] * request["count"],
            self.limit(group, "VCPU", ever),
        )
        if ever or limit == math.inf:
            return cores <= limit
        charged = self.used("VCPU", lambda server: group in self.path(server), only_up=False)
        offline = charged - self.use_of(group, "VCPU")
        for reclaiming in (self.reclaiming, ()):
            before, after = (
                sum(self.held(child, "VCPU", reclaiming, extra) for child in self.children(group))
                for extra in (None, (self.path(request)[-1], cores))
            )
            if after > before and after + offline > limit:
                return False
        return charged + cores <= limit

    def is_allowed(self, request, ever):
        path = self.path(request)
        has_access = set(self.settings.get("access", path)) & set(path)
        return has_access and all(self.within_limit(group, request, ever) for group in path)

    def has_room(self, request, name):
        more = request["resources"][name] * request["count"]
        for reclaiming in (self.reclaiming, ()):
            held = self.held(None, name, reclaiming, (self.path(request)[-1], more))
            if held > max(self.capacity[name], self.held(None, name, reclaiming)):
                return False
        return self.used(name) + more <= self.capacity[name]

    def awaits_hosts_for(self, request):
        """Whether the pool has no hosts, and the request could enter it if it had."""
        return not self.hosts and bool(self.is_allowed(request, ever=True))

    def idle(self, name, reclaiming, request=None):
        """Of all guarantees, once the request has started."""
        more = request["resources"].get(name, 0) * request["count"] if request else 0
        extra = request and (self.path(request)[-1], more)
        return self.held(None, name, reclaiming, extra) - self.used(name) - more

    @functools.cache  # noqa: B019
    def per_device(self, name):
        return max(
            Fraction(min(self.written(terms, name) or 0, self.capacity[name]), devices)
            if (devices := self.written(terms, DEVICE)) and (group == "*" or self.can_enter(group))
            else 0
            for group, terms in self.settings["groups"].items()
        )

    def usable_devices(self, host, needs, request, servers):
        """`needs` has the cores and memory of one device."""

        def free(name):
            taken = self.used(name, lambda server: server["host"] == host)
            more = servers * request["resources"].get(name, 0)
            return self.hosts[host]["capacity"][name] - taken - more

        served = (
            max(free(name) // need, free(name) == self.hosts[host]["capacity"][name])
            for name, need in needs.items()
        )
        return max(min(free(DEVICE), *served), 0) if self.hosts[host]["up"] else 0

    def slots_beside_devices(self, request):
        slots = {h: min(self.slots(h, request, False), request["count"]) for h in self.hosts}
        asked = {name: request["resources"].get(name, 0) * request["count"] for name in CLASSES}
        done = None
        beside = [name for name in CLASSES if name != DEVICE and self.per_device(name)]
        for view in (self.reclaiming, ()):
            if not beside or not (idle := self.idle(DEVICE, view, request)):
                continue
            amounts = {
                name: min(math.ceil(idle * self.per_device(name)), self.idle(name, view, request))
                for name in beside
            }
            needs = {name: Fraction(amount, idle) for name, amount in amounts.items() if amount}
            is_own = asked[DEVICE] and all(
                self.idle(name, view) - self.idle(name, view, request) == asked[name]
                for name in (DEVICE, *beside)
            )
            wanted = needs, self.idle(DEVICE, view), idle
            if needs and not is_own and wanted != done:
                self.keep_devices_usable(request, slots, *wanted)
                done = wanted
        return slots

    def keep_devices_usable(self, request, slots, needs, idle_before, idle):
        usable = functools.partial(self.usable_devices, needs=needs, request=request)
        total = sum(usable(host, servers=0) for host in self.hosts)
        spare = max(total, idle_before) - idle
        saves_up = total < idle and not spare

        def loss_per_server(host):
            losses = [
                usable(host, servers=0) - usable(host, servers=n) for n in range(slots[host] + 1)
            ]
            return Fraction(losses[-1], sum(map(bool, losses)) or 1)

        hosts = sorted(h for h in self.hosts if self.hosts[h]["capacity"][DEVICE])
        left = self.spend(request, dict(slots), hosts, usable, spare, saves_up)
        if sum(left.values()) < request["count"]:
            hosts.sort(key=loss_per_server)
        self.spend(request, slots, hosts, usable, spare, saves_up)

    def spend(self, request, slots, hosts, usable, spare, saves_up):
        for host in hosts:
            taken = self.used(DEVICE, lambda server, host=host: server["host"] == host)
            free = self.hosts[host]["capacity"][DEVICE] - taken
            before = free if saves_up else usable(host, servers=0)
            while slots[host] and usable(host, servers=slots[host]) < before - spare:
                slots[host] -= 1
            if request["count"] > 1 and not saves_up:
                spare -= before - usable(host, servers=slots[host])
        return slots

    def admits(self, request, ever=False):
        return bool(
            self.is_allowed(request, ever)
            and sum(self.slots(host, request, ever) for host in self.hosts) >= request["count"]
            and (ever or all(self.has_room(request, name) for name in request["resources"]))
            and (ever or sum(self.slots_beside_devices(request).values()) >= request["count"])
        )

    def best(self, requests, depth=0):
        def wait(request):
            return -request["waited"], request["id"]

        def user_rank(request):
            def is_own(server):
                return (self.path(server), server["user"]) == (self.path(request), request["user"])

            return self.dominant(lambda name: self.used(name, is_own)), wait(request)

        if len(self.path(requests[0])) == depth:
            return min(requests, key=user_rank)
        heads = {
            group: self.best([r for r in requests if self.path(r)[depth] == group], depth + 1)
            for group in {self.path(request)[depth] for request in requests}
        }
        return heads[
            min(
                heads,
                key=lambda g: (
                    not self.is_inside(g, heads[g]),
                    self.standing(g, heads[g]),
                    wait(heads[g]),
                ),
            )
        ]

    def start(self, request, hosts):
        assert self.admits(request)
        assert len(hosts) == request["count"]
        assert Counter(hosts) <= Counter(self.slots_beside_devices(request))
        for host in hosts:
            assert self.slots(host, request, ever=False)
            self.servers.append(request | {"host": host})

"""The rules for one pool, written as plainly and slowly as possible, to check libcore against."""

import math
from fractions import Fraction

from tests.unit.clouds import CLASSES


class Pool:
    def __init__(self, policy, snapshot, name):
        self.groups = policy["groups"]
        self.settings = policy["pools"][name]
        self.history = snapshot["history"][name]
        self.hosts = {h["name"]: h for h in snapshot["hosts"] if h["aggregates"] == [name]}
        self.servers = [server for server in snapshot["servers"] if server["host"] in self.hosts]
        up = [host for host in self.hosts.values() if host["up"]]
        self.capacity = {c: sum(host["capacity"][c] for host in up) for c in CLASSES}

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
            present = self.used(name, lambda server: group in self.path(server))
            asked = request["resources"].get(name, 0) * request["count"]
            return (1 - weight) * present + weight * Fraction(sum(past)) + asked

        return self.dominant(counted) / Fraction(str(self.terms(group).get("shares", 1)))

    def slots(self, host, request, ever):
        if host not in request.get("hosts", [host]) or not (ever or self.hosts[host]["up"]):
            return 0

        def room(name):
            taken = 0 if ever else self.used(name, lambda server: server["host"] == host)
            return max(self.hosts[host]["capacity"][name] - taken, 0)

        return min(room(name) // amount for name, amount in request["resources"].items())

    def within_limit(self, group, cores, ever):
        limit = self.terms(group).get("limit", {}).get("VCPU", math.inf)
        if isinstance(limit, str):
            share = Fraction(int(limit[:-1]), 100)
            limit = math.inf if ever else math.ceil(share * self.capacity["VCPU"])
        used = 0 if ever else self.used("VCPU", lambda s: group in self.path(s), only_up=False)
        return used + cores <= limit

    def admits(self, request, ever=False):
        path, count = self.path(request), request["count"]
        asked = {name: amount * count for name, amount in request["resources"].items()}
        return (
            bool(set(self.settings.get("access", path)) & set(path))
            and all(self.within_limit(group, asked["VCPU"], ever) for group in path)
            and (ever or all(self.used(c) + n <= self.capacity[c] for c, n in asked.items()))
            and sum(self.slots(host, request, ever) for host in self.hosts) >= count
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
        return heads[min(heads, key=lambda g: (self.standing(g, heads[g]), wait(heads[g])))]

    def start(self, request, hosts):
        assert self.admits(request)
        assert len(hosts) == request["count"]
        for host in hosts:
            assert self.slots(host, request, ever=False)
            self.servers.append(request | {"host": host})

"""The rules, written as plainly as possible, to check libcore against.

Where room is reserved or booked is libcore's choice, so `admits` knows nothing of it. Held room
only ever says no: `surely_admits` keeps well clear of all that a plan lists.
"""

import functools
import math
from collections import Counter, defaultdict
from fractions import Fraction

from tests.unit import timed
from tests.unit.clouds import CLASSES, DEVICE

REPAID_IN = 6 * 3600


def size(request, name):
    return request["resources"].get(name, 0) * request["count"]


def rounded_up(amount, whole):
    return math.ceil(Fraction(int(amount[:-1]), 100) * whole) if isinstance(amount, str) else amount


class Cloud:
    """What reaches across pools: the tree of groups, credits and server groups."""

    def __init__(self, policy, snapshot):
        self.policy, self.snapshot, self.groups = policy, snapshot, policy["groups"]
        self.leaves = {p: name for name, it in self.groups.items() for p in it.get("projects", ())}
        claims = snapshot["servers"] + snapshot["waiting"]
        self.all_groups = {*self.groups, *(self.path(claim)[-1] for claim in claims)}
        self.in_use, self.due, self.members = Counter(), Counter(), defaultdict(Counter)
        self.pools = {name: Pool(self, name) for name in policy["pools"]}
        self.pool_of = {host: pool for pool in self.pools.values() for host in pool.hosts}
        for server in snapshot["servers"]:
            self.pool_of[server["host"]].add(server, server["host"], server.get("booking"))
            if "moving_to" in server:
                self.move(server, server["moving_to"])

    def move(self, server, to):
        """It has both rooms, and is a member of its server group on the new host."""
        self.pool_of[to].on_host[to].update(server["resources"])
        members = self.members[server.get("server_group")]
        members[to] += 1
        members -= Counter([server["host"]])

    @functools.cache  # noqa: B019
    def lineage(self, group):
        parent = self.groups.get(group, {}).get("parent")
        return [*self.lineage(parent), group] if parent else [group]

    def path(self, claim):
        """The claim's groups, from the top down."""
        return self.lineage(self.leaves.get(claim["project"], claim["project"]))

    def is_exempt(self, claim):
        return any(self.groups.get(group, {}).get("exempt") for group in self.path(claim))

    def payers(self, claim):
        return [("users", claim["user"]), *(("groups", group) for group in self.path(claim))]

    def credit_terms(self, kind, name):
        listed = self.policy["credits"][kind]
        is_top = kind == "users" or len(self.lineage(name)) == 1
        return listed.get(name, listed.get("*", {}) if is_top else {})

    def can_pay(self, request, each, ever, is_prepaid):
        cost, due = (
            each * request["count"],
            max(each - request.get("paid", 0), 0) * request["count"],
        )
        for payer in self.payers(request) if cost and not self.is_exempt(request) else ():
            terms, (kind, name) = self.credit_terms(*payer), payer
            if cost + (0 if ever else self.in_use[payer]) > terms.get("in_use", math.inf):
                return False
            if (budget := terms.get("budget")) and not ever and not is_prepaid:
                left = budget["amount"] - self.snapshot["spent"][kind].get(name, 0)
                is_hourly = budget["charge"] == "hour"
                needed = self.in_use[payer] + cost if is_hourly else due and self.due[payer] + due
                if needed and needed > left:
                    return False
        return True


class Pool:
    def __init__(self, cloud, name):
        self.cloud, self.name, self.groups = cloud, name, cloud.groups
        self.all_groups, self.lineage, self.path = cloud.all_groups, cloud.lineage, cloud.path
        self.settings = cloud.policy["pools"][name]
        self.history = cloud.snapshot["history"][name]
        self.hosts = {h["name"]: h for h in cloud.snapshot["hosts"] if h["aggregates"] == [name]}
        up = [host for host in self.hosts.values() if host["up"]]
        whole = {c: sum(host["capacity"][c] for host in up) for c in CLASSES}
        kept = self.settings.get("headroom", {})
        self.headroom = {c: min(rounded_up(kept.get(c, 0), n), n) for c, n in whole.items()}
        self.capacity = {c: whole[c] - self.headroom[c] for c in CLASSES}
        self.reclaiming = set()
        self.reserved = {}  # by id, the requests with a reservation that binds everyone
        self.deficits = {}  # by group, or by group and user
        # Amounts by host, and by group or by group and user. The group None is the whole pool.
        self.on_host, self.used, self.charged, self.booked = (
            defaultdict(Counter) for _ in range(4)
        )

    def cost(self, claim):
        price = self.settings["price"]
        cores = claim["resources"]["VCPU"]
        return (price.get("server", 0) + price.get("VCPU", 0) * cores) * claim["price_factor"]

    def add(self, claim, host, booking=None, due=0):
        self.on_host[host].update(claim["resources"])
        path = self.path(claim)
        for owner in (None, *path, *((group, claim["user"]) for group in path)):
            self.charged[owner].update(claim["resources"])
            if self.hosts[host]["up"]:
                self.used[owner].update(claim["resources"])
                self.booked[owner].update(claim["resources"] if booking else {})
        for payer in self.cloud.payers(claim):
            self.cloud.in_use[payer] += self.cost(claim)
            self.cloud.due[payer] += due
        self.cloud.members[claim.get("server_group")][host] += 1

    @functools.cache  # noqa: B019
    def children(self, group):
        return [
            each for each in self.all_groups if self.groups.get(each, {}).get("parent") == group
        ]

    @functools.cache  # noqa: B019
    def can_enter(self, group):
        listed = self.settings.get("access", [group])
        return any(group in self.lineage(each) or each in self.lineage(group) for each in listed)

    def limit(self, group, name, ever=False, key="limit"):
        limit = self.terms(group).get(key, {}).get(name, math.inf)
        return (
            math.inf if ever and isinstance(limit, str) else rounded_up(limit, self.capacity[name])
        )

    @functools.cache  # noqa: B019
    def stated(self, group, name):
        """The guarantee that the policy states or implies for a group that can use it, or None."""
        is_usable = group in self.all_groups and self.can_enter(group)
        return self.written(self.terms(group), name) if is_usable else None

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
        return self.used[group][name]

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
        if self.may_enter(request, ever=False) and all(
            self.within_limit(group, request, ever=False) or set(path[depth + 1 :]) & set(fitting)
            for depth, group in enumerate(path)
        ):
            self.reclaiming |= {
                group for group in self.path(request) if self.is_inside(group, request)
            }

    def terms(self, group):
        listed = self.settings["groups"]
        return listed.get(group, listed.get("*", {}) if len(self.lineage(group)) == 1 else {})

    def dominant(self, amount_of):
        return max((Fraction(amount_of(c)) / n for c, n in self.capacity.items() if n), default=0)

    def shares(self, group):
        terms, now = self.terms(group), self.cloud.snapshot["now"]
        boost = terms.get("boost", {"from": 0, "until": 0})
        return Fraction(
            str((boost if boost["from"] <= now < boost["until"] else terms).get("shares", 1))
        )

    def part(self, request):
        return self.dominant(lambda name: size(request, name))

    def bonus(self, owner, request):
        """What would repay its deficit in six hours, within twice the request's size. libcore's
        bound is wider where others ask for more."""
        most = 2 * self.part(request)
        return max(min(Fraction(self.deficits.get(owner, 0)) / REPAID_IN, most), -most)

    def is_bonus_known(self, request):
        path, most = self.path(request), 2 * self.part(request) * REPAID_IN
        owners = *path, (path[-1], request["user"])
        return all(abs(self.deficits.get(owner, 0)) <= most for owner in owners)

    def standing(self, group, request):
        """With the request and the reserved room, and less the bonus."""
        weight = Fraction(self.settings.get("history", {}).get("weight", 0))
        coming = {each["id"]: each for each in (request, *self.reserved.values())}
        coming = [each for each in coming.values() if group in self.path(each)]

        def counted(name):
            past = (it.get(name, 0) for g, it in self.history.items() if group in self.lineage(g))
            present = self.use_of(group, name) - self.booked[group][name]
            use = (1 - weight) * present + weight * Fraction(sum(past))
            use += sum(size(each, name) for each in coming)
            return max(use - self.guarantee(group, name), 0)

        return (self.dominant(counted) - self.bonus(group, request)) / self.shares(group)

    def user_standing(self, request):
        owner = self.path(request)[-1], request["user"]
        coming = [r for r in self.reserved.values() if (self.path(r)[-1], r["user"]) == owner]
        use = self.dominant(lambda c: self.used[owner][c] + sum(size(each, c) for each in coming))
        return use - self.bonus(owner, request)

    def slots(self, host, request, ever):
        if host not in request.get("hosts", [host]) or not (ever or self.hosts[host]["up"]):
            return 0
        capacity, taken = self.hosts[host]["capacity"], Counter() if ever else self.on_host[host]
        slots = min(max(capacity[c] - taken[c], 0) // n for c, n in request["resources"].items())
        affinity = request.get("server_group")
        members = Counter() if ever else self.cloud.members[affinity]
        if affinity == "anti-affinity":
            return min(slots, max(2 - members[host], 0))
        is_apart = slots < request["count"] or (members and not members[host])
        return 0 if affinity == "affinity" and is_apart else slots

    def within_limit(self, group, request, ever):
        cores, limit = (
            request["resources"]["VCPU"] * request["count"],
            self.limit(group, "VCPU", ever),
        )
        if ever or limit == math.inf or self.cloud.is_exempt(request):
            return cores <= limit or self.cloud.is_exempt(request)
        charged = self.charged[group]["VCPU"]
        offline = charged - self.use_of(group, "VCPU")
        for reclaiming in (self.reclaiming, ()):
            before, after = (
                sum(self.held(child, "VCPU", reclaiming, extra) for child in self.children(group))
                for extra in (None, (self.path(request)[-1], cores))
            )
            if after > before and after + offline > limit:
                return False
        return charged + cores <= limit

    def time_limit(self, request):
        settings = (self.settings, *map(self.terms, self.path(request)))
        given = [each["time_limit"] for each in settings if "time_limit" in each]
        return (given and not self.cloud.is_exempt(request) and given[-1]) or {}

    def term(self, request):
        limit = self.time_limit(request)
        asked = request.get("time_limit") or limit.get("default", math.inf)
        return min(asked, limit.get("max", math.inf))

    def least_term(self, request):
        own = request.get("min_time_limit")
        least = own if own or "time_limit" in request else self.time_limit(request).get("min")
        return min(least or math.inf, self.term(request))

    def may_enter(self, request, ever, is_prepaid=False):
        """By all that room has no part in."""
        path, cores = self.path(request), size(request, "VCPU")
        is_too_long = request.get("time_limit", 0) > self.term(request)
        return (
            bool(set(self.settings.get("access", path)) & set(path))
            and request.get("pool", self.name) == self.name
            and (request.get("cut_time_limit") or not is_too_long)
            and (ever or request.get("not_before", 0) <= self.cloud.snapshot["now"])
            and self.cloud.can_pay(request, self.cost(request), ever, is_prepaid)
            and all(
                cores + (0 if ever else self.charged[group, request["user"]]["VCPU"])
                <= self.limit(group, "VCPU", ever, "user_limit")
                for group in path
                if not self.cloud.is_exempt(request)
            )
        )

    def is_allowed(self, request, ever, is_prepaid=False):
        return self.may_enter(request, ever, is_prepaid) and all(
            self.within_limit(group, request, ever) for group in self.path(request)
        )

    def has_room(self, request, name, kept=0):
        more = size(request, name)
        most = self.capacity[name] + self.headroom[name] * self.cloud.is_exempt(request) - kept
        for reclaiming in (self.reclaiming, ()):
            held = self.held(None, name, reclaiming, (self.path(request)[-1], more))
            if held > (most if kept else max(most, self.held(None, name, reclaiming))):
                return False
        return self.used[None][name] + more <= most

    def awaits_hosts_for(self, request):
        """Whether the pool has no hosts, and the request could enter it if it had."""
        return not self.hosts and bool(self.is_allowed(request, ever=True))

    def idle(self, name, reclaiming, request=None):
        """Of all guarantees, once the request has started."""
        more = request["resources"].get(name, 0) * request["count"] if request else 0
        extra = request and (self.path(request)[-1], more)
        return self.held(None, name, reclaiming, extra) - self.used[None][name] - more

    @functools.cache  # noqa: B019
    def per_device(self, name):
        return max(
            Fraction(min(self.written(terms, name) or 0, self.capacity[name]), devices)
            if (devices := self.written(terms, DEVICE)) and (group == "*" or self.can_enter(group))
            else 0
            for group, terms in self.settings["groups"].items()
        )

    @functools.cache  # noqa: B019
    def devices_with_needs(self):
        """Others are guaranteed with no cores or memory."""
        return sum(
            math.inf if group == "*" else devices
            for group, terms in self.settings["groups"].items()
            if (devices := self.written(terms, DEVICE))
            and (group == "*" or self.can_enter(group))
            and any(self.written(terms, name) for name in CLASSES if name != DEVICE)
        )

    def usable_devices(self, host, needs, request, servers):
        """`needs` has the cores and memory of one device."""

        def free(name):
            taken = self.on_host[host][name]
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
        most = self.devices_with_needs()
        for view in (self.reclaiming, ()):
            if not beside or not (idle := min(self.idle(DEVICE, view, request), most)):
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
            wanted = needs, min(self.idle(DEVICE, view), most), idle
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
            free = self.hosts[host]["capacity"][DEVICE] - self.on_host[host][DEVICE]
            before = free if saves_up else usable(host, servers=0)
            while slots[host] and usable(host, servers=slots[host]) < before - spare:
                slots[host] -= 1
            if request.get("server_group") == "affinity":
                slots[host] *= slots[host] >= request["count"]
            elif request["count"] > 1 and not saves_up:
                spare -= before - usable(host, servers=slots[host])
        return slots

    def admits(self, request, ever=False):
        return bool(
            self.is_allowed(request, ever)
            and sum(self.slots(host, request, ever) for host in self.hosts) >= request["count"]
            and (ever or all(self.has_room(request, name) for name in request["resources"]))
            and (ever or sum(self.slots_beside_devices(request).values()) >= request["count"])
        )

    def has_slots(self, request, hosts):
        is_apart = request.get("server_group") == "affinity" and len(set(hosts)) > 1
        allowed = set(hosts) & set(request.get("hosts", hosts))
        choices = map(self.slots_beside_devices, (request, request | {"hosts": allowed}))
        return not is_apart and any(Counter(hosts) <= Counter(slots) for slots in choices)

    def surely_admits(self, request, held):
        """`held` lists the reservations and bookings, each with its hosts, its amounts and its
        start. The request takes none of their hosts, and nothing that their servers will free."""
        end = self.least_term(request) + self.cloud.snapshot["shelve_takes"]
        end += self.cloud.snapshot["preemption_notice"]
        yields = self.time_limit(request).get("at_end") == "yield"  # and a drain stops no server
        met = [each for each in held if each.start < end or (yields and each.is_drain)]
        if not met or not self.admits(request):
            return self.admits(request)
        hosts = set(request.get("hosts", self.hosts)).difference(*(each.hosts for each in met))
        kept = sum((each.amounts for each in met), Counter())
        return self.admits(request | {"hosts": hosts}) and all(
            self.has_room(request, name, kept[name]) for name in request["resources"]
        )

    def urgency(self, request):
        return not self.cloud.is_exempt(request), not request.get("promoted")

    def wait(self, request):
        since = self.cloud.snapshot["now"] - request["waited"]
        return max(since, request.get("not_before", 0)), request["id"]

    def best(self, requests, depth=0):
        def user_rank(request):
            return self.urgency(request), self.user_standing(request), self.wait(request)

        def group_rank(head):
            group = self.path(head)[depth]
            is_outside = not self.is_inside(group, head)
            return self.urgency(head), is_outside, self.standing(group, head), self.wait(head)

        if len(requests) == 1 or len(self.path(requests[0])) == depth:
            return min(requests, key=user_rank)
        by_group = defaultdict(list)
        for request in requests:
            by_group[self.path(request)[depth]].append(request)
        return min((self.best(own, depth + 1) for own in by_group.values()), key=group_rank)

    def start(self, request, start):
        """Booked room is beside the pool's total and the guarantees."""
        hosts, rooms = start["hosts"], timed.rooms(start, start["hosts"])
        is_prepaid = any(room.get("prepaid") for room in rooms)
        assert len(hosts) == request["count"]
        assert all(self.slots(host, request, ever=False) >= hosts.count(host) for host in hosts)
        assert self.is_allowed(request, False, is_prepaid)
        if "booking" not in start:
            assert self.admits(request)
            assert self.has_slots(request, hosts)
            term = start["time_limit"] or math.inf
            assert self.least_term(request) <= term <= self.term(request)
        due = max(self.cost(request) - request.get("paid", 0), 0)
        for pool in self.cloud.pools.values():
            pool.reserved.pop(request["id"], None)
        for host, room in zip(hosts, rooms, strict=True):
            self.add(request, host, room.get("booking"), 0 if room.get("prepaid") else due)

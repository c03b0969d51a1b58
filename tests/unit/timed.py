"""A stand-in for the queue service, and the random clouds after it has run them for a while."""

import copy
import functools
import json
import random

from nova_fairshare import engine
from tests.unit import clouds
from tests.unit.clouds import EPOCH

SPEC_KEYS = ("project", "user", "resources", "preemptible", "price_factor", "server_group", "paid")
FILTER_KEYS = ("now", "shelve_takes", "preemption_notice", "reservations", "carried", "booked")
MOVE_TAKES = 300
MAX_ROUNDS = 30  # at one moment; more would be a circle


def generate(seed, **chances):
    """A service, and requests that are yet to come. In most clouds some requests have taken the
    room first, often for two projects alone. Time has passed, and others have just arrived.
    A property that is about a rare feature may fix its chance."""
    service, late = _generate(seed, **chances)
    return service.fork(), copy.deepcopy(late)


@functools.cache
def _generate(seed, may_move=True, **chances):
    rng = random.Random(f"past {seed}")
    policy, snapshot = clouds.generate(seed, **chances)
    requests = snapshot["waiting"]
    late, rest = requests[: len(requests) // 4], requests[len(requests) // 4 :]
    count = int(len(rest) * rng.choice([0, 0.6, 0.6, 0.6]))
    count //= 4 if len(snapshot["servers"]) > 8 else 1  # scattered servers have taken the room
    early, arrived = rest[:count], rest[count:]
    first = rng.choice([clouds.PROJECTS, *[rng.sample(clouds.PROJECTS, 2)] * 2])
    early = [request | {"project": rng.choice(first)} for request in early]
    service = Service(
        policy, snapshot | {"waiting": early, "forecast": False, "may_move": may_move}
    )
    service.settle()
    service.advance(rng.choice([1, 100, 100, 700]))
    draw = clouds.Draw(seed, chances)
    for server in service.snapshot["servers"]:
        if "moving_to" not in server:
            clouds.observe(draw, server)
    service.snapshot["waiting"] += arrived
    return service, late


def _spec(claim):
    return {key: claim[key] for key in SPEC_KEYS if key in claim}


@functools.lru_cache(maxsize=64)
def _at_end(policy, project, *aggregates):
    return policy.quote(project=project, aggregates=aggregates, time_limit=1)["at_end"]


def host_of(server):
    """A server that moves counts on its destination."""
    return server.get("moving_to", server["host"])


def rooms(start, hosts):
    """For each server of a start: its "booking" and whether it is "prepaid", if it has one."""
    return [room or {} for room in start.get("rooms", [start] * len(hosts))]


class Service:
    """Feeds each plan back as the next snapshot. Starts take no time, and moves as long as plans
    allow. The servers that a drain shelves are taken out of the plan's `preempt`."""

    def __init__(self, policy, snapshot):
        self.document, self.policy = policy, engine.Policy(engine.encode(policy))
        self.snapshot = {"version": 1, "now": EPOCH, "servers": [], "waiting": []} | snapshot
        self.elapsed, self.starts, self.plan = 0, {}, None
        self.shelved = set()  # by drains, in the last round
        self.requeues = False  # whether victims wait again

    def fork(self):
        other = copy.copy(self)
        other.snapshot, other.starts = json.loads(self.text()), dict(self.starts)
        return other

    def text(self, **more):
        return engine.encode(self.snapshot | more)

    def start(self, request, answer, hosts):
        server = _spec(request)
        if answer["time_limit"]:
            server |= {"ends_in": answer["time_limit"], "at_end": answer["at_end"]}
        if "hosts" in request:
            server["move_to"] = request["hosts"]
        if name := request.get("server_group"):
            size = {"size": answer["group_size"]} if answer.get("group_size") else {}
            self.snapshot["server_groups"][name] |= {"age": 0} | size
        self.starts[request["id"]] = self.elapsed
        servers = [server | {"id": f"{request['id']}.{n}", "host": h} for n, h in enumerate(hosts)]
        for each, room in zip(servers, rooms(answer, hosts), strict=True):
            each |= {"booking": room["booking"]} if "booking" in room else {}
        self.snapshot["servers"] = self.snapshot["servers"] + servers

    def round(self, notice=False):
        """With `notice` the victims run on until remove() takes them, and else leave at once."""
        self.plan = plan = self.policy.plan(self.text())
        waiting = {request["id"]: request for request in self.snapshot["waiting"]}
        for request in waiting.values():
            request.pop("kept", None)
        for start in plan["start"]:
            self.start(waiting[start["id"]], start, start["hosts"])
        self.snapshot |= {
            "waiting": [
                waiting[each["id"]] | ({"kept": each["kept"]} if "kept" in each else {})
                for each in plan["wait"]
            ],
            "reservations": plan["reservations"],
            "carried": plan["carried"],
            "booked": plan["bookings"],
            "deficits": plan["deficits"],
        }
        leaving = {each["id"]: each["for"] for each in plan["preempt"]}
        plan["preempt"] = [each for each in plan["preempt"] if each["cause"] != "drain"]
        victims = {each["id"] for each in plan["preempt"]}
        moves = {each["id"]: each for each in plan["move"] if each["begins"]}
        for server in self.snapshot["servers"]:
            server.pop("paid", None)
            server.pop("leaving_for", None)
            if server["id"] in leaving:
                server["leaving_for"] = leaving[server["id"]]
            if move := moves.get(server["id"]):
                server |= {"moving_to": move["to"], "moving_for": move["for"], "moved_ago": 0}
        for holder, credits in self._budgets():
            if credits["due"] and credits["budget"]["charge"] == "launch":
                self._charge(holder, credits["budget"], round(credits["due"] * engine.MILLION), 0)
        self.remove(() if notice else victims)
        self._end_terms()
        self._shelve_for_drains(leaving.keys() - victims)
        return plan

    def _shelve_for_drains(self, named):
        time = self.snapshot["now"] + self.snapshot.get("shelve_takes", 0)
        due = {each["id"] for each in self.plan["bookings"] if each["from"] <= time}
        servers = self.snapshot["servers"]
        self.shelved = {s["id"] for s in servers if s["id"] in named and s["leaving_for"] in due}
        self.remove(self.shelved)

    def has_changed(self):
        """Whether the last round has started or ended a server or a request. Another follows."""
        return any(self.plan[key] for key in ("start", "preempt", "refuse")) or bool(self.shelved)

    def remove(self, names):
        for server in self.snapshot["servers"]:
            if self.requeues and server["id"] in names and server.get("ends_in", 1) > 0:
                term = {"ends_in": server.get("ends_in"), "id": server["id"], "count": 1}
                self.snapshot["waiting"].append(_spec(server) | term | {"paid": 1000, "waited": 0})
        self.snapshot["servers"] = [s for s in self.snapshot["servers"] if s["id"] not in names]

    def settle(self):
        for _ in range(MAX_ROUNDS):
            plan = self.round()
            if not self.has_changed():
                return plan
        raise AssertionError("the rounds do not settle")

    def _budgets(self):
        for kind, holders in (self.plan["credits"] if self.plan else {}).items():
            yield from (((kind, name), it) for name, it in holders.items() if it["budget"])

    def _charge(self, holder, budget, amount, seconds):
        """Keeps the books as the ledger does, with libcore's account."""
        (kind, name), now, million = holder, int(self.snapshot["now"]), engine.MILLION
        spent = self.snapshot.setdefault("spent", {}).setdefault(kind, {})
        grants = self.snapshot.setdefault("grants", {}).setdefault(kind, {})
        given = grants.get(name, [])
        account = engine.account(
            budget=budget["millionths"],
            refill=budget["refill"],
            next_refill=engine.next_refill(budget["refill"], now),
            balance=budget["millionths"] - round(spent.get(name, 0) * million),
            grants=[
                dict.fromkeys(("amount", "left"), round(it["credits"] * million))
                | {"from": it.get("from"), "until": it.get("until")}
                | {"stage": "coming" if "from" in it else "open"}
                for it in given
            ],
            entries=[{"at": now, "type": "charge", "amount": -amount}],
            now=int(now + seconds),
        )
        spent[name] = (budget["millionths"] - account["balance"]) / million
        grants[name] = [
            {key: it[key] for key in it if key != "from" or state["stage"] == "coming"}
            | {"credits": state["left"] / million}
            for it, state in zip(given, account["grants"], strict=True)
            if state["stage"] != "over"
        ]

    def _decay_history(self, seconds):
        parents = {group.get("parent") for group in self.document.get("groups", {}).values()}
        for pool, averages in self.snapshot.get("history", {}).items():
            groups = self.plan["pools"][pool]["groups"]
            for name in groups.keys() - parents:
                old, used = averages.get(name, {}), groups[name]["used"]
                averages[name] = {
                    c: self.policy.decay(pool, old.get(c, 0), used.get(c, 0), seconds)
                    for c in old.keys() | used.keys()
                }

    def _ending(self):
        """For each server that will be shelved or deleted, the seconds until its room is free."""
        return {
            each["id"]: each["ends_in"] + self.snapshot.get("shelve_takes", 0)
            for each in self.snapshot["servers"]
            if "ends_in" in each and not self._yields(each)
        }

    def _yields(self, server):
        """The policy can make what a server was given milder."""
        if server.get("at_end") == "yield" or "booking" in server:
            return server.get("at_end") == "yield"
        host = next(each for each in self.snapshot["hosts"] if each["name"] == server["host"])
        return _at_end(self.policy, server["project"], *host.get("aggregates", ())) == "yield"

    def _end_terms(self):
        self.remove({name for name, left in self._ending().items() if left <= 0})

    def advance(self, seconds):
        snapshot = self.snapshot = json.loads(self.text())
        for holder, credits in self._budgets():
            cost = round(credits["in_use"] * engine.MILLION) * (
                credits["budget"]["charge"] == "hour"
            )
            charge = engine.accrue(cost, int(snapshot["now"]), int(snapshot["now"] + seconds))
            self._charge(holder, credits["budget"], charge, seconds)
        if self.plan:
            self._decay_history(seconds)
        self.elapsed += seconds
        snapshot["now"] += seconds
        for request in snapshot["waiting"]:
            request["waited"] = request.get("waited", 0) + seconds
        aging = *snapshot.get("reservations", ()), *snapshot.get("server_groups", {}).values()
        for each in (*aging, snapshot.get("carried", {}), snapshot.get("deficits", {})):
            each["age"] = each.get("age", 0) + seconds
        for each in snapshot["servers"] + snapshot["waiting"]:
            if each.get("ends_in") is not None:
                each["ends_in"] -= seconds
        for server in (each for each in snapshot["servers"] if "moved_ago" in each):
            server["moved_ago"] += seconds
            if "moving_to" in server and server["moved_ago"] >= MOVE_TAKES:
                server["host"] = server.pop("moving_to")
                del server["moving_for"]
        snapshot["waiting"] = [
            it for it in snapshot["waiting"] if it.get("ends_in") is None or it["ends_in"] > 0
        ]
        self._end_terms()

    def next_change(self):
        """The seconds until time alone could change something, or None."""
        now, times = self.snapshot["now"], [self.plan["again_in"], *self._ending().values()]
        times += (MOVE_TAKES - s["moved_ago"] for s in self.snapshot["servers"] if "moving_to" in s)
        for (kind, name), credits in self._budgets():
            dates = [engine.next_refill(credits["budget"]["refill"], int(now))]
            for grant in self.snapshot.get("grants", {}).get(kind, {}).get(name, ()):
                dates += grant.get("from"), grant.get("until")
            times += (date - now for date in dates if date)
        return min((time for time in times if time and time > 0), default=None)

    def step(self):
        self.advance(self.next_change())
        return self.settle()

    def members(self):
        """The server groups, for a snapshot that does not list their servers."""
        servers = self.snapshot["servers"]
        return {
            name: group
            | {"members": [host_of(s) for s in servers if s.get("server_group") == name]}
            for name, group in self.snapshot.get("server_groups", {}).items()
        }

    def submit(self, request, partial=False):
        """Through the filter, with only what it is given live. A refused request is parked."""
        plan, servers = self.plan, self.snapshot["servers"]
        hosts = [host | {"used": clouds.used_on(host, servers)} for host in self.snapshot["hosts"]]
        known = {key: self.snapshot[key] for key in FILTER_KEYS if key in self.snapshot}
        capacity = {name: pool["capacity"] for name, pool in plan["pools"].items()}
        request = request | {"waited": 0}
        brief = known | {"version": 1, "capacity": capacity, "waiting": [request]}
        brief["server_groups"] = {} if partial else self.members()
        offer = {
            "pools": list(capacity),
            "contended": not partial,
            "partial": partial,
            "tallies": {key: plan[key] for key in ("pools", "credits")},
        }
        brief["hosts"] = [] if partial else hosts
        answer = self.policy.admit(engine.encode(brief), engine.encode(offer))
        if "planned" in answer:
            self.start(request | {"paid": 0}, answer, answer["planned"])
        elif not partial:
            self.snapshot["waiting"] = [*self.snapshot["waiting"], request]
        return answer

    def dates(self):
        """When each reservation that has a date is to start."""
        return {
            each["for"]: self.elapsed + each["starts_in"]
            for each in self.plan["reservations"]
            if each["starts_in"] is not None
        }


def one_pool(hosts, pool=None, groups=None, **snapshot):
    policy = {"version": 1, "groups": groups or {}, "pools": {"default": pool or {}}}
    listed = [{"name": f"h{n + 1}", "capacity": {"VCPU": cores}} for n, cores in enumerate(hosts)]
    return Service(policy, {"hosts": listed} | snapshot)


def claim(name, cores, **more):
    """Of the project that the first letter names."""
    return {"id": name, "project": name[0], "resources": {"VCPU": cores}} | more


def reasons(plan):
    return {each["id"]: each["reason"] for each in plan["wait"] + plan["refuse"]}

"""What holds for one round on any cloud."""

import json
import random
from collections import Counter
from typing import NamedTuple

from nova_fairshare import engine
from tests.unit import clouds, reference, timed
from tests.unit.clouds import DEVICE
from tests.unit.seeds import each_seed

HANDED_ON = ("reservations", "booked", "carried", "deficits")
IN_TALLIES = {"spent": {}, "history": {}}
JUNK = [None, True, -1, 0, 0.5, 1e15, 2**63, "", "x", "50%", [], [1], {}]


def run_round(policy, snapshot):
    return engine.Policy(engine.encode(policy)).plan(engine.encode(snapshot))


def reservations(document):
    """Of a plan or a snapshot, with those that bind only their own user."""
    return document["reservations"] + document["carried"]["reservations"]


class Held(NamedTuple):
    hosts: list
    amounts: Counter
    start: float
    is_drain: bool = False


class Round:
    """A plan, and the reference's cloud before any of its starts."""

    def __init__(self, seed):
        service, _ = timed.generate(seed)
        self.snapshot, self.plan = service.snapshot, service.policy.plan(service.text())
        self.cloud = reference.Cloud(service.document, self.snapshot)
        servers = {server["id"]: server for server in self.snapshot["servers"]}
        for move in self.plan["move"]:
            self.cloud.move(servers[move["id"]], move["to"])
        self.waiting = {request["id"]: request for request in self.snapshot["waiting"]}
        self.reservations = reservations(self.plan)
        started = {each["id"] for each in self.plan["start"]}
        ended = [each for each in reservations(self.snapshot) if each["for"] in started]
        for each in self.reservations + ended:
            if not each.get("binds"):
                self.cloud.pools[each["pool"]].reserved[each["for"]] = self.waiting[each["for"]]
        for name, groups in self.plan["deficits"]["pools"].items():
            deficits = self.cloud.pools[name].deficits
            for group, (deficit, _, _, _, *users) in groups.items():
                deficits[group] = deficit
                deficits.update(((group, user), it[0]) for user, it in dict(*users).items())
        self.held = {name: list(self._held_in(pool)) for name, pool in self.cloud.pools.items()}

    def _held_in(self, pool):
        def times(count, amounts):
            return Counter({name: count * amount for name, amount in amounts.items()})

        reserved = {each["for"]: each for each in self.reservations}
        for each in reservations(self.snapshot) + self.reservations:
            if each["pool"] == pool.name and (request := self.waiting.get(each["for"])):
                amounts = times(request["count"], request["resources"])
                last = reserved.get(each["for"])
                if each is last and each["hosts"]:
                    yield Held(each["hosts"], amounts, each["starts_in"] or 0)
                elif not (last and last["hosts"]):  # it has started or preempts, so who knows where
                    yield Held(list(pool.hosts), amounts, 0)
        if hosts := pool.hosts.keys() & self.plan["carried"].get("move_hosts", ()):
            yield Held(list(hosts), Counter(), 0)
        for each in self.plan["bookings"]:
            if each["pool"] in (pool.name, None):
                rooms = each["room"] + each.get("more_room", [])
                hosts = [host for room in rooms for host in room["hosts"]]
                amounts = times(each["count"], each["resources"])
                for host in pool.hosts.keys() & hosts if not each["pool"] else ():
                    amounts.update(pool.hosts[host]["capacity"])
                yield Held(hosts, amounts, each["from"] - self.snapshot["now"], not each["pool"])

    def reclaiming(self, pool):
        groups = self.plan["pools"][pool.name]["groups"]
        return {name for name, group in groups.items() if group["reclaiming"]}

    def is_plain(self, pool):
        """Whether the reference can tell each moment at which a request is passed over."""
        return len(self.cloud.pools) == 1 and not self.held[pool.name]

    def could_start(self, pool, request):
        """Whatever is reserved, booked, or saved under a limit or a cap."""
        saved = self.snapshot["carried"]["held_back"] + self.plan["carried"]["held_back"]
        owners = {request["user"], *pool.path(request)}
        is_held_back = any(owners & {each.get("group"), each.get("user")} for each in saved)
        return not is_held_back and pool.surely_admits(request, self.held[pool.name])

    def start(self, start):
        self.cloud.pools[start["pool"]].start(self.waiting.pop(start["id"]), start)


def pass_over_until(request, round, pool, passed):
    """Passes over all that come before the request in the pool, or with None all that are left.
    Returns the first that could have started, if any."""
    untried = [
        each
        for each in round.waiting.values()
        if each["id"] not in passed and pool.admits(each, ever=True)
    ]
    while untried:
        best = pool.best(untried)
        if not pool.admits(best):
            pool.reclaim_for(best)
        if best is request:
            break
        known = pool.reclaiming
        if not round.is_plain(pool):
            pool.reclaiming = known | round.reclaiming(pool)
        is_jumped = round.could_start(pool, best) and all(map(pool.is_bonus_known, untried))
        pool.reclaiming = known
        if is_jumped:
            return best["id"]
        untried.remove(best)
        passed.add(best["id"])
    return None


def passed_meanwhile(round, pool, passed):
    """Those that the pool has passed over if it is asked for its next request now."""
    untried = [each for each in round.waiting.values() if each["id"] not in passed]
    untried, passed = [each for each in untried if pool.admits(each, ever=True)], set(passed)
    while untried and not pool.admits(best := pool.best(untried)):
        untried.remove(best)
        passed.add(best["id"])
    return passed


@each_seed(120, started=1, beside_held_room=0.3)
def test_requests_start_in_the_order_of_the_rules(seed, seen):
    """A pool may also pass requests over between the starts in other pools."""
    round = Round(seed)
    passed = {name: set() for name in round.cloud.pools}
    meanwhile = {name: [] for name in round.cloud.pools}
    for start in round.plan["start"]:
        pool, request = round.cloud.pools[start["pool"]], round.waiting[start["id"]]
        until = None if "booking" in start else request
        if until and start["id"] in passed[pool.name]:
            passed[pool.name].clear()
        jumped = pass_over_until(until, round, pool, passed[pool.name])
        afresh = [] if round.is_plain(pool) else [set()]  # the round may have begun another pass
        for instead in meanwhile[pool.name] + afresh:
            if jumped:
                passed[pool.name] = instead
                jumped = pass_over_until(until, round, pool, instead)
        assert not jumped, start["id"]
        meanwhile[pool.name] = [each for each in meanwhile[pool.name] if start["id"] not in each]
        for other in (each for each in round.cloud.pools.values() if each is not pool):
            meanwhile[other.name].append(passed_meanwhile(round, other, passed[other.name]))
        pool.reclaiming, known = set(), pool.reclaiming
        round.start(start)
        pool.reclaiming = known
        seen.update(started=1, beside_held_room=bool(round.held[pool.name]))


@each_seed(150, wait=3, refuse=1)
def test_nothing_is_overfilled_left_waiting_or_wrongly_refused(seed, seen):
    round = Round(seed)
    pools = round.cloud.pools.values()
    for start in round.plan["start"]:
        round.start(start)
    for pool in pools:
        pool.reclaiming = round.reclaiming(pool)
    for key in ("wait", "refuse"):
        for request in (round.waiting.pop(answer["id"]) for answer in round.plan[key]):
            assert not any(round.could_start(pool, request) for pool in pools), request["id"]
            listed = (p.slots(h, request, ever=True) for p in pools for h in p.hosts)
            may_await = "hosts" not in request or sum(listed) >= request["count"]
            has_hope = any(
                pool.admits(request, ever=True) or (may_await and pool.awaits_hosts_for(request))
                for pool in pools
            )
            is_early = request.get("not_before", 0) > round.snapshot["now"]
            may_wait = is_early or not round.cloud.is_exempt(request)
            assert key == "wait" or not (has_hope and may_wait), request["id"]
            assert key == "refuse" or (has_hope and may_wait), request["id"]
            seen[key] += 1
    assert not round.waiting


def guarantees_vary(pool):
    """A guarantee under "*" comes and goes with each project, and may shrink the others."""
    return "guarantee" in pool.settings["groups"]["*"]


@each_seed(150, idle=0.2)
def test_guarantees_fit_their_parents_and_are_never_given_away(seed, seen):
    round = Round(seed)
    is_forced = any(each["id"].startswith("forced") for each in round.snapshot["servers"])
    for pool in round.cloud.pools.values():
        found = round.plan["pools"][pool.name]
        groups = found["groups"]
        has_exempt = pool.groups["leaf2"]["exempt"]
        is_steady = not is_forced and not guarantees_vary(pool)
        for name in clouds.CLASSES:
            given = {group: each["guarantee"].get(name, 0) for group, each in groups.items()}
            assert given == {group: pool.guarantee(group, name) for group in groups}
            for parent, whole in (given | {None: pool.capacity[name]}).items():
                assert sum(given[g] for g in groups if groups[g]["parent"] == parent) <= whole
            for group in pool.groups.keys() & groups.keys():
                if pool.stated(group, name) and not pool.terms(group)["lend"] and is_steady:
                    own = groups[group]["used"].get(name, 0)
                    others = found["used"].get(name, 0) - own
                    room = pool.capacity[name] + pool.headroom[name] * has_exempt
                    assert others + given[group] <= room, (pool.name, group, name)
                    seen["idle"] += given[group] > own


def unlent_guarantees(service):
    """Each pool and leaf with such a guarantee, and a request of the leaf that lacks a size. There
    are none where an admin or an exempt group, which no limit binds, has started servers."""
    cloud = reference.Cloud(service.document, service.snapshot)
    if any(s["id"].startswith("forced") or cloud.is_exempt(s) for s in service.snapshot["servers"]):
        return
    for pool in cloud.pools.values():
        for leaf in () if guarantees_vary(pool) else clouds.LEAVES:
            if pool.stated(leaf, "VCPU") and not pool.terms(leaf)["lend"]:
                owner = {"project": cloud.groups[leaf]["projects"][0], "user": "new"}
                yield pool, leaf, owner | {"id": "owed", "pool": pool.name, "price_factor": 0}


def is_for_limit(answer):
    return "limit of" in answer["detail"].replace("time limit of", "")


@each_seed(150, at_a_limit=0.02)
def test_others_use_of_a_limit_never_blocks_an_unlent_guarantee(seed, seen):
    """Others take all that they can. Then each guarantee's owner asks for the rest of its cores."""
    service, _ = timed.generate(seed)
    waits = service.settle()["wait"]
    for pool, leaf, request in unlent_guarantees(service):
        if (rest := pool.guarantee(leaf, "VCPU") - pool.use_of(leaf, "VCPU")) > 0:
            request |= {"resources": {"VCPU": 1}, "count": rest}
            plan = service.policy.plan(service.text(waiting=[request]))
            for answer in plan["wait"] + plan["refuse"]:
                assert not is_for_limit(answer) or "each user" in answer["detail"]
            seen["at_a_limit"] += any(map(is_for_limit, waits))


@each_seed(150, owners=0.005)
def test_a_guaranteed_device_can_be_used_whatever_others_have_started(seed, seen):
    """By an owner that runs nothing, if the empty cloud has room for all guaranteed devices."""
    service, _ = timed.generate(seed)
    waits = service.settle()["wait"]
    for pool, leaf, request in unlent_guarantees(service):
        if not (devices := pool.guarantee(leaf, DEVICE)) or pool.use_of(leaf, "VCPU"):
            continue
        each = {name: pool.guarantee(leaf, name) // devices for name in clouds.CLASSES}
        request["resources"] = each
        if service.policy.plan(service.text(waiting=[request], servers=[]))["start"]:
            plan = service.policy.plan(service.text(waiting=[request]))
            assert plan["start"] or plan["wait"][0]["reason"] == "booked"
            seen["owners"] += any(each["reason"] == "guarantee" for each in waits)


@each_seed(150, short_of_credits=0.05, members=0.05)
def test_no_cap_or_budget_is_passed_and_no_hard_group_is_broken(seed, seen):
    round = Round(seed)
    cloud, payers = round.cloud, set()
    for start in round.plan["start"]:
        request, pool = round.waiting[start["id"]], cloud.pools[start["pool"]]
        prepaid = [room.get("prepaid") for room in timed.rooms(start, start["hosts"])]
        for host, is_prepaid in zip(start["hosts"], prepaid, strict=True):
            pool.add(request, host, due=0 if is_prepaid else pool.cost(request))
        if pool.cost(request) and not cloud.is_exempt(request) and not all(prepaid):
            payers.update(cloud.payers(request))
    for kind, name in payers:
        terms, in_use = cloud.credit_terms(kind, name), cloud.in_use[kind, name]
        assert in_use <= terms.get("in_use", in_use)
        if budget := terms.get("budget"):
            needed = in_use if budget["charge"] == "hour" else cloud.due[kind, name]
            assert needed + round.snapshot["spent"][kind].get(name, 0) <= budget["amount"]
    assert len(cloud.members["affinity"]) <= 1
    assert max(cloud.members["anti-affinity"].values(), default=0) <= 2
    seen["members"] += bool(cloud.members["affinity"])
    seen["short_of_credits"] += any(each["reason"] == "credits" for each in round.plan["wait"])


@each_seed(150, admitted=1, limit=0.05, credits=0.005, guarantee=0.005)
def test_the_filter_decides_the_same_from_tallies_as_from_every_server(seed, seen):
    service, late = timed.generate(seed)
    service.settle()
    snapshot, servers = service.snapshot, service.snapshot["servers"]
    # What is spare beside held room is stored with every server counted.
    count = 0 if reservations(snapshot) or snapshot["booked"] else 2
    newer = [each for each in servers[:count] if "server_group" not in each]
    older = [each for each in servers if each not in newer]
    for averages in snapshot["history"].values():  # a tally has them only to the nearest unit
        for group, amounts in averages.items():
            averages[group] = {name: round(amount) for name, amount in amounts.items()}
    hosts = [host | {"used": clouds.used_on(host, older)} for host in snapshot["hosts"]]
    members = service.members()
    for number, request in enumerate(late[:6]):
        # A guarantee under "*" is in the tallies only once a round has seen its project.
        later = request | {"not_before": 2 * clouds.EPOCH}
        seen_too = [later | {key: each[key] for key in ("id", "project")} for each in newer]
        plan = service.policy.plan(service.text(servers=older, waiting=[later, *seen_too]))
        tallies = {key: plan[key] for key in ("pools", "credits")}
        offer = {"pools": list(plan["pools"]), "partial": number % 2 == 1}
        whole = service.text(waiting=[request])
        brief = service.text(
            waiting=[request], servers=newer, hosts=hosts, server_groups=members, **IN_TALLIES
        )
        expected = service.policy.admit(whole, engine.encode(offer))
        found = service.policy.admit(brief, engine.encode(offer | {"tallies": tallies}))
        assert found == expected
        seen[found.get("reason", "admitted")] += 1


def shuffled(value, rng):
    """What a plan hands on to the next round comes back as it was."""
    if isinstance(value, dict):
        return {
            key: value[key] if key in HANDED_ON else shuffled(value[key], rng)
            for key in rng.sample(list(value), len(value))
        }
    if isinstance(value, list):
        return [shuffled(item, rng) for item in rng.sample(value, len(value))]
    return value


@each_seed(100)
def test_the_order_of_lists_and_keys_changes_nothing(seed, seen):
    service, _ = timed.generate(seed)
    documents = service.document, service.snapshot | {"forecast": True}
    mixed = [shuffled(document, random.Random(seed)) for document in documents]
    assert run_round(*mixed) == run_round(*documents)


def _places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from _places(value[key])


@each_seed(150, plans=1, errors=5)
def test_any_wrong_value_gives_a_plan_or_an_error_with_its_place(seed, seen):
    service, _ = timed.generate(seed)
    documents = json.loads(json.dumps([service.document, service.snapshot | {"forecast": True}]))
    rng, keys = random.Random(seed), (*documents[0], *documents[1], "line")
    places = [list(_places(document)) for document in documents]
    for junk in JUNK:
        container, key = rng.choice(rng.choice(places))
        container[key], value = junk, container[key]
        try:
            plan = run_round(*documents)
        except ValueError as error:
            assert str(error).startswith(keys)
            seen["errors"] += 1
        else:
            answers = plan["start"] + plan["wait"] + plan["refuse"]
            assert len(answers) == len(documents[1]["waiting"])
            seen["plans"] += 1
        container[key] = value


def test_the_filter_keeps_newcomers_off_the_cores_of_guaranteed_devices():
    terms = {"owner": {"guarantee": {"PGPU": 2, "VCPU": 6}}}
    policy = {"version": 1, "groups": {"owner": {}}, "pools": {"default": {"groups": terms}}}
    hosts = [
        {"name": "cpu", "capacity": {"VCPU": 16}},
        {"name": "gpu", "capacity": {"VCPU": 8, "PGPU": 2}},
    ]
    plan = run_round(policy, {"version": 1, "hosts": hosts})
    known = {"version": 1, "capacity": {"default": plan["pools"]["default"]["capacity"]}}
    offer = {"pools": ["default"], "tallies": {key: plan[key] for key in ("pools", "credits")}}

    def admit(project, resources, offered):
        request = {"id": "r", "project": project, "resources": resources}
        snapshot = engine.encode(known | {"hosts": offered, "waiting": [request]})
        rules = engine.Policy(engine.encode(policy))
        return rules.admit(snapshot, engine.encode(offer | {"partial": not offered}))

    assert admit("other", {"VCPU": 4}, [])["needs_hosts"]
    assert "needs_hosts" not in admit("owner", {"VCPU": 3, "PGPU": 1}, [])
    assert admit("other", {"VCPU": 2}, hosts)["hosts"] == ["cpu", "gpu"]
    assert admit("other", {"VCPU": 4}, hosts)["hosts"] == ["cpu"]
    assert admit("other", {"VCPU": 4}, hosts[1:])["reason"] == "guarantee"


def test_the_totals_give_each_name_once_as_it_was_written():
    """The project "top" is not in the policy's group of that name."""
    names = ['a"b', "a\\b", "Zürich", "x:", "[", "top"]
    servers = [timed.claim(f"s{n}", 1, project=name, host="h1") for n, name in enumerate(names)]
    service = timed.one_pool([8], groups={"top": {"projects": ["other"]}}, servers=servers)
    groups = service.round()["pools"]["default"]["groups"]
    assert list(groups) == sorted(names)
    assert [name for name in names if not groups[name]["used"]] == ["top"]

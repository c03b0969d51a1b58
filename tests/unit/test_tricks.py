"""Nobody gains by tricks: beside a user who tries them, an honest group gets its fair share.

Two equal groups share a pool. The honest one always has ordinary requests waiting. A trick is a
function that gets a turn before each round, and does only what a member can do.
"""

import random

from tests.unit import timed
from tests.unit.seeds import each_seed

MINUTE, HOUR = 60, 3600
HOSTS, CORES, MEMORY_PER_CORE = 6, 8, 4
TERM, MAX_TERM = 2 * HOUR, 8 * HOUR
STEP = 10 * MINUTE  # at most, between turns
WARM_UP, LENGTH = MAX_TERM, 40 * HOUR  # whoever is first may have the empty pool for one term
MAX_WAITING = 12


class Game:
    def __init__(self, seed):
        self.rng, self.made = random.Random(seed), 0
        self.honest_cores = self.rng.choice([1, 2, 4, 8])
        pool = {"time_limit": {"default": TERM, "max": MAX_TERM}}
        capacity = {"VCPU": CORES, "MEMORY_MB": CORES * MEMORY_PER_CORE}
        hosts = [{"name": f"h{n}", "capacity": capacity} for n in range(HOSTS)]
        snapshot = {"hosts": hosts, "server_groups": {}, "forecast": False}
        self.service = timed.Service({"version": 1, "pools": {"default": pool}}, snapshot)

    def own(self, key, project="tricky"):
        return [each for each in self.service.snapshot[key] if each["project"] == project]

    def ask(self, cores, project="tricky", memory=None, **more):
        if len(self.own("waiting", project)) < MAX_WAITING:
            self.made += 1
            resources = {"VCPU": cores, "MEMORY_MB": memory or cores * MEMORY_PER_CORE}
            request = {"id": f"r{self.made}", "project": project, "user": project}
            self.service.snapshot["waiting"].append(request | {"resources": resources} | more)

    def fill_queue(self, cores, **more):
        for _ in range(MAX_WAITING):
            self.ask(cores, **more)

    def cancel(self, names):
        snapshot = self.service.snapshot
        snapshot["waiting"] = [each for each in snapshot["waiting"] if each["id"] not in names]

    def honest_part_of_fair_share(self, turn):
        service, core_seconds = self.service, 0
        turn(self)
        service.settle()
        while service.elapsed < LENGTH:
            for _ in range(MAX_WAITING):
                term = TERM + self.rng.randrange(-HOUR, HOUR + 1, STEP)
                self.ask(self.honest_cores, "honest", time_limit=term)
            turn(self)
            service.settle()
            seconds = min(service.next_change() or STEP, STEP)
            if service.elapsed >= WARM_UP:
                used = sum(each["resources"]["VCPU"] for each in self.own("servers", "honest"))
                core_seconds += used * seconds
            service.advance(seconds)
        return core_seconds / (HOSTS * CORES / 2 * (service.elapsed - WARM_UP))


def split(game):
    """Many small servers take every gap."""
    game.fill_queue(1, time_limit=game.rng.choice([STEP, MAX_TERM]))


def pad(game):
    """A request for the whole pool, or for memory that strands the cores, beside small ones."""
    if not any(each.get("count") for each in game.own("waiting")):
        game.ask(CORES, count=game.rng.choice([HOSTS // 2, HOSTS]), time_limit=MAX_TERM)
    game.ask(1, memory=CORES * MEMORY_PER_CORE)
    game.ask(1, time_limit=MAX_TERM)


def extend(game):
    """A short term is backfilled, and then extended as far and as often as it can be."""
    game.fill_queue(game.rng.choice([1, 4]), time_limit=2 * STEP)
    for server in game.own("servers"):
        if server["ends_in"] <= STEP:
            answer = game.service.policy.extend(game.service.text(), id=server["id"])
            server["ends_in"] = answer.get("ends_in", server["ends_in"])


def cancel(game):
    """Large requests earn a deficit and reserve room, and go just before they would start."""
    dates = game.service.dates() if game.service.plan else {}
    soon = {name for name, date in dates.items() if date <= game.service.elapsed + STEP}
    game.cancel(soon & {each["id"] for each in game.own("waiting")})
    game.ask(CORES, count=game.rng.choice([1, 2, 3]), time_limit=STEP)
    if game.rng.random() < 0.05:
        game.cancel({each["id"] for each in game.own("waiting")})
        game.fill_queue(1, time_limit=MAX_TERM)


def shelve(game):
    """A server is shelved before its end, and its unshelve asks for the room with a new term."""
    for server in game.own("servers"):
        if server["ends_in"] <= 2 * STEP:
            game.service.remove([server["id"]])
            game.ask(server["resources"]["VCPU"], time_limit=MAX_TERM)
    game.ask(game.rng.choice([1, 2, 8]), time_limit=MAX_TERM)


def spread(game):
    """A small server on every host keeps large ones out. A hard affinity waits for one host."""
    groups = game.service.snapshot["server_groups"]
    for policy, count in (("anti-affinity", HOSTS), ("affinity", 3)):
        name = f"{policy} {game.service.elapsed // (4 * HOUR)} {game.rng.randrange(2)}"
        groups.setdefault(name, {"policy": policy})
        game.ask(1, count=count, server_group=name, time_limit=MAX_TERM)


def postpone(game):
    """Requests stand in line early, for the moment at which the honest group's servers end."""
    ends = [each["ends_in"] for each in game.own("servers", "honest")] or [0]
    start = game.service.snapshot["now"] + game.rng.choice(ends)
    for _ in range(3):
        game.ask(game.rng.choice([1, 8]), not_before=start, time_limit=MAX_TERM)


def batch(game):
    """Arrays of jobs promise a delete. Each powers off early, or is kept and takes that back."""
    hints = {"user_deletes": True, "shelvable": game.rng.random() < 0.8}
    game.fill_queue(game.rng.choice([1, 8]), time_limit=game.rng.choice([STEP, MAX_TERM]), **hints)
    for server in game.own("servers"):
        if game.rng.random() < 0.1:
            game.service.remove([server["id"]])
        server["at_end"] = "shelve"


TRICKS = [batch, split, pad, extend, cancel, shelve, spread, postpone]


@each_seed(len(TRICKS) + 2, most=100)
def test_an_honest_group_gets_its_share_beside_a_user_who_tries_every_trick(seed, seen):
    """In turn: each trick alone and all the time, all of them at once, and a random mix."""

    def all_at_once(game):
        for trick in game.rng.sample(TRICKS, len(TRICKS)):
            trick(game)

    def at_random(game):
        game.rng.choice(TRICKS)(game)

    patterns = [*TRICKS, all_at_once, at_random]
    pattern, game = patterns[seed % len(patterns)], Game(seed)
    part = game.honest_part_of_fair_share(pattern)
    assert part >= 0.9, (pattern.__name__, game.honest_cores, round(part, 2))

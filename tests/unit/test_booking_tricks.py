"""The user who tries every trick may also book, and change and delete bookings.

That user never keeps more room from others than `may_book` says, and an honest group gets its fair
share of the rest.
"""

from nova_fairshare import engine
from tests.unit import test_tricks as tricks
from tests.unit import timed
from tests.unit.seeds import each_seed
from tests.unit.test_tricks import CORES, HOSTS, HOUR, MEMORY_PER_CORE, MINUTE, STEP

DAY = 24 * HOUR
BOOKABLE = 12  # cores
NO_LIMITS = engine.Policy(engine.EMPTY)


def size(cores):
    return {"VCPU": cores, "MEMORY_MB": cores * MEMORY_PER_CORE}


class Game(tricks.Game):
    def __init__(self, seed, seen):
        super().__init__(seed)
        may_book = {"may_book": {"resources": size(BOOKABLE), "hours": 40, "ahead": "90d"}}
        policy = self.service.document
        policy["pools"]["default"]["groups"] = {"*": may_book}
        self.service = timed.Service(policy, self.service.snapshot | {"bookings": [], "booked": []})
        self.seen, self.in_booked_room = seen, set()

    @property
    def now(self):
        return int(self.service.snapshot["now"])

    @property
    def bookings(self):
        return self.service.snapshot["bookings"]

    def put(self, booking, is_change=False):
        """Stores it as the API does."""
        snapshot = self.service.snapshot
        try:
            answer = self.service.policy.book(self.service.text(), is_change, **booking)
        except ValueError:  # no window is left
            return
        if not answer["kept"]:
            self.seen["refused"] += 1
            return
        self.seen["changed" if is_change else "booked"] += 1
        stored = {each["id"]: each for each in (*self.bookings, booking)}
        entries = (*snapshot["booked"], *answer["others"], answer["booked"])
        snapshot["bookings"] = list(stored.values())
        snapshot["booked"] = list({each["id"]: each for each in entries}.values())
        for server in self.own("servers"):
            if server.get("booking") == booking["id"] and answer["booked"]["state"] != "waiting":
                server["ends_in"] = max(server["ends_in"], answer["until"] - self.now)
        self.close_windows()

    def book(self, cores, begins_in, length, **more):
        self.made += 1
        holder = {"id": f"b{self.made}", "group": "tricky", "user": "tricky", "pool": "default"}
        window = {"from": self.now + begins_in, "for": length}
        self.put(holder | {"resources": size(cores)} | window | more)

    def delete(self, booking):
        snapshot = self.service.snapshot
        for key in ("bookings", "booked"):
            snapshot[key] = [each for each in snapshot[key] if each["id"] != booking["id"]]
        self.close_windows()

    def close_windows(self):
        """As the ledger does for the servers that outlast theirs."""
        booked = self.service.snapshot["booked"]
        is_open = {each["id"] for each in booked if each["from"] <= self.now < each["until"]}
        for server in self.own("servers"):
            if "booking" in server:
                self.in_booked_room.add(server["id"])
                if server["booking"] not in is_open:
                    del server["booking"]
                    server["outstays"] = True

    def kept_from_others(self):
        """The cores that servers with no end could not have, if only booked room were taken."""
        self.close_windows()
        stay = [each for each in self.own("servers") if each["id"] in self.in_booked_room]
        self.seen["in_booked_room"] += bool(stay)
        known = ("version", "now", "hosts", "server_groups", "forecast", "bookings", "booked")
        probes = [
            {"id": f"p{n}", "project": "honest", "resources": size(1)} for n in range(HOSTS * CORES)
        ]
        snapshot = {key: self.service.snapshot[key] for key in known}
        plan = NO_LIMITS.plan(engine.encode(snapshot | {"servers": stay, "waiting": probes}))
        return len(plan["wait"])


def scatter(game):
    """Short daily windows at different minutes would each keep another host empty."""
    length = game.rng.choice([1, 15 * MINUTE, 15 * MINUTE])
    repeats = {"repeat": "daily", "until": game.now + 3 * DAY}
    game.book(game.rng.choice([1, 4, 8]), game.rng.randrange(0, DAY, MINUTE), length, **repeats)
    game.ask(game.rng.choice([1, 4]))


def recycle(game):
    """Book, start servers, delete the booking, and do it again."""
    for booking in game.bookings:
        game.delete(booking)
    game.book(4, 0, game.rng.choice([HOUR, 20 * HOUR]), count=game.rng.choice([1, 2, 3]))
    game.ask(4, count=game.rng.choice([1, 2, 4]))


def stretch(game):
    """A booking is filled, and then made smaller, longer, shorter or later."""
    game.book(4, 0, 2 * HOUR, count=game.rng.choice([1, 3]))
    game.ask(4, count=game.rng.choice([1, 1, 3]))
    for booking in game.bookings[:2]:
        changes = [
            {"count": game.rng.choice([1, 2, 3])},
            {"for": game.now - booking["from"] + game.rng.choice([STEP, 30 * HOUR])},
            {"from": game.now + game.rng.choice([0, STEP, 5 * HOUR])},
        ]
        game.put(booking | game.rng.choice(changes), is_change=True)


def hover(game):
    """A window that is always about to open is never paid for."""
    game.book(CORES, 3 * STEP, 15 * MINUTE)
    for booking in game.bookings:
        game.put(booking | {"from": game.now + game.rng.randrange(2, 9) * STEP}, is_change=True)
    game.ask(1, time_limit=STEP)


TRICKS = [scatter, recycle, stretch, hover]


@each_seed(len(TRICKS) + 1, most=100, booked=3, changed=3, refused=3, in_booked_room=3)
def test_a_user_who_also_books_keeps_no_more_than_may_book_and_takes_no_share(seed, seen):
    """In turn: each trick alone, and at random with all the other tricks."""

    def at_random(game):
        game.rng.choice(TRICKS)(game)
        game.rng.choice(tricks.TRICKS)(game)

    patterns = [*TRICKS, at_random]
    pattern, game = patterns[seed % len(patterns)], Game(seed, seen)

    def turn(game):
        game.close_windows()
        accepted = seen["booked"] + seen["changed"]
        pattern(game)
        if seen["booked"] + seen["changed"] > accepted or game.rng.random() < 0.2:
            assert game.kept_from_others() <= BOOKABLE, (pattern.__name__, game.service.elapsed)

    part = game.honest_part_of_fair_share(turn) / (1 - BOOKABLE / (HOSTS * CORES))
    assert part >= 0.9, (pattern.__name__, game.honest_cores, round(part, 2))

"""Bookings that share a few hosts, and what a repeating one costs in idle room."""

import itertools
import json
import random
from pathlib import Path

from nova_fairshare import engine
from tests.unit.seeds import each_seed
from tests.unit.timed import EPOCH, claim, one_pool

HOUR, DAY = 3600, 86400
TRACES = Path(__file__).parents[1] / "cases" / "traces"


def draw_booking(rng, hosts):
    booking = {
        "group": "c",
        "count": rng.randint(1, 3),
        "resources": {"VCPU": rng.choice([2, 3, 4, 5, 8])},
        "from": EPOCH + rng.randrange(3) * HOUR,
        "for": rng.randint(1, 3) * HOUR,
    }
    if rng.random() < 0.4:
        booking["hosts"] = rng.sample(hosts, rng.randint(1, len(hosts)))
    return booking


def can_keep_all(bookings, cores, taken=()):
    """Tries every choice of hosts. `taken` has a host, an hour and the cores booked there."""
    if not bookings:
        return True
    first, *rest = bookings
    hours = range(first["from"], first["from"] + first["for"], HOUR)
    for hosts in itertools.combinations_with_replacement(first.get("hosts", cores), first["count"]):
        after = dict(taken)
        for place in itertools.product(hosts, hours):
            after[place] = after.get(place, 0) + first["resources"]["VCPU"]
        fits = all(booked <= cores[host] for (host, _), booked in after.items())
        if fits and can_keep_all(rest, cores, after):
            return True
    return False


@each_seed(300, kept=0.2, at_risk=0.2)
def test_all_bookings_are_kept_if_any_choice_of_hosts_keeps_them(seed, seen):
    rng = random.Random(seed)
    cores = {f"h{n + 1}": rng.choice([8, 8, 12, 16]) for n in range(rng.randint(2, 4))}
    bookings = [draw_booking(rng, list(cores)) for _ in range(rng.randint(2, 4))]
    is_possible = can_keep_all(bookings, cores)
    for order in itertools.permutations(bookings):
        pool = {"bookings": dict(zip("abcd", order, strict=False))}
        plan = one_pool(cores.values(), pool, {"c": {}}).round()
        assert any(each["at_risk"] for each in plan["bookings"]) != is_possible
    seen["kept" if is_possible else "at_risk"] += 1


def window(count, hour, **more):
    times = {"from": EPOCH + hour * HOUR, "for": "3h"}
    return {"group": "c", "count": count, "resources": {"VCPU": 4}} | times | more


def accept(service, booking):
    service.round()
    booking |= {"id": "new", "pool": "default"}
    answer = service.policy.book(service.text(), **booking)
    assert answer["kept"]
    service.snapshot["bookings"] = [booking]
    service.snapshot["booked"] = [*service.snapshot["booked"], answer["booked"]]


def at_risk(plan):
    return {each["id"].removeprefix("default/") for each in plan["bookings"] if each["at_risk"]}


def test_a_booking_without_hosts_takes_none_of_the_total_from_one_that_was_accepted():
    pool = {"bookings": {"lost": window(2, 1, hosts=["h9"])}}
    pool["groups"] = {"b": {"guarantee": {"VCPU": 4}}}
    service = one_pool([12], pool, {"b": {}, "c": {}})
    accept(service, window(1, 2))
    assert at_risk(service.round()) == {"lost"}


def test_a_booking_at_risk_gets_no_hosts_of_one_that_was_accepted():
    service = one_pool([12], {}, {"c": {}}, servers=[claim("a1", 8, host="h1")])
    accept(service, window(1, 1))
    service.policy = one_pool([12], {"bookings": {"big": window(2, 2)}}, {"c": {}}).policy
    for _ in range(3):
        assert at_risk(service.round()) == {"big"}


def test_a_daily_booking_keeps_the_total_when_one_at_risk_comes_to_begin_before_it():
    """The headroom leaves eight cores. Only the later windows of the two meet."""
    pool = {"bookings": {"big": window(3, 24, repeat="daily")}, "headroom": {"VCPU": 8}}
    service = one_pool([16], pool, {"c": {}})
    accept(service, window(1, 1, repeat="daily"))
    while service.elapsed < 2 * DAY:
        assert at_risk(service.round()) == {"big"}
        service.step()


def simulate(name, hosts, **settings):
    policy = engine.Policy((TRACES / f"{name}.json").read_bytes())
    trace = (TRACES / f"{name}.csv").read_bytes()
    return policy.simulate(engine.encode(hosts), trace, abs, time_limits=True, **settings)


def test_a_weekly_booking_is_kept_while_each_host_is_drained_in_turn():
    hosts = json.loads((TRACES / "four-hosts.json").read_text())
    result = simulate("rolling-maintenance", hosts, max_wait=DAY)
    assert result["bookings"]["default/lab"]["kept"] == result["bookings"]["default/lab"]["windows"]
    assert result["bookings"]["default/lab"]["windows"] >= 4


def test_a_large_request_behind_a_daily_booking_starts_when_the_window_closes(command, tmp_path):
    name, runs = TRACES / "large-behind-daily-booking", tmp_path / "runs.csv"
    inputs = "--policy", name.with_suffix(".json"), "--trace", name.with_suffix(".csv")
    command("simulate", *inputs, "--hosts", "2x8:8GiB", "--time-limits", "--runs", runs)
    (row,) = (line.split(",") for line in runs.read_text().splitlines() if "whole" in line)
    assert float(row[3]) - float(row[2]) == 8 * HOUR - 60

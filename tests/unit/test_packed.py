"""A packed snapshot gives the plan of its JSON, and the totals can be followed by their digests."""

import random

import pytest

from nova_fairshare import engine
from nova_fairshare.ledger import packed
from tests.unit import timed
from tests.unit.seeds import each_seed


def server_row(server, now):
    ends_at = {"ends_at": now + server["ends_in"]} if "ends_in" in server else {}
    return packed.server({key: server[key] for key in server if key != "ends_in"} | ends_at)


def pack(snapshot):
    now = snapshot["now"]
    hosts, servers = packed.Rows(), packed.Rows()
    hosts.update({each["name"]: packed.host(each) for each in snapshot["hosts"]})
    rows = {each["id"]: server_row(each, now) for each in snapshot["servers"]}
    servers.update(rows)
    rest = snapshot | {"servers": [each for each in snapshot["servers"] if not rows[each["id"]]]}
    del rest["hosts"]
    # Every request has a row. Every other one is listed too, which replaces a row that is wrong.
    listed = snapshot["waiting"][::2]
    rest |= {"waiting": listed, "templates": [e | {"project": "-"} for e in snapshot["waiting"]]}
    requests = sorted(
        packed.request(
            each["id"],
            "wrong" if each in listed else each["project"],
            each.get("user"),
            each["id"],
            now - each.get("waited", 0),
        )
        for each in snapshot["waiting"]
    )
    return packed.snapshot(rest, now, hosts.ordered, requests, servers.ordered)


@each_seed(200, with_ends=1, preemptible=1, priced=1)
def test_rows_give_the_same_plan(seed, seen):
    service, _ = timed.generate(seed)
    snapshot = service.snapshot | {"forecast": True}
    assert service.policy.plan(pack(snapshot)) == service.policy.plan(engine.encode(snapshot))
    for row in (each for each in snapshot["servers"] if server_row(each, snapshot["now"])):
        seen.update(with_ends="ends_in" in row, preemptible=row["preemptible"])
        seen["priced"] += row["price_factor"] != 1


def test_rows_that_are_cut_short_are_refused():
    service, _ = timed.generate(1)
    policy, whole = service.policy, pack(service.snapshot)
    for size in range(len(whole)):
        with pytest.raises(ValueError):
            policy.plan(whole[:size])


def test_rows_stay_in_order():
    rng, rows, expected = random.Random(1), packed.Rows(), {}
    for count in (1, 5, 400, 3, 50) * 4:
        names = (str(rng.randrange(300)) for _ in range(count))
        change = {n: rng.choice([None, f"{n}\0{rng.random()}".encode()]) for n in names}
        rows.update(change)
        expected |= change
        assert rows.ordered == [row for _, row in sorted(expected.items()) if row]


@each_seed(150, left_out=0.5)
def test_known_totals_are_left_out_only_if_they_are_unchanged(seed, seen):
    service, _ = timed.generate(seed)
    before = service.policy.plan(service.text(known_totals=[]))["pools"]
    known = dict(entry for pool in before.values() for entry in pool["groups"].values())
    service.snapshot["servers"] = service.snapshot["servers"][1:]
    after = service.policy.plan(service.text(known_totals=list(known)))["pools"]
    for name, pool in service.policy.plan(service.text())["pools"].items():
        entries = after[name]["groups"].items()
        seen["left_out"] += sum(isinstance(entry, int) for _, entry in entries)
        given = {g: known[it] if isinstance(it, int) else it[1] for g, it in entries}
        assert given == pool["groups"]

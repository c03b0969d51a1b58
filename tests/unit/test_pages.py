"""The last round's rows, as other processes read them."""

import random
from collections import defaultdict
from dataclasses import replace

import pytest
import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import clock, outlooks, records, requests, schema
from nova_fairshare.ledger import last_round, packed, pages
from nova_fairshare.ledger.facts import Rows
from nova_fairshare.ledger.host_rows import HostRows
from nova_fairshare.model import Allocation, Eligible, Host, Kinds, Need, Outlook, Request, Stage
from nova_fairshare.views import snapshot

CORE = {"VCPU": 1}


@pytest.fixture
def db():
    with sa.create_engine("sqlite://").begin() as connection:
        schema.upgrade(connection)
        yield connection


def test_a_change_rewrites_few_pages_and_a_new_leader_none(db):
    chance, writer = random.Random(1), pages.Writer(db)
    rows = sorted(chance.randbytes(20) for _ in range(2000))
    for step in range(200):
        changes = writer.compare({"servers": rows.copy()})
        changes.write(db)
        writer.adopt(changes)
        assert not step or len(changes.new) <= 3
        part = pages.read(db)["servers"]
        assert (len(part), b"".join(part)) == (len(rows), b"".join(rows))
        assert pages.Writer(db).compare({"servers": rows})[1:] == (set(), [])
        del rows[chance.choice([0, -1, chance.randrange(len(rows))])]
        rows = sorted([*rows, chance.randbytes(20)])


def test_the_pages_give_the_plan_that_the_records_give_also_after_requests_have_changed(db):
    policy, now = engine.Policy(engine.EMPTY), clock.now()
    hosts = {
        f"h{n}": Host(f"h{n}", "", "", ["a", "b"][: n % 3], True, {"VCPU": 8}) for n in range(30)
    }
    running = [
        Allocation(
            f"s{n}", f"h{n % 30}", f"p{n % 3}" if n else None, "u", CORE, paid=None if n % 7 else 0
        )
        for n in range(150)
    ]
    waiting = [
        Request(f"r{n}", [f"r{n}"], Need(f"p{n % 4}", "u", CORE, 1, 1), now - n, now - n + 9000)
        for n in range(200)
    ]
    records.set_control(db, policy=policy.text, policy_digest=policy.digest)
    records.insert(db, Host, hosts.values())
    records.insert(db, Allocation, running)
    for each in waiting:
        requests.insert(db, each, b"")
    requests.forget_changes(db, [number for number, _ in requests.changes(db)])
    ahead = {each.id: list(outlooks.UNKNOWN._replace(kind="k")) for each in waiting}
    records.insert(db, Outlook, [Outlook("p", ahead)])
    records.set_notes(db, kinds=Kinds({}, {"k": Eligible(tuple(hosts)[1:], CORE)}).to_json())

    host_rows, on_host = HostRows(), defaultdict(list)
    for each in running:
        on_host[each.host].append(each)
    host_rows.update(hosts, on_host)
    queue = (packed.request(it.id, it.need.project, "u", "0", it.submitted_at) for it in waiting)
    rows = Rows(
        host_rows.hosts.ordered, sorted(queue), host_rows.servers.ordered, {"0": waiting[0]}
    )
    unusual = list(host_rows.unusual.values())
    given = replace(snapshot.facts(db), rows=rows, requests=[], allocations=unusual)
    pages.Writer(db).compare(last_round.parts(given)).write(db)

    def decided(from_pages):
        facts = snapshot.facts(db, from_pages=from_pages)
        assert bool(facts.rows) == from_pages
        plan = policy.plan(facts.encode())
        return plan["start"], [(it["id"], it["position"]) for it in plan["wait"]]

    assert list(packed.host_names(b"".join(pages.read(db)["hosts"]))) == sorted(hosts)
    before = decided(from_pages=True)
    assert all(before)
    assert before == decided(from_pages=False)
    for each in waiting[::5]:
        requests.finish(db, each)
    for first, change in enumerate([{"on_hold": True}, {"stage": Stage.PLANNED}], 1):
        for each in waiting[first::5]:
            requests.advance(db, each, **change)
    requests.advance(db, waiting[3], promoted=True)
    assert before != decided(from_pages=True) == decided(from_pages=False)


def test_the_upgrade_keeps_one_copy_of_the_reservations():
    outline = {"for": "r", "pool": "default", "age": 5, "hosts": ["h1"], "tried": []}
    whole, carried = outline | {"room": {"each": CORE}}, {"age": 0, "held_back": [], "rests": {}}
    with sa.create_engine("sqlite://").begin() as connection:
        schema.upgrade(connection, "0007")
        old = whole | {"room": whole["room"] | {"drain_began": 3}}
        stored = {"reservations": [old], "carried": carried}
        records.set_control(connection, reservations=[outline], carried=stored)

        schema.upgrade(connection)

        control = records.control(connection)
        assert (control.reservations, control.carried) == ([whole], {"state": carried})

"""Weeks of invented histories, billed at different rates of sampling."""

import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import grants, records, tables
from nova_fairshare.extra_specs import Terms
from nova_fairshare.ledger import budgets
from nova_fairshare.model import Account, Control, Entry, Hardware, Host
from nova_fairshare.nova_compat import cells, instance_actions, sizes
from nova_fairshare.nova_compat.instance_actions import History, Step
from nova_fairshare.observe import metering

START = 1_801_000_000  # five days before a month ends
END = START + 9 * 86400
HOSTS = [Host(name, name, name, [name], True, {}) for name in ("dear", "free", "other")]
POLICY = engine.Policy(
    engine.encode(
        {
            "version": 1,
            "pools": {
                "dear": {"aggregates": ["dear"], "price": {"VCPU": 1.37}},
                "free": {"aggregates": ["free"]},
                "default": {"price": {"server": 0.01}},
            },
            "credits": {
                "users": {"*": {"budget": {"amount": 9, "refill": "weekly"}}},
                "groups": {"*": {"budget": {"amount": 90, "refill": "daily", "charge": "hour"}}},
            },
        }
    )
)


def invent(rng):
    """A server's project, its steps, and the time of its deletion."""
    times = sorted(rng.sample(range(START, END), 5))
    steps = [Step(times[0], rng.choice(HOSTS).name, rng.randint(1, 4), is_launch=True)]
    for at in times[1 : rng.randint(1, 4)]:
        host = rng.choice([None, "dear", "free", "other"]) if steps[-1].host else "dear"
        steps.append(Step(at, host, rng.randint(1, 4) if host else steps[-1].flavor, bool(host)))
    return rng.choice("ab"), steps, rng.choice([times[4], steps[-1].at + 5, END + 1])


def as_of(now, project, steps, deleted_at):
    last = [step for step in steps if step.at <= now][-1]
    is_deleted = deleted_at <= now
    return cells.Server(
        "cell",
        project,
        f"{project}-user",
        last.host,
        last.host,
        "active" if last.host else "shelved_offloaded",
        None,
        cells.UNLOCKED,
        last.flavor,
        True,
        deleted_at if is_deleted else last.at,
        deleted_at if is_deleted else None,
        Terms(),
        Terms(),
    )


def size_of(_sizes, _uuid, flavor):
    return {"VCPU": flavor}, Hardware(), 1


def keep_books(lives, moments, dated=(), prepaid=None):
    control = Control(0, 0, None, 0, None, {}, None, None, None, START, START)
    meters = []
    with sa.create_engine("sqlite://").begin() as connection:
        tables.METADATA.create_all(connection)
        opening = budgets.Books(connection)
        for grant in dated:
            grants.insert(connection, grant)
            opening.enter([Entry(grant.kind, grant.name, START, "grant", 0)], POLICY)
        opening.save()
        for now in moments:
            seen = {uuid: as_of(now, *life) for uuid, life in lives.items() if life[1][0].at <= now}
            recent = control.metered_until - cells.OVERLAP
            census = cells.Census(
                servers={uuid: it for uuid, it in seen.items() if not it.deleted_at},
                deleted={
                    uuid: it
                    for uuid, it in seen.items()
                    if it.deleted_at and it.updated_at >= recent
                },
            )

            def histories(chosen, now=now):
                return {u: History([s for s in lives[u][1] if s.at <= now]) for u in chosen}

            with (
                mock.patch.object(instance_actions, "histories", histories),
                mock.patch.object(sizes.Sizes, "of", size_of),
                mock.patch.object(metering, "clock", SimpleNamespace(passed=lambda now=now: now)),
            ):
                cuts = grants.changes_due(connection, now)
                reading = metering.read(
                    control, POLICY, POLICY, meters, census, HOSTS, cuts, prepaid
                )
            meters, control = reading.meters, replace(control, metered_until=reading.metered_until)
            kept = budgets.Books(connection)
            kept.enter(reading.entries, POLICY)
            kept.refill_all(now)
            accounts = kept.save()
        return (
            Counter(records.select(connection, Entry)),
            set(records.select(connection, Account)),
            budgets.spent(accounts, budgets.accrued(meters, END)),
        )


@pytest.fixture(autouse=True)
def alone(cloud):
    """The clock is patched, which the cloud's own service must not see."""
    cloud.stop_queue()


def test_sampling_changes_nothing_in_the_books():
    for seed in range(8):
        rng = random.Random(seed)
        lives = {f"s{number}": invent(rng) for number in range(12)}
        events = {
            at for _, steps, end in lives.values() for at in (end, *(step.at for step in steps))
        }
        events |= set(range(START - START % 86400 + 86400, END, 86400))
        each_second = sorted(
            {at + offset for at in events for offset in (-1, 0, 1) if at + offset < END}
        )
        entries, accounts, spent = once = keep_books(lives, [END])
        assert keep_books(lives, [*each_second, END]) == once, seed
        assert keep_books(lives, [*range(START, END, 3600), END]) == once, seed
        assert {entry.type for entry in entries} == {"charge", "refill"}
        assert spent["groups"]
        for account in accounts:
            own = (each for each in entries.elements() if each.name == account.name)
            assert sum(each.amount for each in own) == account.balance, seed


def test_a_booked_server_pays_only_for_what_a_resize_adds_and_for_after_its_window():
    booking = {"id": "b", "until": START + 7200, "resources": {"VCPU": 8}}
    prepaid = SimpleNamespace(
        at_launch=lambda *_: booking,
        updated=lambda _, booking: booking,
        end_of=lambda it: it["until"],
    )
    resize = Step(START + 3600, "dear", 3, is_launch=True, is_resize=True)
    lives = {"s": ("a", [Step(START, "dear", 2, is_launch=True), resize], START + 10800)}
    for moments in ([END], [*range(START, START + 11000, 700), END]):
        charged = Counter()
        for entry in keep_books(lives, moments, prepaid=prepaid)[0].elements():
            charged[entry.kind] -= entry.amount if entry.type == "charge" else 0
        assert charged == {"groups": 1_370_000 * (0 + 1 + 3), "users": 1_370_000}


@pytest.mark.parametrize(
    ("room", "factor", "cores"),
    [({"MEMORY_MB": 512}, 1, 2), ({"VCPU": 2}, 3, 4), ({"VCPU": 2}, 0.5, 0)],
)
def test_booked_room_pays_for_no_other_class_and_no_dear_flavor(room, factor, cores):
    booking = {"id": "b", "until": END, "resources": room}
    prepaid = SimpleNamespace(
        at_launch=lambda *_: booking,
        updated=lambda _, booking: booking,
        end_of=lambda it: it["until"],
    )
    lives = {"s": ("a", [Step(START, "dear", 2, is_launch=True)], START + 3600)}
    with mock.patch(f"{__name__}.size_of", lambda *_: ({"VCPU": 2}, Hardware(), factor)):
        entries = keep_books(lives, [END], prepaid=prepaid)[0].elements()
    hourly = [it.amount for it in entries if (it.kind, it.type) == ("groups", "charge")]
    assert -sum(hourly) == 1_370_000 * cores


def test_a_grant_pays_for_exactly_the_seconds_of_its_time():
    """It ends before the daily budget does, and so is spent first."""
    starts, ends = START + 1000, START + 5000
    lives = {"s": ("a", [Step(START, "dear", 2, is_launch=True)], END + 1)}
    dated = [grants.Grant("groups", "a", 50 * engine.MILLION, starts, ends)]
    entries, *_ = once = keep_books(lives, [END], dated)
    assert keep_books(lives, [*range(START, START + 86400, 1777), END], dated) == once
    (lapsed,) = (-entry.amount for entry in entries if entry.type == "expiry")
    assert lapsed == pytest.approx((50 - 2 * 1.37 * 4000 / 3600) * engine.MILLION, abs=1)

"""What a member's booked room costs, and the upgrade that brings bookings."""

import contextlib
import json
import random
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
import sqlalchemy as sa

from nova_fairshare import engine, hints
from nova_fairshare.api import throttle
from nova_fairshare.api.errors import Refusal
from nova_fairshare.db import actions, records, schema, tables
from nova_fairshare.ledger import booking_charges, bookings
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.facts import Settings
from nova_fairshare.model import PREEMPTION, SHELVE, Action, Booking, Hold

HOUR, DAY = 3600, 86400
START = hints.moment("2027-03-26T22:00Z")  # 23:00 in Zurich, two days before summer time
POLICY = engine.Policy(
    engine.encode(
        {
            "version": 1,
            "pools": {"default": {"price": {"VCPU": 0.7}}},
            "credits": {
                "groups": {"*": {"budget": {"amount": 1000, "charge": "hour"}}},
                "users": {"*": {"budget": {"amount": 1000, "charge": "launch"}}},
            },
        }
    )
)
ASKED = {"user": "u", "pool": "default", "count": 5, "resources": {"VCPU": 2}}
COST = 7 * engine.MILLION
WINDOWS = {"from": "2027-03-26T23:00", "for": "3h", "time_zone": "Europe/Zurich"}
STARTS = [START, START + DAY, START + 2 * DAY - HOUR]


@contextlib.contextmanager
def ledger_with(booking, victim=None):
    with sa.create_engine("sqlite://").begin() as connection:
        tables.METADATA.create_all(connection)
        connection.execute(
            tables.control.insert().values(id=1, writes=0, epoch=0, lease_until=0, capacity={})
        )
        records.insert(connection, Booking, [booking])
        if victim:
            actions.insert(connection, victim)
        yield connection


def charge(moments, holds=(), deleted_at=None, victim=None):
    """Of three nightly windows: the entries per kind of holder, and the rows that are left."""
    asked = ASKED | WINDOWS | {"repeat": "daily", "until": "2027-03-28", "release_after": 1800}
    booking = Booking("b", 0, START - DAY, "u", "p", asked, START, START + 1, 0, deleted_at)
    entries = []
    with ledger_with(booking, victim) as connection:
        for now in sorted(moments):
            taken = [each for each in holds if each.taken_at <= now]
            records.put(connection, Hold, taken)
            entries += booking_charges.settle(connection, POLICY, taken, now)
        left = records.select(connection, Booking)
    by_kind = {kind: [it for it in entries if it.kind == kind] for kind in ("groups", "users")}
    return by_kind["groups"], by_kind["users"], left


def used_in(start):
    term = {"booking": {"id": "b", "until": start + 3 * HOUR, "prepaid": True}}
    return Hold("h", "s", "p", "u", "default", None, {}, start, term=term)


@pytest.mark.parametrize("seed", range(8))
def test_the_charges_are_the_same_however_often_they_are_settled(seed):
    chance = random.Random(seed)
    near = [
        each + chance.randrange(-2, 3) for start in STARTS for each in (start, start + 3 * HOUR)
    ]
    anywhere = [chance.choice(STARTS) + chance.randrange(4 * HOUR) for _ in range(seed * 4)]
    moments = [*chance.sample(near, min(seed, 6)), *anywhere, START + 9 * DAY]

    hourly, at_launch, left = charge(moments, [used_in(STARTS[1])])

    assert -sum(it.amount for it in hourly) == COST * (0.5 + 3 + 0.5)
    assert [(it.at, it.amount) for it in at_launch] == [(start, -COST) for start in STARTS]
    after_midnight = [it for it in hourly if STARTS[1] + 2 * HOUR <= it.at < STARTS[2]]
    assert -sum(it.amount for it in after_midnight) == COST
    assert not left


def test_a_deleted_booking_is_charged_up_to_then_and_kept_to_its_windows_end():
    hourly, at_launch, left = charge([START + HOUR], [used_in(START)], deleted_at=START + 900)
    assert (-sum(it.amount for it in hourly), len(at_launch)) == (COST / 4, 1)
    assert [each.settle_at for each in left] == [START + 3 * HOUR]
    assert charge([START + HOUR, START + DAY + 5], [used_in(START)], START + 900) == (
        hourly,
        at_launch,
        [],
    )
    assert charge([START + 5], deleted_at=START - 5) == ([], [], [])


def test_a_deleted_booking_in_which_no_server_runs_is_dropped_once_it_is_charged():
    hourly, _, left = charge([START + 901], deleted_at=START + 900)
    assert (-sum(it.amount for it in hourly), left) == (COST / 4, [])


@pytest.mark.parametrize(("token", "hours", "launches"), [("called", 0.5, 1), (None, 0, 0)])
def test_a_window_that_a_server_was_taken_for_is_paid_although_it_is_deleted(
    token, hours, launches
):
    victim = Action("v", "s", "q", PREEMPTION, SHELVE, "", START - 200, token=token, booking="b")
    moments = [START + each for each in (1, 300, 1800, 2100, DAY + 5, 9 * DAY)]
    hourly, at_launch, left = charge(moments, deleted_at=START - 1, victim=victim)
    assert (-sum(it.amount for it in hourly), len(at_launch), left) == (COST * hours, launches, [])


def change(at, changes, victim=None, holds=()):
    """The hours and the launches that a one-off booking costs in all, if it is changed then."""
    asked = ASKED | {"from": START, "for": "3h", "release_after": 1800}
    old = Booking("b", 0, START - DAY, "u", "p", asked, START, START + 1)
    ((start, end),) = bookings.windows(POLICY, asked | changes, at, at + 9 * DAY)
    opens, state = max(start, at), "open" if start <= at else "waiting"
    new = Booking("b", 1, at, "u", "p", asked | changes, opens, opens + 1)
    shared = SimpleNamespace(holds=holds)
    facts = SimpleNamespace(policy=POLICY, now=at, calendar=Calendar(), shared=shared)
    facts.settings = Settings.configured()
    with ledger_with(old, victim) as connection:
        window = {"from": start, "until": end, "state": state}
        changed = booking_charges.after_change(connection, facts, old, new, window)
        records.put(connection, Booking, [changed])
        followed = {"booking": {"id": "b", "until": end if state == "open" else at}}
        holds = [replace(each, term=followed) for each in holds]
        entries = [
            entry
            for now in (at, at + 1, START + 9 * DAY)
            for entry in booking_charges.settle(connection, POLICY, holds, now)
        ]
        assert not records.select(connection, Booking)
    return tuple(
        -sum(it.amount for it in entries if it.kind == kind) / COST for kind in ("groups", "users")
    )


@pytest.mark.parametrize(
    ("at", "changes", "is_used", "has_victim", "hours", "launches"),
    [
        (HOUR, {"description": "the same"}, True, False, 3, 1),
        (0, {"description": "the same"}, True, False, 3, 1),
        (HOUR, {"count": 10}, True, False, 1 + 2 * 2, 2),
        (HOUR, {"count": 1}, True, False, 1 + 2 / 5, 1),
        (HOUR, {"for": "2h"}, True, False, 2, 1),
        (900, {"for": "5h"}, False, False, 0.5, 1),  # it is released no later for that
        (HOUR, {"for": "5h"}, False, False, 0.5, 1),
        (HOUR, {"from": START + DAY}, True, False, 1 + 0.5, 2),
        (-60, {"from": START + DAY}, False, False, 0.5, 1),
        (-60, {"from": START + DAY}, False, True, 0.5 + 0.5, 2),
        (-60, {"count": 1}, False, True, 0.5, 1),
        (-60, {"for": "4h"}, False, True, 0.5, 1),
    ],
)
def test_a_change_leaves_nothing_free_and_nothing_charged_twice(
    at, changes, is_used, has_victim, hours, launches
):
    victim = Action("v", "s", "q", PREEMPTION, SHELVE, "", START - 200, token="t", booking="b")
    cost = change(START + at, changes, has_victim and victim, [used_in(START)] * is_used)
    assert cost == pytest.approx((hours, launches))


def test_a_booking_outlasts_a_gap_of_skipped_windows():
    skips = {"repeat": "weekly", "until": "2027-04-24", "skip": ["2027-04-02", "2027-04-09"]}
    booking = Booking("b", 0, START - DAY, "u", "p", ASKED | WINDOWS | skips, START, START + 1)
    with ledger_with(booking) as connection:
        days = (START + day * DAY for day in range(40))
        entries = [it for now in days for it in booking_charges.settle(connection, POLICY, [], now)]
    assert [round((it.at - START) / DAY) for it in entries if it.kind == "users"] == [0, 21, 28]


def test_a_project_that_asks_too_often_must_wait_and_no_other():
    limit, now = throttle.Throttle(), 1000.0

    def ask(project, seconds=0):
        nonlocal now
        with limit.turn(project):
            now += seconds

    with mock.patch.object(throttle.time, "monotonic", lambda: now):
        ask("a", seconds=7)
        with pytest.raises(Refusal) as refusal:
            ask("a")
        assert refusal.value.status == 429
        ask("b")
        now += refusal.value.more["retry_after"]
        ask("a")
        for _ in range(throttle.MAX_DEBT // throttle.CALL_COST + 1):
            ask("c")
        with pytest.raises(Refusal):
            ask("c")


def test_the_upgrade_keeps_the_turns_of_large_requests():
    reservation = {"for": "r", "pool": "default", "age": 5, "hosts": ["h1"], "tried": []}
    with sa.create_engine("sqlite://").begin() as connection:
        schema.upgrade(connection, "0006")
        stored = json.dumps([reservation])
        connection.exec_driver_sql("UPDATE fairshare_control SET reservations = ?", (stored,))
        records.put_notes(connection, {"had_turn": {"default": ["q"]}})

        schema.upgrade(connection)

        control = records.control(connection)
        assert control.reservations == [reservation | {"had_turn": ["q"]}]
        assert control.booking_changes == 0
        assert records.note(connection, "had_turn", None) is None

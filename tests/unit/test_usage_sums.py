"""Sums of invented runs, and the folding of runs, charges and preemptions."""

import random
import time
from collections import Counter
from unittest import mock

import pytest
import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import (
    actions,
    entries,
    preemptions,
    records,
    runs,
    usage_cursor,
    usage_tables,
)
from nova_fairshare.db.usage_sums import PERIODS, Question
from nova_fairshare.ledger import retention
from nova_fairshare.model import PREEMPTION, SHELVE, Action, ActionStage, Entry
from nova_fairshare.views import usage, usage_columns
from tests.testbed.usage import DAY, expected_rows, finish, new_database, without_zeros

NOW = int(time.time()) - 100
START = NOW - 100 * DAY


@pytest.fixture
def db(tmp_path):
    made = new_database(tmp_path)
    times = {"recorded_from": START, "recorded_until": NOW, "cells": {"c": {"until": NOW}}}
    made.write(lambda it: usage_cursor.advance(it, usage_cursor.read(it), **times))
    return made


@pytest.fixture
def keep_a_month():
    CONF.set_override("keep_detail", 30 * DAY, "fairshare")
    with mock.patch.object(retention, "BATCH", 7):
        yield
    CONF.clear_override("keep_detail", "fairshare")


def moment(rng, margin=0):
    at = rng.randint(START - margin, NOW + margin)
    return rng.choice([at, max(at - at % DAY, START - margin)])


def invent(db, rng):
    made, stored = [], []
    for number in range(150):
        start = moment(rng)
        end = rng.choice([start, start + rng.randrange(DAY), max(start, moment(rng)), NOW + 1])
        owner = {name: f"{name}{rng.randrange(3)}" for name in usage_columns.FIELDS}
        resources = {"VCPU": rng.randint(1, 3), **rng.choice([{}, {"VGPU": 1}])}
        wait, end = rng.choice([None, 0, rng.randrange(9999)]), end if end <= NOW else None
        made.append(owner | {"resources": resources, "wait": wait, "start": start, "end": end})
        key = runs.Key(**owner, resources=runs.encode(resources))
        stored.append(runs.Run(f"s{number}", key, wait, start, end, "h", 1, 1))
    for part in (stored[:70], stored[70:]):
        db.write(lambda it, part=part: runs.save(it, part))
    return made


def questions(rng, count, unit=1):
    for _ in range(count):
        since, until = sorted(moment(rng, 20 * DAY) // unit * unit for _ in range(2))
        until = rng.choice([until + unit, until + unit, since + unit * rng.randint(1, 40)])
        by = rng.sample(usage_columns.FIELDS, rng.randrange(3))
        among = rng.choice([{}, {}, {"project": ["project0"]}, {"user": ["user1", "user2"]}])
        yield Question(since, until, by, rng.choice(PERIODS), among)


def answer(db, question):
    return without_zeros(db.read(lambda it: usage.totals(it, question)))


def count(db, table):
    return db.read(lambda it: it.scalar(sa.select(sa.func.count()).select_from(table)))


@pytest.mark.usefixtures("keep_a_month")
def test_sums_are_exact_over_any_time_and_the_same_after_folding(db):
    rng = random.Random(1)
    made = invent(db, rng)
    for question in [*questions(rng, 80), Question(0, usage.END_OF_TIME)]:
        assert answer(db, question) == expected_rows(made, question, NOW), question

    finish(retention.Retention(db))

    horizon = (int(time.time()) - 30 * DAY) // DAY * DAY
    kept = [run for run in made if (run["end"] or NOW) >= horizon]
    assert count(db, usage_tables.runs) == len(kept) < len(made) - 20
    for question in [*questions(rng, 50, DAY), Question(horizon + 5, NOW - 5)]:
        assert answer(db, question) == expected_rows(made, question, NOW), question
    with pytest.raises(usage_columns.BadQuestion, match="kept by whole UTC days"):
        answer(db, Question(horizon - 5, NOW))


@pytest.mark.usefixtures("keep_a_month")
def test_no_run_is_folded_beyond_what_a_silent_cell_has_told(db):
    made = invent(db, random.Random(2))
    cells = {"c": {"until": NOW}, "silent": {"until": START}}
    db.write(lambda it: usage_cursor.advance(it, usage_cursor.read(it), cells=cells))
    finish(retention.Retention(db))
    assert count(db, usage_tables.runs) == len(made)


@pytest.mark.usefixtures("keep_a_month")
def test_folding_keeps_each_days_charges_and_every_grant(db):
    rng = random.Random(3)
    signs = {"charge": -1, "refund": 1, "grant": 1, "refill": 1}
    books = [
        Entry(kind, rng.choice("ab"), at, how, signs[how] * rng.randint(1, 10**12), "s", "why")
        for at in (rng.choice([START, NOW - 40 * DAY, NOW]) + rng.randrange(9) for _ in range(300))
        for kind, how in [(rng.choice(["users", "groups"]), rng.choice(list(signs)))]
    ]
    db.write(lambda it: records.insert(it, Entry, books))
    before = db.read(lambda it: list(entries.daily_sums(it)))

    finish(retention.Retention(db))

    assert db.read(lambda it: list(entries.daily_sums(it))) == before
    after = Counter(db.read(lambda it: records.select(it, Entry)))
    kept = Counter(it for it in books if it.at >= NOW or it.type in ("grant", "refill"))
    folded = [(it.kind, it.name, it.at, it.type) for it in (after - kept).elements()]
    assert kept <= after
    assert len(folded) == len(set(folded)) >= 16


@pytest.mark.usefixtures("keep_a_month")
def test_folding_keeps_the_counts_of_preemptions_and_those_under_way(db):
    rng = random.Random(4)
    stages = list(ActionStage)
    named = [
        Action(
            f"p{n}",
            f"s{n}",
            rng.choice("ab"),
            PREEMPTION,
            SHELVE,
            "",
            moment(rng),
            rng.choice(stages),
        )
        for n in range(100)
    ]
    db.write(lambda it: [actions.insert(it, each) for each in named])

    def by_day(connection):
        return usage.preemptions(connection, Question(0, usage.END_OF_TIME, period="day"))

    before = db.read(by_day)
    assert sum(row["taken"] for row in before) == sum(it.stage is ActionStage.DONE for it in named)

    finish(retention.Retention(db))

    assert db.read(by_day) == before
    horizon = (int(time.time()) - 30 * DAY) // DAY * DAY
    over = (ActionStage.DONE, ActionStage.FAILED, ActionStage.WITHDRAWN)
    kept = {it.id for it in named if it.named_at >= horizon or it.stage not in over}
    assert {it.id for it in db.read(lambda it: preemptions.select(it, 0))} == kept
    assert len(kept) < 90


@pytest.mark.usefixtures("keep_a_month")
def test_preemptions_are_counted_to_the_second_until_they_are_folded(db):
    midnight, taken = START - START % DAY, ActionStage.DONE
    named = [
        Action(f"p{n}", f"s{n}", "a", PREEMPTION, SHELVE, "", midnight + n, taken)
        for n in (5, 7, 9)
    ]
    db.write(lambda it: [actions.insert(it, each) for each in named])

    def counted(since, until):
        question = Question(midnight + since, midnight + until)
        return sum(row["taken"] for row in db.read(lambda it: usage.preemptions(it, question)))

    assert (counted(0, 7), counted(7, 8), counted(8, DAY)) == (1, 1, 1)
    finish(retention.Retention(db))
    assert counted(-5, DAY + 5) == 3
    for since, until in [(0, 7), (8, DAY)]:
        with pytest.raises(usage_columns.BadQuestion, match="kept by whole UTC days"):
            counted(since, until)


@pytest.mark.usefixtures("keep_a_month")
@pytest.mark.parametrize("slip", ["90", "12m"])
def test_days_without_their_unit_or_minutes_for_months_fold_nothing(db, slip, caplog):
    made = invent(db, random.Random(2))
    CONF.set_override("keep_detail", slip, "fairshare")
    finish(retention.Retention(db))
    assert count(db, usage_tables.runs) == len(made)
    assert "keep_detail" in caplog.text

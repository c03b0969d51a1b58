"""Sums the runs over any time.

Whole months and days of the runs that have ended come from the stored sums. Single runs are read
only for a part of a day at either end, and where they have not ended yet.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import runs as record
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.runs import DAYS, MONTHS
from nova_fairshare.db.usage_cursor import Cursor
from nova_fairshare.db.usage_tables import keys, runs, sums

PERIODS = ("all", "month", "day")


class Folded(ValueError):
    """A part of a day was asked for, of which only the sum is left. Its argument is a time
    before which that is so."""


@dataclass(frozen=True)
class Question:
    since: int
    until: int
    by: Sequence[str] = ()  # fields of the key
    period: str = "all"
    among: record.Among = field(default_factory=dict)

    def period_of(self, at: int) -> int:
        """The start of the month or day, or 0 for "all"."""
        day = at - at % DAY
        return {"all": 0, "month": record.month_of(day)[0], "day": day}[self.period]


@dataclass
class Total:
    seconds: int = 0  # summed over the servers
    starts: int = 0
    wait: int = 0  # summed over the starts
    resources: Counter[str] = field(default_factory=Counter)  # amount x seconds


# A time, the values of `by`, the resources, then seconds, starts and wait.
_Part = tuple[int, tuple[str, ...], str, int, int, int]


def _grouped(
    connection: sa.Connection, question: Question, per_key: Any, key: sa.Column[int]
) -> Iterator[_Part]:
    """`per_key` selects a time, the key and three sums. Keys are grouped before their text is
    looked up, which is far quicker than the reverse."""
    if question.among:
        wanted = sa.select(keys.c.id).where(*record.matching(question.among))
        per_key = per_key.where(key.in_(wanted))
    at, found, *figures = per_key.subquery().c
    names = (at, *(keys.c[name] for name in question.by), keys.c.resources)
    query = sa.select(*names, *map(sa.func.sum, figures)).join(keys, keys.c.id == found)
    for row in connection.execute(query.group_by(*names)):
        yield row[0], row[1:-4], row[-4], int(row[-3]), int(row[-2]), int(row[-1])


def _stored(
    connection: sa.Connection, question: Question, since: int, until: int
) -> Iterator[_Part]:
    """Between two midnights."""
    first, last = record.month_of(since - DAY)[1], record.month_of(until)[0]
    ranges = [(DAYS, since, until)]
    if question.period != "day" and first < last:
        ranges = [(DAYS, since, first), (MONTHS, first, last), (DAYS, last, until)]
    figures = (sums.c.seconds, sums.c.starts, sums.c.wait)
    for span, start, end in ranges:
        query = sa.select(sums.c.since, sums.c.key, *figures)
        if question.period == "all":
            # With "+ 0" no database is tempted to walk the index of keys through all the years.
            key = (sums.c.key + sa.literal_column("0")).label("own_key")
            query = sa.select(sa.literal(start), key, *map(sa.func.sum, figures)).group_by(key)
        if start < end:
            query = query.where(sums.c.span == span, sums.c.since >= start, sums.c.since < end)
            yield from _grouped(connection, question, query, sums.c.key)


def _clipped(since: int) -> tuple[Any, Any, Any]:
    """A run's start, but no earlier than `since`, and the sums of starts and waits from then."""
    is_later = runs.c.started_at >= since
    wait = sa.case((is_later, runs.c.wait))
    start = sa.case((is_later, runs.c.started_at), else_=since)
    return start, sa.func.count(wait), sa.func.coalesce(sa.func.sum(wait), 0)


def _within_a_day(
    connection: sa.Connection, question: Question, since: int, until: int
) -> Iterator[_Part]:
    start, starts, wait = _clipped(since)
    end = sa.case((runs.c.ended_at < until, runs.c.ended_at), else_=until)
    query = sa.select(sa.literal(since), runs.c.key, sa.func.sum(end - start), starts, wait)
    query = query.where(runs.c.ended_at >= since, runs.c.started_at < until)
    return _grouped(connection, question, query.group_by(runs.c.key), runs.c.key)


def _ended(connection: sa.Connection, question: Question, cursor: Cursor) -> Iterator[_Part]:
    since, until = question.since, question.until
    # Beyond the record there is nothing to cut off, so whole months will do.
    if since <= cursor.recorded_from:
        since = record.month_of(cursor.recorded_from - cursor.recorded_from % DAY)[0]
    newest = max(
        connection.scalar(sa.select(sa.func.max(runs.c.ended_at))) or 0, cursor.folded_until
    )
    if until > newest:
        until = record.month_of(newest - newest % DAY)[1]
    if since >= until:
        return
    first, last = -(-since // DAY) * DAY, until - until % DAY
    edges = [(since, first), (last, until)] if first <= last else [(since, until)]
    for start, end in edges:
        if start < end:
            if start < cursor.folded_until:
                raise Folded(cursor.folded_until)
            yield from _within_a_day(connection, question, start, end)
    if first < last:
        yield from _stored(connection, question, first, last)


def _running(connection: sa.Connection, question: Question, cursor: Cursor) -> Iterator[_Part]:
    """Each counts in the period of its start for the rest of it, and in later ones in full."""
    since, now = max(question.since, cursor.recorded_from), cursor.recorded_until
    until = min(question.until, now)
    if since > until:
        return
    start, starts, wait = _clipped(since)
    day = sa.literal(since) if question.period == "all" else start - start % DAY
    names = (day.label("day"), *(keys.c[name] for name in question.by), keys.c.resources)
    query: Any = (
        sa.select(*names, sa.func.count(), sa.func.sum(start), starts, wait)
        .join_from(runs, keys, keys.c.id == runs.c.key)
        .where(runs.c.ended_at.is_(None), runs.c.started_at < min(question.until, now + 1))
        .where(*record.matching(question.among))
        .group_by("day", *names[1:])
    )
    beginnings = {question.period_of(at): at for at in range(until - until % DAY, since, -DAY)}
    beginnings[question.period_of(since)] = since
    periods = sorted(beginnings)
    ends = dict(zip(periods, [*(beginnings[each] for each in periods[1:]), until], strict=True))
    begun: dict[tuple[tuple[str, ...], str], Counter[int]] = defaultdict(Counter)
    for row in connection.execute(query):
        by, resources, period = row[1:-5], row[-5], question.period_of(row[0])
        count, started, launches, waited = map(int, row[-4:])
        begun[by, resources][period] += count
        yield row[0], by, resources, count * ends[period] - started, launches, waited
    for (by, resources), counts in begun.items():
        running = 0
        for period in periods:
            if running:
                yield period, by, resources, running * (ends[period] - beginnings[period]), 0, 0
            running += counts[period]


def totals(
    connection: sa.Connection, question: Question, cursor: Cursor, renamed: Mapping[str, str]
) -> dict[tuple[int, tuple[str, ...]], Total]:
    """Per period and per the values of `by`, with groups by their present names. Raises Folded."""
    place = question.by.index("group") if renamed and "group" in question.by else None
    found: dict[tuple[int, tuple[str, ...]], Total] = defaultdict(Total)
    sizes: dict[str, dict[str, int]] = {}
    periods: dict[int, int] = {}
    for read in (_ended, _running) if cursor.recorded_from else ():
        for at, by, resources, seconds, starts, wait in read(connection, question, cursor):
            if not seconds and not starts:
                continue
            if at not in periods:
                periods[at] = question.period_of(at)
            if resources not in sizes:
                sizes[resources] = json.loads(resources)
            if place is not None and by[place] in renamed:
                by = (*by[:place], renamed[by[place]], *by[place + 1 :])
            total = found[periods[at], by]
            total.seconds += seconds
            total.starts += starts
            total.wait += wait
            for name, amount in sizes[resources].items():
                total.resources[name] += amount * seconds
    return found

"""Queries on the record of fair shares, use and waits.

A row's figures all add up over time:

    fair_share, due, use   the fraction of the pool, times seconds
    waited:REASON          seconds, summed over the requests that waited for that reason
    gave_up                the requests that reached their max_wait

A whole pool has a row with no group, which has the last two and these:

    recorded               the seconds that the pool's rows cover
    measured               those that its other figures cover
    capacity:CLASS         the amount, times seconds
    use, idle:WHY          the fraction of the pool, times seconds
    excess                 the same for what groups used beyond their fair shares
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import outlooks
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.share_tables import sums, timeouts
from nova_fairshare.model import Request

HOUR = 3600

Figures = dict[str, float]


class Whose(NamedTuple):
    pool: str
    group: str
    user: str = ""

    @property
    def key(self) -> str:
        return hashlib.blake2b(json.dumps(self).encode(), digest_size=8).hexdigest()


def select(connection: sa.Connection, span: int, since: int) -> dict[Whose, Figures]:
    """Of the HOUR or the DAY that begins then."""
    query = sa.select(sums.c.pool, sums.c.group, sums.c.user, sums.c.figures)
    rows = connection.execute(query.filter_by(span=span, since=since))
    return {Whose(*names): figures for *names, figures in rows}


def between(
    connection: sa.Connection, span: int, since: int, until: int, only: Collection[Whose] | None
) -> Iterator[Any]:
    """The start, the pool, the group and the figures of each row that is not a user's."""
    query = sa.select(sums.c.since, sums.c.pool, sums.c.group, sums.c.figures)
    query = query.filter_by(span=span, user="")
    if only is None:
        query = query.where(sums.c.since >= since, sums.c.since < until)
    else:  # each is then looked up by its whole key
        starts = list(range(since, until, span))
        query = query.where(
            sums.c.since.in_(sa.bindparam("starts", starts, literal_execute=True)),
            sums.c.key.in_([it.key for it in only]),
        )
    return iter(connection.execute(query))


def first_day(connection: sa.Connection) -> int | None:
    found: int | None = connection.scalar(sa.select(sa.func.min(sums.c.since)).filter_by(span=DAY))
    return found


def add(connection: sa.Connection, at: int, more: Mapping[Whose, Figures]) -> None:
    """To the hour and the day of that moment. Hold the usage cursor's lock."""
    for span in (HOUR, DAY):
        if not (changed := {it: more[it] for it in more if span == DAY or not it.user}):
            continue
        period = {"span": span, "since": at - at % span}
        found = select(connection, **period)
        for whose, figures in changed.items():
            own = found.setdefault(whose, {})
            own |= {name: round(own.get(name, 0) + it, 6) for name, it in figures.items()}
        connection.execute(sums.delete().filter_by(**period))
        rows = [it._asdict() | period | {"key": it.key, "figures": found[it]} for it in found]
        connection.execute(sums.insert(), rows)


def fold(connection: sa.Connection, before: int) -> bool:
    """Deletes the oldest hour, which its day has too. Returns whether there was one."""
    is_old = (sums.c.span == HOUR) & (sums.c.since < before)
    oldest = connection.scalar(sa.select(sa.func.min(sums.c.since)).where(is_old))
    if oldest is not None:
        connection.execute(sums.delete().filter_by(span=HOUR, since=oldest))
    return oldest is not None


def note_timeouts(connection: sa.Connection, ended: Collection[Request], now: int) -> None:
    """Under the ledger's lock. Those that are noted already are left."""
    it = timeouts.c
    query = sa.select(it.request, it.submitted_at).where(it.request.in_([r.id for r in ended]))
    known = set(map(tuple, connection.execute(query))) if ended else set()
    new = [each for each in ended if (each.id, int(each.submitted_at)) not in known]
    ahead = {
        project: outlooks.read(connection, project) for project in {r.need.project for r in new}
    }
    rows = [
        {
            "request": each.id,
            "submitted_at": int(each.submitted_at),
            "at": now,
            "pool": ahead[each.need.project].get(each.id, outlooks.UNKNOWN).position_in
            or each.need.pool
            or "",
            "project": each.need.project,
            "user": each.need.user or "",
            "is_counted": False,
        }
        for each in new
    ]
    if rows:
        connection.execute(timeouts.insert(), rows)


def take_timeouts(connection: sa.Connection, now: int) -> list[tuple[str, str, str]]:
    """The pool, project and user of each that has yet to be counted."""
    it = timeouts.c
    found = connection.execute(timeouts.select().where(~it.is_counted)).all()
    if keys := [{"id": row.request, "since": row.submitted_at} for row in found]:
        is_one = (it.request == sa.bindparam("id")) & (it.submitted_at == sa.bindparam("since"))
        connection.execute(timeouts.update().where(is_one).values(is_counted=True), keys)
        connection.execute(timeouts.delete().where(it.is_counted, it.at < now - DAY))
    return [(row.pool, row.project, row.user) for row in found]

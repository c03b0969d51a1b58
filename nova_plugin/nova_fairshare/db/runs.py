"""The record of runs. A run is a time for which one server had one size in one pool.

A run that has ended is never changed, and is in the sums from the same transaction on. So folding
only has to delete it.
"""

import datetime
import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import counters, tables
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.usage_tables import keys, runs, sums
from nova_fairshare.model import Amounts

DAYS, MONTHS = 0, 1  # the spans of the sums

Among = Mapping[str, Collection[str]]  # the values that some fields of the key may have


class Key(NamedTuple):
    project: str
    user: str
    group: str
    pool: str
    resources: str  # see encode()


@dataclass(frozen=True)
class Run:
    server: str
    key: Key
    wait: int | None  # None if it only continues the run before it, as after a resize
    started_at: int
    ended_at: int | None
    host: str  # the latest
    flavor: int
    steps: int  # of the server's history that have been followed
    id: int | None = None  # until it is stored


def encode(resources: Amounts) -> str:
    return json.dumps(resources, sort_keys=True, separators=(",", ":"))


@functools.lru_cache(maxsize=4096)
def month_of(day: int) -> tuple[int, int]:
    """The start and the end of the UTC month in which a day starts."""
    first = datetime.datetime.fromtimestamp(day, datetime.timezone.utc).replace(day=1)
    following = (first + datetime.timedelta(days=31)).replace(day=1)
    return int(first.timestamp()), int(following.timestamp())


def _id_of(key: Key) -> int:
    digest = hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def matching(among: Among) -> list[sa.ColumnElement[bool]]:
    return [keys.c[name].in_(list(values)) for name, values in among.items()]


def has_any(connection: sa.Connection, among: Among) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(*matching(among)))))


def users(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(keys.c.user).where(keys.c.user != "").distinct()))


def _select(connection: sa.Connection, *conditions: Any) -> Iterator[Run]:
    own = ("wait", "started_at", "ended_at", "host", "flavor", "steps", "id")
    query = sa.select(runs.c.server, *(keys.c[n] for n in Key._fields), *(runs.c[n] for n in own))
    query = query.join(keys, keys.c.id == runs.c.key).where(*conditions)
    for row in connection.execute(query.order_by(runs.c.id)):
        yield Run(row[0], Key(*row[1:6]), *row[6:])


def latest(connection: sa.Connection, servers: Collection[str]) -> dict[str, Run]:
    return {run.server: run for run in _select(connection, runs.c.server.in_(list(servers)))}


def between(connection: sa.Connection, since: int, until: int, among: Among) -> Iterator[Run]:
    """Those that have a part in that time."""
    reaches = runs.c.ended_at.is_(None) | (runs.c.ended_at > since) | (runs.c.started_at >= since)
    return _select(connection, reaches, runs.c.started_at < until, *matching(among))


def without_allocation(connection: sa.Connection) -> list[str]:
    """The servers that run by this record, and not by the ledger."""
    is_allocated = sa.exists().where(tables.allocations.c.consumer == runs.c.server)
    query = sa.select(runs.c.server).where(runs.c.ended_at.is_(None), ~is_allocated)
    return list(connection.scalars(query))


def _add_keys(connection: sa.Connection, ids: Mapping[Key, int]) -> None:
    known = set(connection.scalars(sa.select(keys.c.id).where(keys.c.id.in_(list(ids.values())))))
    if rows := [key._asdict() | {"id": ids[key]} for key in ids if ids[key] not in known]:
        connection.execute(keys.insert(), rows)


def _add_to_sums(connection: sa.Connection, some: Iterable[Run], ids: Mapping[Key, int]) -> None:
    added: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0, 0])
    for run in some:
        if run.ended_at is None:
            continue
        first, key = run.started_at - run.started_at % DAY, ids[run.key]
        for day in range(first, max(run.ended_at, first + 1), DAY):
            for row in (added[DAYS, day, key], added[MONTHS, month_of(day)[0], key]):
                row[0] += min(run.ended_at, day + DAY) - max(run.started_at, day)
                if day == first and run.wait is not None:
                    row[1] += 1
                    row[2] += run.wait
    counters.add(connection, sums, added)


def save(connection: sa.Connection, changed: Collection[Run]) -> None:
    """New runs, and stored ones that had not ended. The caller has advanced the cursor."""
    ids = {key: _id_of(key) for key in {run.key for run in changed}}
    _add_keys(connection, ids)
    if stored := [
        {"run": run.id} | {n: getattr(run, n) for n in ("ended_at", "host", "flavor", "steps")}
        for run in changed
        if run.id is not None
    ]:
        connection.execute(runs.update().where(runs.c.id == sa.bindparam("run")), stored)
    if new := [vars(run) | {"key": ids[run.key]} for run in changed if run.id is None]:
        connection.execute(runs.insert(), new)
    _add_to_sums(connection, changed, ids)


def fold(connection: sa.Connection, before: int, at_most: int) -> int:
    """Delete the oldest of the runs that ended before then, and return their number."""
    old = sa.select(runs.c.id, runs.c.server).where(runs.c.ended_at < before)
    found = connection.execute(old.order_by(runs.c.ended_at).limit(at_most)).all()
    # All of a server's at once, so that the last one left is never mistaken for its latest.
    of_these = old.where(runs.c.server.in_({row.server for row in found}))
    ids = list(connection.scalars(of_these))
    connection.execute(runs.delete().where(runs.c.id.in_(ids)))
    return len(ids)

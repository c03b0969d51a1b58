"""A few numbers for each server that the policy's `idle` applies to."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import clock, records
from nova_fairshare.db.tables import METADATA

WATCHED = "watched"
WARNED = "warned"
IDLE = "idle"  # a round may take it
LISTED = "listed"  # it is idle, but is only reported

CHANGES = "idle_changes"  # a note that counts the changes of stages

table = sa.Table(
    "fairshare_idle",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("project", sa.String(255), nullable=False),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("seen_at", sa.Double, nullable=False),
    sa.Column("next_at", sa.Double, nullable=False),
    sa.Column("reading", sa.JSON),
    sa.Column("is_stopped", sa.Boolean, nullable=False),
    sa.Column("stage", sa.String(8), nullable=False),
    sa.Column("due_at", sa.Double),
    sa.Column("obstacle", sa.String(255)),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Index("fairshare_idle_next_at", "next_at"),
    sa.Index("fairshare_idle_stage", "stage"),
)


@dataclass(frozen=True)
class Watch:
    server: str
    project: str
    since: float  # it has done nothing for the time from this to `seen_at`
    seen_at: float
    next_at: float
    reading: list[int] | None = None  # its counters, or when a stopped server last changed
    is_stopped: bool = False
    stage: str = WATCHED
    due_at: float | None = None  # from when it may be taken, once it has been warned
    obstacle: str | None = None  # why it is only listed
    version: int = 0  # counts its user's keeps


def _read(connection: sa.Connection, query: sa.Select[Any]) -> list[Watch]:
    return [Watch(**row._mapping) for row in connection.execute(query)]


def get(connection: sa.Connection, server: str) -> Watch | None:
    return next(iter(_read(connection, table.select().filter_by(server=server))), None)


def where(connection: sa.Connection, *conditions: Any) -> list[Watch]:
    return _read(connection, table.select().where(*conditions))


def due(connection: sa.Connection, limit: int) -> list[Watch]:
    query = table.select().where(table.c.next_at <= clock.passed()).order_by(table.c.next_at)
    return _read(connection, query.limit(limit))


def servers(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(table.c.server)))


def insert(connection: sa.Connection, new: Collection[Watch]) -> None:
    if new:
        connection.execute(table.insert(), [vars(each) for each in new])


def update(connection: sa.Connection, changed: Collection[Watch]) -> bool:
    """Those that their users have not kept meanwhile. Returns whether there were any."""
    same = table.update().filter_by(server=sa.bindparam("which"), version=sa.bindparam("read"))
    rows = [vars(each) | {"which": each.server, "read": each.version} for each in changed]
    return bool(rows and connection.execute(same, rows).rowcount)


def delete(connection: sa.Connection, gone: Collection[str]) -> None:
    connection.execute(table.delete().where(table.c.server.in_(gone)))


def note_change(connection: sa.Connection) -> None:
    """Under the ledger's lock, so that the leader reads the idle servers again."""
    records.put_notes(connection, {CHANGES: records.note(connection, CHANGES, 0) + 1})


def look_by(connection: sa.Connection, moment: float, server: str | None = None) -> None:
    """Without a server, at all."""
    late = table.update().where(table.c.next_at > moment).values(next_at=moment)
    connection.execute(late.filter_by(server=server) if server else late)


def start_again(connection: sa.Connection, server: str) -> None:
    """Under the ledger's lock."""
    now, its = clock.passed(), table.update().filter_by(server=server)
    values = {"since": now, "seen_at": now, "next_at": 0, "stage": WATCHED, "due_at": None}
    if connection.execute(its.values(version=table.c.version + 1, reading=None, **values)).rowcount:
        note_change(connection)

"""Grants of credits that have a start or an end."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db.usage_tables import grants as table

Holder = tuple[str, str]  # "users" or "groups", and a name

COMING, OPEN, OVER = "coming", "open", "over"
_MAX_NAMED = 500  # for more holders than this, it is as quick to read the whole table


@dataclass(frozen=True)
class Grant:
    kind: str
    name: str
    amount: int
    starts_at: int
    ends_at: int | None
    note: str = ""
    left: int = 0  # as far as charges have been entered; once it is over, what has lapsed
    stage: str = COMING
    id: int | None = None

    @property
    def due_at(self) -> int | None:
        return {COMING: self.starts_at, OPEN: self.ends_at}.get(self.stage)


def _select(connection: sa.Connection, *conditions: Any) -> list[Grant]:
    query = sa.select(*(table.c[field.name] for field in fields(Grant))).where(*conditions)
    return [Grant(*row) for row in connection.execute(query.order_by(table.c.id))]


def get(connection: sa.Connection, number: int) -> Grant | None:
    return next(iter(_select(connection, table.c.id == number)), None)


def of(
    connection: sa.Connection, holders: Collection[Holder] | None, since: int
) -> dict[Holder, list[Grant]]:
    """Those of some holders, or of all, that were not over by then."""
    conditions: list[Any] = [(table.c.stage != OVER) | (table.c.ends_at > since)]
    if holders is not None and len(holders) <= _MAX_NAMED:
        conditions.append(table.c.name.in_([name for _, name in holders]))
    wanted, found = set(holders or ()), defaultdict(list)
    for grant in _select(connection, *conditions):
        if holders is None or (grant.kind, grant.name) in wanted:
            found[grant.kind, grant.name].append(grant)
    return found


def changes_due(connection: sa.Connection, now: int) -> dict[Holder, set[int]]:
    """The starts and ends up to now that have not been entered in the books."""
    found: dict[Holder, set[int]] = defaultdict(set)
    for grant in _select(connection, table.c.due_at <= now):
        times = (grant.due_at, grant.ends_at)
        found[grant.kind, grant.name] |= {at for at in times if at is not None and at <= now}
    return dict(found)


def begun_after(connection: sa.Connection, since: int) -> list[Grant]:
    """Those that have been started in the books, at a later time than that."""
    return _select(connection, table.c.stage != COMING, table.c.starts_at > since)


def next_change(connection: sa.Connection) -> int | None:
    soonest: int | None = connection.scalar(sa.select(sa.func.min(table.c.due_at)))
    return soonest


def insert(connection: sa.Connection, grant: Grant) -> None:
    connection.execute(table.insert().values(vars(grant) | {"due_at": grant.due_at}))


def update(connection: sa.Connection, changed: Iterable[Grant]) -> None:
    names = ("ends_at", "left", "stage", "due_at")
    if rows := [{"grant": it.id} | {name: getattr(it, name) for name in names} for it in changed]:
        connection.execute(table.update().where(table.c.id == sa.bindparam("grant")), rows)


def delete(connection: sa.Connection, grant: Grant) -> None:
    connection.execute(table.delete().where(table.c.id == grant.id))


def rename(connection: sa.Connection, holder: Holder, name: str) -> None:
    connection.execute(table.update().filter_by(kind=holder[0], name=holder[1]).values(name=name))

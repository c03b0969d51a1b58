"""Queries on the control row, and on the tables whose rows are plain records."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import sqlalchemy as sa

from nova_fairshare import engine, model
from nova_fairshare.db import clock, tables
from nova_fairshare.model import Control, Note

Record = TypeVar("Record")
Key = TypeVar("Key")

LEASE_SECONDS = 30  # of the leader

_TABLES: dict[type, sa.Table] = {
    model.Host: tables.hosts,
    model.Allocation: tables.allocations,
    model.Hold: tables.holds,
    model.Usage: tables.usage,
    model.Trust: tables.trusts,
    model.GroupTotals: tables.totals,
    model.Note: tables.notes,
    model.ServerGroup: tables.server_groups,
    model.Account: tables.accounts,
    model.Entry: tables.entries,
    model.Meter: tables.meters,
    model.Outlook: tables.outlooks,
    model.Booking: tables.bookings,
}
CONTROL = sa.select(*(tables.control.c[field.name] for field in fields(Control)))
_INSERTS = {kind: table.insert() for kind, table in _TABLES.items()}
_SET_CONTROL = tables.control.update()
_policies: dict[str | None, engine.Policy] = {}


def control(connection: sa.Connection) -> Control:
    return to_control(connection.execute(CONTROL).one())


def to_control(row: Sequence[Any]) -> Control:
    """A lease that ends later than any could was written by a wrong clock, and binds nobody."""
    found = Control(*row)
    is_credible = found.lease_until < clock.now() + LEASE_SECONDS + 5 * clock.PRECISION
    return found if is_credible else replace(found, lease_until=0)


def set_control(connection: sa.Connection, **values: Any) -> None:
    connection.execute(_SET_CONTROL, values)


def extend_lease(connection: sa.Connection, leader: str) -> None:
    values = {"lease_until": clock.now() + LEASE_SECONDS}
    connection.execute(tables.control.update().filter_by(leader=leader).values(values))


def policy(connection: sa.Connection, published: Control) -> engine.Policy | None:
    """The published policy. Its text is fetched only when its digest has changed."""
    found = _policies.get(published.policy_digest)
    if not found and (text := connection.scalar(sa.select(tables.control.c.policy))):
        found = engine.load_policy(text)
        _policies.clear()
        _policies[found.digest] = found
    return found


@functools.cache
def _query(kind: type, *columns: str) -> sa.Select[Any]:
    """Building a statement takes longer than running it, so each is built once."""
    table = _TABLES[kind]
    among = (table.c[name].in_(sa.bindparam(name, expanding=True)) for name in columns)
    return sa.select(*(table.c[field.name] for field in fields(kind))).where(*among)


@functools.cache
def _deletion(table: sa.Table) -> sa.Delete:
    return table.delete().where(*(it == sa.bindparam(it.name) for it in table.primary_key.columns))


def _records(make: Callable[..., Record], rows: Iterable[Any]) -> list[Record]:
    return [make(*row) for row in rows]


def select(
    connection: sa.Connection, kind: type[Record], /, **among: Collection[str]
) -> list[Record]:
    """The records of a kind: all, or those with a column among the given values."""
    if not all(among.values()):
        return []
    values = {name: list(each) for name, each in among.items()}
    make: Any = kind
    return _records(make, connection.execute(_query(make, *among), values))


def insert(connection: sa.Connection, kind: type[Record], records: Iterable[Record]) -> None:
    if rows := [vars(record) for record in records]:
        connection.execute(_INSERTS[kind], rows)


def delete(connection: sa.Connection, kind: type[Record], records: Iterable[Record]) -> None:
    key = _TABLES[kind].primary_key.columns
    if rows := [
        {column.name: getattr(record, column.name) for column in key} for record in records
    ]:
        connection.execute(_deletion(_TABLES[kind]), rows)


def put(connection: sa.Connection, kind: type[Record], records: Collection[Record]) -> None:
    delete(connection, kind, records)
    insert(connection, kind, records)


def _differ(one: object, other: object) -> bool:
    return one is not other and one != other


def replace_all(
    connection: sa.Connection,
    kind: type[Record],
    records: Iterable[Record],
    present: Iterable[Record] | None = None,
) -> None:
    """Make the table hold exactly these records, writing only those that differ."""
    names = _TABLES[kind].primary_key.columns.keys()

    def by_key(some: Iterable[Record]) -> dict[tuple[str, ...], Record]:
        return {tuple(getattr(record, name) for name in names): record for record in some}

    old, new = by_key(select(connection, kind) if present is None else present), by_key(records)
    delete(
        connection, kind, (record for key, record in old.items() if _differ(new.get(key), record))
    )
    insert(
        connection, kind, (record for key, record in new.items() if _differ(old.get(key), record))
    )


def note(connection: sa.Connection, name: str, default: Any) -> Any:
    return next((each.value for each in select(connection, Note, name=[name])), default)


def set_notes(connection: sa.Connection, **values: Any) -> None:
    notes = [Note(name, value) for name, value in values.items()]
    replace_all(connection, Note, notes, select(connection, Note, name=values))


def put_notes(connection: sa.Connection, values: Mapping[str, Any]) -> None:
    """For a writer that knows which have changed."""
    put(connection, Note, [Note(name, value) for name, value in values.items()])


def count_holds(connection: sa.Connection, holds: Iterable[model.Hold]) -> None:
    """Reverse whether these are marked as counted in the totals."""
    table = tables.holds
    if ids := [hold.id for hold in holds]:
        connection.execute(
            table.update().where(table.c.id.in_(ids)).values(counted=~table.c.counted)
        )


_OPEN_HOLDS = sa.union_all(
    _query(model.Hold).where(tables.holds.c.counted == sa.false()),
    _query(model.Hold).where(
        tables.holds.c.server == sa.bindparam("server"), tables.holds.c.counted
    ),
)
_NEWER_HOSTS = _query(model.Host).where(tables.hosts.c.epoch > sa.bindparam("epoch"))


def holds_for_filter(connection: sa.Connection, server: str) -> list[model.Hold]:
    """Those that the totals do not count, and the server's own."""
    return _records(model.Hold, connection.execute(_OPEN_HOLDS, {"server": server}))


def hosts_since(connection: sa.Connection, epoch: int) -> list[model.Host]:
    return _records(model.Host, connection.execute(_NEWER_HOSTS, {"epoch": epoch}))


def trusts_without_request(connection: sa.Connection) -> list[model.Trust]:
    is_parked = sa.exists().where(tables.requests.c.id == tables.trusts.c.request)
    return _records(model.Trust, connection.execute(_query(model.Trust).where(~is_parked)))

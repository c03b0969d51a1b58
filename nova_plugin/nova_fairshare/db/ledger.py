"""Queries on the ledger: hosts, claims, holds, usage, trusts, and the control row."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import Any, TypeVar

import sqlalchemy as sa

from nova_fairshare.db import tables
from nova_fairshare.model import Claim, Control, Hold, Host, Trust, Usage

Record = TypeVar("Record", Host, Claim, Hold, Usage, Trust)

_TABLES: dict[type, sa.Table] = {
    Host: tables.hosts,
    Claim: tables.claims,
    Hold: tables.holds,
    Usage: tables.usage,
    Trust: tables.trusts,
}
_CONTROL = sa.select(*(tables.control.c[field.name] for field in fields(Control)))


def control(connection: sa.Connection) -> Control:
    return Control(*connection.execute(_CONTROL).one())


def set_control(connection: sa.Connection, **values: Any) -> None:
    connection.execute(tables.control.update().values(**values))


def select(connection: sa.Connection, kind: type[Record], **among: Collection[str]) -> list[Record]:
    """The records of a kind: all, or those with a column among the given values."""
    table = _TABLES[kind]
    query = table.select().where(*(table.c[name].in_(values) for name, values in among.items()))
    return [kind(**row) for row in connection.execute(query).mappings()]


def insert(connection: sa.Connection, kind: type[Record], records: Iterable[Record]) -> None:
    if rows := [vars(record) for record in records]:
        connection.execute(_TABLES[kind].insert(), rows)


def delete(connection: sa.Connection, kind: type[Record], records: Iterable[Record]) -> None:
    table = _TABLES[kind]
    key = table.primary_key.columns
    if rows := [
        {column.name: getattr(record, column.name) for column in key} for record in records
    ]:
        matches = (column == sa.bindparam(column.name) for column in key)
        connection.execute(table.delete().where(*matches), rows)


def replace_all(connection: sa.Connection, kind: type[Record], records: Iterable[Record]) -> None:
    """Make the table hold exactly these records, writing only those that differ."""
    names = _TABLES[kind].primary_key.columns.keys()

    def by_key(some: Iterable[Record]) -> dict[tuple[str, ...], Record]:
        return {tuple(getattr(record, name) for name in names): record for record in some}

    old, new = by_key(select(connection, kind)), by_key(records)
    delete(connection, kind, (record for key, record in old.items() if new.get(key) != record))
    insert(connection, kind, (record for key, record in new.items() if old.get(key) != record))

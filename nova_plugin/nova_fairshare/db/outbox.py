"""Notifications that must not be lost. Each is stored by the transaction that makes it true."""

from typing import Any

import sqlalchemy as sa

from nova_fairshare.db.tables import outbox as table


def add(connection: sa.Connection, event: str, version: str, **data: Any) -> None:
    connection.execute(table.insert().values(event=event, version=version, data=data))


def oldest(connection: sa.Connection, limit: int) -> list[Any]:
    return list(connection.execute(table.select().order_by(table.c.id).limit(limit)))


def delete(connection: sa.Connection, number: int) -> None:
    connection.execute(table.delete().filter_by(id=number))

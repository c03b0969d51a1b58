"""Notifications that must not be lost. Each is stored by the transaction that makes it true."""

from typing import Any

import sqlalchemy as sa

from nova_fairshare import hints
from nova_fairshare.db import clock, mails
from nova_fairshare.db.tables import outbox as table

MAX_MAIL_DELAY = 1800


def add(connection: sa.Connection, event: str, version: str, **data: Any) -> None:
    """A notice is also mailed, after a tenth of its length at the latest."""
    connection.execute(table.insert().values(event=event, version=version, data=data))
    if event.endswith(".notice"):
        left = hints.moment(data.get("due_at") or data["ends_at"]) - clock.now()
        mails.add(connection, event, data, min(left / 10, MAX_MAIL_DELAY))


def oldest(connection: sa.Connection, limit: int) -> list[Any]:
    return list(connection.execute(table.select().order_by(table.c.id).limit(limit)))


def delete(connection: sa.Connection, number: int) -> None:
    connection.execute(table.delete().filter_by(id=number))

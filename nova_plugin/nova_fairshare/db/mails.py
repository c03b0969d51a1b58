"""What users are to be told by mail. Each is stored by the transaction that makes it true."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import clock, records
from nova_fairshare.db.tables import METADATA

table = sa.Table(
    "fairshare_mails",
    METADATA,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("user", sa.String(255), nullable=False),
    sa.Column("event", sa.String(255), nullable=False),
    sa.Column("data", sa.JSON, nullable=False),
    sa.Column("send_at", sa.Double, nullable=False),
    sa.Index("fairshare_mails_send_at", "send_at"),
    sa.Index("fairshare_mails_user", "user"),
)


class Item(NamedTuple):
    id: int
    user: str
    event: str
    data: dict[str, Any]  # as in its notification
    send_at: float


def add(connection: sa.Connection, event: str, data: dict[str, Any], delay: float) -> None:
    """For `delay` seconds it waits for more news for the same user."""
    if user := data["user_id"]:
        row = {"user": user, "event": event, "data": data, "send_at": clock.passed() + delay}
        connection.execute(table.insert().values(row))


def users_due(connection: sa.Connection, limit: int) -> list[str]:
    query = sa.select(table.c.user).where(table.c.send_at <= clock.passed()).group_by(table.c.user)
    return list(connection.scalars(query.order_by(sa.func.min(table.c.send_at)).limit(limit)))


def of_user(connection: sa.Connection, user: str, limit: int) -> list[Item]:
    query = table.select().filter_by(user=user).order_by(table.c.id).limit(limit)
    return [Item(*row) for row in connection.execute(query)]


def put_off(connection: sa.Connection, user: str, seconds: float) -> None:
    connection.execute(table.update().filter_by(user=user).values(send_at=clock.passed() + seconds))


def delete(connection: sa.Connection, items: Collection[Item]) -> None:
    connection.execute(table.delete().where(table.c.id.in_([each.id for each in items])))


def delete_all(connection: sa.Connection) -> None:
    connection.execute(table.delete())


def count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()


def fault(connection: sa.Connection) -> str:
    """Why mail cannot be sent just now."""
    return str(records.note(connection, "mail_fault", ""))


def set_fault(connection: sa.Connection, text: str) -> None:
    records.put_notes(connection, {"mail_fault": text})

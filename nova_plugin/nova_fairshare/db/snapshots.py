"""The images that hold the disks of servers which the queue service has shelved."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import clock
from nova_fairshare.db.tables import snapshots as table

NEW = "new"  # Glance may not have it yet, or may have it unprotected
KEPT = "kept"  # its server is shelved, and Glance has confirmed its protection
LOST = "lost"  # it has vanished from Glance while its server needed it


class Snapshot(NamedTuple):
    id: str
    server: str
    made_at: float
    state: str


def select(connection: sa.Connection, state: str | None = None) -> list[Snapshot]:
    query = table.select().filter_by(state=state) if state else table.select()
    return [Snapshot(*row) for row in connection.execute(query.order_by(table.c.made_at))]


def add(connection: sa.Connection, servers: Mapping[str, str]) -> None:
    """`servers` has the server of each image."""
    now = clock.now()
    if rows := [Snapshot(image, server, now, NEW)._asdict() for image, server in servers.items()]:
        connection.execute(table.insert(), rows)


def set_state(connection: sa.Connection, image: str, state: str) -> None:
    connection.execute(table.update().filter_by(id=image).values(state=state))


def delete(connection: sa.Connection, image: str) -> None:
    connection.execute(table.delete().filter_by(id=image))


def if_recorded(connection: sa.Connection, image: str | None) -> str | None:
    """None for one that a server's user has made, which is not protected."""
    found: str | None = connection.scalar(sa.select(table.c.id).where(table.c.id == (image or "")))
    return found

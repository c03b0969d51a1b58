"""The servers that the queue service has shelved for good, and when `keep_shelved` deletes each."""

from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import clock
from nova_fairshare.db.tables import METADATA
from nova_fairshare.engine import Policy

table = sa.Table(
    "fairshare_shelved",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("project", sa.String(255), nullable=False),
    sa.Column("cause", sa.String(16), nullable=False),
    sa.Column("shelved_at", sa.Double, nullable=False),
    sa.Column("token", sa.String(255)),
    sa.Column("pool", sa.String(255)),
    sa.Column("snapshot_bytes", sa.BigInteger),
    sa.Column("seconds", sa.BigInteger, nullable=False),
    sa.Column("delete_at", sa.Double),
    sa.Column("is_warned", sa.Boolean, nullable=False),
    sa.Column("is_locked", sa.Boolean, nullable=False),
    sa.Column("next_at", sa.Double, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Index("fairshare_shelved_next_at", "next_at"),
)


@dataclass(frozen=True)
class Shelf:
    server: str
    project: str
    cause: str
    shelved_at: float
    token: str | None = None  # of the call that shelved it; None until that has been looked up
    pool: str | None = None  # that it ran in
    snapshot_bytes: int | None = None
    seconds: int = 0  # the setting that gave it its date
    delete_at: float | None = None
    is_warned: bool = False
    is_locked: bool = False
    next_at: float = 0
    version: int = 0

    def seconds_kept(self, policy: Policy) -> int:
        """0 for ever."""
        is_known = self.pool in policy.pools
        return int(policy.idleness(self.project, str(self.pool))["keep_shelved"]) if is_known else 0


def where(connection: sa.Connection, *conditions: Any, limit: int | None = None) -> list[Shelf]:
    query = table.select().where(*conditions).order_by(table.c.next_at).limit(limit)
    return [Shelf(*row) for row in connection.execute(query)]


def get(connection: sa.Connection, server: str) -> Shelf | None:
    return next(iter(where(connection, table.c.server == server)), None)


def locks(connection: sa.Connection) -> dict[str, bool]:
    """Whether each was locked when it was last looked at."""
    return {
        row[0]: row[1] for row in connection.execute(sa.select(*table.c["server", "is_locked"]))
    }


def snapshot_bytes(connection: sa.Connection) -> dict[str, int]:
    """Per project."""
    query = sa.select(table.c.project, sa.func.sum(table.c.snapshot_bytes)).group_by("project")
    return {project: int(size or 0) for project, size in connection.execute(query)}


def add(connection: sa.Connection, server: str, project: str, cause: str) -> None:
    old = get(connection, server)
    new = Shelf(server, project, cause, clock.now(), version=old.version + 1 if old else 0)
    connection.execute(table.delete().filter_by(server=server))
    connection.execute(table.insert().values(vars(new)))


def advance(connection: sa.Connection, shelf: Shelf, **changes: Any) -> Shelf | None:
    """Compare and set."""
    changes["version"] = shelf.version + 1
    same = table.update().filter_by(server=shelf.server, version=shelf.version)
    return replace(shelf, **changes) if connection.execute(same, changes).rowcount else None


def delete(connection: sa.Connection, shelf: Shelf) -> None:
    connection.execute(table.delete().filter_by(server=shelf.server, version=shelf.version))


def look_at(connection: sa.Connection, moment: float, server: str | None = None) -> None:
    """Without a server, at all."""
    every = table.update().values(next_at=moment)
    connection.execute(every.filter_by(server=server) if server else every)


def renew_notices(connection: sa.Connection) -> None:
    """Have a whole notice given again, where the one that was given cannot be relied on."""
    values = {"is_warned": False, "next_at": 0, "version": table.c.version + 1}
    connection.execute(table.update().where(table.c.is_warned).values(values))

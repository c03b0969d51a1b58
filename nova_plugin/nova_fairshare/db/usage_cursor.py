"""How far usage has been recorded and folded. Its row is also the lock of those who do either."""

from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db.usage_tables import cursor as table


@dataclass(frozen=True)
class Cursor:
    writes: int
    recorded_from: int  # 0 until recording has begun
    recorded_until: int  # runs that have not ended count up to here
    folded_until: int  # runs that ended earlier may be in the sums only
    books_folded_until: int
    cells: dict[str, Any]  # per cell: "until" when it has been read, and the servers then "busy"
    labels: str  # a digest of what gives a run its group and pool,
    labelled_at: int  # and when that last changed


def read(connection: sa.Connection) -> Cursor:
    query = sa.select(*(table.c[field.name] for field in fields(Cursor)))
    return Cursor(*connection.execute(query).one())


def advance(connection: sa.Connection, seen: Cursor, **changes: Any) -> bool:
    """Take the lock. False if another has written since `seen`, so that what was worked out from
    it must be dropped."""
    update = table.update().where(table.c.writes == seen.writes)
    return bool(connection.execute(update.values(writes=seen.writes + 1, **changes)).rowcount)


def lock(connection: sa.Connection) -> None:
    """Take the lock, whoever has written since this transaction began."""
    connection.execute(table.update().values(writes=table.c.writes + 1))

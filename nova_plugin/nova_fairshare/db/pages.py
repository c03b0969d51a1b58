"""Stores the pages that `ledger/pages.py` cuts. Each is named by a digest of what it holds."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from nova_fairshare.db.tables import METADATA

_BATCH = 500

table = sa.Table(
    "fairshare_pages",
    METADATA,
    sa.Column("digest", sa.String(32), primary_key=True),
    sa.Column("part", sa.String(8), nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column(
        "body", sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb"), nullable=False
    ),
)


class Stored(NamedTuple):
    digest: str
    part: str
    size: int  # in rows
    body: bytes


def digests(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(table.c.digest)))


def select(connection: sa.Connection, wanted: Collection[str] | None) -> list[Stored]:
    """These, and all if they are many or None."""
    query = table.select()
    if wanted is not None and len(wanted) <= _BATCH:
        query = query.where(table.c.digest.in_(wanted))
    return [Stored(*row) for row in connection.execute(query)]


def replace(connection: sa.Connection, old: Collection[str], new: Collection[Stored]) -> None:
    gone = sorted(old)
    for first in range(0, len(gone), _BATCH):
        connection.execute(table.delete().where(table.c.digest.in_(gone[first : first + _BATCH])))
    if new:
        connection.execute(table.insert(), [each._asdict() for each in new])

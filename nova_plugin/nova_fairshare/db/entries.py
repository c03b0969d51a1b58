"""Sums over the books."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db.tables import entries as table

DAY = 86400


def daily_sums(connection: sa.Connection, until: int | None = None, **equal: str) -> Iterator[Any]:
    """Rows of kind, name, the start of the UTC day, type and amount, in that order."""
    day = (table.c.at - table.c.at % sa.literal_column(str(DAY))).label("day")
    key = (table.c.kind, table.c.name, day, table.c.type)
    query = sa.select(*key, sa.func.sum(table.c.amount)).filter_by(**equal)
    if until is not None:
        query = query.where(table.c.at < until)
    return iter(connection.execute(query.group_by(*key).order_by(*key)))

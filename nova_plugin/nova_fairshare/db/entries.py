"""Sums over the books."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db.tables import entries as table
from nova_fairshare.model import Entry

DAY = 86400
FOLDED = "sum of the day"  # the note of an entry that stands for many


def daily_sums(
    connection: sa.Connection, until: int | None = None, cut: int = 0, **equal: str
) -> Iterator[Any]:
    """Rows of kind, name, the start of the UTC day, type and amount, in that order. The rest of a
    day from `cut` on counts as a day of its own."""
    day: Any = table.c.at - table.c.at % sa.literal_column(str(DAY))
    if cut % DAY:
        at = sa.literal_column(str(cut), sa.BigInteger)
        day = sa.case(((day < at) & (table.c.at >= at), at), else_=day)
    key = (table.c.kind, table.c.name, day.label("day"), table.c.type)
    query = sa.select(*key, sa.func.sum(table.c.amount)).filter_by(**equal)
    if until is not None:
        query = query.where(table.c.at < until)
    return iter(connection.execute(query.group_by(*key).order_by(*key)))


def splits_a_folded_day(connection: sa.Connection, at: int, **equal: str) -> bool:
    folded = sa.select(table.c.id).filter_by(at=at - at % DAY, note=FOLDED, **equal)
    return bool(at % DAY) and connection.scalar(folded.limit(1)) is not None


def between(
    connection: sa.Connection, since: int, until: int | None, **equal: str
) -> Iterator[Entry]:
    query = sa.select(*(table.c[field.name] for field in fields(Entry))).filter_by(**equal)
    if until is not None:
        query = query.where(table.c.at < until)
    found = connection.execute(query.where(table.c.at >= since).order_by(table.c.at, table.c.id))
    return (Entry(*row) for row in found)


def charged_since(
    connection: sa.Connection, names: Collection[str], since: int
) -> dict[tuple[str, str], int]:
    """Charges less refunds, per kind and name."""
    key = (table.c.kind, table.c.name)
    query = sa.select(*key, sa.func.sum(table.c.amount)).where(
        table.c.name.in_(list(names)), table.c.at >= since, table.c.type.in_(["charge", "refund"])
    )
    found = connection.execute(query.group_by(*key)) if names else ()
    return {(kind, name): -int(amount) for kind, name, amount in found}


def sums_by_group(
    connection: sa.Connection, since: int, until: int, names: Collection[str] | None
) -> list[Any]:
    """Rows of name, type and amount, for some groups or for all."""
    key = (table.c.name, table.c.type)
    query = sa.select(*key, sa.func.sum(table.c.amount)).filter_by(kind="groups")
    query = query.where(table.c.at >= since, table.c.at < until)
    if names is not None:
        query = query.where(table.c.name.in_(list(names)))
    return list(connection.execute(query.group_by(*key)))


def rename(connection: sa.Connection, kind: str, old: str, new: str) -> None:
    connection.execute(table.update().filter_by(kind=kind, name=old).values(name=new))


def fold(connection: sa.Connection, since: int, before: int, at_most: int) -> int:
    """Replace the oldest charges and refunds from `since` on by their sums per holder and day.

    Returns the time up to which all are folded. Grants, refills and expiries stay as they are.
    """
    it = table.c
    query = sa.select(it.id, it.kind, it.name, it.at, it.type, it.amount).where(
        it.type.in_(["charge", "refund"])
    )
    single = query.where(it.at >= since, it.at < before, it.note != FOLDED)
    rows = connection.execute(single.order_by(it.at).limit(at_most)).all()
    if not rows:
        return before
    days, names = {row.at - row.at % DAY for row in rows}, {row.name for row in rows}
    begun = query.where(it.name.in_(names), it.at.in_(days), it.note == FOLDED)
    replaced = [*rows, *connection.execute(begun)]
    sums: Counter[tuple[str, str, int, str]] = Counter()
    for row in replaced:
        sums[row.kind, row.name, row.at - row.at % DAY, row.type] += row.amount
    connection.execute(table.delete().where(it.id.in_([row.id for row in replaced])))
    connection.execute(
        table.insert(),
        [
            {"kind": kind, "name": name, "at": day, "type": how, "amount": amount, "note": FOLDED}
            for (kind, name, day, how), amount in sums.items()
        ],
    )
    return before if len(rows) < at_most else int(rows[-1].at)

"""Counts of the preemptions that are over, per UTC day, project and outcome."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import counters
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.preemptions import CAUSES, STAGE_NAMES
from nova_fairshare.db.tables import actions as table
from nova_fairshare.db.usage_sums import Folded
from nova_fairshare.db.usage_tables import preemption_sums as sums
from nova_fairshare.model import ActionStage

Counts = Counter[tuple[int, str, str]]

_OVER = sa.select(
    table.c.id, table.c.named_at, table.c.project, table.c.stage, table.c.cause
).where(table.c.live.is_(None))


def _count(rows: Collection[Any]) -> Counts:
    return Counter(
        (int(at) // DAY * DAY, project, STAGE_NAMES[ActionStage(stage)])
        for _, at, project, stage, cause in rows
        if cause in CAUSES
    )


def fold(connection: sa.Connection, before: int, at_most: int) -> int:
    """Delete the oldest actions named before then, count the preemptions among them, and return
    how many went. A failure is kept for as long as it shields its server from another try."""
    is_old = (table.c.named_at < before) & (sa.func.coalesce(table.c.lease_until, 0) < before)
    rows = connection.execute(_OVER.where(is_old).order_by(table.c.named_at).limit(at_most)).all()
    connection.execute(table.delete().where(table.c.id.in_([row.id for row in rows])))
    counters.add(connection, sums, {key: [count] for key, count in _count(rows).items()})
    return len(rows)


def per_day(connection: sa.Connection, since: int, until: int) -> Counts:
    """Whether they are folded or not. Raises Folded."""
    single = _OVER.where(table.c.named_at >= since, table.c.named_at < until)
    counts = _count(connection.execute(single).all())
    folded = sums.select().where(sums.c.day > since - DAY, sums.c.day < until)
    for day, project, stage, servers in connection.execute(folded):
        if day < since or day + DAY > until:
            raise Folded(day + DAY)
        counts[day, project, stage] += servers
    return counts

"""Queries on the record of preemptions."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db.tables import preemptions as table
from nova_fairshare.model import UNDER_WAY, Preemption, PreemptionStage

HOUR = 3600

_SINCE = sa.bindparam("since", type_=sa.Double)
_IS_UNDER_WAY = table.c.stage.in_([stage.value for stage in UNDER_WAY])
_HAS_FAILED = (table.c.stage == PreemptionStage.FAILED.value) & (table.c.lease_until >= _SINCE)
_RECENT = (
    table.select()
    .where(_IS_UNDER_WAY | _HAS_FAILED | (table.c.named_at >= _SINCE))
    .order_by(table.c.named_at, table.c.id)
)


def _to_row(record: Preemption) -> dict[str, Any]:
    return vars(record) | {"stage": record.stage.value}


def select(connection: sa.Connection, since: float) -> list[Preemption]:
    """Those that are under way, or were named or have failed since then, oldest first."""
    rows = connection.execute(_RECENT, {"since": since}).mappings()
    return [replace(Preemption(**row), stage=PreemptionStage(row["stage"])) for row in rows]


def recent(connection: sa.Connection, now: float) -> list[Preemption]:
    return select(connection, now - HOUR)


def is_acting_on(connection: sa.Connection, server: str) -> bool:
    """Whether a preemption has its notice or its lock on the server."""
    has_begun = table.c.due_at.is_not(None) | table.c.prior_lock.is_not(None)
    query = sa.select(table.c.id).where(_IS_UNDER_WAY, has_begun, table.c.server == server)
    return connection.scalar(query.limit(1)) is not None


def leaving(records: Iterable[Preemption]) -> dict[str, str]:
    """The request that each named consumer is making room for."""
    pending = (each for each in records if each.is_pending)
    return {consumer: request for each in pending for consumer, request in each.leaving.items()}


def insert(connection: sa.Connection, record: Preemption) -> None:
    connection.execute(table.insert().values(_to_row(record)))


def advance(connection: sa.Connection, record: Preemption, **changes: Any) -> Preemption | None:
    """Compare and set, on the stage and the token."""
    changed = replace(record, **changes)
    is_same = sa.and_(
        table.c.id == record.id, table.c.stage == record.stage.value, table.c.token == record.token
    )
    values = {name: _to_row(changed)[name] for name in changes}
    return changed if connection.execute(table.update().where(is_same), values).rowcount else None


def served(records: Iterable[Preemption]) -> set[str]:
    """The requests that servers have been taken for."""
    return {each.request for each in records if each.stage is PreemptionStage.TAKEN}


def being_taken(records: Iterable[Preemption]) -> set[str]:
    return {each.server for each in records if each.is_pending and each.token}

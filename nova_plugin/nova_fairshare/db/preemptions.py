"""Queries on the actions that take a server's room for others."""

from collections.abc import Iterable

import sqlalchemy as sa

from nova_fairshare.db import actions
from nova_fairshare.db.tables import actions as table
from nova_fairshare.model import DRAIN, IDLE, PREEMPTION, Action, ActionStage

CAUSES = (PREEMPTION, IDLE, DRAIN)
HOUR = 3600
STAGE_NAMES = {  # in commands, metrics and sums
    ActionStage.PLANNED: "notice",
    ActionStage.NOTICE: "notice",
    ActionStage.ACTING: "taking",
    ActionStage.WITHDRAWING: "sparing",
    ActionStage.DONE: "taken",
    ActionStage.WITHDRAWN: "spared",
    ActionStage.FAILED: "failed",
}

_SINCE = sa.bindparam("since", type_=sa.Double)
_HAS_FAILED = (table.c.stage == ActionStage.FAILED.value) & (table.c.lease_until >= _SINCE)
_RECENT = actions.ALL.where(
    table.c.cause.in_(CAUSES), actions.IS_LIVE | _HAS_FAILED | (table.c.named_at >= _SINCE)
)


def select(connection: sa.Connection, since: float) -> list[Action]:
    """Those that are live, or were named or have failed since then, oldest first."""
    return actions.read(connection, _RECENT, since=since)


def recent(connection: sa.Connection, now: float) -> list[Action]:
    return select(connection, now - HOUR)


def is_acting_on(connection: sa.Connection, server: str) -> bool:
    """Whether a preemption has its notice or its lock on the server."""
    action = actions.live_on(connection, server)
    return bool(action and action.cause in CAUSES and not action.gives_way)


def leaving(records: Iterable[Action]) -> dict[str, str]:
    """The request that each named consumer is making room for. Until a drain's notice has run
    out, its server may still be moved or extended."""
    pending = (it for it in records if it.is_pending and not it.is_only_a_drains_notice)
    return {consumer: request for each in pending for consumer, request in each.leaving.items()}


def served(records: Iterable[Action]) -> set[str]:
    """The requests that servers have been taken for."""
    return {each.request for each in records if each.stage is ActionStage.DONE}


def being_taken(records: Iterable[Action]) -> set[str]:
    return {each.server for each in records if each.is_pending and each.token}

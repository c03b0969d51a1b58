"""Queries on the record of what the queue service does to servers."""

import uuid
from dataclasses import fields, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import clock, terms
from nova_fairshare.db.tables import actions as table
from nova_fairshare.model import DRAIN, MOVE, Action, ActionStage

NEARLY_OVER = 1800  # seconds of a notice that are left

ALL = sa.select(*(table.c[each.name] for each in fields(Action))).order_by(
    table.c.named_at, table.c.id
)
IS_LIVE = table.c.live > ""  # unlike IS NOT NULL, every database answers this from the index


def _to_row(action: Action) -> dict[str, Any]:
    live = action.server if action.is_live else None
    return vars(action) | {"stage": action.stage.value, "live": live}


def read(connection: sa.Connection, query: sa.Select[Any], **values: Any) -> list[Action]:
    rows = connection.execute(query, values).mappings()
    return [Action(**{**row, "stage": ActionStage(row["stage"])}) for row in rows]


def live(connection: sa.Connection) -> list[Action]:
    """Oldest first."""
    found = read(connection, ALL.where(IS_LIVE).order_by(None))
    return sorted(found, key=lambda each: (each.named_at, each.id))


def live_on(connection: sa.Connection, server: str) -> Action | None:
    return next(iter(read(connection, ALL.where(table.c.live == server))), None)


def make_way(connection: sa.Connection, action: Action) -> bool:
    """Under the ledger's lock. Withdraw the server's live action if it gives way to this one, and
    return whether the server then has none.

    An action that has yet to touch the server gives way to a term. A drain's notice gives way to
    all but drains and moves, and a later round gives it again if the server is still there.
    """
    if not (other := live_on(connection, action.server)):
        return True
    is_stronger = action.cause in terms.CAUSES or (
        other.cause == DRAIN and action.cause not in (DRAIN, MOVE)
    )
    if not (other.gives_way and is_stronger):
        return False
    return bool(advance(connection, other, stage=ActionStage.WITHDRAWN))


def insert(connection: sa.Connection, action: Action) -> bool:
    """Under the ledger's lock. False if the server has a live action that does not give way."""
    if action.is_live and not make_way(connection, action):
        return False
    connection.execute(table.insert().values(_to_row(action)))
    return True


def advance(connection: sa.Connection, action: Action, **changes: Any) -> Action | None:
    """Compare and set, on the stage, the verb and the token."""
    changed = replace(action, **changes)
    same = table.update().filter_by(
        id=action.id, stage=action.stage.value, verb=action.verb, token=action.token
    )
    row = _to_row(changed)
    values = {name: row[name] for name in (*changes, "live")}
    return changed if connection.execute(same, values).rowcount else None


def at_once(server: str, project: str, cause: str, verb: str, why: str) -> Action:
    """A new action whose cause has given any notice that it owes."""
    now = clock.now()
    return Action(
        str(uuid.uuid4()), server, project, cause, verb, why, now, ActionStage.ACTING, due_at=now
    )


def cause_of(connection: sa.Connection, server: str, token: str, since: float) -> str | None:
    """Of the action that has made that call, if it was named since then."""
    query = sa.select(table.c.cause).where(table.c.named_at >= since)
    found: str | None = connection.scalar(query.filter_by(server=server, token=token))
    return found


def has_given_notice(connection: sa.Connection, server: str, moment: float) -> bool:
    """Whether an action had its notice on the server at that time, or has put it there since. A
    drain's may be there for days, so it counts only when it is nearly over."""
    is_there = IS_LIVE | (table.c.lease_until >= moment)
    query = sa.select(table.c.id).where(table.c.named_at >= moment - 7 * 86400, is_there)
    noticed = query.where(table.c.due_at > table.c.named_at).filter_by(server=server)
    is_urgent = (table.c.cause != DRAIN) | (table.c.due_at <= moment + NEARLY_OVER)
    return bool(connection.scalar(noticed.where(is_urgent).limit(1)))

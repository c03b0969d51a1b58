"""Ends an action, and puts its server back as it was unless the action is done."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import hints
from nova_fairshare.actions import lock, services
from nova_fairshare.actions.cause import Cause
from nova_fairshare.db import actions, clock, database
from nova_fairshare.model import Action, ActionStage
from nova_fairshare.nova_compat import shelving
from nova_fairshare.nova_compat.victim import Victim

LOG = log.getLogger(__name__)

Write = Callable[[sa.Connection], object]


def has_obeyed(action: Action, victim: Victim) -> bool:
    """Whether it ran when its notice came, and is stopped only because of this action."""
    return action.was_running and victim.is_stopped and not victim.is_stopped_on_request(action.id)


def restart(action: Action, because: str) -> str:
    """Return what to tell its user."""
    try:
        victim = services.with_token(action.server)
        if victim.last_action() not in ("reboot", "start"):  # before a crash of this service
            victim.restart(action.id)
    except shelving.Gone:
        raise
    except Exception:
        LOG.exception("The server could not be restarted", instance_uuid=action.server)
        return f"powered off, because {because}; a hard reboot starts it again"
    return f"restarted at {hints.as_text(clock.now())}, because {because}"


def close(
    db: database.Database,
    cause: Cause,
    action: Action,
    stage: ActionStage,
    remark: str | None = None,
    also: Write | None = None,
    is_gone: bool = False,
    **changes: Any,
) -> None:
    """The record comes last, so that all of it is done again after a crash."""
    changes |= {"stage": stage, "lease_until": clock.now(), "retry_at": None}
    if not is_gone:
        if stage is not ActionStage.DONE and not action.token:
            remark = _wake(action) or remark
        shelving.mark(action.server, {shelving.DUE_KEY: None})
    conclusion = cause.conclude(replace(action, **changes), remark)
    if not is_gone:
        lock.put_back(action)

    def write(connection: sa.Connection) -> Action | None:
        if closed := actions.advance(connection, action, **changes):
            conclusion(connection)
            if also:
                also(connection)
        return closed

    if closed := db.exclusively(write):
        outcome = f"{stage.value}, since {closed.obstacle}" if closed.obstacle else stage.value
        LOG.info("The %s (%s) is %s", closed.verb, closed.why, outcome, instance_uuid=closed.server)


def _wake(action: Action) -> str | None:
    if not has_obeyed(action, Victim(action.server)):
        return None
    return restart(action, "it was off after a notice that no longer applies")

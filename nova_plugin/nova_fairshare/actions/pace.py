"""Keeps a fault that only a shelve can reveal from powering off one server after another.

Nova powers a server off before it uploads the disk. So of the servers that are due together, two go
first, and the rest follow once a shelve has succeeded. After two failures in a row, one server is
tried from time to time. The two are of different projects if possible, since failures in one
project stop only that project's shelves.
"""

from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, troubles
from nova_fairshare.db.troubles import MAX_FAILURES, Shelves
from nova_fairshare.model import SHELVE, Action, ActionStage

SLOW_SECONDS = 180  # after which a shelve that still runs holds no other back


def is_stopped(connection: sa.Connection, project: str) -> bool:
    shelves = troubles.shelves(connection)
    is_bound = shelves.are_stopped_for_all or (shelves.are_stopped and project in shelves.projects)
    return is_bound and clock.now() < shelves.rest_until(project)


def has_turn(connection: sa.Connection, action: Action, uploads: Callable[[], bool]) -> bool:
    shelves, now = troubles.shelves(connection), clock.now()
    due_at = action.due_at or 0
    if not shelves.failures and (
        shelves.uploaded_at > due_at or (shelves.succeeded_at > due_at and not uploads())
    ):
        return True
    slow_before = now + CONF.fairshare.replay_timeout - SLOW_SECONDS  # as each call sets its lease
    live = [each for each in actions.live(connection) if each.verb == SHELVE]
    under_way = [
        each
        for each in live
        if each.token and not each.retry_at
        if shelves.are_stopped_for_all or (each.lease_until or 0) > slow_before
    ]
    tried = {*shelves.projects, *(each.project for each in under_way)}
    due = (each for each in live if each.stage is ActionStage.ACTING and not each.token)
    lately_due = {each.project for each in due if (each.due_at or 0) > now - SLOW_SECONDS}
    if action.project in tried and lately_due - tried:
        return False
    return len(under_way) < max(MAX_FAILURES - shelves.failures, 1)


def note_success(connection: sa.Connection, has_uploaded: bool) -> None:
    """A volume-backed server uploads nothing, so its shelve says nothing of Glance."""
    old, now = troubles.shelves(connection), clock.now()
    if has_uploaded or not old.needs_upload:
        uploaded_at = now if has_uploaded else old.uploaded_at
        troubles.set_shelves(connection, Shelves(succeeded_at=now, uploaded_at=uploaded_at))


def note_failure(
    connection: sa.Connection, action: Action, user: str, message: str, uploads: bool
) -> None:
    """The further tries of a shelve that is half done count for nothing."""
    if not action.tries:
        old = troubles.shelves(connection)
        new = replace(
            old,
            failed_at=clock.now(),
            failures=old.failures + 1,
            projects=sorted({*old.projects, action.project}),
            users=sorted({*old.users, user}),
            server=action.server,
            message=message,
            needs_upload=old.needs_upload or uploads,
        )
        troubles.set_shelves(connection, new)

"""Keeps a fault that only a shelve can reveal from powering off one server after another.

Nova powers a server off before it uploads the disk. So of the servers that are due together, two go
first, and the rest follow once a shelve has succeeded. After two failures in a row, one server is
tried from time to time.
"""

from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, troubles
from nova_fairshare.db.troubles import MAX_FAILURES, Shelves
from nova_fairshare.model import SHELVE, Action

FIRST_TRY_SECONDS = 300  # after shelving has stopped; it doubles with each further failure
MAX_TRY_SECONDS = 3600
SLOW_SECONDS = 180  # after which a shelve that still runs holds no other back


def is_stopped(connection: sa.Connection, project: str) -> bool:
    """One project's faulty servers must not use up the tries, so the others' come sooner."""
    shelves = troubles.shelves(connection)
    further = min(shelves.failures - MAX_FAILURES, 10) if project in shelves.projects else 0
    pause = min(FIRST_TRY_SECONDS * 2.0**further, MAX_TRY_SECONDS)
    return shelves.are_stopped and clock.now() < shelves.failed_at + pause


def has_turn(connection: sa.Connection, action: Action, uploads: Callable[[], bool]) -> bool:
    shelves, now = troubles.shelves(connection), clock.now()
    due_at = action.due_at or 0
    if not shelves.failures and (
        shelves.uploaded_at > due_at or (shelves.succeeded_at > due_at and not uploads())
    ):
        return True
    slow_before = now + CONF.fairshare.replay_timeout - SLOW_SECONDS  # as each call sets its lease
    under_way = [
        each
        for each in actions.live(connection)
        if each.verb == SHELVE and each.token and not each.retry_at
        if shelves.are_stopped or (each.lease_until or 0) > slow_before
    ]
    return len(under_way) < max(MAX_FAILURES - shelves.failures, 1)


def note_success(connection: sa.Connection, has_uploaded: bool) -> None:
    """A volume-backed server uploads nothing, so its shelve says nothing of Glance."""
    old, now = troubles.shelves(connection), clock.now()
    if has_uploaded or not old.needs_upload:
        uploaded_at = now if has_uploaded else old.uploaded_at
        troubles.set_shelves(connection, Shelves(succeeded_at=now, uploaded_at=uploaded_at))


def note_failure(connection: sa.Connection, action: Action, message: str, uploads: bool) -> None:
    """The further tries of a shelve that is half done count for nothing."""
    if not action.tries:
        old = troubles.shelves(connection)
        projects = sorted({*old.projects, action.project})
        new = replace(old, failed_at=clock.now(), failures=old.failures + 1, projects=projects)
        troubles.set_shelves(
            connection,
            replace(
                new, server=action.server, message=message, needs_upload=old.needs_upload or uploads
            ),
        )

"""Keeps a fault that only a shelve can reveal from powering off one server after another.

Nova powers a server off before it uploads the disk. So of the servers that are due together, two go
first, and the rest follow once a shelve has succeeded. After two failures in a row, one server is
tried from time to time.
"""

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


def has_turn(connection: sa.Connection, action: Action) -> bool:
    shelves, now = troubles.shelves(connection), clock.now()
    if not shelves.failures and shelves.succeeded_at > (action.due_at or 0):
        return True
    slow_before = now + CONF.fairshare.replay_timeout - SLOW_SECONDS  # as each call sets its lease
    under_way = [
        each
        for each in actions.live(connection)
        if each.verb == SHELVE and each.token and not each.retry_at
        if shelves.are_stopped or (each.lease_until or 0) > slow_before
    ]
    return len(under_way) < max(MAX_FAILURES - shelves.failures, 1)


def note_success(connection: sa.Connection) -> None:
    troubles.set_shelves(connection, Shelves(succeeded_at=clock.now()))


def note_failure(connection: sa.Connection, action: Action, message: str) -> None:
    """The further tries of a shelve that is half done count for nothing."""
    if not action.tries:
        old = troubles.shelves(connection)
        projects = sorted({*old.projects, action.project})
        new = replace(old, failed_at=clock.now(), failures=old.failures + 1, projects=projects)
        troubles.set_shelves(connection, replace(new, server=action.server, message=message))

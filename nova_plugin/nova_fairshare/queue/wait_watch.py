"""The job that warns users whose requests have used up most of their max_wait.

Each request has one moment for its warning, and a note says up to when those have been given. So
the requests need no mark, and a new leader repeats nothing.
"""

import math
from collections import defaultdict

import sqlalchemy as sa

from nova_fairshare.db import clock, records, requests, tables
from nova_fairshare.db.database import Database
from nova_fairshare.model import Request, Stage
from nova_fairshare.waiting import deadlines, events

PART_LEFT = 0.25
MIN_WAIT = 3600  # a warning before a shorter max_wait would leave no time to act
INTERVAL = 300  # a user gets one notification for all that have fallen due in this time
WARNED_UNTIL = "warned_until"  # a note


def _warning_at(request: Request) -> float:
    begins = max(request.submitted_at, request.need.not_before or 0)
    ends = request.expires_at(deadlines.cap())
    return ends - PART_LEFT * (ends - begins) if round(ends - begins) >= MIN_WAIT else math.inf


def _find(connection: sa.Connection) -> tuple[float, float, list[Request]]:
    """Those whose moment lies between the last warning and now, with those two times."""
    since, now = records.note(connection, WARNED_UNTIL, 0), clock.passed()
    it, max_wait = tables.requests.c, deadlines.cap()
    # No warning is earlier than this, since a wait begins at its submission at the earliest.
    is_near = it.deadline - PART_LEFT * (it.deadline - it.submitted_at) <= now
    if max_wait < math.inf:
        is_near |= it.submitted_at <= now - (1 - PART_LEFT) * max_wait
    near = requests.select_where(connection, it.stage == Stage.WAITING.value, is_near)
    due = (each for each in near if since < _warning_at(each) <= now)
    return since, now, [each for each in due if each.expires_at(max_wait) > clock.now()]


def _move_on(connection: sa.Connection, since: float, now: float, due: list[Request]) -> bool:
    if is_ours := bool(records.note(connection, WARNED_UNTIL, 0) == since):
        records.put_notes(connection, {WARNED_UNTIL: now})
        for request in due:
            events.mail(connection, "wait.expiring", request, request.servers)
    return is_ours


class WaitWatch:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        """Look once. Returns the seconds until the next look."""
        since, now, due = self._db.read(_find)
        is_ours = bool(due) and self._db.exclusively(lambda db: _move_on(db, since, now, due))
        if is_ours:
            by_user = defaultdict(list)
            for request in due:
                by_user[request.need.project, request.need.user].append(request)
            for some in by_user.values():
                events.expiring(some)
        return INTERVAL

"""The job that sets back the times which were stamped while the database's clock was ahead.

It acts only once this process has seen a leap undone. Times that lie ahead for any other reason may
be right, with the clock behind.
"""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.actions import calls, lock
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, idle, mails, outbox, requests, shelved, tables, terms, troubles
from nova_fairshare.db.database import Database
from nova_fairshare.db.terms import TermStage
from nova_fairshare.queue import term_review
from nova_fairshare.waiting import describe

LOG = log.getLogger(__name__)


def _cap_columns(connection: sa.Connection, now: float) -> None:
    """Each with the most by which it can lie ahead when it is written."""
    options, action = CONF.fairshare, tables.actions.c
    for column, lead in (
        (action.named_at, 0),
        (action.due_at, options.preempt_notice),
        (action.lease_until, max(lock.TASK_SECONDS, options.replay_timeout)),
        (action.retry_at, calls.MAX_RETRY_SECONDS),
        (tables.holds.c.taken_at, 0),
        (tables.snapshots.c.made_at, 0),
        (tables.terms.c.named_at, 0),
        (tables.terms.c.ended_at, 0),
        *((each, 0) for each in idle.table.c["since", "seen_at", "next_at"]),
        (shelved.table.c.next_at, 0),
        (mails.table.c.send_at, outbox.MAX_MAIL_DELAY),
    ):
        is_ahead = column > now + lead + clock.LEAP
        connection.execute(column.table.update().where(is_ahead).values({column: now + lead}))


def _mend_terms(connection: sa.Connection, now: float) -> None:
    """A term that began in the leap is a whole term from now, and a notice a whole notice."""
    for term in terms.in_stages(connection, TermStage.RUNNING, TermStage.NOTICE):
        end, lead = term.ends_at or 0, term.since - now
        if lead > clock.LEAP and term.cause == terms.TIME_LIMIT:
            end = max(end - lead, now + (term.seconds or 0))
        elif term.stage is TermStage.NOTICE and term_review.notice_at(term) > now + clock.LEAP:
            end = now + term.notice
        if end != term.ends_at or lead > clock.LEAP:
            since = min(term.since, now)
            terms.advance(connection, term, ends_at=end, since=since, next_at=terms.AT_ONCE)


def _mend_requests(connection: sa.Connection, now: float) -> None:
    longest_lease = now + 2 * (CONF.fairshare.replay_timeout + CONF.fairshare.start_timeout)
    for request in requests.select_all(connection):
        lead, mended = request.submitted_at - now, request
        if lead > clock.LEAP:
            wait = request.deadline - max(request.submitted_at, request.need.not_before or 0)
            deadline = max(now, request.need.not_before or 0) + wait
            is_endless = request.deadline == describe.NO_DEADLINE
            mended = replace(
                mended, submitted_at=now, deadline=request.deadline if is_endless else deadline
            )
        lease = request.lease_until and min(request.lease_until, longest_lease)
        mended = replace(mended, lease_until=lease, paused={})
        if mended != request:
            requests.advance(connection, request, **vars(mended))


def _mend(connection: sa.Connection) -> None:
    now = clock.now()
    _cap_columns(connection, now)
    _mend_terms(connection, now)
    _mend_requests(connection, now)
    old = troubles.shelves(connection)
    names = "succeeded_at", "uploaded_at", "failed_at"
    times: dict[str, Any] = {name: min(getattr(old, name), now) for name in names}
    troubles.set_shelves(connection, replace(old, **times))


class LeapWatch:
    def __init__(self, db: Database) -> None:
        self._db, self._mended = db, clock.undone_leaps()

    def run(self) -> float:
        if (leaps := clock.undone_leaps()) != self._mended:
            LOG.warning("The clock has been set right, and so are the times that it has stamped")
            self._db.exclusively(_mend)
            self._mended = leaps
        return float(CONF.fairshare.poll_interval)

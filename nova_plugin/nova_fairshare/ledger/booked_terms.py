"""Keeps the terms that end with a window true to a booking that is changed or deleted.

A term is on its hold until the server has started, so both are changed, under the ledger's lock.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import clock, extensions, records, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Hold

_OVER = (TermStage.ENDED, TermStage.LIFTED)


def _stored(connection: sa.Connection) -> list[Term]:
    return [
        it
        for cause in (terms.BOOKING, terms.SIBLINGS)
        for it in terms.with_cause(connection, cause)
    ]


def bookings_in_use(connection: sa.Connection, now: int) -> set[str]:
    """Those in whose room any server runs, or is about to."""
    rooms = [it.booked_room for it in _stored(connection)]
    rooms += [it.booking for it in records.select(connection, Hold)]
    return {it["id"] for it in rooms if it and it["until"] > now}


def _change_all(
    connection: sa.Connection, booking_id: str, find: Callable[[Term], Document]
) -> list[tuple[Term, Document]]:
    """`find` gives the changes for a term. Returns the stored terms that have any, with them."""

    def changes_of(term: Term | None) -> Document:
        if not (term and term.booking and term.booking["id"] == booking_id):
            return {}
        return {key: it for key, it in find(term).items() if getattr(term, key) != it}

    changed = [(term, changes) for term in _stored(connection) if (changes := changes_of(term))]
    for term, changes in changed:
        terms.advance(connection, term, **changes, next_at=terms.AT_ONCE)
    holds = [
        replace(hold, term=hold.term | changes)
        for hold in records.select(connection, Hold)
        if hold.term and (changes := changes_of(time_limits.term_of(hold)))
    ]
    records.put(connection, Hold, holds)
    return changed


def _milder(policy: Policy, term: Term, booking_id: str) -> Document:
    """For a server that does not get the end that its booking had when it started."""
    facts = {"at_end": term.sure_at_end, "booking": booking_id}
    return term.eased_to(time_limits.quote(policy, term.project, None, **facts)["at_end"])


def ease(connection: sa.Connection, policy: Policy, deleted: str) -> None:
    _change_all(connection, deleted, lambda term: _milder(policy, term, deleted))


def _later(policy: Policy, term: Term, until: int) -> Document:
    """No longer than its user has asked for, or its flavor allows. In free room, the maximum time
    limit binds too. Its notice grows with it."""
    limit = {} if term.booked_room else time_limits.quote(policy, term.project, term.pool)
    bounds = term.asked, term.flavor_max, limit.get("max_time_limit")
    most = min(filter(None, bounds), default=math.inf)
    end = min(until, term.since + most)
    if end <= (term.ends_at or 0):
        return {}
    is_told_anew = term.stage is TermStage.NOTICE and end >= clock.now() + term.notice
    if term.stage is TermStage.NOTICE and not is_told_anew:
        return {"ends_at": math.floor(end)}
    left = max(math.floor(end - clock.now()), 1)
    notice = time_limits.quote(policy, term.project, term.pool, time_limit=left)["notice"]
    changes = {"ends_at": math.floor(end), "notice": max(term.notice, notice)}
    return changes | ({"stage": TermStage.RUNNING} if is_told_anew else {})


def follow(
    connection: sa.Connection, policy: Policy, old: Document, new: Document, who: str
) -> None:
    """`old` and `new` are the booking's entries of `booked`, before and after a change.

    Servers follow the end of the open window, but keep their whole notice. If that window has
    gone, they keep their ends, as when a booking is deleted.
    """
    now, is_open = clock.now(), new["state"] != "waiting"
    until = new["until"] if is_open else math.floor(now)

    def find(term: Term) -> Document:
        assert term.booking
        if term.stage in _OVER or term.booking["until"] <= now or until == old["until"]:
            return {}
        end, is_tied = term.ends_at or 0, term.booking["until"] + 1 >= old["until"]
        if until > old["until"]:
            is_movable = term.stage in terms.ON_COURSE and term.stage is not TermStage.TAKING
            changes = (
                _later(policy, term, until) if is_tied and is_movable and not term.ended_at else {}
            )
            return changes | ({"booking": term.booking | {"until": until}} if is_tied else {})
        if term.booking["until"] <= until:
            return {}
        changes = {"booking": term.booking | {"until": until}} | _milder(policy, term, old["id"])
        is_untold = term.stage in (TermStage.GIVEN, TermStage.RUNNING)
        if is_open and is_untold and end <= old["until"]:  # or an operator has extended it
            changes["ends_at"] = min(end, max(until, math.ceil(clock.latest()) + term.notice))
        return changes

    for term, changes in _change_all(connection, old["id"], find):
        if term.cause == terms.BOOKING and changes.get("ends_at", 0) > (term.ends_at or 0):
            extensions.insert(connection, term.server, who, term.ends_at or 0, changes["ends_at"])

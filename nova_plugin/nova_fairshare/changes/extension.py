"""Extends a server's term, for the API and the operator's command. libcore decides how far."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_fairshare import hints
from nova_fairshare.db import clock, extensions, preemptions, records, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document
from nova_fairshare.ledger import totals
from nova_fairshare.ledger.snapshot import id_of
from nova_fairshare.model import Allocation
from nova_fairshare.views import rows, snapshot
from nova_fairshare.views.columns import timestamp

LOCK_SECONDS = 0.2  # a decision that is quicker may be made again under the lock
TRIES = 3

_NOT_NOW = {
    TermStage.GIVEN: "Its term has yet to begin, which it does a moment after its launch.",
    TermStage.TAKING: "It is being ended.",
    TermStage.ENDED: "Its term has ended. An unshelve gives it a new one.",
}

Transact = Callable[[Callable[[sa.Connection], Any]], Any]


class Refused(Exception):
    def __init__(self, reason: str, detail: str, latest_end: float | None = None) -> None:
        self.reason, self.latest_end = reason, timestamp(latest_end) if latest_end else None
        super().__init__(detail)


@dataclass(frozen=True)
class Wish:
    """With neither a time nor a date, it is for as long as possible."""

    server: str
    who: str
    seconds: int | None = None  # from now
    until: int | None = None
    is_forced: bool = False  # by an operator, whatever it delays or costs

    @classmethod
    def parse(cls, server: str, who: str, seconds: Any, until: str | None, **more: Any) -> "Wish":
        """Raises ValueError."""
        if seconds is not None and until is not None:
            raise ValueError("give either a time from now or a date")
        try:
            length = None if seconds is None else hints.term(str(seconds).strip())
        except ValueError as error:
            raise ValueError(f"the time is {error}") from None
        try:
            end = None if until is None else hints.moment(until.strip())
        except ValueError as error:
            raise ValueError(f"the date is {error}") from None
        return cls(server, who, length, end, **more)


class _Decision(NamedTuple):
    term: Term
    ends_at: float
    notice: int
    writes: int
    premises: object


def _term(connection: sa.Connection, server: str) -> Term:
    found = [t for t in terms.of_servers(connection, [server]) if t.stage is not TermStage.LIFTED]
    for term in found:
        if term.cause in (terms.BOOKING, terms.BUDGET):
            raise Refused("other_cause", f"Its end comes from another cause: {term.why}.")
    if not (limit := terms.time_limit(connection, server)):
        raise Refused("no_end", "It has no time limit.")
    if limit.stage in _NOT_NOW:
        raise Refused("ending", _NOT_NOW[limit.stage])
    is_named = limit.stage is TermStage.YIELDED and preemptions.is_acting_on(connection, server)
    if limit.is_away or is_named:
        raise Refused("ending", "It is being preempted, or has yet to return from that.")
    return limit


def _premises(connection: sa.Connection) -> object:
    """What would make a decision wrong if it changed. Servers may come and go meanwhile."""
    control = records.control(connection)
    reserved = [(each["for"], each["hosts"]) for each in control.reservations]
    booked = [(each["id"], each["hosts"]) for each in records.note(connection, "booked", [])]
    others = records.note(connection, "extensions", 0) if reserved or booked else None
    return control.policy_digest, control.booking_changes, reserved, booked, others


def _check_spare_is_followed(connection: sa.Connection, host: str | None) -> None:
    """Only a round tells the filter that an extension has used up a booked host's spare room."""
    is_booked = any(host in each["hosts"] for each in records.note(connection, "booked", []))
    if is_booked and records.control(connection).lease_until < clock.now():
        detail = "Its host is booked, and the queue service is down. No term ends until it is back."
        raise Refused("busy", f"{detail} Try again then.")


def _ask(connection: sa.Connection, term: Term, seconds: int | None) -> Document:
    found = [
        it for it in records.select(connection, Allocation, consumer=[term.server]) if it.project
    ]
    if not found:
        raise Refused("ending", "It is not running.")
    for each in found:
        _check_spare_is_followed(connection, each.host)
    facts = snapshot.facts(connection, totals.names_of(rows.policy(connection), found))
    ends_at = max(term.ends_at or 0, facts.now + 1)
    own = [replace(each, ends_at=ends_at, at_end=term.at_end) for each in found]
    others = (each for each in facts.allocations if each.consumer != term.server)
    text = replace(facts, allocations=[*others, *own]).encode()
    limits = {"time_limit": seconds, "max_time_limit": term.flavor_max}
    given = {key: value for key, value in limits.items() if value}
    return facts.policy.extend(text, id=id_of(own[-1]), **given)


def _decide(connection: sa.Connection, wish: Wish) -> _Decision:
    writes, premises = records.control(connection).writes, _premises(connection)
    term, now = _term(connection, wish.server), math.floor(clock.now())
    present, wanted = term.ends_at or 0, wish.until or (wish.seconds and now + wish.seconds)
    if wanted and wanted <= now:
        raise Refused("past", "That time has passed.")
    if wanted and wanted <= present:
        return _Decision(term, present, term.notice, writes, premises)
    if wanted and wish.is_forced:
        return _Decision(term, wanted, term.notice, writes, premises)
    answer = _ask(connection, term, wanted and wanted - now)
    if answer["granted"]:
        end = max(wanted or now + math.floor(answer["ends_in"]), present)
        return _Decision(term, end, answer["notice"], writes, premises)
    latest = now + math.floor(answer["latest_in"] or 0)
    is_possible = latest > max(present, now) + 1
    rest = (
        f"It can be extended until {timestamp(latest)}."
        if is_possible
        else "It cannot be extended now."
    )
    raise Refused(
        answer["reason"],
        f"{answer['detail'][:1].upper()}{answer['detail'][1:]}. {rest}",
        latest if is_possible else present,
    )


def _record(connection: sa.Connection, wish: Wish, decision: _Decision) -> Document | None:
    """None if the term has changed since the decision, as by its notice or its end."""
    term, present = decision.term, decision.term.ends_at or 0
    if _term(connection, wish.server).changed != term.changed:
        return None
    if decision.ends_at > present:
        # A second notice in full would push the end beyond what has been granted.
        stays_told = term.stage is TermStage.NOTICE and decision.ends_at < clock.now() + term.notice
        changes = {"ends_at": decision.ends_at, "ended_at": None, "next_at": terms.AT_ONCE}
        if stays_told:
            terms.advance(connection, term, **changes)
        else:
            terms.advance(
                connection, term, stage=TermStage.RUNNING, notice=decision.notice, **changes
            )
        extensions.insert(connection, term.server, wish.who, present, decision.ends_at)
        records.set_notes(connection, extensions=records.note(connection, "extensions", 0) + 1)
    return {
        "server": term.server,
        "ends_at": timestamp(decision.ends_at),
        "previous_end": timestamp(present),
        "at_end": term.action,
    }


def extend(read: Transact, write: Transact, wish: Wish) -> Document:
    """`write` takes the ledger's lock. No term is ever shortened, so it is safe to repeat."""
    for _ in range(TRIES):
        began = time.monotonic()
        decision = read(lambda connection: _decide(connection, wish))
        is_quick = time.monotonic() - began < LOCK_SECONDS

        def commit(
            connection: sa.Connection, made: _Decision = decision, is_quick: bool = is_quick
        ) -> Document | None:
            if is_quick and records.control(connection).writes != made.writes + 1:
                made = _decide(connection, wish)
            return (
                _record(connection, wish, made) if _premises(connection) == made.premises else None
            )

        if done := write(commit):
            return dict(done)
    raise Refused("busy", "The cloud changed while the extension was being decided. Try again.")

"""Extends a server's term, for the API and the operator's command. libcore decides how far."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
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
MAX_YEARS = 30  # libcore takes no longer time

_NOT_NOW = {
    TermStage.GIVEN: "Its term has yet to begin, which it does a moment after its launch.",
    TermStage.TAKING: "It is being ended.",
    TermStage.ENDED: "Its term has ended. An unshelve gives it a new one.",
}

Transact = Callable[[Callable[[sa.Connection], Any]], Any]


class Refused(Exception):
    def __init__(self, reason: str, detail: str, latest_end: float | None = None) -> None:
        self.reason, self.latest_end = reason, timestamp(latest_end) if latest_end else None
        self.server: str | None = None  # of several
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
        if end and end > clock.now() + MAX_YEARS * 365 * 86400:
            raise ValueError(f"the date is more than {MAX_YEARS} years ahead")
        return cls(server, who, length, end, **more)


class _Premises(NamedTuple):
    """What would make a decision wrong if it changed. Servers may come and go meanwhile."""

    settled: object
    reserved: set[tuple[str, ...]]  # a request and its hosts

    @classmethod
    def read(cls, connection: sa.Connection) -> "_Premises":
        control = records.control(connection)
        reserved = {(each["for"], *each["hosts"]) for each in control.reservations}
        booked = [(each["id"], each["hosts"]) for each in records.note(connection, "booked", [])]
        others = records.note(connection, "extensions", 0) if reserved or booked else None
        return cls((control.policy_digest, control.booking_changes, booked, others), reserved)

    def hold(self, connection: sa.Connection) -> bool:
        """A reservation that has gone spoils nothing."""
        now = self.read(connection)
        return now.settled == self.settled and now.reserved <= self.reserved


class _Decision(NamedTuple):
    terms: list[Term]  # the one that ends first comes first
    ends_at: float
    notice: int | None  # None keeps each term's own
    writes: int
    premises: _Premises


def _terms(connection: sa.Connection, wish: Wish) -> list[Term]:
    """Only an operator who forces a time moves an end that comes from a booking or a budget."""
    found = [
        term
        for term in terms.of_servers(connection, [wish.server])
        if term.stage is not TermStage.LIFTED and term.cause != terms.SIBLINGS
    ]
    if not found:
        raise Refused("no_end", "It has no time limit.")
    for term in found:
        if term.cause != terms.TIME_LIMIT and not (wish.is_forced and (wish.until or wish.seconds)):
            advice = " To force another, give a time or a date." if wish.is_forced else ""
            raise Refused("other_cause", f"Its end comes from another cause: {term.why}.{advice}")
    for term in found:
        if term.stage in _NOT_NOW:
            raise Refused("ending", _NOT_NOW[term.stage])
        has_yielded = term.stage is TermStage.YIELDED
        if term.is_away or (has_yielded and preemptions.is_acting_on(connection, wish.server)):
            raise Refused("ending", "It is being preempted, or has yet to return from that.")
    return sorted(found, key=lambda term: (term.ends_at or 0, term.cause))


def _check_spare_is_followed(connection: sa.Connection, host: str | None) -> None:
    """Only a round tells the filter that an extension has used up a booked host's spare room."""
    is_booked = any(host in each["hosts"] for each in records.note(connection, "booked", []))
    if is_booked and records.control(connection).lease_until < clock.now():
        detail = "Its host is booked, and the queue service is down. No term ends until it is back."
        raise Refused("busy", f"{detail} Try again then.")


def _ask(
    connection: sa.Connection, term: Term, seconds: int | None, granted: Mapping[str, float]
) -> Document:
    """`granted` has the new ends of the servers that are extended with this one."""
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
    moved = [
        replace(each, ends_at=each.ends_at and granted[each.consumer])
        for each in records.select(connection, Allocation, consumer=granted)
    ]
    others = (it for it in facts.allocations if it.consumer not in (term.server, *granted))
    text = replace(facts, allocations=[*others, *moved, *own]).encode()
    limits = {"time_limit": seconds, "max_time_limit": term.flavor_max}
    given = {key: value for key, value in limits.items() if value}
    return facts.policy.extend(text, id=id_of(own[-1]), **given)


def _decide(connection: sa.Connection, wish: Wish, granted: Mapping[str, float]) -> _Decision:
    writes, premises = records.control(connection).writes, _Premises.read(connection)
    found = _terms(connection, wish)
    term, now = found[0], math.floor(clock.now())
    present, wanted = term.ends_at or 0, wish.until or (wish.seconds and now + wish.seconds)
    if wanted and wanted <= now:
        raise Refused("past", "That time has passed.")
    if wanted and wanted < present and wish.is_forced:
        advice = "To give it an earlier end, use 'nova-fairshare end'."
        raise Refused("earlier", f"It ends later than that, at {timestamp(present)}. {advice}")
    if wanted and wanted <= present:
        return _Decision(found, present, None, writes, premises)
    if wanted and wish.is_forced:
        return _Decision(found, wanted, None, writes, premises)
    answer = _ask(connection, term, wanted and wanted - now, granted)
    if answer["granted"]:
        end = max(wanted or now + math.floor(answer["ends_in"]), present)
        return _Decision(found, end, answer["notice"], writes, premises)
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


def _move_end(connection: sa.Connection, term: Term, decision: _Decision) -> None:
    changes: Document = {"ends_at": decision.ends_at, "ended_at": None, "next_at": terms.AT_ONCE}
    # A second notice in full would push the end beyond what has been granted.
    if not (term.stage is TermStage.NOTICE and decision.ends_at < clock.now() + term.notice):
        notice = term.notice if decision.notice is None else decision.notice
        changes |= {"stage": TermStage.RUNNING, "notice": notice}
    terms.advance(connection, term, **changes)


def _decide_all(connection: sa.Connection, wishes: Sequence[Wish]) -> list[_Decision]:
    """Several servers get one end, and each is judged with those before it extended."""

    def decide(wish: Wish, granted: Mapping[str, float]) -> _Decision:
        try:
            return _decide(connection, wish, granted)
        except Refused as refusal:
            refusal.server = wish.server if len(wishes) > 1 else None
            raise

    if len(wishes) == 1:
        return [decide(wishes[0], {})]
    until = wishes[0].until or (wishes[0].seconds and math.floor(clock.now()) + wishes[0].seconds)
    until = until or math.floor(min(decide(wish, {}).ends_at for wish in wishes))
    made: dict[str, _Decision] = {}
    for wish in wishes:
        granted = {server: each.ends_at for server, each in made.items()}
        made[wish.server] = decide(replace(wish, seconds=None, until=until), granted)
    return list(made.values())


def _still_holds(connection: sa.Connection, wish: Wish, decision: _Decision) -> bool:
    """False if a term has changed since the decision, as by its notice or its end."""
    stamps = [it.changed for it in _terms(connection, wish)]
    return decision.premises.hold(connection) and stamps == [it.changed for it in decision.terms]


def _record(connection: sa.Connection, wish: Wish, decision: _Decision) -> Document:
    term, present = decision.terms[0], decision.terms[0].ends_at or 0
    if decision.ends_at > present:
        for each in decision.terms:
            if (each.ends_at or 0) < decision.ends_at:
                _move_end(connection, each, decision)
        extensions.insert(connection, term.server, wish.who, present, decision.ends_at)
        records.set_notes(connection, extensions=records.note(connection, "extensions", 0) + 1)
    return {
        "server": term.server,
        "ends_at": timestamp(decision.ends_at),
        "previous_end": timestamp(present),
        "at_end": term.action,
    }


def extend(read: Transact, write: Transact, *given: Wish) -> list[Document]:
    """All or none, for wishes that differ only in their servers. `write` takes the ledger's lock.
    No term is ever shortened, so it is safe to repeat."""
    wishes = list(dict.fromkeys(given))
    for _ in range(TRIES):
        began = time.monotonic()
        decisions = read(lambda connection: _decide_all(connection, wishes))
        is_quick = time.monotonic() - began < LOCK_SECONDS

        def commit(
            connection: sa.Connection, made: list[_Decision] = decisions, is_quick: bool = is_quick
        ) -> list[Document]:
            if is_quick and records.control(connection).writes != made[0].writes + 1:
                made = _decide_all(connection, wishes)
            pairs = list(zip(wishes, made, strict=True))
            holds = all(_still_holds(connection, *each) for each in pairs)
            return [_record(connection, *each) for each in pairs if holds]

        if done := write(commit):
            return list(done)
    raise Refused("busy", "The cloud changed while the extension was being decided. Try again.")

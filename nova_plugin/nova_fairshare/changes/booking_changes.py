"""Makes, changes and deletes bookings, for the API and the operator's command. libcore decides."""

import datetime
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare import hints, zones
from nova_fairshare.db import clock, records
from nova_fairshare.db.entries import DAY
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import booked_terms, booking_charges, booking_flavors, bookings
from nova_fairshare.ledger.booking_flavors import Ask, Flavored
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.model import Booking
from nova_fairshare.views import rows, snapshot
from nova_fairshare.views.columns import timestamp

MAX_STORED = 10_000  # that libcore reads
MAX_FOR_MEMBERS = 1000  # since each adds to every round, and to every call of the filter
MAX_UNSETTLED = 100  # of a project: deleted bookings that are still stored, and changes' charges

Transact = Callable[[Callable[[sa.Connection], Any]], Any]


class Missing(Exception):
    """The booking has gone meanwhile."""


class Invalid(Exception):
    """Its message names the key."""


class Refused(Exception):
    def __init__(self, answer: Document) -> None:
        self.reason: str = answer["reason"]
        self.earliest = timestamp(answer["earliest"]) if answer.get("earliest") else None
        super().__init__(answer["detail"])


def tidied(asked: Document) -> Document:
    """Without keys that are left empty, with "now" as a time, and with the zone's own name."""
    trimmed = {key: it.strip() if isinstance(it, str) else it for key, it in asked.items()}
    given = {key: value for key, value in trimmed.items() if value not in (None, "")}
    if zone := given.get("time_zone"):
        given["time_zone"] = "UTC" if zone.upper() == "UTC" else zones.find(zone)
        if not given["time_zone"]:
            raise Invalid(f"time_zone: {zone!r} is not a known zone, such as 'Europe/Zurich'")
    return given | ({"from": int(clock.now())} if str(given.get("from")).lower() == "now" else {})


def _check_bounds(calendar: Calendar, asked: Document, is_change: bool) -> None:
    """Deleted bookings count while they are stored."""
    most = MAX_FOR_MEMBERS if "user" in asked else MAX_STORED
    if not is_change and len(calendar.stored if "user" in asked else calendar.live) >= most:
        raise Refused({"reason": "too_many", "detail": f"the cloud has {most} bookings already"})
    own = (each for each in calendar.stored if each.project == asked.get("project", ""))
    if sum(bool(each.deleted_at) + len(each.owed or ()) for each in own) >= MAX_UNSETTLED:
        detail = "too many of the project's deleted or changed bookings have yet to be settled"
        raise Refused({"reason": "too_many", "detail": f"{detail}; try again later"})


def _ask(facts: Facts, asked: Document, is_change: bool = False) -> Document:
    _check_bounds(facts.calendar, asked, is_change)
    try:
        answer = facts.policy.book(facts.encode(), is_change, **asked)
    except ValueError as error:
        raise Invalid(error) from None
    if not answer["kept"]:
        raise Refused(answer)
    return answer


def _record(facts: Facts, asked: Document, answer: Document, who: str) -> Booking:
    """It keeps what libcore has filled in, so that no later default can change it."""
    own = {key: value for key, value in asked.items() if key not in ("id", "project")}
    if answer["group"]:
        own |= {key: answer[key] for key in ("pool", "group")}
        own |= {key: answer["booked"][key] for key in ("count", "resources")}
    if answer["release_after"]:
        own["release_after"] = answer["release_after"]
    now = int(facts.now)
    opens = max(int(answer["from"]), now)
    number = facts.calendar.changes
    return Booking(asked["id"], number, now, who, asked.get("project"), own, opens, opens + 1)


def _in_one_step(
    read: Transact,
    write: Transact,
    decide: Callable[[Facts], tuple[Document, Document]],
    store: Callable[[sa.Connection, Facts, Document, Document], None],
) -> Document:
    """`decide` gives the question and libcore's answer, which is returned with the booking's id.

    Reading the cloud and refusing are done without the lock. Under it the question is asked again,
    with what others have written since, so neither a booking nor a create can come in between.
    """
    first = read(snapshot.facts)
    decided = decide(first)

    def commit(connection: sa.Connection) -> Document:
        facts, (asked, answer) = first, decided
        if records.control(connection).writes != first.control.writes + 1:
            facts = snapshot.facts(connection)
            asked, answer = decide(facts)
        store(connection, facts, asked, answer)
        return answer | {"id": asked["id"]}

    return dict(write(commit))


def _judge_flavor(read: Transact, ask: Ask, asked: Document) -> Flavored:
    answer = ask(booking_flavors.questions(read(rows.policy), asked, asked.get("project")))
    found: Flavored = read(lambda db: booking_flavors.judge(db, asked, answer["flavors"], answer))
    if not found.name:
        raise Invalid(f"flavor: none that its holder can use is called {asked['flavor']!r}")
    if found.hosts == ():
        raise Refused({"reason": "capacity", "detail": f"no host suits the flavor {found.name}"})
    return found


def make(
    read: Transact, write: Transact, asked: Document, who: str, ask: Ask | None = None
) -> Document:
    """`asked` is as libcore takes it, `write` takes the ledger's lock, and `ask` calls the
    scheduler if there is a flavor. Gives libcore's answer."""
    asked = tidied(asked) | {"id": str(uuid.uuid4())}
    own = {}
    if ask and "flavor" in asked:
        own[asked["id"]] = flavor = _judge_flavor(read, ask, asked)
        asked["flavor"] = flavor.name

    def decide(facts: Facts) -> tuple[Document, Document]:
        calendar = replace(facts.calendar, flavors=facts.calendar.flavors | own)
        return asked, _ask(replace(facts, calendar=calendar), asked)

    def store(connection: sa.Connection, facts: Facts, asked: Document, answer: Document) -> None:
        facts.calendar.put(connection, _record(facts, asked, answer, who), answer)
        facts.calendar.put_flavors(connection, facts.calendar.flavors | own)

    _check_skips(read(rows.policy), asked, asked.get("skip", []))
    return _in_one_step(read, write, decide, store)


def _check_skips(policy: Policy, asked: Document, days: list[str]) -> None:
    """A day without a window is a slip, which would leave the intended one booked."""
    for day in days:
        try:
            if datetime.date.fromisoformat(day).isoformat() != day:
                raise ValueError
        except ValueError:
            raise Invalid(f"skip: {day!r} is not a day such as 2027-04-06") from None
        around = max(hints.moment(day) - 2 * DAY, 0), hints.moment(day) + 2 * DAY
        try:
            both = [bookings.windows(policy, asked | {"skip": it}, *around) for it in ([], [day])]
        except ValueError as error:
            raise Invalid(error) from None
        if both[0] == both[1]:
            raise Invalid(f"skip: no window begins on {day}")


def _changed(policy: Policy, old: Booking, changes: Document) -> Document:
    """`skip` adds days and `unskip` takes them out, so that two changes cannot undo each other."""
    own = {key: value for key, value in changes.items() if key not in ("skip", "unskip")}
    asked = bookings.described(policy, old) | ({"project": old.project} if old.project else {})
    asked, skipped = tidied(asked | own), asked.get("skip", [])
    _check_skips(policy, asked, changes.get("skip") or [])
    days = {*skipped, *(changes.get("skip") or ())}.difference(changes.get("unskip") or ())
    return tidied(asked | {"skip": sorted(days) or None})


def change(
    read: Transact, write: Transact, booking_id: str, changes: Document, who: str
) -> Document:
    """As `make`, for a stored booking and the keys that are to differ. None removes a key."""

    def find(facts: Facts) -> Booking:
        if not (found := facts.calendar.find(booking_id)):
            raise Missing
        return found

    def decide(facts: Facts) -> tuple[Document, Document]:
        asked = _changed(facts.policy, find(facts), changes)
        return asked, _ask(facts, asked, is_change=True)

    def store(connection: sa.Connection, facts: Facts, asked: Document, answer: Document) -> None:
        new, window = _record(facts, asked, answer, who), answer["booked"]
        new = booking_charges.after_change(connection, facts, find(facts), new, window)
        if before := facts.calendar.entry_of(booking_id):
            booked_terms.follow(connection, facts.policy, before, window, who)
        facts.calendar.put(connection, new, answer)

    return _in_one_step(read, write, decide, store)


def delete(connection: sa.Connection, booking_id: str) -> bool:
    """Under the lock. The servers in its room keep their terms. False if it has gone already."""
    calendar = Calendar.read(connection, records.control(connection))
    if found := calendar.find(booking_id):
        calendar.delete(connection, found)
    return bool(found)

"""Makes and deletes bookings, for the API and the operator's command. libcore decides."""

import uuid
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from nova_fairshare import zones
from nova_fairshare.db import clock, records
from nova_fairshare.engine import Document
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.model import Booking
from nova_fairshare.views import snapshot
from nova_fairshare.views.columns import timestamp

MAX_STORED = 10_000  # that libcore reads
MAX_FOR_MEMBERS = 1000  # since each adds to every round, and to every call of the filter

Transact = Callable[[Callable[[sa.Connection], Any]], Any]


class Invalid(Exception):
    """Its message names the key."""


class Refused(Exception):
    def __init__(self, answer: Document) -> None:
        self.reason: str = answer["reason"]
        self.earliest = timestamp(answer["earliest"]) if answer.get("earliest") else None
        super().__init__(answer["detail"])


def _tidied(asked: Document) -> Document:
    """Without keys that are left empty, with "now" as a time, and with the zone's own name."""
    trimmed = {key: it.strip() if isinstance(it, str) else it for key, it in asked.items()}
    given = {key: value for key, value in trimmed.items() if value not in (None, "")}
    if zone := given.get("time_zone"):
        given["time_zone"] = "UTC" if zone.upper() == "UTC" else zones.find(zone)
        if not given["time_zone"]:
            raise Invalid(f"time_zone: {zone!r} is not a known zone, such as 'Europe/Zurich'")
    return given | ({"from": int(clock.now())} if str(given.get("from")).lower() == "now" else {})


def _ask(facts: Facts, asked: Document) -> Document:
    if len(facts.calendar.live) >= (most := MAX_FOR_MEMBERS if "user" in asked else MAX_STORED):
        raise Refused({"reason": "too_many", "detail": f"the cloud has {most} bookings already"})
    try:
        answer = facts.policy.book(facts.encode(), **asked)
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


def make(read: Transact, write: Transact, asked: Document, who: str) -> Document:
    """`asked` is as libcore takes it, and `write` takes the ledger's lock. Gives libcore's answer.

    Reading the cloud and refusing are done without the lock. Under it the question is asked again,
    with what others have written since, so neither a booking nor a create can come in between.
    """
    asked = _tidied(asked) | {"id": str(uuid.uuid4())}
    first = read(snapshot.facts)
    first_answer = _ask(first, asked)

    def commit(connection: sa.Connection) -> Document:
        facts, answer = first, first_answer
        if records.control(connection).writes != first.control.writes + 1:
            facts = snapshot.facts(connection)
            answer = _ask(facts, asked)
        facts.calendar.add(connection, _record(facts, asked, answer, who), answer["booked"])
        return answer | {"id": asked["id"]}

    return dict(write(commit))


def delete(connection: sa.Connection, booking_id: str) -> bool:
    """Under the lock. The servers in its room keep their terms. False if it has gone already."""
    calendar = Calendar.read(connection, records.control(connection))
    if found := next((each for each in calendar.live if each.id == booking_id), None):
        calendar.delete(connection, found)
    return bool(found)

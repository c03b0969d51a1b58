"""The stored bookings, and the room that the last round has found for all bookings."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import clock, records
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import booked_terms, booking_flavors
from nova_fairshare.ledger.booking_flavors import Flavored
from nova_fairshare.model import Booking, Control, Note
from nova_fairshare.policy import renames

BOOKED = "booked"  # a note: the plan's `bookings`, as the filter needs them
IN_THE_WAY = "in_the_way"  # another: those lists, per booking

SCHEDULE = ("from", "for", "time_zone", "repeat", "until", "skip")


def described(policy: Policy, booking: Booking) -> Document:
    """As in a snapshot. A member's booking follows its project into another group, and an
    operator's follows its group to a new name."""
    found = booking.asked | {"id": booking.id}
    if booking.project:
        return found | {"group": policy.group_of(booking.project)}
    if "group" in found:
        found["group"] = renames.present(policy, found["group"])
    return found


def of_policy(policy: Policy) -> dict[str, Document]:
    return {
        f"{pool}/{name}": asked | {"pool": pool}
        for pool, settings in policy.document.get("pools", {}).items()
        for name, asked in settings.get("bookings", {}).items()
    }


def is_of_policy(booking_id: str) -> bool:
    return "/" in booking_id


def windows(policy: Policy, asked: Document, since: float, until: float) -> list[list[int]]:
    """The start and end of each that overlaps that time."""
    schedule = {key: asked[key] for key in SCHEDULE if key in asked}
    return policy.windows(since, until, **schedule)


def has_known_zone(booking: Booking) -> bool:
    """The host that stored it may have had newer time zones than this one."""
    zone = booking.asked.get("time_zone")
    return not zone or zone.upper() == "UTC" or bool(engine.time_zones([zone]))


def last_use(entry: Document, now: float) -> int:
    """Of the room of an entry of `booked`, or 0."""
    return int(min(now, entry["until"]) if entry["in_use"] else entry["last_used"] or 0)


@dataclass(frozen=True)
class Calendar:
    changes: int = 0  # as in `Control`, before the rest was read
    stored: list[Booking] = field(default_factory=list)  # oldest first, also lately deleted ones
    booked: list[Document] = field(default_factory=list)
    in_the_way: dict[str, list[str]] = field(default_factory=dict)
    flavors: dict[str, Flavored] = field(default_factory=dict)  # per booking that names one

    @classmethod
    def read(cls, connection: sa.Connection, control: Control) -> "Calendar":
        stored = sorted(records.select(connection, Booking), key=lambda each: each.number)
        found = records.select(connection, Note, name=[BOOKED, IN_THE_WAY, booking_flavors.NOTE])
        notes = {each.name: each.value for each in found}
        flavors = booking_flavors.from_json(notes.pop(booking_flavors.NOTE, None))
        return cls(control.booking_changes, stored, **notes, flavors=flavors)

    @property
    def live(self) -> list[Booking]:
        return [each for each in self.stored if not each.deleted_at]

    def find(self, booking_id: str) -> Booking | None:
        return next((each for each in self.live if each.id == booking_id), None)

    def entry_of(self, booking_id: str) -> Document | None:
        return next((each for each in self.booked if each["id"] == booking_id), None)

    def asked(self, policy: Policy) -> dict[str, Document]:
        """What the live ones ask for, and those of the policy, by their ids."""
        return of_policy(policy) | {each.id: each.asked for each in self.live}

    def for_snapshot(self, policy: Policy) -> Document:
        listed = [described(policy, each) for each in self.live if has_known_zone(each)]
        zones = sorted({each["time_zone"] for each in listed if "time_zone" in each})
        keys = {
            "bookings": listed,
            "booked": self.booked,
            "time_zones": zones and engine.time_zones(zones),
        }
        return {key: value for key, value in keys.items() if value}

    def with_entries(self, entries: Iterable[Document], kept: bool = False) -> "Calendar":
        """With those of a plan's `bookings`, and its own for the other ids if these are `kept`."""
        booked = {each["id"]: each for each in self.booked if kept}
        in_the_way = dict(self.in_the_way) if kept else {}
        for entry in entries:
            booked[entry["id"]] = {key: it for key, it in entry.items() if key != IN_THE_WAY}
            in_the_way[entry["id"]] = entry.get(IN_THE_WAY, [])
        in_the_way = {key: servers for key, servers in in_the_way.items() if servers}
        return replace(self, booked=list(booked.values()), in_the_way=in_the_way)

    def publish(self, connection: sa.Connection, old: "Calendar") -> None:
        """Under the lock. What was known of a window's use is kept until that has been charged."""
        notes = {BOOKED: (self.booked, old.booked), IN_THE_WAY: (self.in_the_way, old.in_the_way)}
        records.put_notes(connection, {name: it for name, (it, was) in notes.items() if it != was})
        now, present = clock.passed(), {(each["id"], each["from"]) for each in self.booked}
        used = {
            each["id"]: last_use(each, now)
            for each in old.booked
            if each["user"] and (each["id"], each["from"]) not in present
        }
        found = records.select(connection, Booking, id=used)
        changed = [replace(it, used_until=max(it.used_until, used[it.id])) for it in found]
        records.put(connection, Booking, changed)

    def put(self, connection: sa.Connection, booking: Booking, answer: Document) -> None:
        """Under the lock under which this was read. `answer` is libcore's, and has the room of the
        others that have made way. It binds the filter at once."""
        records.put(connection, Booking, [booking])
        entries = [*answer["others"], answer["booked"]]
        self._change(connection, self.with_entries(entries, kept=True))

    def put_flavors(self, connection: sa.Connection, flavors: dict[str, Flavored]) -> None:
        """Likewise."""
        if flavors != self.flavors:
            records.put_notes(connection, {booking_flavors.NOTE: booking_flavors.to_json(flavors)})
            records.set_control(connection, booking_changes=self.changes + 1)

    def delete(self, connection: sa.Connection, booking: Booking) -> None:
        """Likewise. The row stays until the queue service has charged for it."""
        now = int(clock.passed())
        records.put(connection, Booking, [replace(booking, deleted_at=now, settle_at=now)])
        if policy := records.policy(connection, records.control(connection)):
            booked_terms.ease(connection, policy, booking.id)
        others = [each for each in self.booked if each["id"] != booking.id]
        self._change(connection, replace(self, booked=others))

    def _change(self, connection: sa.Connection, new: "Calendar") -> None:
        new.publish(connection, self)
        records.set_control(connection, booking_changes=self.changes + 1)

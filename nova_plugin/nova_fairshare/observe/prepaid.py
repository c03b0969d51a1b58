"""Finds the servers that have launched in room which a member's booking pays for."""

import functools
import math
from collections.abc import Mapping

from nova_fairshare.db import records, terms
from nova_fairshare.db.database import Database
from nova_fairshare.engine import Document
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.model import Booking, Hold
from nova_fairshare.nova_compat import cells, launches


class Prepaid:
    """For one reading of the meters. A server has its hold, and then its term, before it launches,
    so they are read only once its launch has been seen."""

    def __init__(self, db: Database, calendar: Calendar, booked: Mapping[str, Document]) -> None:
        """`booked` has the `booking` of each server's term."""
        self._db, self._calendar, self._booked = db, calendar, booked

    @functools.cached_property
    def _of_members(self) -> dict[str, Document]:
        stored = self._db.read(lambda connection: records.select(connection, Booking))
        return {each.id: each.asked for each in stored if "user" in each.asked}

    @functools.cached_property
    def _deleted(self) -> dict[str, int]:
        return {each.id: each.deleted_at for each in self._calendar.stored if each.deleted_at}

    @functools.cached_property
    def _given(self) -> dict[str, Hold]:
        """The latest hold of each server. The filter knows only the first of a multi-create."""
        found = self._db.read(lambda connection: records.select(connection, Hold))
        shared = {each.server: each for each in found if each.sibling and each.booking}
        return {
            uuid: hold
            for first, hold in shared.items()
            for uuid in launches.made_with(first, with_deleted=True) or ()
        } | {it.server: it for it in sorted(found, key=lambda it: it.taken_at) if not it.sibling}

    def updated(self, uuid: str, booking: Document) -> Document:
        """With the end of the window as the server's term has it, which follows any change."""
        latest = self._booked.get(uuid)
        is_same = latest and latest["id"] == booking["id"]
        return booking | {"until": latest["until"]} if latest and is_same else booking

    def end_of(self, booking: Document) -> int:
        """Of the time that is paid for."""
        return int(min(booking["until"], self._deleted.get(booking["id"], math.inf)))

    def at_launch(self, uuid: str, server: cells.Server, at: int) -> Document | None:
        """As in `Hold.booking`, with the "resources" of all the room that is paid for."""
        if all(each["user"] != server.user for each in self._of_members.values()):
            return None
        if uuid in self._given and self._given[uuid].booking:
            found = [self._given[uuid].booking]
        else:
            its_terms = self._db.read(lambda connection: terms.of_servers(connection, [uuid]))
            is_over = (terms.TermStage.ENDED, terms.TermStage.LIFTED)
            found = [
                it.booked_room for it in its_terms if server.deleted_at or it.stage not in is_over
            ]
        for booking in filter(None, found):
            if (asked := self._of_members.get(booking["id"])) and at < self.end_of(booking):
                room = {name: each * asked["count"] for name, each in asked["resources"].items()}
                return booking | {"resources": room}
        return None

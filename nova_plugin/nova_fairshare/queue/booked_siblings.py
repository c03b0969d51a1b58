"""Gives their terms to the later servers of a multi-create that the filter has put in booked room.

Their holds stay until a pass has seen those terms. A round that took the servers for anybody's
would look for the booked room elsewhere, and give notice to the servers there.
"""

from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import records, terms
from nova_fairshare.db.database import Database
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Hold
from nova_fairshare.nova_compat import launches
from nova_fairshare.observe.observer import Observation


class BookedSiblings:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._done: set[str] = set()  # first servers

    def hand_over(self, seen: Observation) -> bool:
        """Take their holds out of those that end. Returns whether there were any."""
        ending = {it.server for it in seen.ended_holds if it.sibling and it.booking}
        self._done &= ending
        due = ending - self._done if seen.census.complete else ()
        begun = {first for first in due if self._give_terms(first, seen)}
        self._done |= begun
        seen.ended_holds[:] = [
            each for each in seen.ended_holds if not (each.sibling and each.server in begun)
        ]
        return bool(begun)

    def _give_terms(self, first: str, seen: Observation) -> bool:
        """The holds are read again, since the filter names their servers one by one."""

        def holds(connection: sa.Connection) -> list[Hold]:
            found = records.select(connection, Hold, server=[first])
            allocated = seen.placed.of_consumer
            return [it for it in found if it.sibling and time_limits.has_got_room(it, allocated)]

        others: list[str] = []
        if any(map(time_limits.is_unnamed, self._db.read(holds))):
            others = launches.made_with(first, with_deleted=True) or []

        def give(connection: sa.Connection) -> bool:
            new = [
                replace(term, server=server, cause=terms.BOOKING)
                for hold in holds(connection)
                if hold.booking and (term := time_limits.term_of(hold))
                for server in (others if time_limits.is_unnamed(hold) else [term.server])
            ]
            terms.put(connection, new)
            return bool(new)

        return self._db.exclusively(give)

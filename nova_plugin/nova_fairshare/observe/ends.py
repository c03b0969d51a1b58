"""The leader's copy of when each server ends, kept up to date from the terms that have changed."""

from collections import defaultdict

import sqlalchemy as sa

from nova_fairshare.db import terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import End


class Ends:
    def __init__(self) -> None:
        self.yielded: dict[str, str | None] = {}  # server: the obstacle to its shelve
        self.booked: dict[str, Document] = {}  # server: as in `Hold.window`
        self.noticed: set[str] = set()  # servers that have been told of an end
        self.changed: set[str] = set()  # its reader empties it
        self.seen = -1  # the latest write to a term that has been read
        self.is_paused = False
        self._ends: dict[str, End] = {}

    def get(self, server: str) -> End | None:
        return None if self.is_paused else self._ends.get(server)

    def refresh(self, connection: sa.Connection) -> None:
        if (is_paused := terms.is_paused(connection)) != self.is_paused:
            self.is_paused = is_paused
            self.changed.update(self._ends)
        newer = terms.changed_since(connection, self.seen)
        by_server: dict[str, list[Term]] = defaultdict(list)
        ids = {term.server for term in newer}
        for term in newer if self.seen < 0 else terms.of_servers(connection, ids):
            if term.cause != terms.SIBLINGS:
                by_server[term.server].append(term)
        for server in ids:
            self._put(server, by_server[server])
        self.seen = max((term.changed for term in newer), default=max(self.seen, 0))

    def _put(self, server: str, its_terms: list[Term]) -> None:
        before = self._ends.pop(server, None), self.yielded.pop(server, False)
        booking = self.booked.pop(server, None)
        if end := time_limits.end_of(its_terms):
            self._ends[server] = end
        has_notice = any(term.stage in (TermStage.NOTICE, TermStage.TAKING) for term in its_terms)
        if has_notice != (server in self.noticed):
            self.noticed ^= {server}
            self.changed.add(server)
        for term in its_terms:
            if term.stage is TermStage.YIELDED:
                self.yielded[server] = term.obstacle
            elif term.booking and term.stage not in (TermStage.ENDED, TermStage.LIFTED):
                self.booked[server] = term.booking
        if before != (end, self.yielded.get(server, False)) or booking != self.booked.get(server):
            self.changed.add(server)

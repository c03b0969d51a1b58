"""The job that finds bookings which Nova's quota would block, and announces those at risk."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import records, terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import Need
from nova_fairshare.nova_compat import notifications, quota
from nova_fairshare.views import bookings, rows

ANNOUNCED = "announced_risks"  # a note: the bookings that have been at risk since it was told
REST = 50  # times as long as a look has taken,
MAX_INTERVAL = 120  # but no longer than this
LASTING = 5  # times the poll interval; a risk may come and go while servers start


def _read_terms(connection: sa.Connection) -> tuple[Policy, list[Term]]:
    return rows.policy(connection), terms.with_cause(connection, terms.BOOKING)


def _shelved_in_the_way(row: Document, policy: Policy, booked: list[Term]) -> Iterator[Term]:
    """Where a group has several projects, each is taken to start as many as it has had."""
    by_project = defaultdict(list)
    for term in booked:
        if bookings.is_held_by(row, term.project, policy.lineage(term.project)):
            by_project[term.project].append(term)
    declared = policy.document.get("groups", {}).get(row["group"], {"projects": [row["group"]]})
    is_alone = row["user"] or (len(declared.get("projects", ())) == len(by_project) == 1)
    size = row["resources"]
    cores = size.get("VCPU", 0) + size.get("PCPU", 0)
    for project, own in by_project.items():
        shelved = [it for it in own if it.stage is TermStage.ENDED and not it.deletes]
        started = [
            it
            for it in own
            if it.stage in terms.ON_COURSE and it.booked_room and it.booked_room["id"] == row["id"]
        ]
        per_window = Counter(it.booked_room["until"] for it in shelved if it.booked_room)
        last_time = per_window[max(per_window, default=0)]
        count = (row["count"] if is_alone else min(last_time, row["count"])) - len(started)
        need = Need(project, row["user"], size, cores, size.get("MEMORY_MB", 0))
        if shelved and count > 0 and not quota.allows(need, [need] * count, parked=False):
            yield from shelved


def _announce(row: Document, policy: Policy) -> None:
    """A site may mail it to the holder, so only a drain's names hosts and others' servers."""
    if row["group"]:
        owned = (it for it in row["in_the_way"] if it["project"])
        own = [
            it
            for it in owned
            if bookings.is_held_by(row, it["project"], policy.lineage(it["project"]))
        ]
        row = row | {"in_the_way": own, "hosts": None}
    notifications.send(
        "booking.at_risk",
        "1.0",
        booking_id=row["id"],
        project_id=row["project"],
        user_id=row["user"],
        starts_at=row["from"],
        ends_at=row["until"],
        **{key: row[key] for key in ("description", "pool", "group", "hosts", "risk")},
        in_the_way=bookings.with_server_ids(row)["in_the_way"],
    )


class BookingWatch:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._at_risk_since: dict[str, float] = {}

    def run(self) -> float:
        """Look once. Returns the seconds until the next look."""
        began = time.monotonic()
        found = self._read()
        try:
            if self._check_quotas([row for row in found if row["group"]]):
                found = self._read()
        finally:
            self._announce_falls({row["id"]: row for row in found if row["at_risk"]})
        rest = min(REST * (time.monotonic() - began), MAX_INTERVAL)
        return float(max(CONF.fairshare.poll_interval, rest))

    def _read(self) -> list[Document]:
        return self._db.read(lambda connection: bookings.read(connection, with_windows=False))

    def _store(self, name: str, value: Document) -> bool:
        """Returns whether that is a change."""
        if self._db.read(lambda connection: records.note(connection, name, {})) == value:
            return False
        self._db.write(lambda connection: records.put_notes(connection, {name: value}))
        return True

    def _check_quotas(self, found: list[Document]) -> bool:
        blocked = {}
        if found:
            policy, booked = self._db.read(_read_terms)
            for row in found:
                if shelved := {
                    t.server: t.project for t in _shelved_in_the_way(row, policy, booked)
                }:
                    blocked[row["id"]] = shelved
        return self._store(bookings.OVER_QUOTA, blocked)

    def _announce_falls(self, at_risk: dict[str, Document]) -> None:
        now, told = time.monotonic(), self._db.read(lambda db: records.note(db, ANNOUNCED, {}))
        self._at_risk_since = {each: self._at_risk_since.get(each, now) for each in at_risk}
        lasting = {
            each: True
            for each, since in self._at_risk_since.items()
            if each in told or now - since >= LASTING * CONF.fairshare.poll_interval
        }
        self._store(ANNOUNCED, lasting)
        for each in lasting.keys() - told.keys():
            _announce(at_risk[each], self._db.read(rows.policy))

"""The job that shows a drain's window on the servers that it will stop.

A note has the window that each server has been told of.
"""

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import outbox, records
from nova_fairshare.db.database import Database
from nova_fairshare.ledger import moves, snapshot
from nova_fairshare.ledger.bookings import BOOKED
from nova_fairshare.model import Allocation
from nova_fairshare.nova_compat import properties, shelving
from nova_fairshare.views.columns import timestamp

NOTE = "told_of_drains"
POLLS = 5  # between two looks

Windows = dict[str, list[str]]  # per server: the start, the end, and what the drain does about it


def _read(connection: sa.Connection) -> tuple[Windows, Windows]:
    """What the servers have been told, and what is true. One that waits for room to move to, or
    for its turn, may yet be there."""
    told, clearing = (records.note(connection, name, {}) for name in (NOTE, moves.CLEARING))
    booked = records.note(connection, BOOKED, []) if any(clearing.values()) else []
    return told, {
        snapshot.server_of(it["id"]): [
            timestamp(drain["from"]),
            timestamp(drain["until"]),
            it["step"],
        ]
        for drain in sorted(booked, key=lambda each: -each["from"])
        for it in clearing.get(drain["id"], ())
        if it["step"] not in ("migrate", "stopped") and "@" in it["id"]
    }


def _announce(connection: sa.Connection, told: Windows, true: Windows) -> None:
    """A server that is to be shelved gets the notice of its action instead."""
    news = {it for it in true if true[it][2] != "shelve" and true[it][0] != told.get(it, [""])[0]}
    for each in records.select(connection, Allocation, consumer=news):
        if each.unmovable not in (moves.HAS_TASK, moves.LEFT_BEHIND):
            starts_at, ends_at, _ = true[each.consumer]
            owner = {"server_id": each.consumer, "project_id": each.project, "user_id": each.user}
            outbox.add(connection, "drain.notice", "1.0", **owner, due_at=starts_at, until=ends_at)
    records.put_notes(connection, {NOTE: true})


class DrainWatch:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        told, true = self._db.read(_read)
        for server in told.keys() - true.keys():
            shelving.mark(server, {shelving.MAINTENANCE_KEY: None})
        for server, present in properties.of_idle_servers(true).items() if true else ():
            text = "its host will be down from {} to {}".format(*true[server])
            if present.get(shelving.MAINTENANCE_KEY) != text:
                shelving.mark(server, {shelving.MAINTENANCE_KEY: text})
        if told != true:
            self._db.exclusively(lambda connection: _announce(connection, told, true))
        return POLLS * float(CONF.fairshare.poll_interval)

"""What the list of servers says about idle ones, and those that the queue service has shelved."""

from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import idle, records, shelved
from nova_fairshare.db.terms import BATCH
from nova_fairshare.engine import Document
from nova_fairshare.model import IDLE, Allocation, total
from nova_fairshare.views.columns import timestamp

BLANK = dict.fromkeys(("idle_for", "resources", "snapshot_bytes", "delete_at"))
_NO_TERM = dict.fromkeys(("ends_at", "left", "extended_by")) | {"at_end": "shelve", "detail": ""}
_IS_LISTED = idle.table.c.stage != idle.WATCHED


def servers(connection: sa.Connection, projects: list[str] | None, after: str = "") -> list[str]:
    """Of those projects, or of all."""

    def query(it: Any) -> sa.Select[Any]:
        is_wanted = sa.true() if projects is None else it.project.in_(projects)
        return sa.select(it.server).where(it.server > after, is_wanted)

    both = sa.union(query(idle.table.c).where(_IS_LISTED), query(shelved.table.c))
    return list(connection.scalars(both))


def projects(connection: sa.Connection) -> set[str]:
    both = sa.union(sa.select(idle.table.c.project), sa.select(shelved.table.c.project))
    return set(connection.scalars(both))


def _as_idle(row: Document, watch: idle.Watch, allocations: list[Allocation]) -> Document:
    """A term that is about to end the server matters more."""
    facts = {
        "idle_for": round(watch.seen_at - watch.since),
        "resources": total(each.resources for each in allocations),
    }
    if row.get("state", "running") not in ("running", "preemptible", "protected"):
        return row | facts
    detail = f"it is not taken, because {watch.obstacle or 'the policy has report_only'}"
    if watch.due_at:
        detail = f"from {timestamp(watch.due_at)} it may be shelved for another user"
    return (
        row | facts | {"state": "warned" if watch.stage == idle.WARNED else IDLE, "detail": detail}
    )


def _as_shelved(row: Document, shelf: shelved.Shelf) -> Document:
    if row.get("state") != "shelved":
        row = row | _NO_TERM | {"state": "shelved", "cause": shelf.cause}
        row |= {"ends_at": timestamp(shelf.shelved_at), "detail": "it keeps its quota and its disk"}
    date = shelf.delete_at and timestamp(shelf.delete_at)
    return row | {"snapshot_bytes": shelf.snapshot_bytes, "delete_at": date}


def add(connection: sa.Connection, rows: dict[str, Document], wanted: list[str]) -> None:
    """To the rows of servers that have a term, or as rows of their own."""

    def row_of(it: idle.Watch | shelved.Shelf) -> Document:
        own = {"server": it.server, "project": it.project, "cause": IDLE}
        return rows.get(it.server) or own | _NO_TERM | BLANK

    for some in (wanted[first : first + BATCH] for first in range(0, len(wanted), BATCH)):
        watches = idle.where(connection, idle.table.c.server.in_(some), _IS_LISTED)
        held = records.select(connection, Allocation, consumer=[it.server for it in watches])
        for watch in watches:
            its = [each for each in held if each.consumer == watch.server]
            rows[watch.server] = _as_idle(row_of(watch), watch, its)
        for shelf in shelved.where(connection, shelved.table.c.server.in_(some)):
            rows[shelf.server] = _as_shelved(row_of(shelf), shelf)

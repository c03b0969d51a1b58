"""What a drain does about the servers on its hosts, and how far it has come."""

from collections import Counter
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from nova_fairshare import engine, hints
from nova_fairshare.db import moves, records
from nova_fairshare.db.entries import DAY
from nova_fairshare.engine import Document
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.facts import Settings
from nova_fairshare.ledger.moves import ONLY_FOR_DRAINS
from nova_fairshare.ledger.snapshot import id_of
from nova_fairshare.model import MIGRATE, Allocation, Hold
from nova_fairshare.views import rows
from nova_fairshare.views.columns import Column, duration, named

_STEPS = {
    "migrate": "moves",
    "await_room": "waits for room",
    "shelve": "is shelved",
    "stopped": "is off, and stays",
    "stay": "stays",
}
_LATE = "its notice would outlast the window"
_SPARED = "its host is down, its group is exempt, or it is being preempted"
_NO_ROOM = "no host that it may use has room"

ONE = [
    Column("clear", "clear"),
    Column("notice", "notice", duration),
    Column("progress", "progress", lambda it: ", ".join(f"{n} {key}" for key, n in it.items())),
]
SERVERS = [
    named("Server", "server"),
    named("Project", "project"),
    Column("Host", "host"),
    Column("Step", "step", _STEPS.__getitem__),
    Column("To", "to", if_any=True),
    Column("Cannot Move", "unmovable", if_any=True),
    Column("Cannot Be Shelved", "unshelvable", if_any=True),
]


def notice_of(asked: Document) -> int:
    given = asked.get("notice", DAY)
    return int(given if isinstance(given, int | float) else engine.duration(given.lower()))


def servers(
    clearing: Iterable[Document], known: Iterable[Allocation], clear: str
) -> list[Document]:
    """A row for each entry of libcore's `clearing` that is a server."""
    by_id = {id_of(each): each for each in known}

    def row(entry: Document, it: Allocation) -> Document:
        is_left = entry["step"] not in ("migrate", "stopped")
        why, is_late = it.unmovable, entry.get("is_late")
        if why in (None, *ONLY_FOR_DRAINS):
            why = "its host is down" if entry["step"] == "stay" and not is_late else _NO_ROOM
        no_shelve = it.unshelvable or (_LATE if is_late else _SPARED)
        is_spared = is_left and clear == "shelve" and entry["step"] != "shelve"
        return {
            "server": it.moving or it.consumer,
            "project": it.project,
            "host": it.host,
            "step": entry["step"],
            "to": entry.get("to"),
            "unmovable": why if is_left else None,
            "unshelvable": no_shelve if is_spared else None,
        }

    return [row(entry, by_id[entry["id"]]) for entry in clearing if entry["id"] in by_id]


def running_on(connection: sa.Connection, hosts: Collection[str]) -> list[str]:
    """The servers that run there, or are about to."""
    found = (it for it in records.select(connection, Allocation, host=hosts) if it.project)
    held = (it.server for it in records.select(connection, Hold) if it.host in hosts)
    return sorted({*held, *(it.moving or it.consumer for it in found if not it.is_stopped)})


def with_progress(connection: sa.Connection, row: Document) -> Document | None:
    """A row of `bookings`, with what has been done for its window. None if it has no `clear`."""
    calendar = Calendar.read(connection, records.control(connection))
    asked = calendar.asked(rows.policy(connection)).get(row["id"], {})
    if not asked.get("clear"):
        return None
    lead = max(DAY, notice_of(asked)) + Settings.read(connection).shelve_time
    done = moves.done_for(connection, row["id"], hints.moment(row["from"]) - lead)
    progress = {
        "moved": sum(each.verb == MIGRATE for each in done),
        "shelved": sum(each.verb != MIGRATE for each in done),
        "moving": sum(each.booking == row["id"] for each in moves.live(connection)),
        "running": len(running_on(connection, row["hosts"])),
    }
    return row | {"clear": asked["clear"].lower(), "notice": notice_of(asked), "progress": progress}


def summary(found: list[Document]) -> str:
    steps = Counter(each["step"] for each in found)
    short = sum(each["unmovable"] == _NO_ROOM for each in found)
    room = f"There is no room yet for {short}." if short else "There is room for all that can move."
    left = steps["stay"] + steps["await_room"]
    return f"{steps['migrate']} to move, {steps['shelve']} to shelve, {left} left running. {room}"

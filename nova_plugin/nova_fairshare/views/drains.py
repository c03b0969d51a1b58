"""What a drain does about the servers on its hosts, and how far it has come."""

from collections import Counter
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from nova_fairshare import engine, hints
from nova_fairshare.db import moves, records
from nova_fairshare.db.entries import DAY
from nova_fairshare.engine import Document
from nova_fairshare.ledger.facts import Settings
from nova_fairshare.ledger.moves import ONLY_FOR_DRAINS
from nova_fairshare.ledger.snapshot import id_of
from nova_fairshare.model import MIGRATE, Allocation, Hold
from nova_fairshare.views.columns import Column, named

_STEPS = {
    "migrate": "moves",
    "await_room": "waits for room",
    "shelve": "is shelved",
    "stopped": "is off, and stays",
    "stay": "stays",
}
_NO_ROOM = "no host that it may use has room"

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


def servers(clearing: Iterable[Document], known: Iterable[Allocation], clear: str) -> list[Document]:
    """A row for each entry of libcore's `clearing` that is a server."""
    by_id = {id_of(each): each for each in known}

    def row(entry: Document, it: Allocation) -> Document:
        is_left = entry["step"] not in ("migrate", "stopped")
        why = _NO_ROOM if it.unmovable in (None, *ONLY_FOR_DRAINS) else it.unmovable
        no_shelve = it.unshelvable or "its group is exempt, or it is being preempted"
        is_spared = is_left and clear == "shelve" and entry["step"] != "shelve"
        return {
            **{"server": it.moving or it.consumer, "project": it.project, "host": it.host},
            **{"step": entry["step"], "to": entry.get("to")},
            "unmovable": why if is_left else None,
            "unshelvable": no_shelve if is_spared else None,
        }

    return [row(entry, by_id[entry["id"]]) for entry in clearing if entry["id"] in by_id]


def running_on(connection: sa.Connection, hosts: Collection[str]) -> list[str]:
    """The servers that run there, or are about to."""
    found = (it for it in records.select(connection, Allocation, host=hosts) if it.project)
    held = (it.server for it in records.select(connection, Hold) if it.host in hosts)
    return sorted({*held, *(it.moving or it.consumer for it in found if not it.is_stopped)})


def progress(connection: sa.Connection, drain: Document) -> Document:
    """In its present or next window. `drain` is a row of `bookings`."""
    lead = max(DAY, drain["notice"]) + Settings.read(connection).shelve_time
    first = hints.moment(drain["from"]) - lead
    verbs = Counter(each.verb == MIGRATE for each in moves.done_for(connection, drain["id"], first))
    return {
        "moved": verbs[True],
        "shelved": verbs[False],
        "moving": sum(each.booking == drain["id"] for each in moves.live(connection)),
        "running": len(running_on(connection, drain["hosts"])),
    }


def summary(found: list[Document]) -> str:
    steps = Counter(each["step"] for each in found)
    short = sum(each["unmovable"] == _NO_ROOM for each in found)
    room = f"There is no room yet for {short}." if short else "There is room for all that can move."
    left = steps["stay"] + steps["await_room"]
    return f"{steps['migrate']} to move, {steps['shelve']} to shelve, {left} left running. {room}"

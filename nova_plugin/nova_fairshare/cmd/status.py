"""status, explain, snapshot, preemptions, queue and db sync, which need only the database."""

import argparse
import json
import sys
import time

import sqlalchemy as sa

from nova_fairshare.cmd import common
from nova_fairshare.db import database, preemptions, records, requests, schema
from nova_fairshare.engine import Document
from nova_fairshare.model import Request, Stage
from nova_fairshare.views import columns, rows
from nova_fairshare.views.columns import Column

CLEAR_SCREEN = "\x1b[H\x1b[2J"
ROWS_SHOWN = 50

_POOLS = [
    Column("Pool", "pool"),
    Column("Hosts", "hosts"),
    Column("Capacity", "capacity", columns.amounts),
    Column("Used", "used", columns.amounts),
]
_UNSHELVABLE = [Column(key.capitalize(), key) for key in ("server", "project", "host", "obstacle")]
_CHANGES: dict[str, tuple[Document, str]] = {
    "cancel": (
        {"stage": Stage.PLANNED, "fault": "An operator cancelled the request."},
        "Cancelled",
    ),
    "hold": ({"on_hold": True}, "Holding"),
    "release": ({"on_hold": False, "promoted": False}, "Released"),
    "promote": ({"on_hold": False, "promoted": True}, "Promoted"),
}


def sync_database(args: argparse.Namespace) -> None:
    try:
        common.connect(args).write(schema.upgrade)
    except (ImportError, *database.ERRORS) as error:
        raise common.Failure(error) from None
    print("The tables are up to date.")


def _read_status(connection: sa.Connection) -> Document:
    control = records.control(connection)
    return {
        "leader": control.leader if control.lease_until > time.time() else None,
        "last_round": columns.timestamp(control.tallied_at) if control.policy_digest else None,
        "warnings": rows.warnings(connection),
        "credits": rows.credits(connection, None),
        "pools": [
            {
                "pool": name,
                "hosts": each["hosts"],
                "capacity": control.capacity[name],
                "used": each["used"],
            }
            for name, each in control.totals.items()
            if each["hosts"]
        ],
        "shares": rows.shares(connection),
        "queue": sorted(rows.queue(connection, None), key=columns.by_position),
        "unshelvable": rows.unshelvable(connection),
        "reservations": [
            {key: each[key] for key in ("pool", "for", "hosts")} for each in control.reservations
        ],
    }


def _long_table(title: str, layout: list[Column], found: list[Document], everything: bool) -> str:
    shown = found if everything else found[:ROWS_SHOWN]
    more = f" (the first {len(shown)}; --all shows the rest)" if len(shown) < len(found) else ""
    return common.table(f"{len(found)} {title}{more}", layout, shown)


def _render_status(found: Document, everything: bool) -> str:
    lines = [
        f"Queue service: {found['leader'] or 'NOT RUNNING'}",
        f"Last round: {found['last_round']}",
    ]
    sections = [
        "\n".join(lines + [f"Warning: {each}" for each in found["warnings"]]),
        common.table("Pools", _POOLS, found["pools"]),
        common.table("Shares", columns.SHARES, map(columns.indented, found["shares"])),
        _long_table("waiting", columns.QUEUE, found["queue"], everything),
    ]
    if found["unshelvable"]:
        title = "preemptible but cannot be shelved"
        sections.append(_long_table(title, _UNSHELVABLE, found["unshelvable"], everything))
    if found["reservations"]:
        layout = [Column("Pool", "pool"), Column("For", "for"), Column("Hosts", "hosts", ", ".join)]
        sections.append(common.table("Reservations", layout, found["reservations"]))
    if found["credits"]:
        sections.append(common.table("Credits", columns.CREDITS, found["credits"]))
    return "\n\n".join(sections)


def status(args: argparse.Namespace) -> None:
    db = common.connect(args)
    while True:
        found = common.transact(db, _read_status)
        text = json.dumps(found) if args.format == "json" else _render_status(found, args.all)
        print(CLEAR_SCREEN + text if args.watch and sys.stdout.isatty() else text, flush=True)
        if not args.watch:
            return
        time.sleep(args.watch)


def _not_waiting(server: str) -> common.Failure:
    return common.Failure(f"no server with the id {server!r} is waiting")


def explain(args: argparse.Namespace) -> None:
    waiting = common.transact(common.connect(args), lambda db: rows.queue(db, None))
    row = next((each for each in waiting if each["server"] == args.server.strip().lower()), None)
    if not row:
        raise _not_waiting(args.server)
    fields = ({"field": title, "value": show(row[key])} for title, key, show in columns.REQUEST)
    layout = [Column("Field", "field"), Column("Value", "value")]
    print(json.dumps(row) if args.format == "json" else common.table("Waiting", layout, fields))


def snapshot(args: argparse.Namespace) -> None:
    print(json.dumps(common.transact(common.connect(args), rows.snapshot)))


def list_preemptions(args: argparse.Namespace) -> None:
    records = common.transact(common.connect(args), lambda db: preemptions.select(db, args.since))
    listed: list[Document] = [
        {
            "named_at": columns.timestamp(each.named_at),
            "server": each.server,
            "project": each.project,
            "action": "delete" if each.deletes else "shelve",
            "stage": each.stage.value,
            "request": each.request,
            "cause": each.cause,
        }
        for each in records
    ]
    keys = ("named_at", "server", "project", "action", "stage", "request", "cause")
    common.emit(
        args,
        "Preemptions",
        [Column(key.replace("_", " ").capitalize(), key) for key in keys],
        listed,
    )


def change_requests(args: argparse.Namespace) -> None:
    """All of them or none. A multi-create is one request."""
    changes, word = _CHANGES[args.action]

    def change(connection: sa.Connection) -> list[Request]:
        parked = {s: each for each in requests.select_all(connection) for s in each.servers}
        chosen = {}
        for server in args.servers:
            if not (request := parked.get(server.strip().lower())):
                raise _not_waiting(server)
            chosen[request.id] = request
        for request in chosen.values():
            if request.stage is not Stage.WAITING or not requests.advance(
                connection, request, **changes
            ):
                raise common.Failure(f"{request.servers[0]} is already being started or ended")
        return list(chosen.values())

    for request in common.transact(common.connect(args), change, locked=True):
        print(f"{word} {', '.join(request.servers)}")

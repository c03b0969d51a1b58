"""status, snapshot, preemptions, moves and db sync, which do without Nova."""

import argparse
import itertools
import json
import sys
import time

import sqlalchemy as sa

from nova_fairshare.cmd import common
from nova_fairshare.cmd.queue import for_operator
from nova_fairshare.db import database, moves, preemptions, records, runs, schema
from nova_fairshare.engine import Document
from nova_fairshare.policy import names
from nova_fairshare.views import (
    booking_columns,
    bookings,
    columns,
    credit_columns,
    credits,
    queue,
    rows,
    term_columns,
    terms,
    warnings,
)
from nova_fairshare.views import moves as move_views
from nova_fairshare.views import snapshot as live_snapshot
from nova_fairshare.views.columns import Column, named
from nova_fairshare.views.filters import Filter

CLEAR_SCREEN = "\x1b[H\x1b[2J"
ROWS_SHOWN = 50


def _headroom(amounts: Document) -> str:
    """As the policy has it, where an amount may be text such as "10%" or "64GiB"."""
    parts = (
        f"{it} of {name}" if isinstance(it, str) else columns.amount(it, name.upper())
        for name, it in amounts.items()
        if name != "description"
    )
    return ", ".join(parts) or "-"


_POOLS = [
    Column("Pool", "pool"),
    Column("Hosts", "hosts"),
    Column("Capacity", "capacity", columns.amounts),
    Column("Plus Headroom", "headroom", _headroom, if_any=True),
    Column("Used", "used", columns.amounts),
]
_UNSHELVABLE = [
    named("Server", "server"),
    named("Project", "project"),
    Column("Host", "host"),
    Column("Obstacle", "obstacle"),
]
_OVERDUE = [each for each in term_columns.SERVERS if each.key not in ("left", "at_end")]
_AT_RISK = [
    booking_columns.AT_RISK[0],
    Column("Description", "description", if_any=True),
    *booking_columns.AT_RISK[1:],
]
_RESERVATIONS = [Column("Pool", "pool"), named("For", "for"), Column("Hosts", "hosts", ", ".join)]
_PREEMPTIONS = [
    Column("Named at", "named_at"),
    named("Server", "server"),
    named("Project", "project"),
    Column("Action", "action"),
    Column("Stage", "stage"),
    named("Request", "request", long=True),
    Column("Cause", "cause", name="cause_text"),
]
_NAMED = (
    "credits",
    "shares",
    "queue",
    "unshelvable",
    "overdue",
    "reservations",
    "moves",
    "bookings_at_risk",
)


def sync_database(args: argparse.Namespace) -> None:
    try:
        common.connect(args).write(schema.upgrade)
    except (ImportError, *database.ERRORS) as error:
        raise common.Failure(error) from None
    print("The tables are up to date.")


def _read_status(connection: sa.Connection, wanted: Filter, count: int | None) -> Document:
    control = records.control(connection)
    waiting, total = queue.head(connection, wanted, count)
    pools = rows.policy(connection).document.get("pools", {})
    return {
        **rows.service(connection),
        "paused": terms.pause(connection),
        "warnings": warnings.read(connection),
        "credits": wanted.credits(credits.balances(connection, None)),
        "pools": [
            {
                "pool": name,
                "hosts": each["hosts"],
                "capacity": control.capacity[name],
                "used": each["used"],
                "headroom": pools.get(name, {}).get("headroom", {}),
            }
            for name, each in control.totals.items()
            if each["hosts"] and wanted.has_pool(name)
        ],
        "shares": wanted.shares(rows.shares(connection)),
        "waiting": total,
        "queue": list(map(for_operator, waiting)),
        "unshelvable": [
            row for row in rows.unshelvable(connection) if wanted.has_project(row["project"])
        ],
        "overdue": [row for row in terms.overdue(connection) if wanted.has_project(row["project"])],
        "bookings_at_risk": [
            bookings.with_server_ids(row)
            for row in bookings.among(bookings.read(connection, with_windows=False), wanted)
            if row["at_risk"]
        ],
        "moves": move_views.rows(
            it for it in moves.live(connection) if wanted.has_project(it.project)
        ),
        "reservations": [
            {key: each[key] for key in ("pool", "for", "hosts")}
            for each in control.reservations
            if wanted.has_pool(each["pool"])
        ],
    }


def _counted(title: str, shown: list[Document], total: int) -> str:
    more = f" (the first {len(shown)}; --all shows the rest)" if len(shown) < total else ""
    return f"{total} {title}{more}"


def _render_status(found: Document, args: argparse.Namespace) -> str:
    lines = [
        f"Queue service: {found['leader'] or 'NOT RUNNING'}",
        f"Last round: {found['last_round']}",
        *(f"Warning: {each}" for each in common.namer(args).put_in(found["warnings"])),
    ]
    sections = [("Pools", _POOLS, found["pools"])]
    for pool, shares in itertools.groupby(found["shares"], lambda row: row["pool"]):
        sections.append((f"Shares in {pool}", columns.SHARES[1:], columns.as_tree(shares)))
    sections.append(
        (_counted("waiting", found["queue"], found["waiting"]), columns.QUEUE, found["queue"])
    )
    for key, title, layout in (
        ("unshelvable", "preemptible but cannot be shelved", _UNSHELVABLE),
        ("overdue", "past their end", _OVERDUE),
        ("bookings_at_risk", "at risk; see 'booking show'", _AT_RISK),
    ):
        if shown := found[key][: None if args.all else ROWS_SHOWN]:
            sections.append((_counted(title, shown, len(found[key])), layout, shown))
    if_any = (
        ("Reservations", _RESERVATIONS, found["reservations"]),
        ("Moves", move_views.MOVES, found["moves"]),
        ("Credits", credit_columns.BALANCES, sorted(found["credits"], key=columns.by_holder)),
    )
    sections += (each for each in if_any if each[2])
    top = "\n".join(map(common.sentence, lines))
    return "\n\n".join([top, *(common.table(*each, args.long) for each in sections)])


def status(args: argparse.Namespace) -> None:
    db, wanted = common.connect(args), common.filter_of(args)
    count = None if args.all or args.format == "json" else ROWS_SHOWN
    while True:
        found = common.transact(db, lambda db: _read_status(db, wanted, count))
        found |= {key: common.with_names(args, found[key]) for key in _NAMED}
        text = json.dumps(found) if args.format == "json" else _render_status(found, args)
        print(CLEAR_SCREEN + text if args.watch and sys.stdout.isatty() else text, flush=True)
        if not args.watch:
            return
        time.sleep(args.watch)


def snapshot(args: argparse.Namespace) -> None:
    """With the names of all that a plan could mention, or that another policy could."""
    db, namer = common.connect(args), common.namer(args)
    found = common.transact(db, live_snapshot.read)
    servers, waiting = found.get("servers", []), found.get("waiting", [])
    owned = [*servers, *waiting]
    ids = {
        "projects": {each["project"] for each in owned if each.get("project")},
        "users": {each["user"] for each in waiting if each.get("user")},
        "requests": {each["id"] for each in waiting},
        "servers": {each["id"] for each in servers},
    }
    users = {*common.transact(db, runs.users), *(it["user"] for it in owned if it.get("user"))}
    for kind, spelt in namer.spellings(users).items():
        found["names"][kind] = spelt | found["names"].get(kind, {})
    found["names"][names.SHOWN] = common.transact(
        db, lambda _: {i: name for kind in ids for i, name in namer.names(kind, ids[kind]).items()}
    )
    for fault in namer.faults:
        common.warn(f"the snapshot lacks some names. {fault}")
    print(json.dumps(found))


def list_preemptions(args: argparse.Namespace) -> None:
    wanted = common.filter_of(args)
    records = common.transact(common.connect(args), lambda db: preemptions.select(db, args.since))
    listed: list[Document] = [
        {
            "named_at": columns.timestamp(each.named_at),
            "server": each.server,
            "project": each.project,
            "action": each.verb,
            "stage": preemptions.STAGE_NAMES[each.stage],
            "request": each.request,
            "cause": each.why,
        }
        for each in records
        if wanted.has_project(each.project)
    ]
    common.emit(args, "Preemptions", _PREEMPTIONS, listed)


def list_moves(args: argparse.Namespace) -> None:
    wanted, db = common.filter_of(args), common.connect(args)
    if args.unmovable:
        title, layout = "Servers that cannot be moved", move_views.UNMOVABLE
        found = common.transact(db, move_views.unmovable)
    else:
        title, layout = "Moves", move_views.MOVES
        found = move_views.rows(common.transact(db, lambda it: moves.since(it, args.since)))
    common.emit(args, title, layout, [row for row in found if wanted.has_project(row["project"])])

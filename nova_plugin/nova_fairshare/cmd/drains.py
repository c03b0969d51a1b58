"""What the commands print of a drain that has `clear`, and `--wait`."""

import argparse
import functools
import sys
import time
import uuid

import sqlalchemy as sa

from nova_fairshare import hints
from nova_fairshare.cmd import common
from nova_fairshare.db import clock, records
from nova_fairshare.engine import Document
from nova_fairshare.ledger import moves
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.model import Allocation
from nova_fairshare.views import booking_columns, bookings, columns, drains, snapshot

NOT_EMPTY = 1  # an exit status; an error has 2
POLL_SECONDS = 2


def _question(row: Document) -> Document:
    """What is left of a drain's present or next window, as libcore is asked about a new one."""
    starts_at = max(hints.moment(row["from"]), int(clock.now()))
    window = {"from": starts_at, "for": max(hints.moment(row["until"]) - starts_at, 1)}
    return window | {key: row[key] for key in ("hosts", "clear", "notice")}


def ask(facts: Facts, drain: Document) -> Document:
    answer = facts.policy.book(facts.encode(), **drain | {"id": str(uuid.uuid4())})
    if not answer["kept"]:
        raise common.Failure(f"{answer['reason']}: {answer['detail']}")
    return answer


def _read_clearing(connection: sa.Connection, row: Document) -> list[Document]:
    """What the last round has planned or, until the drain has begun, what it would."""
    clearing = records.note(connection, moves.CLEARING, {}).get(row["id"])
    clearing = clearing or ask(snapshot.facts(connection), _question(row))["clearing"]
    known = records.select(connection, Allocation, host=row["hosts"])
    return drains.servers(clearing, known, row["clear"])


def print_clearing(args: argparse.Namespace, found: list[Document]) -> None:
    print(f"\n{common.table('Servers in its way', drains.SERVERS, found, args.long)}")
    print(drains.summary(found))


def print_if_clearing(
    args: argparse.Namespace, row: Document, found: list[Document] | None
) -> bool:
    """Prints a drain, unless it has no `clear`. `found` is None unless it has just been made."""
    read = functools.partial(common.transact, common.connect(args))
    if not (whole := read(lambda db: drains.with_progress(db, row))):
        return False
    if found is None:
        found = common.with_names(args, read(lambda db: _read_clearing(db, whole)))
    lists = {"in_the_way": common.with_names(args, row["in_the_way"]), "clearing": found}
    common.emit_one(args, "Drain", [*booking_columns.ONE, *drains.ONE], whole | lists)
    if args.format == "table":
        print_clearing(args, found)
    return True


def warn_of_notice(found: list[Document], window: Document, notice: float) -> None:
    due_at = clock.now() + notice
    if due_at > window["from"] and any(each["step"] == "shelve" for each in found):
        late = f"until {columns.duration(due_at - window['from'])} into the window"
        common.warn(
            f"servers get {columns.duration(notice)} of notice, so none is shelved "
            f"{late if due_at < window['until'] else 'in this window'}; --notice sets less"
        )


def _look(connection: sa.Connection, drain: str) -> tuple[Document | None, bool]:
    """The drain, and whether its window is open and its hosts are known to be empty."""
    control = records.control(connection)
    row = next((it for it in bookings.read(connection, False) if it["id"] == drain), None)
    is_seen = drain in records.note(connection, moves.CLEARING, {})  # by a round
    is_current = is_seen and control.lease_until > clock.now()
    is_open = row and is_current and hints.moment(row["from"]) <= clock.now()
    return row, bool(row and is_open and not drains.running_on(connection, row["hosts"]))


def wait(args: argparse.Namespace, row: Document) -> int:
    """Also for the window to open, since until then a short server may start on its hosts."""
    sys.stdout.flush()
    db, give_up_at = common.connect(args), time.monotonic() + args.wait
    while True:
        found, is_empty = common.transact(db, lambda it: _look(it, row["id"]))
        if is_empty:
            return 0
        if not found or hints.moment(row["until"]) <= clock.now():
            common.warn("the drain has ended or been deleted before its hosts were empty")
            return NOT_EMPTY
        if time.monotonic() >= give_up_at:
            running = common.transact(db, lambda it: drains.running_on(it, row["hosts"]))
            names = common.namer(args).names("servers", running)
            listed = ", ".join(names.get(each) or each for each in running)
            otherwise = "the window has yet to open, or the queue service is not running"
            common.warn(f"still running: {listed}" if running else otherwise)
            return NOT_EMPTY
        time.sleep(min(POLL_SECONDS, max(give_up_at - time.monotonic(), 0)))

"""What the commands print of a drain that has `clear`, and `--wait`."""

import argparse
import time
import uuid

import sqlalchemy as sa

from nova_fairshare import hints
from nova_fairshare.cmd import common
from nova_fairshare.db import clock, records
from nova_fairshare.engine import Document
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.model import Allocation
from nova_fairshare.views import bookings, columns, drains, snapshot

NOT_EMPTY = 1  # an exit status; an error has 2
POLL_SECONDS = 2


def question(row: Document) -> Document:
    """What is left of a drain's present or next window, as libcore is asked about a new one."""
    starts_at = max(hints.moment(row["from"]), int(clock.now()))
    window = {"from": starts_at, "for": max(hints.moment(row["until"]) - starts_at, 1)}
    return window | {key: row[key] for key in ("hosts", "clear", "notice")}


def ask(facts: Facts, drain: Document) -> Document:
    answer = facts.policy.book(facts.encode(), **drain | {"id": str(uuid.uuid4())})
    if not answer["kept"]:
        raise common.Failure(f"{answer['reason']}: {answer['detail']}")
    return answer


def read_clearing(connection: sa.Connection, row: Document) -> list[Document]:
    """From what the queue service has found out."""
    answer = ask(snapshot.facts(connection), question(row))
    known = records.select(connection, Allocation, host=row["hosts"])
    return drains.servers(answer["clearing"], known, row["clear"])


def print_clearing(args: argparse.Namespace, found: list[Document]) -> None:
    print(f"\n{common.table('Servers in its way', drains.SERVERS, found, args.long)}")
    print(drains.summary(found))


def warn_of_notice(found: list[Document], starts_at: float, notice: float) -> None:
    late = clock.now() + notice - starts_at
    if late > 0 and any(each["step"] == "shelve" for each in found):
        common.warn(
            f"servers get {columns.duration(notice)} of notice, so none is shelved until "
            f"{columns.duration(late)} into the window; --notice sets less"
        )


def _look(connection: sa.Connection, drain: str, since: float) -> tuple[Document | None, bool]:
    """The drain, and whether its window is open and its hosts are known to be empty."""
    control = records.control(connection)
    row = next((it for it in bookings.read(connection, False) if it["id"] == drain), None)
    is_current = control.lease_until > clock.now() and control.tallied_at > since
    is_open = row and is_current and hints.moment(row["from"]) <= clock.now()
    return row, bool(row and is_open and not drains.running_on(connection, row["hosts"]))


def wait(args: argparse.Namespace, row: Document, since: float = 0) -> int:
    """Until the window opens, a server that ends in time may still start on its hosts. `since` is
    when the drain was made."""
    db, give_up_at = common.connect(args), time.monotonic() + args.wait
    while True:
        found, is_empty = common.transact(db, lambda it: _look(it, row["id"], since))
        if is_empty:
            return 0
        if not found or hints.moment(row["until"]) <= clock.now():
            common.warn("the drain has ended or been deleted before its hosts were empty")
            return NOT_EMPTY
        if time.monotonic() >= give_up_at:
            running = common.transact(db, lambda it: drains.running_on(it, row["hosts"]))
            names = common.namer(args).names("servers", running)
            listed = ", ".join(names.get(each) or each for each in running)
            common.warn(f"still running: {listed}" if running else "the window has yet to open")
            return NOT_EMPTY
        time.sleep(min(POLL_SECONDS, max(give_up_at - time.monotonic(), 0)))

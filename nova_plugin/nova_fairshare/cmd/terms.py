"""nova-fairshare servers, extend, end, pause and resume."""

import argparse
import functools
import getpass
import os
import socket
from collections.abc import Callable

import sqlalchemy as sa

from nova_fairshare import hints
from nova_fairshare.changes import ending, extension, keeping
from nova_fairshare.cmd import common
from nova_fairshare.db import clock, moves, records, terms, troubles
from nova_fairshare.engine import Document
from nova_fairshare.model import total
from nova_fairshare.views import columns, term_columns
from nova_fairshare.views import terms as term_rows


def _operator() -> str:
    return f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}"


def servers(args: argparse.Namespace) -> None:
    if args.state and args.state.lower() not in term_rows.STATES:
        raise common.Failure(f"the states are {', '.join(term_rows.STATES)}")
    wanted = common.filter_of(args)
    found = common.transact(common.connect(args), lambda db: term_rows.servers(db, wanted.project))
    shown = [
        row
        for row in found
        if wanted.has_project(row["project"])
        and (not args.state or row["state"] == args.state.lower())
    ]
    held = total(row["resources"] or {} for row in shown if row["state"] == "idle")
    title = f"Servers. The idle ones hold {columns.amounts(held)}." if held else "Servers"
    common.emit(args, title, term_columns.SERVERS, shown)


def _find(
    args: argparse.Namespace, among: Callable[[sa.Connection, str], object]
) -> dict[str, str]:
    """What was typed, by each server's id."""
    namer = common.namer(args)

    def find(_: sa.Connection) -> dict[str, str]:
        project = namer.project(args.project) if args.project else None
        return {namer.server(each, project, among): each for each in args.servers}

    return common.transact(common.connect(args), find)


def extend(args: argparse.Namespace) -> None:
    if args.force and not (args.time_limit or args.until):
        raise common.Failure("--force needs --for or --until")
    found = _find(args, lambda connection, server: terms.of_servers(connection, [server]))

    def read_wishes(_: sa.Connection) -> list[extension.Wish]:
        wish = _operator(), args.time_limit, args.until
        return [extension.Wish.parse(each, *wish, is_forced=args.force) for each in found]

    read = functools.partial(common.transact, common.connect(args))
    try:
        rows = extension.extend(read, functools.partial(read, locked=True), *read(read_wishes))
    except extension.Refused as refusal:
        (why,) = common.namer(args).put_in([str(refusal)])
        which = found[refusal.server] if refusal.server else args.servers[0]
        others = ", and so is no other" if len(found) > 1 else ""
        raise common.Failure(f"{which} is not extended{others}. {why}") from None
    if len(args.servers) == 1:
        common.emit_one(args, "Extended", term_columns.EXTENSION, rows[0])
    else:
        common.emit(args, "Extended", term_columns.EXTENSION, rows)


def end(args: argparse.Namespace) -> None:
    try:
        seconds = 0 if args.cancel else hints.term(args.seconds.strip())
    except ValueError as error:
        raise common.Failure(f"the time is {error}") from None
    found = _find(args, keeping.project_of)

    def write(connection: sa.Connection) -> list[Document]:
        if args.cancel:
            ending.cancel(connection, found)
        else:
            ending.end(connection, found, seconds, args.reason.strip())
        return term_rows.of_servers(connection, list(found))

    try:
        rows = common.transact(common.connect(args), write, locked=True)
    except ending.Refused as refusal:
        raise common.Failure(f"nothing is changed, because {refusal}") from None
    common.emit(args, "Ends", term_columns.SERVERS, rows)


def pause(args: argparse.Namespace) -> None:
    def write(connection: sa.Connection) -> None:
        if args.reason or not terms.pause(connection):
            paused = {"at": clock.now(), "by": _operator(), "reason": args.reason}
            records.set_notes(connection, pause=paused)

    common.transact(common.connect(args), write, locked=True)
    print("Endings, preemptions and moves are paused. Those that Nova has begun will finish.")


def resume(args: argparse.Namespace) -> None:
    def write(connection: sa.Connection) -> None:
        if terms.pause(connection):
            terms.renew_notices(connection, ending_by=clock.latest())
            records.set_notes(connection, pause={})
        troubles.try_shelving_again(connection)
        moves.forget_failures(connection)

    common.transact(common.connect(args), write, locked=True)
    print("Endings, preemptions and moves go on. A server past its end gets a whole notice first.")

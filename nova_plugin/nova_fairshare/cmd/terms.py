"""nova-fairshare servers, extend, pause and resume."""

import argparse
import functools
import getpass
import os
import socket

import sqlalchemy as sa

from nova_fairshare.changes import extension
from nova_fairshare.cmd import common
from nova_fairshare.db import clock, records, terms, troubles
from nova_fairshare.views import term_columns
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
    common.emit(args, "Servers", term_columns.SERVERS, shown)


def extend(args: argparse.Namespace) -> None:
    if args.force and not (args.time_limit or args.until):
        raise common.Failure("--force needs --for or --until")
    namer, db = common.namer(args), common.connect(args)

    def read_wish(_: sa.Connection) -> extension.Wish:
        project = namer.project(args.project) if args.project else None
        server = namer.server(args.server, project, lambda it, id: terms.of_servers(it, [id]))
        times = args.time_limit, args.until
        return extension.Wish.parse(server, _operator(), *times, is_forced=args.force)

    read = functools.partial(common.transact, db)
    try:
        row = extension.extend(read, functools.partial(read, locked=True), read(read_wish))
    except extension.Refused as refusal:
        (why,) = namer.put_in([str(refusal)])
        raise common.Failure(f"{args.server} is not extended. {why}") from None
    common.emit_one(args, "Extended", term_columns.EXTENSION, row)


def pause(args: argparse.Namespace) -> None:
    def write(connection: sa.Connection) -> None:
        if args.reason or not terms.pause(connection):
            paused = {"at": clock.now(), "by": _operator(), "reason": args.reason}
            records.set_notes(connection, pause=paused)

    common.transact(common.connect(args), write, locked=True)
    print("Endings and preemptions are paused. Those that Nova has begun will finish.")


def resume(args: argparse.Namespace) -> None:
    def write(connection: sa.Connection) -> None:
        if terms.pause(connection):
            terms.renew_notices(connection, ending_by=clock.latest())
            records.set_notes(connection, pause={})
        troubles.try_shelving_again(connection)

    common.transact(common.connect(args), write, locked=True)
    print("Endings and preemptions go on. A server whose end has passed gets a whole notice first.")

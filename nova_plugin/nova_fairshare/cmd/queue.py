"""explain, and queue list, cancel, hold, release and promote."""

import argparse

import sqlalchemy as sa

from nova_fairshare.changes import queue_changes
from nova_fairshare.cmd import common
from nova_fairshare.db import moves
from nova_fairshare.engine import Document
from nova_fairshare.model import Request
from nova_fairshare.views import columns, queue, tables, unresolved
from nova_fairshare.views import moves as move_views
from nova_fairshare.views.advice import ADVICE, GIVES_UP

_DONE = {"cancel": "Cancelled", "hold": "Holding", "release": "Released", "promote": "Promoted"}


def for_operator(row: Document) -> Document:
    if row["reason"] not in ADVICE:
        return row
    warning = f" {GIVES_UP.operator}" if row["gives_up_first"] else ""
    return row | {"advice": ADVICE[row["reason"]].operator + warning}


def _find(args: argparse.Namespace, text: str) -> tuple[str, Request]:
    """A name counts only for the servers that wait."""
    namer, db = common.namer(args), common.connect(args)
    project = common.transact(db, lambda _: args.project and namer.project(args.project))

    def request_of(connection: sa.Connection, server: str) -> Request | None:
        return queue_changes.request_of(connection, server, project)

    def read(connection: sa.Connection) -> tuple[str, Request]:
        try:
            server = namer.server(text, project, request_of)
        except unresolved.Unknown:
            server = text
        if not (request := request_of(connection, server)):
            raise common.Failure(f"no server with the name or id {text!r} is waiting")
        return server, request

    return common.transact(db, read)


def explain(args: argparse.Namespace) -> None:
    server, request = _find(args, args.server)
    row = common.transact(common.connect(args), lambda db: queue.row_of(db, request, server))
    live = common.transact(common.connect(args), moves.live)
    moving = common.with_names(args, move_views.rows(it for it in live if it.request == request.id))
    common.emit_one(args, "Waiting", columns.REQUEST, for_operator(row) | {"moves": moving})
    if moving and args.format == "table":
        print(
            f"\n{common.table('Moves that make room for it', move_views.MOVES, moving, args.long)}"
        )


def list_waiting(args: argparse.Namespace) -> None:
    wanted = common.filter_of(args)
    found, _ = common.transact(common.connect(args), lambda db: queue.head(db, wanted, None))
    common.emit(args, f"{len(found)} waiting", columns.QUEUE, list(map(for_operator, found)))


def change(args: argparse.Namespace) -> None:
    """All of them or none. A multi-create is one request."""
    chosen = {request.id: request for _, request in (_find(args, each) for each in args.servers)}
    servers = [server for request in chosen.values() for server in request.servers]
    names = {} if args.long else common.namer(args).names("servers", servers)

    def write(connection: sa.Connection) -> None:
        for request in chosen.values():
            try:
                queue_changes.apply(connection, request, args.action)
            except queue_changes.TooLate:
                name = names.get(request.servers[0], request.servers[0])
                raise common.Failure(f"{name!r} is already being started or ended") from None

    common.transact(common.connect(args), write, locked=True)
    for request in chosen.values():
        listed = ", ".join(names.get(each) or each for each in request.servers)
        print(f"{_DONE[args.action]} {tables.escape(listed)}")

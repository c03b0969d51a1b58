"""nova-fairshare booking and drain."""

import argparse
import functools
import getpass
import os
import socket
from collections.abc import Callable

import sqlalchemy as sa

from nova_fairshare.changes import booking_changes
from nova_fairshare.cmd import common, drains
from nova_fairshare.db import records
from nova_fairshare.engine import Document
from nova_fairshare.model import Host
from nova_fairshare.views import booking_columns, bookings, tables


def _nodes(connection: sa.Connection, given: list[str]) -> list[str]:
    """A host may be named as its node or as its compute service is, with or without the domain."""
    hosts, found = records.select(connection, Host), []
    for text in (part.strip() for each in given for part in each.split(",") if part.strip()):
        exact = [
            it.name for it in hosts if text.lower() in (it.name.lower(), it.service_host.lower())
        ]
        short = [it.name for it in hosts if text.lower() == it.name.lower().partition(".")[0]]
        if not exact and len(short) != 1:
            cause = f"may be {' or '.join(sorted(short))}" if short else "is not a known host"
            raise common.Failure(f"hosts: {text!r} {cause}")
        found += exact or short
    return sorted(set(found))


def _print(args: argparse.Namespace, row: Document, clearing: list[Document] | None = None) -> None:
    """`clearing` is what a drain has just been found to do."""
    if not row["group"] and drains.print_if_clearing(args, row, clearing):
        return
    in_the_way = common.with_names(args, row["in_the_way"])
    kind = "Booking" if row["group"] else "Drain"
    common.emit_one(args, kind, booking_columns.ONE, row | {"in_the_way": in_the_way})
    if args.format == "table" and (in_the_way or not row["group"]):
        title = "Servers in its way" if row["group"] else "Servers that will still be there"
        print(f"\n{common.table(title, booking_columns.SERVERS, in_the_way, args.long)}")


def _carry_out(
    args: argparse.Namespace, step: Callable[..., Document], clearing: list[Document] | None = None
) -> Document:
    """`step` is `make` or `change` of `booking_changes`, without the arguments that they share."""
    read = functools.partial(common.transact, common.connect(args))
    who = f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}"
    try:
        made = step(read, functools.partial(read, locked=True), who=who)
    except booking_changes.Missing:
        raise common.Failure("the booking has just been deleted") from None
    except booking_changes.Invalid as error:
        raise common.Failure(error) from None
    except booking_changes.Refused as refusal:
        detail = common.namer(args).put_in([str(refusal)])[0]
        which = "first of its windows" if args.repeat else "earliest"
        offer = f"; the {which} that would work is --from {refusal.earliest}"
        raise common.Failure(
            f"{refusal.reason}: {detail}{offer if refusal.earliest else ''}"
        ) from None
    row = bookings.find(read(bookings.read), made["id"])
    servers = read(lambda db: bookings.servers(db, made.get("in_the_way", [])))
    _print(args, row | {"in_the_way": list(servers.values())}, clearing)
    for warning in made["warnings"]:
        common.warn(warning)
    return row


def _ask_scheduler(args: argparse.Namespace, wanted: list[list[str]]) -> Document:
    from nova_fairshare.nova_compat import flavor_client  # few commands need oslo.messaging

    try:
        return flavor_client.FlavorClient(args.conf).of_named(wanted)
    except flavor_client.NoAnswer as error:
        raise common.Failure(f"nova-scheduler cannot be asked about the flavor: {error}") from None


def with_place_and_time(args: argparse.Namespace, asked: Document) -> Document:
    hosts = args.hosts and common.transact(common.connect(args), lambda db: _nodes(db, args.hosts))
    return asked | ({"hosts": hosts} if args.hosts else {}) | booking_columns.window(args)


def _make(
    args: argparse.Namespace, asked: Document, clearing: list[Document] | None = None
) -> Document:
    asked, ask = with_place_and_time(args, asked), functools.partial(_ask_scheduler, args)
    return _carry_out(args, functools.partial(booking_changes.make, asked=asked, ask=ask), clearing)


def create(args: argparse.Namespace) -> None:
    if args.user and not args.project:
        raise common.Failure("--user needs the --project that is to pay")
    names = common.namer(args)

    def holder(_: sa.Connection) -> Document:
        if not args.user:
            return {"group": names.group(args.group or args.project)}
        project = names.project(args.project)
        return {"project": project, "user": names.user(args.user, project)}

    keys = ("flavor", "resources", "pool", "release_after", "at_end")
    _make(
        args, {key: vars(args)[key] for key in keys} | common.transact(common.connect(args), holder)
    )


def make_drain(args: argparse.Namespace, asked: Document, clearing: list[Document] | None) -> int:
    row = _make(args, asked, clearing)
    return drains.wait(args, row) if args.wait else 0


def drain(args: argparse.Namespace) -> int:
    for option in ("notice", "dry_run"):
        if vars(args)[option]:
            raise common.Failure(f"--{option.replace('_', '-')} needs --clear")
    return make_drain(args, {}, None)


def index(args: argparse.Namespace) -> None:
    found = common.transact(common.connect(args), bookings.read)
    wanted = bookings.among(found, common.filter_of(args))
    common.emit(args, "Bookings", booking_columns.LIST, list(map(bookings.with_server_ids, wanted)))


def show(args: argparse.Namespace) -> int:
    db = common.connect(args)
    row = common.transact(db, lambda it: bookings.find(bookings.read(it), args.booking))
    if args.wait and row["group"]:
        raise common.Failure("--wait is only for a drain")
    _print(args, row)
    return drains.wait(args, row) if args.wait else 0


def change(args: argparse.Namespace) -> None:
    if not (changes := booking_columns.window(args)):
        raise common.Failure("give something to change, such as --count, --for or --skip")
    found = common.transact(
        common.connect(args), functools.partial(bookings.read, with_windows=False)
    )
    row = bookings.find(found, args.booking)
    if not row["made_by"]:
        raise common.Failure(f"{row['id']} is in the policy, and is changed there")
    _carry_out(
        args, functools.partial(booking_changes.change, booking_id=row["id"], changes=changes)
    )


def delete(args: argparse.Namespace) -> None:
    db = common.connect(args)
    found = common.transact(db, functools.partial(bookings.read, with_windows=False))
    chosen = {row["id"]: row for row in (bookings.find(found, text) for text in args.bookings)}
    if in_policy := [each for each, row in chosen.items() if not row["made_by"]]:
        raise common.Failure(f"{in_policy[0]} is in the policy, and is deleted there")
    for each, row in chosen.items():
        common.transact(db, functools.partial(booking_changes.delete, booking_id=each), locked=True)
        print(f"Deleted {tables.escape(row['description'] or each)}.")

"""booking and drain."""

import argparse
import math
from typing import Any

from nova_fairshare import hints
from nova_fairshare.cmd import arguments
from nova_fairshare.views import booking_columns

_WHICH = "its id, as far as the list shows it, or its description"


class _Clear(argparse.Action):
    """Only a drain that clears its hosts has to load Nova."""

    def __call__(self, _: Any, args: argparse.Namespace, value: Any, __: Any = None) -> None:
        args.clear, args.run = value, "nova_fairshare.cmd.drain_clear:drain"


def _length(text: str) -> int:
    try:
        return hints.term(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is {error}") from None


def _add_wait(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait",
        nargs="?",
        const=math.inf,
        type=_length,
        metavar="LENGTH",
        help="until a drain's window is open and nothing runs on its hosts; exit with 1 if that "
        "takes longer than LENGTH or the window",
    )


def add_to(commands: Any) -> None:
    actions = arguments.group(commands, "booking", "keep room for a group during a window")
    one, many = arguments.TABLE_OR_JSON, arguments.ANY_FORMAT
    create = arguments.command(actions, "create", "bookings:create", "book room", one)
    holder = create.add_mutually_exclusive_group(required=True)
    holder.add_argument("--group", help="any of its members may use the room, which is free")
    holder.add_argument("--project", help="the same for that project's group")
    create.add_argument("--user", help="with --project: book as this member would, at the price")
    booking_columns.add_size(create)
    create.add_argument("--hosts", nargs="+", metavar="HOST", help="only on these")
    booking_columns.add_window(create)
    create.add_argument("--release-after", metavar="LENGTH", help="if it is unused for so long")
    create.add_argument("--at-end", type=str.lower, choices=("shelve", "delete", "yield"))

    listed = arguments.command(actions, "list", "bookings:index", "list bookings and drains", many)
    arguments.add_filters(listed, "pool", "group", "project")
    show = arguments.command(
        actions, "show", "bookings:show", "show one, and what is in its way", one
    )
    show.add_argument("booking", metavar="BOOKING", help=_WHICH)
    _add_wait(show)
    change = arguments.command(
        actions, "set", "bookings:change", "change the count or the times of one", one
    )
    change.add_argument("booking", metavar="BOOKING", help=_WHICH)
    booking_columns.add_changes(change)
    delete = arguments.command(actions, "delete", "bookings:delete", "delete bookings or drains")
    delete.add_argument("bookings", metavar="BOOKING", nargs="+", help=_WHICH)

    purpose = "start nothing on hosts that would still run during a window"
    drain = arguments.command(commands, "drain", "bookings:drain", purpose, one)
    drain.add_argument("hosts", metavar="HOST", nargs="+")
    booking_columns.add_window(drain)
    drain.add_argument(
        "--clear",
        action=_Clear,
        metavar="migrate|shelve",
        help="move the servers that would still run; with shelve, shelve those that cannot move",
    )
    drain.add_argument("--notice", metavar="LENGTH", help="before a shelve; default: 1d")
    drain.add_argument("--dry-run", action="store_true", help="only say what --clear would do")
    _add_wait(drain)

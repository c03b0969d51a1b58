"""booking and drain."""

from typing import Any

from nova_fairshare.cmd import arguments
from nova_fairshare.views import booking_columns

_WHICH = "its id, as far as the list shows it, or its description"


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

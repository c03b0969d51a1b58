"""openstack fairshare booking create, list, show, set and delete."""

import argparse
import logging
from typing import Any

from osc_lib import exceptions

from nova_fairshare.osc import base
from nova_fairshare.osc.base import Row
from nova_fairshare.views import booking_columns, tables

LOG = logging.getLogger(__name__)

_LAYOUT = [*booking_columns.ONE, booking_columns.IN_THE_WAY]
_HELP = "its ID, as far as the list shows it, or its description"


def _send(app: Any, args: argparse.Namespace, method: str, url: str, body: Row) -> Row:
    try:
        answer = base.call(app, method, url, body)
    except base.Refused as refusal:
        if not (earliest := refusal.error.get("earliest")):
            raise
        start = booking_columns.local(earliest, args.time_zone)
        which = "first of its windows" if args.repeat else "earliest"
        raise exceptions.CommandError(
            f"{refusal} The {which} that would work is {start}: --from {earliest}"
        ) from None
    for warning in answer["warnings"]:
        LOG.warning("Warning: %s", tables.escape(warning))
    return dict(answer["booking"])


class CreateBooking(base.ShowOne):
    """Keep room for your servers during a window. It is charged whether you use it or not."""

    layout = _LAYOUT

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        booking_columns.add_size(parser)
        booking_columns.add_window(parser)
        return parser

    def fetch(self, args: argparse.Namespace) -> Row:
        size = {"resources": args.resources} if args.flavor is None else {"flavor": args.flavor}
        body = booking_columns.window(args) | size | {"pool": args.pool}
        return _send(self.app, args, "POST", base.path("bookings"), body)


class SetBooking(base.ShowOne):
    """Change the count or the times of your booking, or skip a day."""

    layout = _LAYOUT

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("booking", metavar="<booking>", help=_HELP)
        booking_columns.add_changes(parser)
        return parser

    def fetch(self, args: argparse.Namespace) -> Row:
        if not (changes := booking_columns.window(args)):
            raise exceptions.CommandError("Give something to change, such as --count or --skip.")
        return _send(self.app, args, "PATCH", base.path("bookings", args.booking), changes)


class ListBookings(base.Lister):
    """List your project's bookings, and the room that others have booked, soonest first."""

    resource, layout = "bookings", booking_columns.LIST
    filters = ("pool", "group", "project")


class ShowBooking(base.ShowOne):
    """Show a booking, and what puts it at risk."""

    layout = _LAYOUT

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("booking", metavar="<booking>", help=_HELP)
        return parser

    def fetch(self, args: argparse.Namespace) -> Row:
        return dict(base.call(self.app, "GET", base.path("bookings", args.booking))["booking"])


class DeleteBooking(base.Command):
    """Give up all the windows of a booking. Servers that run in its room keep their ends."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("bookings", metavar="<booking>", nargs="+", help=_HELP)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        for booking in parsed_args.bookings:
            base.call(self.app, "DELETE", base.path("bookings", booking))

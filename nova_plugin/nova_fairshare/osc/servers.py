"""openstack fairshare server list, extend and keep."""

import argparse
from collections.abc import Iterable
from typing import Any

from nova_fairshare.osc import base
from nova_fairshare.osc.base import Row
from nova_fairshare.views import term_columns


def _in_one(rows: list[Row]) -> Row:
    """Each field with the different values that it has."""
    values = {key: dict.fromkeys(row[key] for row in rows if row[key]) for key in rows[0]}
    return {key: ", ".join(each) or None for key, each in values.items()}


class ListServers(base.Lister):
    """List the servers that have a term, soonest end first, and the idle and shelved ones."""

    resource, layout = "servers", term_columns.SERVERS
    filters = ("group", "project")

    def arrange(self, rows: list[Row], is_table: bool) -> Iterable[Row]:
        return sorted(rows, key=lambda row: row["ends_at"] or "")


class ExtendServer(base.ShowOne):
    """Give servers one later end, all or none: by default, the latest that they can have."""

    layout = term_columns.EXTENSION

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("servers", nargs="+", metavar="<server>", help="name or ID")
        end = parser.add_mutually_exclusive_group()
        end.add_argument("--for", dest="time_limit", metavar="<time>", help="from now, such as 3d")
        end.add_argument("--until", metavar="<date>", help="such as 2027-03-09T18:00+01:00")
        return parser

    def fetch(self, args: argparse.Namespace) -> Row:
        given = {"servers": args.servers, "time_limit": args.time_limit, "until": args.until}
        body = {key: value for key, value in given.items() if value is not None}
        return _in_one(base.call(self.app, "POST", base.path("servers", "extend"), body)["servers"])


class KeepServer(base.ShowOne):
    """Take back the servers' deleting hints, and start their idle and shelved time again."""

    layout = term_columns.KEPT

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("servers", nargs="+", metavar="<server>", help="name or ID")
        return parser

    def fetch(self, args: argparse.Namespace) -> Row:
        paths = (base.path("servers", base.server(self.app, it), "keep") for it in args.servers)
        return _in_one([base.call(self.app, "POST", path)["server"] for path in paths])

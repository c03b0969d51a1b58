"""openstack fairshare ..."""

import argparse
from collections.abc import Iterable
from typing import Any

from cliff import columns as cliff_columns
from cliff import lister, show
from keystoneauth1 import exceptions as http_errors
from osc_lib import exceptions
from oslo_utils import uuidutils

from nova_fairshare.views import columns
from nova_fairshare.views.columns import Column

Row = dict[str, Any]


class _Cell(cliff_columns.FormattableColumn):  # type: ignore[type-arg]  # generic only in new cliffs
    """In words for a table, and as it is for JSON and YAML."""

    def __init__(self, value: Any, words: str) -> None:
        super().__init__(value)
        self._words = words

    def human_readable(self) -> str:
        return self._words


def _cells(layout: list[Column], row: Row) -> list[Any]:
    return [
        row[key] if isinstance(row[key], str) else _Cell(row[key], in_words(row[key]))
        for _, key, in_words in layout
    ]


def _get(app: Any, url: str, **query: Any) -> Any:
    try:
        return app.client_manager.fairshare.get(url, params=query).json()
    except http_errors.EndpointNotFound:
        raise exceptions.CommandError("This cloud has no fairshare service.") from None


class _Lister(lister.Lister):
    auth_required = True
    resource: str
    layout: list[Column]
    has_all_projects = True

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        if self.has_all_projects:
            parser.add_argument("--all-projects", action="store_true", help="for admins")
        return parser

    def arrange(self, rows: list[Row], is_table: bool) -> Iterable[Row]:
        return rows

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[list[str], list[list[Any]]]:
        query = {"all_projects": True} if getattr(parsed_args, "all_projects", False) else {}
        page = _get(self.app, f"/v1/{self.resource}", **query)
        rows = page[self.resource]
        while page["links"]:
            page = _get(self.app, page["links"][0]["href"])
            rows += page[self.resource]
        arranged = self.arrange(rows, parsed_args.formatter == "table")
        return [each.title for each in self.layout], [_cells(self.layout, row) for row in arranged]


class ListQueue(_Lister):
    """List the servers that wait, in the order of their turns."""

    resource, layout = "queue", columns.QUEUE

    def arrange(self, rows: list[Row], is_table: bool) -> Iterable[Row]:
        return sorted(rows, key=columns.by_position)


class ListShares(_Lister):
    """List each group's shares, guarantee, limit and use in each pool."""

    resource, layout, has_all_projects = "shares", columns.SHARES, False

    def arrange(self, rows: list[Row], is_table: bool) -> Iterable[Row]:
        return map(columns.indented, rows) if is_table else rows


class ShowCredit(_Lister):
    """Show the caps and budgets that bind you and your project."""

    resource, layout = "credits", columns.CREDITS


class ShowQueue(show.ShowOne):
    """Show why a server waits, its position, and what would let it start."""

    auth_required = True

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("server", metavar="<server>", help="name or ID")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[list[str], list[Any]]:
        server, app = parsed_args.server, self.app
        if not uuidutils.is_uuid_like(server):
            server = app.client_manager.compute.find_server(server, ignore_missing=False).id  # type: ignore[attr-defined]
        try:
            row = _get(app, f"/v1/queue/{server}")["request"]
        except http_errors.NotFound:
            raise exceptions.CommandError(f"Server {parsed_args.server} is not waiting.") from None
        return [each.title for each in columns.REQUEST], _cells(columns.REQUEST, row)

"""openstack fairshare usage show."""

import argparse
import textwrap
from collections.abc import Iterable
from typing import Any

from nova_fairshare.osc import base
from nova_fairshare.views import report_columns, tables, usage_columns


class ShowUsage(base.Lister):
    """Sum up what your project's servers have used, and say if its group got its share."""

    resource = "usage"
    filters = ("pool", "group", "project")

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("--since", metavar="DATE", help="default: the first of this month")
        parser.add_argument("--until", metavar="DATE", help="up to, but not on")
        parser.add_argument(
            "--by",
            metavar="FIELDS",
            default="user",
            help="user (the default), project, group or pool, or several with commas between them",
        )
        parser.add_argument("--period", choices=("day", "month", "all"), default="all")
        return parser

    def query(self, args: argparse.Namespace) -> base.Row:
        self._args = args
        given = {name: getattr(args, name) for name in ("since", "until", "by", "period")}
        return super().query(args) | given

    def arrange(self, rows: list[base.Row], is_table: bool) -> Iterable[base.Row]:
        by = usage_columns.parse_fields(self._args.by)
        self.layout, in_hours = usage_columns.in_hours(rows, by, self._args.period)
        return in_hours

    def _sentences(self, args: argparse.Namespace) -> list[str]:
        dates = {"since": args.since or None, "until": args.until or None}
        try:
            found = base.call(self.app, "GET", base.path("report"), **dates)["report"]
        except base.Refused:  # by an older API, or for dates that lie ahead
            return []
        own = [row for row in found["groups"] if args.pool in (None, row["pool"])]
        gaps = report_columns.not_covered(found["not_covered"], most=3)
        return [*map(report_columns.sentence, own), *([gaps] if own and gaps else [])]

    def produce_output(self, parsed_args: argparse.Namespace, column_names: Any, data: Any) -> int:
        """Under the table of a project's own usage, people get its group's part of the report."""
        status = super().produce_output(parsed_args, column_names, data)
        is_own = not (parsed_args.all_projects or parsed_args.group or parsed_args.project)
        if parsed_args.formatter == "table" and is_own:
            for line in self._sentences(parsed_args):
                print(textwrap.fill(tables.escape(line), tables.WIDTH), file=self.app.stdout)
        return status

"""What the modules in `parsers` build their subcommands from."""

import argparse
from collections.abc import Sequence
from typing import Any

from nova_fairshare.cmd import common

TABLE_OR_JSON = ("table", "json")
ANY_FORMAT = ("table", "csv", "json")


def add_config(parser: argparse.ArgumentParser, name: str) -> None:
    for option in ("--config-file", "--config-dir"):
        parser.add_argument(
            option,
            metavar="PATH",
            dest=name,
            action="append",
            default=[],
            type=f"{option}={{}}".format,
            help="as for Nova's services; default: /etc/nova/nova.conf",
        )


def command(
    commands: Any,
    name: str,
    runs: str,
    purpose: str,
    formats: Sequence[str] = (),
    offline: bool = False,
) -> argparse.ArgumentParser:
    """`runs` is "module:function" in `cmd`. An offline command reads no nova.conf."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=purpose, description=purpose)
    parser.set_defaults(run=f"nova_fairshare.cmd.{runs}", action=name, format="table", long=False)
    if formats:
        parser.add_argument("--format", choices=formats, default=formats[0])
    if "table" in formats and not offline:
        add_long(parser)
    if not offline:
        add_config(parser, "late")
    return parser


def add_long(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--long", action="store_true", help="show the ids, and every column")


def group(commands: Any, name: str, purpose: str) -> Any:
    """A command with actions of its own, which are added to the result with `command`."""
    return commands.add_parser(name, help=purpose).add_subparsers(required=True, metavar="ACTION")


def add_filters(parser: argparse.ArgumentParser, *names: str) -> None:
    """Of "pool", "group", "project" and "reason". `common.filter_of` reads them."""
    for name in names:
        parser.add_argument(f"--{name}", help=f"only for this {name}")


def add_dates(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since", metavar="DATE", type=common.moment, help="default: the first of this month"
    )
    parser.add_argument("--until", metavar="DATE", type=common.moment, help="up to, but not on")

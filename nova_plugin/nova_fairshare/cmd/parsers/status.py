"""status, snapshot, preemptions and moves."""

import argparse
from typing import Any

from nova_fairshare.cmd import arguments, common


def _seconds(text: str) -> float:
    if not 0.1 <= (seconds := float(text)) <= 86400:
        raise argparse.ArgumentTypeError("give 0.1 to 86400 seconds")
    return seconds


def add_to(commands: Any) -> None:
    status = arguments.command(
        commands,
        "status",
        "status:status",
        "show the shares, the queue and the credits",
        arguments.TABLE_OR_JSON,
    )
    status.add_argument(
        "--watch",
        metavar="SECONDS",
        type=_seconds,
        nargs="?",
        const=2.0,
        help="repeat; default: every 2",
    )
    status.add_argument("--all", action="store_true", help="list every waiting server")
    arguments.add_filters(status, "pool", "group", "project", "reason")

    arguments.command(commands, "snapshot", "status:snapshot", "write the live cloud as a snapshot")

    preemptions = arguments.command(
        commands,
        "preemptions",
        "status:list_preemptions",
        "list preemptions and their causes",
        arguments.ANY_FORMAT,
    )
    preemptions.add_argument("--since", metavar="DATE", type=common.moment, default=0)
    arguments.add_filters(preemptions, "group", "project")

    moves = arguments.command(
        commands, "moves", "status:list_moves", "list live migrations", arguments.ANY_FORMAT
    )
    moves.add_argument("--since", metavar="DATE", type=common.moment, default=0)
    moves.add_argument(
        "--unmovable", action="store_true", help="list the servers that cannot move instead"
    )
    arguments.add_filters(moves, "group", "project")

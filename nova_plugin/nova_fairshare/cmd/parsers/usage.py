"""usage."""

from typing import Any

from nova_fairshare.cmd import arguments


def add_to(commands: Any) -> None:
    usage = arguments.command(
        commands, "usage", "usage:show", "sum up who has used what", arguments.ANY_FORMAT
    )
    arguments.add_dates(usage)
    usage.add_argument("--period", choices=("day", "month", "all"), default="all")
    usage.add_argument("--group", help="only this group and those below it")
    for name in ("project", "user", "pool"):
        usage.add_argument(f"--{name}", help=f"only this {name}")
    what = usage.add_mutually_exclusive_group()
    what.add_argument(
        "--by",
        metavar="FIELDS",
        default="group",
        help="group (the default), project, user or pool, or several with commas between them",
    )
    what.add_argument("--runs", action="store_true", help="list each run instead")
    what.add_argument(
        "--preemptions", action="store_true", help="count each project's preemptions instead"
    )

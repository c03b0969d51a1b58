"""report."""

from typing import Any

from nova_fairshare.cmd import arguments


def add_to(commands: Any) -> None:
    report = arguments.command(
        commands,
        "report",
        "report:write",
        "say what each group was due, what it got, and why",
        ("html", "csv", "json"),
    )
    arguments.add_dates(report)
    report.add_argument("--group", help="only this group and those below it")
    report.add_argument(
        "--over-time", action="store_true", help="in CSV: the shares by hour, day or week"
    )

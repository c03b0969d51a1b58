"""simulate."""

from typing import Any

from nova_fairshare.cmd import arguments, common

# What each baseline changes in libcore's settings.
BASELINES: dict[str, dict[str, Any]] = {
    "no-queue": {"max_wait": 0},
    "fcfs": {"order": "fcfs"},
    "easy": {"order": "easy", "time_limits": True},
    "nova-spread": {"max_wait": 0, "hosts": "spread"},
    "nova-stack": {"max_wait": 0, "hosts": "stack"},
}


def add_to(commands: Any) -> None:
    command = arguments.command(
        commands,
        "simulate",
        "simulate:simulate",
        "try policies on a workload",
        arguments.TABLE_OR_JSON,
        offline=True,
    )
    command.add_argument(
        "--policy",
        metavar="FILE",
        action="append",
        help="repeat it to compare; default: equal shares",
    )
    command.add_argument(
        "--trace",
        metavar="FILE",
        required=True,
        help="CSV, the output of sacct --parsable2, or SWF; plain or gzipped",
    )
    hosts = command.add_mutually_exclusive_group(required=True)
    hosts.add_argument(
        "--hosts",
        metavar="COUNTxVCPU:MEMORY",
        help="such as 950x64:192GiB, or 8x64:256GiB:PGPU=4@gpu,20x32:128GiB",
    )
    hosts.add_argument("--snapshot", metavar="FILE", help="use its hosts")
    command.add_argument(
        "--max-wait",
        metavar="TIME",
        help="default: 24h, or twice the policy's longest default term; with 0, nothing waits",
    )
    command.add_argument(
        "--time-limits", action="store_true", help="let requests ask for the trace's time limits"
    )
    command.add_argument(
        "--start",
        metavar="DATE",
        type=common.moment,
        help="for bookings: the date of the trace's second 0",
    )
    command.add_argument(
        "--time-zone",
        metavar="ZONE",
        help="of the trace's dates; default: UTC, or for sacct the zone of the policy's bookings",
    )
    command.add_argument(
        "--baseline",
        choices=(*BASELINES, "all"),
        action="append",
        default=[],
        help="also run this; may be repeated",
    )
    command.add_argument("--long", action="store_true", help="add tables by size and by group")
    command.add_argument("--runs", metavar="FILE.csv", help="write when each request ran")
    command.add_argument("--report", metavar="FILE.html", help="write a page with charts")

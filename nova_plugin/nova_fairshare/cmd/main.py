"""nova-fairshare: the operator's command.

A subcommand's module is imported only when it runs, so that most need neither Nova nor a database.
"""

import argparse
import io
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from nova_fairshare.cmd import common

_TABLE_OR_JSON = ("table", "json")
_ANY_FORMAT = ("table", "csv", "json")
_BASELINES = ("no-queue", "fcfs", "nova-spread", "nova-stack", "all")


def _add_config(parser: argparse.ArgumentParser, name: str) -> None:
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


def _add(
    commands: Any, name: str, runs: str, purpose: str, formats: Sequence[str] = ()
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=purpose, description=purpose)
    command.set_defaults(run=f"nova_fairshare.cmd.{runs}", action=name)
    if formats:
        command.add_argument("--format", choices=formats, default=formats[0])
    if not runs.startswith(("offline", "simulate")):
        _add_config(command, "late")
    return command


def _group(commands: Any, name: str, purpose: str) -> Any:
    return commands.add_parser(name, help=purpose).add_subparsers(required=True, metavar="ACTION")


def _seconds(text: str) -> float:
    if not 0.1 <= (seconds := float(text)) <= 86400:
        raise argparse.ArgumentTypeError("give 0.1 to 86400 seconds")
    return seconds


def _add_offline(commands: Any) -> None:
    _add(commands, "check", "offline:check", "check a policy file").add_argument(
        "policy", metavar="POLICY"
    )

    command = _add(
        commands,
        "plan",
        "offline:plan",
        "run one round on a snapshot, changing nothing",
        _TABLE_OR_JSON,
    )
    command.add_argument("--policy", metavar="FILE", help="default: one pool, a group per project")
    command.add_argument("--snapshot", metavar="FILE", required=True)

    command = _add(
        commands, "simulate", "simulate:simulate", "try policies on a workload", _TABLE_OR_JSON
    )
    command.add_argument(
        "--policy",
        metavar="FILE",
        action="append",
        help="repeat it to compare; default: equal shares",
    )
    command.add_argument(
        "--trace", metavar="FILE", required=True, help="CSV or SWF, plain or gzipped"
    )
    hosts = command.add_mutually_exclusive_group(required=True)
    hosts.add_argument(
        "--hosts",
        metavar="COUNTxVCPU:MEMORY_MB",
        help="such as 950x64:196608, or 8x64:262144@cluster,2x32@annex",
    )
    hosts.add_argument("--snapshot", metavar="FILE", help="use its hosts")
    command.add_argument(
        "--max-wait", metavar="TIME", default="24h", help="default: 24h; with 0, nothing waits"
    )
    command.add_argument(
        "--baseline",
        choices=_BASELINES,
        action="append",
        default=[],
        help="also run this; may be repeated",
    )
    command.add_argument("--report", metavar="FILE.html", help="write a page with plots")


def _add_status(commands: Any) -> None:
    command = _add(
        commands,
        "status",
        "status:status",
        "show the shares, the queue and the credits",
        _TABLE_OR_JSON,
    )
    command.add_argument(
        "--watch",
        metavar="SECONDS",
        type=_seconds,
        nargs="?",
        const=2.0,
        help="repeat; default: every 2",
    )
    command.add_argument("--all", action="store_true", help="list every waiting server")
    command = _add(commands, "explain", "status:explain", "say why a server waits", _TABLE_OR_JSON)
    command.add_argument("server", metavar="SERVER", help="its id")
    _add(commands, "snapshot", "status:snapshot", "write the live cloud as a snapshot")
    command = _add(
        commands,
        "preemptions",
        "status:list_preemptions",
        "list preemptions and their causes",
        _ANY_FORMAT,
    )
    command.add_argument("--since", metavar="DATE", type=common.moment, default=0)

    actions = _group(commands, "queue", "act on waiting requests")
    for name, purpose in (
        ("cancel", "end the wait: a new server goes to ERROR, and a shelved one stays shelved"),
        ("hold", "keep a request from starting"),
        ("release", "undo a hold or a promotion"),
        ("promote", "put a request at the head of the queue"),
    ):
        _add(actions, name, "status:change_requests", purpose).add_argument(
            "servers", metavar="SERVER", nargs="+"
        )


def _add_credit(commands: Any) -> None:
    actions = _group(commands, "credit", "see and grant credits")
    show = _add(actions, "show", "credit:show", "show caps, budgets and balances", _ANY_FORMAT)
    grant = _add(actions, "grant", "credit:grant", "add to a budget, or take from it")
    report = _add(actions, "report", "credit:report", "sum up the books per period", _ANY_FORMAT)
    for command in (show, grant, report):
        holder = command.add_mutually_exclusive_group(required=command is grant)
        holder.add_argument("--user", help="an id, or a name that the policy has")
        holder.add_argument("--group", help="a group, or a project")
    grant.add_argument("amount", metavar="AMOUNT")
    grant.add_argument("--note", default="", help="kept with the entry")
    grant.add_argument(
        "--new", action="store_true", help="for a holder that has never used credits"
    )
    report.add_argument(
        "--period", choices=("day", "week", "month", "year", "all"), default="month"
    )
    report.add_argument("--since", metavar="DATE", type=common.moment, default=0)
    report.add_argument("--until", metavar="DATE", type=common.moment, help="up to, but not on")
    report.add_argument("--entries", action="store_true", help="list each entry instead")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nova-fairshare", description="Fair sharing for Nova.")
    parser.add_argument("--version", action="version", version=metadata.version("nova-fairshare"))
    parser.set_defaults(failure_status=2)
    _add_config(parser, "early")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_offline(commands)
    _add_status(commands)
    _add_credit(commands)
    _add(commands, "doctor", "with_nova:examine", "check a deployment", ("text", "json"))
    command = _add(
        _group(commands, "upgrade", "prepare an upgrade"),
        "check",
        "with_nova:check_upgrade",
        "check that the services can be restarted on this release",
    )
    command.add_argument("--json", action="store_true", help="for programs")
    # In oslo.upgradecheck, 2 means that a check was made and failed.
    command.set_defaults(action="upgrade check", failure_status=255)
    command = _add(
        commands, "trace", "with_nova:write_trace", "write the cloud's history as a CSV trace"
    )
    command.add_argument("--since", metavar="DATE", type=common.moment)
    _add(
        _group(commands, "db", "manage the tables"),
        "sync",
        "status:sync_database",
        "create or upgrade the tables",
    )
    command = _add(
        _group(commands, "key", "manage the key"),
        "create",
        "offline:create_key",
        "write the key that encrypts waiting requests",
    )
    command.add_argument("file", metavar="FILE")
    return parser


def run(argv: Sequence[str]) -> int:
    args = _parser().parse_args(argv)
    try:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Nova's libraries warn of each other on import
                command = pkgutil.resolve_name(args.run)
        except ModuleNotFoundError as error:
            raise common.Failure(f"{args.action} must run in Nova's environment: {error}") from None
        except Exception as error:  # on import, Nova reads nova.conf and may lack what we import
            raise common.Failure(f"{args.action} cannot start: {error}") from None
        return command(args) or 0
    except common.Failure as failure:
        print(f"nova-fairshare: {failure}", file=sys.stderr)
        return int(args.failure_status)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` is no error
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status

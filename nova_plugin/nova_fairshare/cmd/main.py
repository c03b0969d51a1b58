"""nova-fairshare: the operator's command. None of it needs Nova."""

import argparse
import contextlib
import json
import signal
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata

from nova_fairshare import engine
from nova_fairshare.cmd import tables


class Failure(Exception):
    """Ends the command with this message and exit status 2."""


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Failure(f"{path}: {error}") from None
    except MemoryError:
        raise Failure(f"{path}: out of memory") from None


def _read_policy(path: str | None) -> engine.Policy:
    if path is None:
        return engine.Policy(engine.EMPTY)
    with _blaming(path):
        return engine.Policy(engine.read_file(path, engine.MAX_POLICY_BYTES))


def check(args: argparse.Namespace) -> None:
    policy = _read_policy(args.policy)
    print(f"{args.policy}: valid; pools: {', '.join(sorted(policy.pools))}")


def plan(args: argparse.Namespace) -> None:
    policy = _read_policy(args.policy)
    with _blaming(args.snapshot):
        result = policy.plan(engine.read_file(args.snapshot, engine.MAX_SNAPSHOT_BYTES))
    for warning in result["warnings"]:
        print(f"nova-fairshare: warning: {warning}", file=sys.stderr)
    print(json.dumps(result) if args.format == "json" else tables.render(result))


def sync_database(args: argparse.Namespace) -> None:
    from oslo_config import cfg

    from nova_fairshare.db import database, schema

    conf = cfg.ConfigOpts()
    try:
        conf(args.early + args.late, project="nova")
        database.Database(conf).write(schema.upgrade)
    except (cfg.Error, database.NotConfigured, ImportError, *database.ERRORS) as error:
        raise Failure(error) from None
    print("The tables are up to date.")


def create_key(args: argparse.Namespace) -> None:
    from nova_fairshare import vault

    try:
        vault.create_key(args.file)
    except OSError as error:
        raise Failure(f"{args.file}: {error.strerror}") from None
    print(f"Wrote {args.file}. Give every conductor a copy that only Nova's user can read.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nova-fairshare", description="Fair sharing for Nova.")
    parser.add_argument("--version", action="version", version=metadata.version("nova-fairshare"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("check", help="check a policy file")
    command.add_argument("policy", metavar="POLICY")
    command.set_defaults(run=check)

    command = commands.add_parser("plan", help="run one round on a snapshot, changing nothing")
    command.add_argument("--policy", metavar="FILE", help="default: one pool, a group per project")
    command.add_argument("--snapshot", metavar="FILE", required=True)
    command.add_argument("--format", choices=["table", "json"], default="table")
    command.set_defaults(run=plan)

    actions = commands.add_parser("db", help="manage the tables").add_subparsers(required=True)
    command = actions.add_parser("sync", help="create or upgrade the tables")
    command.set_defaults(run=sync_database)
    for option in ("--config-file", "--config-dir"):
        for place, name in ((parser, "early"), (command, "late")):
            place.add_argument(
                option,
                metavar="PATH",
                dest=name,
                action="append",
                default=[],
                type=f"{option}={{}}".format,
                help="as for Nova's services; default: /etc/nova/nova.conf",
            )

    actions = commands.add_parser("key", help="manage the key").add_subparsers(required=True)
    command = actions.add_parser("create", help="write the key that encrypts waiting requests")
    command.add_argument("file", metavar="FILE")
    command.set_defaults(run=create_key)
    return parser


def run(argv: Sequence[str]) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except Failure as failure:
        print(f"nova-fairshare: {failure}", file=sys.stderr)
        return 2
    return 0


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `| head` is no error
    return run(sys.argv[1:])

"""What the subcommands share: failures, files, nova.conf, and output."""

import argparse
import contextlib
import csv
import json
import logging
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from prettytable import PrettyTable

from nova_fairshare import engine
from nova_fairshare.engine import Document
from nova_fairshare.policy import names
from nova_fairshare.views import tables
from nova_fairshare.views.columns import Column
from nova_fairshare.views.filters import Filter

if TYPE_CHECKING:
    from nova_fairshare.views import naming

T = TypeVar("T")


class Failure(Exception):
    """Ends the command with this message and exit status 2."""


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise Failure(f"{path}: {error}") from None
    except OSError as error:
        raise Failure(f"{path}: {error.strerror or error}") from None
    except MemoryError:
        raise Failure(f"{path}: out of memory") from None


def warn(text: str) -> None:
    print(f"nova-fairshare: warning: {tables.escape(text)}", file=sys.stderr)


def read_policy(path: str | None, snapshot: bytes = b"") -> engine.Policy:
    """A snapshot of a live cloud has the ids of its projects and users."""
    if path is None:
        return engine.Policy(engine.EMPTY)
    with blaming(path):
        policy = engine.Policy(engine.read_file(path, engine.MAX_POLICY_BYTES))
        known = names.in_snapshot(snapshot)
        found = names.matching(policy, known)
        for kind, text in sorted(set(names.mentioned(policy.document))) if known else ():
            is_id = (
                names.ID.fullmatch(text)
                or f'"{kind[:-1]}": {json.dumps(text)}'.encode() in snapshot
            )
            if text not in found[kind] and not is_id:
                warn(
                    f"{path}: the snapshot has no {kind[:-1]} {text!r}, so its settings apply to "
                    "nobody here; check the name, or take a new snapshot"
                )
        return names.with_ids(policy, found)


def moment(text: str) -> int:
    """An argument such as 2027-01-31 or 2027-01-31T12:00, in UTC unless it says otherwise."""
    from nova_fairshare.views import dates

    try:
        return dates.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def config_arguments(args: argparse.Namespace) -> list[str]:
    return [*args.early, *args.late]


def _open(args: argparse.Namespace) -> None:
    from oslo_config import cfg

    from nova_fairshare.db import database
    from nova_fairshare.views import naming

    logging.getLogger().addHandler(logging.NullHandler())  # what matters is said in one line
    conf = cfg.ConfigOpts()
    try:
        conf(config_arguments(args), project="nova")
        args.database = database.Database(conf)
    except (cfg.Error, database.NotConfigured) as error:
        raise Failure(error) from None
    args.conf, args.namer, args.faults = conf, naming.Namer(conf, args.database), set()


def connect(args: argparse.Namespace) -> Any:
    """The database, from nova.conf, without Nova."""
    if "database" not in args:
        _open(args)
    return args.database


def namer(args: argparse.Namespace) -> "naming.Namer":
    """If it cannot resolve a name, the command ends with the cause."""
    connect(args)
    found: naming.Namer = args.namer
    return found


def filter_of(args: argparse.Namespace) -> Filter:
    return transact(connect(args), lambda _: namer(args).filter(vars(args)))


def with_names(args: argparse.Namespace, rows: list[Document]) -> list[Document]:
    """Where Keystone or Nova gives none, the ids stand, with one warning."""
    named = transact(connect(args), lambda _: namer(args).add(rows))
    for fault in set(namer(args).faults) - args.faults:
        args.faults.add(fault)
        warn(fault)
    return named


def transact(db: Any, work: Callable[[Any], T], locked: bool = False) -> T:
    """Run `work` on tables that are up to date. To write, it must hold the ledger's lock."""
    from nova_fairshare.db import database, schema
    from nova_fairshare.views import rows

    try:
        if not db.read(schema.is_current):
            raise Failure("the tables are missing or old: run 'nova-fairshare db sync'")
        result: T = db.exclusively(work) if locked else db.read(work)
    except (ImportError, ValueError, rows.NotPublished, *database.ERRORS) as error:
        raise Failure(error) from None
    return result


def sentence(text: str) -> str:
    """To stand above or between the tables."""
    return textwrap.fill(tables.escape(text), tables.WIDTH, subsequent_indent="  ")


def table(
    title: str, layout: Sequence[Column], rows: Iterable[Document], long: bool = False
) -> str:
    rows = list(rows)
    shown, lines = tables.lines(tables.for_people(layout, rows, long), rows, fit=not long)
    made = PrettyTable([column.title for column in shown])
    made.add_rows(lines)
    made.align = "l"
    return f"{sentence(title)}\n{made if made.rows else '(none)'}"


class _UnixLines:
    """Told to end lines with "\\n", `csv` would leave a field with a "\\r" unquoted."""

    def write(self, line: str) -> None:
        print(line.removesuffix("\r\n"))


def _field(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict | list) else tables.no_formula(value)


def write_csv(keys: Sequence[str], rows: Iterable[Document]) -> None:
    writer = csv.writer(_UnixLines())
    writer.writerow(keys)
    writer.writerows([_field(row.get(key)) for key in keys] for row in rows)


def emit(
    args: argparse.Namespace, title: str, layout: Sequence[Column], rows: list[Document]
) -> None:
    """Print the rows, with names, as --format and --long ask."""
    rows = with_names(args, rows)
    if args.format == "csv":
        write_csv([column.key for column in tables.for_programs(layout)], rows)
    else:
        print(json.dumps(rows) if args.format == "json" else table(title, layout, rows, args.long))


def emit_one(args: argparse.Namespace, title: str, layout: Sequence[Column], row: Document) -> None:
    """Print one row, with a line for each of its fields."""
    (row,) = with_names(args, [row])
    fields = (
        {"field": column.title, "value": tables.words(column, row)}
        for column in tables.for_people(layout, [row], args.long)
    )
    two = [Column("Field", "field"), Column("Value", "value")]
    print(json.dumps(row) if args.format == "json" else table(title, two, fields))

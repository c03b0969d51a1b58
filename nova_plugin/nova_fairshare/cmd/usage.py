"""nova-fairshare usage."""

import argparse
from collections.abc import Callable

import sqlalchemy as sa

from nova_fairshare.cmd import common
from nova_fairshare.db import clock, runs, usage_cursor
from nova_fairshare.db.usage_sums import Question
from nova_fairshare.engine import Document
from nova_fairshare.views import rows, usage, usage_columns
from nova_fairshare.views.columns import timestamp

STALE_SECONDS = 600


def _among(connection: sa.Connection, args: argparse.Namespace) -> runs.Among:
    """What the record has stands for itself, though Keystone or the policy may have dropped it."""
    namer, among = common.namer(args), {}
    finders: dict[str, Callable[[str], str]] = {
        "project": namer.project,
        "user": namer.user,
        "group": namer.group,
        "pool": str,
    }
    for name, find in finders.items():
        if (text := getattr(args, name)) is not None:
            among[name] = [text if runs.has_any(connection, {name: [text]}) else find(text)]
    if "group" in among:
        among["group"] = usage.group_and_below(rows.policy(connection), *among["group"])
    return among


def _warn_of_gaps(connection: sa.Connection, question: Question, of_runs: bool) -> None:
    cursor = usage_cursor.read(connection)
    if not cursor.recorded_until:
        raise common.Failure("nova-fairshare-queue has not recorded any usage yet")
    if question.since < cursor.recorded_from:
        common.warn(f"usage has been recorded only since {timestamp(cursor.recorded_from)}")
    if of_runs and cursor.folded_until > max(question.since, cursor.recorded_from):
        common.warn(f"runs that ended before {timestamp(cursor.folded_until)} are only in the sums")
    oldest = min(each["until"] for each in cursor.cells.values())
    if oldest < min(question.until, clock.now() - STALE_SECONDS):
        common.warn(
            f"usage is complete only until {timestamp(oldest)}, "
            "because nova-fairshare-queue or a cell has been down since"
        )
    for name, values in question.among.items():
        if not runs.has_any(connection, {name: values}):
            common.warn(f"no usage has ever been recorded for the {name} {next(iter(values))!r}")


def show(args: argparse.Namespace) -> None:
    if args.preemptions and (args.user or args.group or args.pool):
        raise common.Failure("preemptions are counted per project, so only --project selects them")
    since = usage.start_of_month() if args.since is None else args.since
    until = usage.END_OF_TIME if args.until is None else args.until

    def read(connection: sa.Connection) -> tuple[Question, list[Document]]:
        by = usage_columns.parse_fields(args.by)
        question = Question(since, until, by, args.period, _among(connection, args))
        if args.preemptions:
            return question, usage.preemptions(connection, question)
        found = list((usage.single_runs if args.runs else usage.totals)(connection, question))
        _warn_of_gaps(connection, question, args.runs)
        return question, found

    question, found = common.transact(common.connect(args), read)
    when = f"from {timestamp(since)} until {'now' if args.until is None else timestamp(until)}"
    if args.preemptions:
        common.emit(args, f"Preemptions {when}", usage_columns.preemptions(args.period), found)
    elif args.runs:
        common.emit(args, f"Runs {when}", usage_columns.RUNS, found)
    else:
        layout, in_hours = usage_columns.in_hours(found, question.by, args.period)
        common.emit(args, f"Usage {when}", layout, found if args.format == "json" else in_hours)

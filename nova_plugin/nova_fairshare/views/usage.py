"""Who has used what, as the API and the operator's command show it."""

import contextlib
import datetime
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import clock, preemption_sums, records, runs, usage_cursor, usage_sums
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.usage_sums import Question
from nova_fairshare.engine import Document, Policy
from nova_fairshare.policy import renames
from nova_fairshare.views.columns import timestamp
from nova_fairshare.views.usage_columns import BadQuestion

OUTCOMES = ("taken", "spared", "failed")
FIRST_DAYS = 4
END_OF_TIME = 253402214400  # the last day of the year 9999


def start_of_month() -> int:
    """From when usage is shown unless a question says otherwise."""
    now = int(clock.now())
    return runs.month_of(now - now % DAY)[0]


def group_and_below(policy: Policy, group: str) -> list[str]:
    """With their former names."""
    children = defaultdict(list)
    for name, terms in policy.document.get("groups", {}).items():
        children[terms.get("parent")].append(name)
    found = [renames.present(policy, group)]
    for name in found:
        found += children[name]
    return renames.with_former(policy, found)


def _renamed(connection: sa.Connection) -> Mapping[str, str]:
    return renames.of(records.policy(connection, records.control(connection)))


def _check(question: Question) -> None:
    if question.period not in usage_sums.PERIODS:
        raise BadQuestion(f"period must be one of {', '.join(usage_sums.PERIODS)}")
    if question.until <= question.since:
        raise BadQuestion(f"until must be later than since, which is {timestamp(question.since)}")


@contextlib.contextmanager
def _whole_days_if_folded() -> Iterator[None]:
    try:
        yield
    except usage_sums.Folded as error:
        raise BadQuestion(
            f"usage before {timestamp(*error.args)} is kept by whole UTC days, "
            "so give since and until as dates"
        ) from None


def _period(question: Question, start: int) -> Document:
    if question.period == "all":
        return {}
    day = datetime.datetime.fromtimestamp(start, datetime.timezone.utc).date().isoformat()
    return {"period": day if question.period == "day" else day[:7]}


def coverage(connection: sa.Connection) -> Document:
    """The time that the record covers, and from when on it has single runs."""
    cursor = usage_cursor.read(connection)
    times = {
        "recorded_from": cursor.recorded_from,
        "recorded_until": cursor.recorded_until,
        "detail_from": max(cursor.recorded_from, cursor.folded_until),
    }
    return {name: timestamp(at) if at else None for name, at in times.items()}


def totals(connection: sa.Connection, question: Question) -> list[Document]:
    """A row for each period and each value of the fields that had any use."""
    _check(question)
    cursor = usage_cursor.read(connection)
    with _whole_days_if_folded():
        found = usage_sums.totals(connection, question, cursor, _renamed(connection))
    periods = {start: _period(question, start) for start in {start for start, _ in found}}
    return [
        periods[start]
        | dict(zip(question.by, values, strict=True))
        | {
            "starts": total.starts,
            "wait_seconds": total.wait,
            "server_seconds": total.seconds,
            "resource_seconds": dict(total.resources),
        }
        for (start, values), total in sorted(found.items(), key=lambda item: item[0])
    ]


def first_days(
    connection: sa.Connection, question: Question, after: int, at_least: int
) -> list[Document]:
    """The totals by day, from the day that starts at `after`, until that many rows are of later
    days. A year of each user's days takes long to add up, and a page shows few of them."""
    _check(question)
    found: list[Document] = []
    first, since, days = _period(question, after), max(question.since, after), FIRST_DAYS
    while since < question.until and sum(it["period"] > first["period"] for it in found) < at_least:
        until = since - since % DAY + days * DAY
        until = question.until if until > clock.now() else min(until, question.until)
        found += totals(connection, replace(question, since=since, until=until))
        since, days = until, 8 * days
    return found


def single_runs(connection: sa.Connection, question: Question) -> Iterator[Document]:
    _check(question)
    renamed = _renamed(connection)
    for run in runs.between(connection, question.since, question.until, question.among):
        yield {
            "server": run.server,
            **run.key._asdict(),
            "group": renamed.get(run.key.group, run.key.group),
            "resources": json.loads(run.key.resources),
            "wait": run.wait,
            "start": timestamp(run.started_at),
            "end": run.ended_at and timestamp(run.ended_at),
        }


def preemptions(connection: sa.Connection, question: Question) -> list[Document]:
    """How many servers each project has had named for preemption, by what became of them."""
    _check(question)
    wanted = question.among.get("project")
    found: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    with _whole_days_if_folded():
        counts = preemption_sums.per_day(connection, question.since, question.until)
    for (day, project, outcome), count in counts.items():
        if wanted is None or project in wanted:
            found[question.period_of(day), project][outcome] += count
    return [
        _period(question, start) | {"project": project} | {name: own[name] for name in OUTCOMES}
        for (start, project), own in sorted(found.items())
    ]

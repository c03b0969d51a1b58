"""Who has used what, and what each group was due."""

import calendar
import contextlib
import time

import sqlalchemy as sa

from nova_fairshare.api.call import Call, bad_parameter
from nova_fairshare.api.routing import PAGING, READER, Route, Rule
from nova_fairshare.db import clock
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.usage_sums import Question
from nova_fairshare.engine import Document
from nova_fairshare.views import dates, report, rows, usage, usage_columns

SEE = Rule("usage", READER, "See what the project's servers have used, and what its group was due.")

MAX_DAYS = 400  # that one request may ask for day by day


def _moment(call: Call, name: str, default: int) -> int:
    if name not in call.query:
        return default
    try:
        return dates.parse(call.query[name])
    except ValueError as error:
        raise bad_parameter(f"For {name}, {error}.") from None


def _marked_day(call: Call) -> int:
    """Where the page before has ended."""
    with contextlib.suppress(ValueError):
        return calendar.timegm(time.strptime(call.query.get("marker", "")[:10], "%Y-%m-%d"))
    return 0


def _question(call: Call) -> Question:
    wanted, among = call.filter(call.scope()), dict[str, list[str]]()
    if wanted.project:
        among["project"] = [wanted.project]
    if wanted.pool:
        among["pool"] = [wanted.pool]
    if group := wanted.group:
        among["group"] = usage.group_and_below(call.read(rows.policy), group)
    question = Question(
        _moment(call, "since", usage.start_of_month()),
        _moment(call, "until", usage.END_OF_TIME),
        usage_columns.parse_fields(call.query.get("by", "project")),
        call.query.get("period", "all"),
        among,
    )
    days = (min(question.until, clock.now()) - question.since) / DAY
    if question.period == "day" and days > MAX_DAYS:
        raise bad_parameter(f"With period=day, since and until may be {MAX_DAYS} days apart.")
    return question


def index(call: Call) -> Document:
    def read(connection: sa.Connection) -> tuple[list[Document], Document]:
        if question.period == "day":
            found = usage.first_days(connection, question, _marked_day(call), call.limit + 1)
        else:
            found = usage.totals(connection, question)
        return found, usage.coverage(connection)

    try:
        question = _question(call)
        found, coverage = call.read(read)
    except usage_columns.BadQuestion as error:
        raise bad_parameter(f"{error}.") from None
    # No key may be empty, as that of the grand total would be.
    order = ("period", *question.by)
    return call.page("usage", found, lambda row: [row.get(k, "all") for k in order]) | coverage


def show_report(call: Call) -> Document:
    """A member gets the project's own group, and no other group's name."""
    policy, group = call.read(rows.policy), None
    if project := call.scope():
        group = policy.group_of(project)
    since = _moment(call, "since", usage.start_of_month())
    until = _moment(call, "until", usage.END_OF_TIME)
    try:
        found = call.read(lambda connection: report.read(connection, since, until, group))
    except usage_columns.BadQuestion as error:
        raise bad_parameter(f"{error}.") from None
    return {"report": found | {key: call.names.add(found[key]) for key in ("groups", "credits")}}


_PARAMETERS = (
    "since",
    "until",
    "by",
    "period",
    "group",
    "project",
    "pool",
    "all_projects",
    *PAGING,
)

ROUTES = [
    Route("GET", "/v1/usage", index, SEE, _PARAMETERS),
    Route("GET", "/v1/report", show_report, SEE, ("since", "until", "all_projects")),
]

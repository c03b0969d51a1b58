"""The waiting servers. Each function reads in full only the requests that it returns."""

import itertools
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import clock, outlooks, records, requests, tables
from nova_fairshare.engine import Document
from nova_fairshare.ledger import totals
from nova_fairshare.ledger.facts import Settings
from nova_fairshare.model import Outlook, Request, Stage
from nova_fairshare.views import columns
from nova_fairshare.views.advice import ADVICE, GIVES_UP
from nova_fairshare.views.filters import Filter

MAX_STEP = 1000

_TABLE = tables.requests.c
_UNSTARTED = _TABLE.stage != Stage.STARTED.value
_WAITS = _TABLE.fault.is_(None) & (_TABLE.stage == Stage.WAITING.value)
_STARTS = _TABLE.fault.is_(None) & (_TABLE.stage != Stage.WAITING.value)

Places = dict[str, list[Any]]  # per request, as `outlooks.Ahead`


def _has_reason(reason: str) -> Any:
    """One that is not ASCII is stored as JSON."""
    stored = _TABLE.reason.like(f"{reason}:%") | _TABLE.reason.like(f'"{reason}:%')
    return {"starting": _STARTS, "ending": _TABLE.fault.is_not(None)}.get(reason, _WAITS & stored)


def _places(connection: sa.Connection, projects: Collection[str]) -> Places:
    found: Places = {}
    for each in records.select(connection, Outlook, project=projects):
        found |= each.requests
    return found


def _place(places: Places, request: str) -> outlooks.Ahead:
    return outlooks.Ahead(*places.get(request, outlooks.UNKNOWN))


def _reason(request: Request) -> tuple[str, str]:
    if request.fault:
        return "ending", request.fault
    if request.stage is not Stage.WAITING:
        return "starting", f"it has been given room in {request.pool}"
    reason, _, detail = request.reason.partition(": ")
    return reason, detail


def rows_of(
    connection: sa.Connection,
    parked: list[Request],
    places: Places | None = None,
) -> list[Document]:
    """A row per server."""
    if places is None:
        places = _places(connection, {each.need.project for each in parked})
    max_wait, now = Settings.read(connection).wait_cap, clock.now()
    only_pool = totals.only_pool(records.control(connection))
    rows: list[Document] = []
    for request in parked:
        need, (reason, detail) = request.need, _reason(request)
        place = _place(places if request.stage is Stage.WAITING else {}, request.id)
        gives_up_first = (place.expected_at or 0) > request.expires_at(max_wait)
        shared = {
            "project": need.project,
            "user": need.user,
            "kind": "return" if need.preempted else "unshelve" if need.unshelve else "create",
            "resources": _place(places, request.id).resources or need.resources,
            "pool": need.pool,
            "position": place.position,
            "position_in": place.position and (place.position_in or only_pool),
            "expected_at": place.expected_at and columns.timestamp(place.expected_at),
            "reason": reason,
            "detail": detail,
            "advice": (ADVICE[reason].user if reason in ADVICE else "")
            + (f" {GIVES_UP.user}" if gives_up_first else ""),
            "submitted_at": columns.timestamp(request.submitted_at),
            "waited": max(round(now - request.submitted_at), 0),
            "expires_at": None
            if need.preempted
            else columns.timestamp(request.expires_at(max_wait)),
            "gives_up_first": gives_up_first,
        }
        rows += ({"server": server} | shared for server in request.servers)
    return rows


def row_of(connection: sa.Connection, request: Request, server: str) -> Document:
    return next(row for row in rows_of(connection, [request]) if row["server"] == server)


def _conditions(connection: sa.Connection, wanted: Filter) -> list[Any]:
    conditions = [] if wanted.project is None else [_TABLE.project == wanted.project]
    is_by_pool = wanted.pool is not None and wanted.pool != totals.only_pool(
        records.control(connection)
    )
    if wanted.group is not None or is_by_pool:
        present = connection.scalars(sa.select(_TABLE.project).where(*conditions).distinct())
        projects = list(filter(wanted.has_project, present))
        conditions = [_TABLE.project.in_(projects)]
    if is_by_pool:
        places = _places(connection, projects)
        there = [each for each in places if _place(places, each).position_in == wanted.pool]
        conditions.append(
            _TABLE.id.in_(sa.bindparam("there", there, literal_execute=True))
            | (_TABLE.need["pool"].as_string() == wanted.pool)
            | (_STARTS & (_TABLE.pool == wanted.pool))
        )
    return [*conditions, _UNSTARTED, *([_has_reason(wanted.reason)] if wanted.reason else [])]


def oldest(connection: sa.Connection, wanted: Filter, since: float, count: int) -> list[Document]:
    """Those of the second that starts at `since`, and over `count` later ones in whole seconds."""
    conditions = _conditions(connection, wanted)
    # The sum keeps the database from walking the whole queue by age to find one project's part.
    at = _TABLE.submitted_at + 0 if wanted.project or wanted.group else _TABLE.submitted_at
    later = sa.select(at).where(*conditions, at >= since + 1).order_by(at)
    if last := connection.scalar(later.offset(count).limit(1)):
        conditions.append(at < last + 1)
    return rows_of(connection, requests.select_where(connection, *conditions, at >= since))


def _first(
    connection: sa.Connection, conditions: list[Any], turns: list[str], count: int
) -> list[Request]:
    """Those with the first turns, then others until there are `count`."""
    found: dict[str, Request] = {}
    step, left = count, iter(turns)
    while len(found) < count:
        some = list(itertools.islice(left, step))
        if not some:
            query = sa.select(_TABLE.id).where(*conditions, _TABLE.id.not_in(list(found)))
            others = connection.scalars(query.order_by(_TABLE.submitted_at).limit(count)).all()
            return [*found.values(), *requests.select_some(connection, others)]
        chosen = requests.select_where(connection, *conditions, _TABLE.id.in_(some))
        found |= {each.id: each for each in chosen}
        step = min(2 * step, MAX_STEP)
    return list(found.values())


def head(
    connection: sa.Connection, wanted: Filter, count: int | None
) -> tuple[list[Document], int]:
    """The first `count` in the order of their turns, or all, and how many there are."""
    conditions = _conditions(connection, wanted)
    if count is None:
        found = rows_of(connection, requests.select_where(connection, *conditions))
        return sorted(found, key=columns.by_position), len(found)
    its_id = sa.case((_STARTS, _TABLE.id)).label("its_id")
    query = sa.select(_TABLE.project, its_id, sa.func.sum(_TABLE.server_count)).where(*conditions)
    sums = connection.execute(query.group_by(_TABLE.project, its_id)).all()
    places, total = _places(connection, {row[0] for row in sums}), int(sum(row[2] for row in sums))
    placed = sorted((each for each in places if places[each][0]), key=lambda it: places[it][0])
    turns = [*(row[1] for row in sums if row[1]), *placed]
    parked = _first(connection, conditions, turns, count) if total else []
    return sorted(rows_of(connection, parked, places), key=columns.by_position)[:count], total


def depth(connection: sa.Connection) -> dict[str, int]:
    """The waiting servers per reason."""
    why = sa.case(*((_has_reason(each), each) for each in ADVICE), else_="other").label("why")
    query = sa.select(why, sa.func.sum(_TABLE.server_count)).where(_UNSTARTED).group_by(why)
    return {reason: int(count) for reason, count in connection.execute(query)}


def waits(connection: sa.Connection, quantiles: Collection[float]) -> list[float]:
    """How long the servers have waited. One with a not_before counts only from then.

    The database works it out, since a scrape shares its process with the passes.
    """
    not_before, now = _TABLE.need["not_before"].as_integer(), clock.now()
    since = sa.case((not_before > _TABLE.submitted_at, not_before), else_=_TABLE.submitted_at)
    each = sa.select(since.label("since"), _TABLE.server_count).where(_UNSTARTED).subquery().c
    servers = sa.func.sum(each.server_count)
    sums = servers.over(order_by=each.since.desc()).label("newer"), servers.over().label("total")
    ranked = sa.select(each.since, *sums).where(each.since <= now).subquery().c
    moments = (
        sa.func.max(sa.case((ranked.newer > sa.func.round(q * (ranked.total - 1)), ranked.since)))
        for q in quantiles
    )
    return [round(now - at) if at else 0 for at in connection.execute(sa.select(*moments)).one()]


def first_servers(connection: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    """Of these requests. One that is over is taken for a create, which had its server's id."""
    found, listed = {each: each for each in ids}, list(ids)
    for at in range(0, len(listed), MAX_STEP):
        query = sa.select(_TABLE.id, _TABLE.servers).where(
            _TABLE.id.in_(listed[at : at + MAX_STEP])
        )
        found |= {each: servers[0] for each, servers in connection.execute(query)}
    return found

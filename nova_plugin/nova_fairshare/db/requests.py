"""Queries on parked requests."""

import itertools
import json
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import tables
from nova_fairshare.db.tables import requests as table
from nova_fairshare.model import Need, Request, Stage

_NAMES = [field.name for field in fields(Request)]
_SELECT = sa.select(*(table.c[name] for name in _NAMES))
_UNSTARTED = table.c.stage != Stage.STARTED.value
_SOME = _SELECT.where(table.c.id.in_(sa.bindparam("ids", expanding=True)))
_BATCH = 500
CHANGES = f"SELECT id, request FROM {tables.changes.name}"
ANY_UNSTARTED = sa.exists().where(_UNSTARTED)


def _to_ascii(text: str | None) -> str | None:
    """A reason can quote a user, and a connection or a table may not take every character."""
    return json.dumps(text) if text and (not text.isascii() or text[0] == '"') else text


def _from_ascii(text: str | None) -> str | None:
    return json.loads(text) if text and text[0] == '"' else text


def _to_request(*row: Any) -> Request:
    values = dict(zip(_NAMES, row, strict=True))
    values.update(need=Need(**values["need"]), stage=Stage(values["stage"]))
    values.update(reason=_from_ascii(values["reason"]), fault=_from_ascii(values["fault"]))
    return Request(**values)


def _read(connection: sa.Connection, query: sa.Select[Any]) -> list[Request]:
    return [_to_request(*row) for row in connection.execute(query)]


def _to_json(need: Need) -> dict[str, Any]:
    """Defaults are left out, so that processes of two releases can share most rows."""
    values = ((each, getattr(need, each.name)) for each in fields(need))
    return {each.name: value for each, value in values if value not in (each.default, [])}


def _to_row(request: Request) -> dict[str, Any]:
    return {
        **vars(request),
        "reason": _to_ascii(request.reason),
        "fault": _to_ascii(request.fault),
        "need": _to_json(request.need),
        "stage": request.stage.value,
        "project": request.need.project,
        "server_count": len(request.servers),
    }


def _same_attempt(request: Request) -> sa.ColumnElement[bool]:
    return sa.and_(
        table.c.id == request.id,
        table.c.stage == request.stage.value,
        table.c.token == request.token,
    )


def oldest_first(some: Iterable[Request]) -> list[Request]:
    return sorted(some, key=lambda each: (each.submitted_at, each.id))


def select_all(connection: sa.Connection, project: str | None = None) -> list[Request]:
    """Oldest first."""
    return select_where(connection, *([] if project is None else [table.c.project == project]))


def select_where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Request]:
    """Oldest first."""
    return oldest_first(_read(connection, _SELECT.where(*conditions)))


def select_some(connection: sa.Connection, wanted: Iterable[str]) -> list[Request]:
    """Oldest first."""
    found, left = list[Request](), iter(wanted)
    while batch := list(itertools.islice(left, _BATCH)):
        found += (_to_request(*row) for row in connection.execute(_SOME, {"ids": batch}))
    return oldest_first(found)


def select_page(connection: sa.Connection, after: str, size: int) -> list[Request]:
    return _read(connection, _SELECT.where(table.c.id > after).order_by(table.c.id).limit(size))


def changes(connection: sa.Connection) -> list[tuple[int, str]]:
    """Each write to a request adds a row to this list, and the leader deletes those it has read.
    Unlike a counter, that misses no transaction that commits late."""
    return [(number, request) for number, request in connection.exec_driver_sql(CHANGES)]


def forget_changes(connection: sa.Connection, numbers: Collection[int]) -> None:
    if numbers:
        connection.execute(tables.changes.delete().where(tables.changes.c.id.in_(numbers)))


def _note_change(connection: sa.Connection, request: Request) -> None:
    connection.execute(tables.changes.insert(), {"request": request.id})


def get(connection: sa.Connection, request_id: str) -> Request | None:
    return next(iter(_read(connection, _SELECT.where(table.c.id == request_id))), None)


def sealed(connection: sa.Connection, request_id: str) -> bytes:
    query = sa.select(table.c.sealed).where(table.c.id == request_id)
    return bytes(connection.execute(query).scalar_one())


def count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()


def ids(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(table.c.id)))


def count_servers(connection: sa.Connection, project: str | None = None) -> dict[str, int]:
    """Those that wait, per project."""
    query = sa.select(table.c.project, sa.func.sum(table.c.server_count)).where(_UNSTARTED)
    query = query.where(table.c.project == project) if project else query
    rows = connection.execute(query.group_by(table.c.project))
    return {project: int(servers) for project, servers in rows}


def count_changed_servers(connection: sa.Connection) -> int:
    changed = table.join(tables.changes, tables.changes.c.request == table.c.id)
    return int(
        connection.scalar(sa.select(sa.func.sum(table.c.server_count)).select_from(changed)) or 0
    )


def insert(connection: sa.Connection, request: Request, secrets: bytes) -> None:
    connection.execute(table.insert().values(**_to_row(request), sealed=secrets))
    _note_change(connection, request)


def advance(connection: sa.Connection, request: Request, **changes: Any) -> Request | None:
    """Compare and set: change the request unless its stage or token has changed since it was read.

    Every step of a request goes through here or `finish`, which is what makes a duplicate message
    or a stalled process harmless.
    """
    changed = replace(request, **changes)
    old = _to_row(request)
    values = {name: value for name, value in _to_row(changed).items() if value != old[name]}
    if (
        values
        and not connection.execute(table.update().where(_same_attempt(request)), values).rowcount
    ):
        return None
    if values.keys() - {"reason"}:  # which no decision depends on
        _note_change(connection, request)
    return changed


def mark_started(connection: sa.Connection, request: Request, watch_until: float) -> None:
    if advance(connection, request, stage=Stage.STARTED, lease_until=watch_until):
        connection.execute(table.update().where(table.c.id == request.id).values(sealed=b""))


def finish(connection: sa.Connection, request: Request) -> bool:
    """Erase the request with its secrets, on the same terms as `advance`."""
    is_done = bool(connection.execute(table.delete().where(_same_attempt(request))).rowcount)
    if is_done:
        _note_change(connection, request)
    return is_done


def withdraw(connection: sa.Connection, request_id: str) -> Request | None:
    """Erase the request at whatever stage it is, and return it as it was then.

    A locking read sees the current row. A plain one would see the transaction's snapshot.
    """
    found = _read(connection, _SELECT.where(table.c.id == request_id).with_for_update())
    return found[0] if found and finish(connection, found[0]) else None

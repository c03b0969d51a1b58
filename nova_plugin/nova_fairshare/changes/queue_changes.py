"""Cancels, holds, releases and promotes waiting requests, for the command and the API."""

import uuid
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import requests, tables
from nova_fairshare.model import Request, Stage

BY_OPERATOR = "An operator cancelled the request."
BY_USER = "A user of the project cancelled the request."

_CHANGES: dict[str, dict[str, Any]] = {
    "hold": {"on_hold": True},
    "release": {"on_hold": False, "promoted": False},
    "promote": {"on_hold": False, "promoted": True},
}


class TooLate(Exception):
    """The request is already being started or ended."""


def request_of(connection: sa.Connection, server: str, project: str | None) -> Request | None:
    """The request that a server, given by its id, waits in. Without a project, in any."""
    try:
        server = str(uuid.UUID(server.strip()))
    except ValueError:
        return None
    table = tables.requests.c
    query = sa.select(table.id).where(table.stage != Stage.STARTED.value)
    if project is not None:
        query = query.where(table.project == project)
    # Most requests have their server's id, and are found without reading the others.
    for match in (table.id == server, sa.cast(table.servers, sa.Text).contains(server)):
        for each in connection.scalars(query.where(match)).all():
            if (request := requests.get(connection, each)) and server in request.servers:
                return request
    return None


def apply(connection: sa.Connection, found: Request, action: str, fault: str = BY_OPERATOR) -> None:
    """Under the ledger's lock. Doing it again changes nothing."""
    request = requests.get(connection, found.id)
    if request and request.fault and action == "cancel":
        return
    changes = {"stage": Stage.PLANNED, "fault": fault} if action == "cancel" else _CHANGES[action]
    if not (
        request
        and request.stage is Stage.WAITING
        and requests.advance(connection, request, **changes)
    ):
        raise TooLate(found.servers[0])

"""The notifications about parked requests. docs/notifications.md has a sample of each.

Call these after the commit that makes them true, and only if the compare-and-set was yours.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from nova_fairshare.db import clock, mails
from nova_fairshare.hints import as_text
from nova_fairshare.model import Request
from nova_fairshare.nova_compat import notifications
from nova_fairshare.waiting import deadlines, reasons

TIMED_OUT = "The request reached its max_wait"  # how that fault begins
NOT_BUILT = "Nova could not build the server. Its fault says why."
LONG_WAIT = 900  # seconds, after which a user no longer watches for the start
MAIL_DELAY = 300  # so that one mail tells of many servers


def _send(event: str, request: Request, servers: Sequence[str], **more: Any) -> None:
    need = request.need
    notifications.send(
        f"request.{event}",
        "1.0",
        request_id=request.id,
        server_ids=list(servers),
        project_id=need.project,
        user_id=need.user,
        kind="return" if need.preempted else "unshelve" if need.unshelve else "create",
        submitted_at=as_text(request.submitted_at),
        **more,
    )


def _waited(request: Request) -> int:
    return max(round(clock.now() - request.submitted_at), 0)


def _expires_at(request: Request) -> str:
    return as_text(request.expires_at(deadlines.cap()))


def mail(
    connection: sa.Connection, event: str, request: Request, servers: Sequence[str], **more: Any
) -> None:
    """Unlike the others, call this in the transaction that makes it true."""
    if servers and (_waited(request) >= LONG_WAIT or event == "wait.expiring"):
        data = {"server_ids": list(servers), "user_id": request.need.user, **more}
        mails.add(connection, event, data | {"expires_at": _expires_at(request)}, MAIL_DELAY)


def parked(request: Request) -> None:
    _send("parked", request, request.servers, expires_at=_expires_at(request))


def built(request: Request, running: Sequence[str], failed: Sequence[str]) -> None:
    if running:
        _send("started", request, running, waited=_waited(request))
    if failed:
        _send("failed", request, failed, waited=_waited(request), reason=NOT_BUILT)


def ended(request: Request, fault: str) -> None:
    event = "timed_out" if fault.startswith(TIMED_OUT) else "failed"
    _send(event, request, request.servers, waited=_waited(request), reason=fault)


def expiring(of_one_user: Sequence[Request]) -> None:
    first = min(of_one_user, key=lambda each: each.expires_at(deadlines.cap()))
    notifications.send(
        "wait.expiring",
        "1.0",
        server_ids=[server for each in of_one_user for server in each.servers],
        project_id=first.need.project,
        user_id=first.need.user,
        expires_at=_expires_at(first),
        reason=reasons.with_names(first, first.reason),
    )

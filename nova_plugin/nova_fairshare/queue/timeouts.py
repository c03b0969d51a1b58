"""Applies what has happened to each parked request since the last round."""

import math
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import requests
from nova_fairshare.model import Request, Stage
from nova_fairshare.observe.observer import Observation
from nova_fairshare.waiting import backoff

LOG = log.getLogger(__name__)

NEVER_AGAIN = {
    Stage.BUILDING: "A conductor stopped while it was creating this server.",
    Stage.STARTED: "The server was given a host, which never began to build it.",
}


def settle_all(
    connection: sa.Connection, parked: Iterable[Request], seen: Observation, now: float
) -> list[Request]:
    """Return the requests that are not over."""
    max_wait = CONF.fairshare.max_wait
    settled = (_settle(connection, each, seen, now, max_wait) for each in parked)
    return [request for request in settled if request]


def next_due(parked: Iterable[Request], now: float) -> float:
    """When the passing of time alone could change what a round does with any of them."""
    max_wait, moments = CONF.fairshare.max_wait, [math.inf]
    for request in parked:
        moments.append(
            request.expires_at(max_wait) if request.lease_until is None else request.lease_until
        )
        moments += (until for until in request.paused.values() if until > now)
    return min(moments)


def _settle(
    connection: sa.Connection, request: Request, seen: Observation, now: float, max_wait: int
) -> Request | None:
    is_cancelled = (
        request.lease_until is None and not request.fault and seen.gone >= {*request.servers}
    )
    if is_cancelled or request.id in seen.built:
        LOG.info("Cancelled" if is_cancelled else "Built", instance_uuid=request.servers[0])
        requests.finish(connection, request)
        return None
    if request.id in seen.fell_back:
        changes = {
            "stage": Stage.WAITING,
            "token": None,
            "lease_until": None,
        } | backoff.after_failure(request)
    else:
        changes = _changes(request, seen.gone, now, max_wait)
    return requests.advance(connection, request, **changes) if changes else request


def _changes(request: Request, gone: set[str], now: float, max_wait: int) -> dict[str, Any]:
    """Take a request back when its attempt times out, drop deleted servers, and end a long wait."""
    changes: dict[str, Any] = {}
    if request.lease_until is not None:
        if request.lease_until > now:
            return {}
        LOG.warning(
            "The replay timed out at the stage %s", request.stage.value, instance_uuid=request.id
        )
        changes = {"stage": Stage.PLANNED, "token": None, "lease_until": None}
        if request.stage in NEVER_AGAIN:
            return changes | {"fault": NEVER_AGAIN[request.stage]}
    elif not request.fault and not gone.isdisjoint(request.servers):
        changes["servers"] = [server for server in request.servers if server not in gone]

    if (
        request.stage is not Stage.PLANNED
        and not request.fault
        and request.expires_at(max_wait) <= now
    ):
        allowed = round(request.expires_at(max_wait) - request.submitted_at)
        changes["stage"] = Stage.PLANNED
        changes["fault"] = f"The request reached its max_wait of {allowed} s. {request.reason}"
    return changes

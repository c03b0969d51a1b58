"""Applies what has happened to each parked request since the last round."""

import itertools
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.db import clock, requests
from nova_fairshare.model import Request, Stage
from nova_fairshare.nova_compat import placement, shelving
from nova_fairshare.observe.observer import Observation
from nova_fairshare.waiting import backoff, deadlines, events, reasons
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)

NEVER_AGAIN = {
    Stage.BUILDING: "A conductor stopped while it was creating this server.",
    Stage.STARTED: "The server was given a host, which never began to build it.",
}


MAX_PER_PASS = 200

Changes = list[tuple[Request, dict[str, Any] | None]]  # None erases the request


def _doubt() -> float:
    """A request is failed only once its time has surely come, which is this much later."""
    return max(round(clock.now() - clock.passed()), 0)


def _lease_end(request: Request, lease_until: float) -> float:
    return lease_until + (_doubt() if request.stage in NEVER_AGAIN else 0)


def find(parked: Parked, seen: Observation, served: set[str], now: float) -> Changes:
    max_wait, others, passed = deadlines.cap(), parked.others(), now - _doubt()
    soonest = itertools.islice(parked.by_deadline(max_wait), MAX_PER_PASS)
    late = itertools.takewhile(lambda each: each.expires_at(max_wait) <= passed, soonest)
    cancelled = itertools.islice((parked.by_server[each] for each in seen.gone), MAX_PER_PASS)
    forgiven = {each.id: paused for each, paused in backoff.forgiven(others, seen.kinds, now)}
    found: dict[str, dict[str, Any] | None] = {}
    settled = {each.id: each for each in parked.near_pauses()}
    for request in {each.id: each for each in (*others, *late, *cancelled)}.values():
        changes: dict[str, Any] = {"paused": forgiven[request.id]} if request.id in forgiven else {}
        more = _settle(replace(request, **changes) if changes else request, seen, now, max_wait)
        if more is None:
            found[request.id] = None
            settled.pop(request.id, None)
        elif changes := changes | more:
            found[request.id] = changes
            settled[request.id] = replace(request, **changes)
    # Requests that wait while a similar one is retried give back their unused room.
    for each in backoff.find_probes(settled.values(), seen.kinds, served, now).behind:
        if settled[each].stage is Stage.PLANNED:
            found[each] = (found.get(each) or {}) | {"stage": Stage.WAITING}
    return [(parked.by_id[each], changes) for each, changes in found.items()]


def apply(connection: sa.Connection, found: Changes) -> dict[str, Request | None]:
    """Return what has become of those that nobody else has changed meanwhile."""
    settled: dict[str, Request | None] = {}
    for request, changes in found:
        if changes is None and requests.finish(connection, request):
            settled[request.id] = None
        elif changes and (changed := requests.advance(connection, request, **changes)):
            settled[request.id] = changed
    return settled


def release_deleted(found: Changes, seen: Observation) -> None:
    """Before `apply` forgets them. The scheduler may have allocated for the unshelve of a server
    just after Nova's delete had looked for an allocation, and nothing in Nova removes that one."""
    for request, _ in found:
        server = request.servers[0] if request.need.unshelve and request.id in seen.built else None
        if server and server not in seen.census.servers and seen.census.complete:
            try:
                shelving.look_at(server)
            except shelving.Gone:
                if shelving.user_of(server):  # its deleted row, which a restored database may lack
                    placement.release([server])


def _outcome(request: Request, seen: Observation) -> tuple[list[str], list[str]]:
    """The servers that run, and those that have failed."""
    running, failed = list[str](), list[str]()
    for each in request.servers:
        if (server := seen.census.servers.get(each)) and not server.soft_deleted:
            (failed if server.failed else running).append(each)
    return running, failed


def mail_starts(
    connection: sa.Connection, found: Changes, settled: Collection[str], seen: Observation
) -> None:
    """In the transaction of `apply`."""
    for request in (it for it, _ in found if it.id in seen.built and it.id in settled):
        running, failed = _outcome(request, seen)
        events.mail(connection, "request.started", request, running)
        events.mail(connection, "request.failed", request, failed, reason=events.NOT_BUILT)


def announce(found: Changes, settled: dict[str, Request | None], seen: Observation) -> None:
    """After `apply` is committed: tell how the builds and unshelves have come out."""
    for request, _ in found:
        if request.id in seen.fell_back and (again := settled.get(request.id)):
            reasons.show(again, again.reason)
        if request.id in seen.built and request.id in settled:
            events.built(request, *_outcome(request, seen))


def next_due(parked: Parked, now: float) -> float:
    """When the passing of time alone could change what a round does with any of them."""
    max_wait = deadlines.cap()
    moments = []
    for request in parked.others():
        moments.append(
            request.expires_at(max_wait) + _doubt()
            if request.lease_until is None
            else _lease_end(request, request.lease_until)
        )
        moments += request.paused.values()
    return min(
        [parked.next_deadline(max_wait) + _doubt(), *(each for each in moments if each > now)]
    )


def _settle(
    request: Request, seen: Observation, now: float, max_wait: float
) -> dict[str, Any] | None:
    is_cancelled = (
        request.lease_until is None and not request.fault and seen.gone >= {*request.servers}
    )
    if is_cancelled or request.id in seen.built:
        LOG.info("Cancelled" if is_cancelled else "Built", instance_uuid=request.servers[0])
        return None
    if request.id in seen.fell_back:
        return backoff.after_failed_unshelve(request, "its host could not start it")
    return _changes(request, seen.gone, now, max_wait)


def _changes(request: Request, gone: set[str], now: float, max_wait: float) -> dict[str, Any]:
    """Take a request back when its attempt times out, drop deleted servers, and end a long wait."""
    changes: dict[str, Any] = {}
    if request.lease_until is not None:
        if _lease_end(request, request.lease_until) > now:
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
        and request.expires_at(max_wait) + _doubt() <= now
    ):
        since = max(request.submitted_at, request.need.not_before or 0)
        allowed = max(round(request.expires_at(max_wait) - since), 0)
        changes["stage"] = Stage.PLANNED
        changes["fault"] = f"{events.TIMED_OUT} of {allowed} s. {request.reason}"
    return changes

"""One round: settle which requests still wait, ask libcore for a plan, and record it.

This runs in the same transaction as the reconciliation. The filter therefore never sees room that
has come free without also seeing the holds of the requests that get it.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import engine, snapshots
from nova_fairshare.db import ledger, requests
from nova_fairshare.model import IN_FLIGHT, Amounts, Hold, Request, Stage, Usage, total
from nova_fairshare.observe import Observation

LOG = log.getLogger(__name__)

INTERRUPTED = "A conductor stopped while it was creating this server."


@dataclass(frozen=True)
class Outcome:
    order: list[str]  # the requests that start
    reasons: dict[str, str]  # why the others wait
    capacity: dict[str, Amounts]
    warnings: list[str]


def run(
    connection: sa.Connection,
    policy: engine.Policy,
    seen: Observation,
    usage: list[Usage],
    now: float,
) -> Outcome:
    settled = (
        _settle(connection, each, seen.gone, now) for each in requests.select_all(connection)
    )
    parked = [request for request in settled if request]
    holds = _release_holds(connection, parked)
    waiting = {r.id: r for r in parked if r.stage is Stage.WAITING and not r.over_quota}

    plan = policy.plan(engine.encode(_snapshot(policy, seen, usage, holds, waiting, now)))

    for start in plan["start"]:
        request = waiting[start["id"]]
        if requests.advance(connection, request, stage=Stage.PLANNED, pool=start["pool"]):
            ledger.insert(connection, Hold, _holds_for(request, start, now))
    for refusal in plan["refuse"]:
        fault = f"The request can never start. {_in_words(refusal)}"
        requests.advance(connection, waiting[refusal["id"]], stage=Stage.PLANNED, fault=fault)
    return Outcome(
        order=[start["id"] for start in plan["start"]],
        reasons={wait["id"]: _in_words(wait) for wait in plan["wait"]},
        capacity={name: pool["capacity"] for name, pool in plan["pools"].items()},
        warnings=plan["warnings"],
    )


def next_due(request: Request, now: float) -> float:
    """When the passing of time alone could change what a round does with the request."""
    if request.stage in IN_FLIGHT:
        return now if request.lease_until is None else request.lease_until
    return min([request.deadline, *(until for until in request.paused.values() if until > now)])


def _in_words(answer: engine.Document) -> str:
    return f"{answer['reason']}: {answer['detail']}"


def _settle(
    connection: sa.Connection, request: Request, gone: set[str], now: float
) -> Request | None:
    """Take a request back from a silent conductor, drop deleted servers, and end a long wait."""
    changes: dict[str, Any] = {}
    if request.stage in IN_FLIGHT:
        if next_due(request, now) > now:
            return request
        LOG.warning("No conductor finished with the request in time", instance_uuid=request.id)
        changes = {"stage": Stage.PLANNED, "token": None, "lease_until": None}
        if request.stage is Stage.BUILDING:
            changes["fault"] = INTERRUPTED
    elif request.fault:
        return request
    elif gone.issuperset(request.servers):
        LOG.info("Cancelled", instance_uuid=request.id)
        requests.finish(connection, request)
        return None
    elif not gone.isdisjoint(request.servers):
        changes["servers"] = [server for server in request.servers if server not in gone]

    may_expire = request.stage is not Stage.PLANNED and not request.fault and "fault" not in changes
    if may_expire and request.deadline <= now:
        allowed = round(request.deadline - request.submitted_at)
        changes["stage"] = Stage.PLANNED
        changes["fault"] = f"The request reached its max_wait of {allowed} s. {request.reason}"
    return requests.advance(connection, request, **changes) if changes else request


def _release_holds(connection: sa.Connection, parked: list[Request]) -> list[Hold]:
    """Release the holds of attempts that have failed, and return the rest."""
    idle = {s for r in parked if r.stage is Stage.WAITING or r.fault for s in r.servers}
    holds = ledger.select(connection, Hold)
    ledger.delete(connection, Hold, (hold for hold in holds if hold.server in idle))
    return [hold for hold in holds if hold.server not in idle]


def _snapshot(
    policy: engine.Policy,
    seen: Observation,
    usage: list[Usage],
    holds: list[Hold],
    waiting: dict[str, Request],
    now: float,
) -> engine.Document:
    unowned: dict[str, list[Amounts]] = {host.name: [] for host in seen.hosts}
    for claim in seen.claims:
        if not claim.project:
            unowned[claim.host].append(claim.resources)
    zones = {host.zone for host in seen.hosts}

    def describe(request: Request) -> engine.Document:
        need = request.need
        hosts = None
        if need.service_host or need.node:
            hosts = [
                host.name
                for host in seen.hosts
                if need.service_host in (None, host.service_host) and need.node in (None, host.name)
            ]
        return snapshots.request(
            request.id,
            need,
            len(request.servers),
            waited=max(now - request.submitted_at, 0),
            zone=need.zone if need.zone in zones else None,  # Nova's default zone rules out nothing
            hosts=hosts,
            paused=[pool for pool, until in request.paused.items() if until > now] or None,
        )

    return {
        "version": 1,
        "hosts": [snapshots.host(host, total(unowned[host.name])) for host in seen.hosts],
        "servers": [
            *(snapshots.claim(claim) for claim in seen.claims if claim.project),
            *snapshots.holds(policy, holds, unowned.keys()),
        ],
        "waiting": [describe(request) for request in waiting.values()],
        "history": snapshots.history(policy, usage, now),
    }


def _holds_for(request: Request, start: engine.Document, now: float) -> list[Hold]:
    need = request.need
    return [
        Hold(
            id=str(uuid.uuid4()),
            server=server,
            project=need.project,
            user=need.user,
            pool=start["pool"],
            host=host,
            resources=need.resources,
            taken_at=now,
            request=request.id,
        )
        for server, host in zip(request.servers, start["hosts"], strict=True)
    ]

"""One round: settle which requests still wait, ask libcore for a plan, and record it.

This runs in the same transaction as the reconciliation. The filter therefore never sees room that
has come free without also seeing the holds of the requests that get it.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import eligibility, engine, snapshots
from nova_fairshare.conf import CONF
from nova_fairshare.db import ledger, requests
from nova_fairshare.model import Amounts, Hold, Request, Stage, Usage, total
from nova_fairshare.observe import Observation

LOG = log.getLogger(__name__)

NO_ELIGIBLE_HOST = "capacity: no host has the zone, aggregates and traits that the request needs"
NEVER_AGAIN = {
    Stage.BUILDING: "A conductor stopped while it was creating this server.",
    Stage.STARTED: "The server was given a host, which never began to build it.",
}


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
    settled = (_settle(connection, each, seen, now) for each in requests.select_all(connection))
    parked = [request for request in settled if request]
    holds = _release_holds(connection, parked)
    waiting, reasons = {}, {}
    for request in parked:
        # One that was parked after the observation may have no entry yet, and gets the next round.
        hosts = seen.eligible.get(eligibility.key(request.need))
        if request.stage is not Stage.WAITING or request.over_quota or hosts is None:
            continue
        if hosts:
            waiting[request.id] = request
        else:  # not hopeless, because a trait or a host may yet be added
            reasons[request.id] = NO_ELIGIBLE_HOST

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
        reasons=reasons | {wait["id"]: _in_words(wait) for wait in plan["wait"]},
        capacity={name: pool["capacity"] for name, pool in plan["pools"].items()},
        warnings=plan["warnings"],
    )


def next_due(request: Request, now: float) -> float:
    """When the passing of time alone could change what a round does with the request."""
    if request.lease_until is not None:
        return request.lease_until
    return min([_deadline(request), *(until for until in request.paused.values() if until > now)])


def _deadline(request: Request) -> float:
    """A lower max_wait also binds those that wait already, so that 0 empties the queue."""
    return min(request.deadline, request.submitted_at + int(CONF.fairshare.max_wait))


def _in_words(answer: engine.Document) -> str:
    return f"{answer['reason']}: {answer['detail']}"


def _settle(
    connection: sa.Connection, request: Request, seen: Observation, now: float
) -> Request | None:
    """Apply what has happened to a request since the last round. None if it is over."""
    is_cancelled = (
        request.lease_until is None and not request.fault and seen.gone >= {*request.servers}
    )
    if is_cancelled or request.id in seen.built:
        LOG.info("Cancelled" if is_cancelled else "Built", instance_uuid=request.id)
        requests.finish(connection, request)
        return None
    changes = _changes(request, seen.gone, now)
    return requests.advance(connection, request, **changes) if changes else request


def _changes(request: Request, gone: set[str], now: float) -> dict[str, Any]:
    """Take a request back when its lease ends, drop deleted servers, and end a long wait."""
    changes: dict[str, Any] = {}
    if request.lease_until is not None:
        if request.lease_until > now:
            return {}
        LOG.warning("The lease ran out while %s", request.stage.value, instance_uuid=request.id)
        changes = {"stage": Stage.PLANNED, "token": None, "lease_until": None}
        if request.stage in NEVER_AGAIN:
            return changes | {"fault": NEVER_AGAIN[request.stage]}
    elif not request.fault and not gone.isdisjoint(request.servers):
        changes["servers"] = [server for server in request.servers if server not in gone]

    if request.stage is not Stage.PLANNED and not request.fault and _deadline(request) <= now:
        allowed = round(_deadline(request) - request.submitted_at)
        changes["stage"] = Stage.PLANNED
        changes["fault"] = f"The request reached its max_wait of {allowed} s. {request.reason}"
    return changes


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
    narrow = (key for key, hosts in seen.eligible.items() if len(hosts) < len(seen.hosts))
    sets = {key: str(number) for number, key in enumerate(narrow)}

    def describe(request: Request) -> engine.Document:
        return snapshots.request(
            request.id,
            request.need,
            len(request.servers),
            waited=max(now - request.submitted_at, 0),
            hosts=sets.get(eligibility.key(request.need)),
            paused=[pool for pool, until in request.paused.items() if until > now] or None,
        )

    return {
        "version": 1,
        "hosts": [snapshots.host(host, total(unowned[host.name])) for host in seen.hosts],
        "host_sets": {name: seen.eligible[key] for key, name in sets.items()},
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

"""Makes the record of a request that is to wait, from Nova's RequestSpec."""

import uuid
from dataclasses import replace
from typing import Any

from nova_fairshare import hints
from nova_fairshare.db import clock
from nova_fairshare.engine import Policy
from nova_fairshare.model import Request
from nova_fairshare.nova_compat import ports, request_specs, schedule_and_build, shelving
from nova_fairshare.waiting import deadlines

FIRST_REASON = "queued: no host has been found yet"
NO_DEADLINE = 1e15
MAX_TRANSIT = 600  # from the API to the queue: ten times Nova's rpc_response_timeout


def submitted_at(context: Any) -> float:
    """When the API took the request, unless that host's clock is plainly wrong."""
    moment, now = clock.from_host(schedule_and_build.submitted_at(context)), clock.now()
    return moment if now - MAX_TRANSIT < moment <= now else now


def unshelve_id(server: str) -> str:
    return str(uuid.uuid5(uuid.UUID(server), "unshelve"))


def request(
    request_id: str,
    servers: list[str],
    spec: request_specs.Spec,
    given_hints: hints.Hints,
    since: float,
    policy: Policy | None,
    **kind: Any,
) -> Request:
    requires, forbids = request_specs.constraints(spec)
    requires = list(dict.fromkeys([*requires, *ports.segments(spec)]))
    need = request_specs.need(spec, given_hints)
    need = replace(need, requires=requires, forbids=forbids, ports=ports.amounts(spec), **kind)
    if need.unshelve:
        need = replace(need, cell=shelving.cell_of(servers[0]))
    deadline = max(since, need.not_before or 0) + deadlines.allowed(policy, given_hints)
    return Request(request_id, servers, need, since, deadline, reason=FIRST_REASON)


def preempted_return(spec: request_specs.Spec, since: float) -> Request:
    """The unshelve of a preempted server. It waits for as long as it takes."""
    server, given_hints = (
        request_specs.server_id(spec),
        hints.parse_stored(request_specs.hints(spec)),
    )
    if "requested_networks" not in spec:  # it is the stored one
        ports.add_to_stored(spec)
    unshelve = request(
        unshelve_id(server), [server], spec, given_hints, since, None, unshelve=True, preempted=True
    )
    need = replace(unshelve.need, time_limit=None, max_time_limit=None, shelvable=True)
    return replace(unshelve, need=need, deadline=NO_DEADLINE)

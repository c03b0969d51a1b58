"""Keeps a request that libcore rejects as input from stopping the round."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from oslo_log import log

from nova_fairshare import engine
from nova_fairshare.db import clock
from nova_fairshare.ledger import plans, snapshot
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.model import Request
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)


@dataclass
class Aside:
    """A request that is bad by itself can never start, and is ended. One that is bad only together
    with older ones, or with the cloud as it is, keeps waiting."""

    faults: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)


def _plan(facts: Facts, settings: dict[str, Any]) -> plans.Plan:
    return plans.parse(facts.policy.plan_text(facts.encode(**settings)))


def plan(facts: Facts, parked: Parked, **settings: Any) -> tuple[Facts, plans.Plan, Aside]:
    """The facts that libcore has accepted, its plan, and the requests that were left out."""
    try:
        return facts, _plan(facts, settings), Aside()
    except ValueError:
        rows = facts.rows and facts.rows._replace(requests=[], templates={})
        listed = replace(facts, requests=parked.among(parked.by_id), rows=rows)

    def without(ids: Collection[str]) -> tuple[Facts, plans.Plan]:
        fewer = replace(listed, requests=[each for each in listed.requests if each.id not in ids])
        return fewer, _plan(fewer, settings)

    aside, left_out = Aside(), set(listed.contenders)
    without(left_out)  # raises if no request is to blame
    for each in listed.contenders.values():
        if fault := _fault(facts.policy, each):
            aside.faults[each.id] = fault

    def let_in(some: list[str]) -> None:
        try:
            without(left_out.difference(some))
            left_out.difference_update(some)
        except ValueError as error:
            if len(some) == 1:
                aside.reasons[some[0]] = _reason(error)
            else:
                let_in(some[: len(some) // 2])
                let_in(some[len(some) // 2 :])

    let_in([each for each in listed.contenders if each not in aside.faults])
    return *without(left_out), aside


def _reason(error: ValueError) -> str:
    return f"invalid: the request cannot be planned ({error})"


def _fault(policy: engine.Policy, request: Request) -> str | None:
    alone = snapshot.request(request.id, request.need, len(request.servers))
    try:
        policy.plan(engine.encode({"version": 1, "now": clock.now(), "waiting": [alone]}))
    except ValueError as error:
        fault = f"The request can never start. {_reason(error)}"
        LOG.warning("%s", fault, instance_uuid=request.servers[0])
        return fault
    return None

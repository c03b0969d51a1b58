"""A round's side of preemption: what limits it, and recording whom it has named."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, preemptions
from nova_fairshare.db import records as ledger
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import snapshot
from nova_fairshare.ledger.bookings import Calendar, is_of_policy
from nova_fairshare.ledger.plans import Plan, Victim
from nova_fairshare.model import (
    DELETE,
    DRAIN,
    IDLE,
    PREEMPTION,
    SHELVE,
    Action,
    ActionStage,
    Allocation,
    Request,
)
from nova_fairshare.nova_compat.cells import Server
from nova_fairshare.observe import victims
from nova_fairshare.queue import drain_plan

LOG = log.getLogger(__name__)

_CAUSES = {
    "guarantee": "is owed its guarantee",
    "share": "is further below its fair share",
    "reservation": "has a reservation",
    "booking": "has a booking",
    "idle": "waits for the room of an idle server",
}


def allowance(records: Sequence[Action], is_paused: bool) -> int:
    """How many more servers may be named now."""
    named = sum(each.is_pending or bool(each.token) for each in records if each.cause != DRAIN)
    return 0 if is_paused else max(int(CONF.fairshare.max_preemptions_per_hour) - named, 0)


def members_victims(records: Sequence[Action], calendar: Calendar) -> int:
    """How many have been named for members' bookings. A booking that is no longer stored may have
    been a member's."""
    of_operators = {each.id for each in calendar.stored if "user" not in each.asked}
    return sum(
        each.is_pending or bool(each.token)
        for each in records
        if each.cause != DRAIN
        if each.booking and each.booking not in of_operators and not is_of_policy(each.booking)
    )


def leaving(records: Sequence[Action], is_paused: bool) -> dict[str, str]:
    """The request that each victim is making room for. Turning preemption off spares those that
    have only had notice."""
    is_on = not is_paused and CONF.fairshare.max_preemptions_per_hour
    return preemptions.leaving(each for each in records if is_on or each.token)


def _by_server(connection: sa.Connection, plan: Plan) -> dict[str, dict[str, Victim]]:
    """The plan's victims per server and consumer. A resize gives a server two allocations."""
    wanted = (each for each in plan["preempt"] if CONF.fairshare.enforce or each["cause"] != DRAIN)
    named = {snapshot.server_of(each["id"]): each for each in wanted}
    moving = {a.consumer: a.moving for a in ledger.select(connection, Allocation, consumer=named)}
    found: dict[str, dict[str, Victim]] = defaultdict(dict)
    for consumer, victim in named.items():
        found[moving.get(consumer) or consumer][consumer] = victim
    return found


def _is_due(action: Action, now: float) -> bool:
    needed_at = drain_plan.needed_at(action) if action.cause == DRAIN else 0
    return action.due_at is not None and max(action.due_at, needed_at) <= now


def record(
    connection: sa.Connection,
    policy: Policy,
    plan: Plan,
    records: Sequence[Action],
    requests: Mapping[str, Request],
    servers: Mapping[str, Server],
    now: float,
) -> None:
    """A notice runs out only in a round that still wants the server."""
    named, reprieved = _by_server(connection, plan), victims.reprieved(records, servers)
    pools = {each["id"]: each["pool"] for each in plan["wait"] if "kept" in each}

    def purpose(victim: str) -> Document:
        parts = named.pop(victim)
        wanted = parts.get(victim) or parts[min(parts)]
        if wanted["cause"] == DRAIN:
            return drain_plan.purpose(plan, wanted)
        booking = wanted["for"] if wanted["cause"] == "booking" else None
        if booking:
            group, pool = next(
                (b["group"], b["pool"]) for b in plan["bookings"] if b["id"] == booking
            )
        else:
            group, pool = (
                policy.group_of(requests[wanted["for"]].need.project),
                pools[wanted["for"]],
            )
        leaving = {consumer: each["for"] for consumer, each in parts.items()}
        return {
            "cause": IDLE if wanted["cause"] == "idle" else PREEMPTION,
            "request": "" if booking else wanted["for"],
            "booking": booking,
            "why": f"{group} {_CAUSES[wanted['cause']]} in {pool}",
            "allocations": None if leaving.keys() == {victim} else leaving,
        }

    for each in (each for each in records if each.is_pending):
        if each.server not in named:
            if not each.token:
                actions.advance(connection, each, stage=ActionStage.WITHDRAWING)
            continue
        changes = purpose(each.server)
        cause = changes.pop("cause")
        if cause != each.cause and each.token and DRAIN in (cause, each.cause):
            continue
        if cause != each.cause and not each.token:  # a later round names it anew
            changes = {"stage": ActionStage.WITHDRAWING}
        elif each.server in reprieved:
            changes |= {"verb": SHELVE, "stage": ActionStage.PLANNED}
        elif replace(each, **changes).leaving == each.leaving:
            changes = changes if cause == DRAIN and changes["why"] != each.why else {}
            if each.stage is ActionStage.NOTICE and _is_due(replace(each, **changes), now):
                changes["stage"] = ActionStage.ACTING
            if not changes:
                continue
        actions.advance(connection, each, **changes)
    for victim in [it for it in named if it in servers]:  # a drain also names leaked allocations
        server = servers[victim]
        wanted = purpose(victim)
        verb = DELETE if victims.deletes(server, None) and wanted["cause"] == PREEMPTION else SHELVE
        new = Action(str(uuid.uuid4()), victim, server.project, verb=verb, named_at=now, **wanted)
        if actions.insert(connection, new):  # or else a later round does
            LOG.info(
                "Preempting for %s: %s", new.booking or new.request, new.why, instance_uuid=victim
            )

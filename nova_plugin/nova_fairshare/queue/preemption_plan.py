"""A round's side of preemption: what limits it, and recording whom it has named."""

import uuid
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import preemptions
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import snapshot
from nova_fairshare.model import Preemption, PreemptionStage, Request
from nova_fairshare.nova_compat.cells import Server

LOG = log.getLogger(__name__)

_CAUSES = {"guarantee": "is owed its guarantee", "share": "is further below its fair share"}


def allowance(records: Sequence[Preemption]) -> int:
    """How many more servers may be named now."""
    named = sum(
        each.stage not in (PreemptionStage.SPARING, PreemptionStage.SPARED) for each in records
    )
    return (
        max(int(CONF.fairshare.max_preemptions_per_hour) - named, 0)
        if CONF.fairshare.enforce
        else 0
    )


def leaving(records: Sequence[Preemption]) -> dict[str, str]:
    """The request that each victim is making room for. Turning preemption off spares those that
    have only had notice."""
    is_on = CONF.fairshare.enforce and CONF.fairshare.max_preemptions_per_hour
    return {r.server: r.request for r in records if r.is_pending and (is_on or r.token)}


def record(
    connection: sa.Connection,
    policy: Policy,
    plan: Document,
    records: Sequence[Preemption],
    requests: Mapping[str, Request],
    servers: Mapping[str, Server],
    now: float,
) -> None:
    """A notice runs out only in a round that still wants the server."""
    named = {snapshot.server_of(each["id"]): each for each in plan["preempt"]}
    pools = {each["id"]: each["pool"] for each in plan["wait"] if "kept" in each}

    def cause(wanted: Document) -> str:
        group = policy.group_of(requests[wanted["for"]].need.project)
        return f"{group} {_CAUSES[wanted['cause']]} in {pools[wanted['for']]}"

    for each in (each for each in records if each.is_pending):
        wanted = named.pop(each.server, None)
        if not wanted:
            if not each.token:
                preemptions.advance(connection, each, stage=PreemptionStage.SPARING)
        elif wanted["for"] != each.request:
            preemptions.advance(connection, each, request=wanted["for"], cause=cause(wanted))
        elif (
            each.stage is PreemptionStage.NOTICE and each.due_at is not None and each.due_at <= now
        ):
            preemptions.advance(connection, each, stage=PreemptionStage.TAKING)
    for victim, wanted in named.items():
        server = servers[victim]
        LOG.info("Preempting for %s: %s", wanted["for"], cause(wanted), instance_uuid=victim)
        preemptions.insert(
            connection,
            Preemption(
                str(uuid.uuid4()),
                victim,
                server.project,
                wanted["for"],
                cause(wanted),
                server.terms.deletes,
                now,
            ),
        )

"""The filter's job: gather the facts about one request, ask libcore, and take the hold."""

import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace

import sqlalchemy as sa

from nova_fairshare import engine, snapshots
from nova_fairshare.conf import CONF
from nova_fairshare.db import ledger, requests
from nova_fairshare.model import Control, Hold, Host, Need, Stage, Usage
from nova_fairshare.nova_compat.specs import Operation, Preferences


class Refused(Exception):
    pass


class Superseded(Refused):
    """Refused even without `enforce`."""


@dataclass(frozen=True)
class Candidate:
    """A request in Nova's scheduler. In a multi-create, `server` is the first member."""

    server: str
    need: Need
    operation: Operation
    offered: dict[str, tuple[str, ...]]  # the nodes that Nova has found, and their aggregates
    attempt: list[str] | None  # a replay's request id and token


def admit(connection: sa.Connection, candidate: Candidate, take_hold: bool) -> Preferences:
    """Return the nodes that the request may use, or raise Refused. Holds need the lock."""
    is_replay = candidate.operation.is_create and _is_live_replay(connection, candidate.attempt)
    control = ledger.control(connection)
    if control.policy is None:
        if CONF.fairshare.policy_file and not candidate.operation.is_move:
            raise Refused("nova-fairshare-queue has not published the policy yet")
        return Preferences(dict.fromkeys(candidate.offered, 0))
    policy = engine.load_policy(control.policy)
    by_aggregates = {names: policy.pool_of(names) for names in set(candidate.offered.values())}
    pool_of = {node: by_aggregates[names] for node, names in candidate.offered.items()}

    holds = ledger.select(connection, Hold)
    own = [hold for hold in holds if hold.server == candidate.server]
    if is_replay and (planned := [hold for hold in own if hold.request]):
        return _follow_plan(planned[0], holds, pool_of)

    others = [hold for hold in holds if hold.server != candidate.server]
    answer = _ask(connection, control, policy, candidate, others, set(by_aggregates.values()))
    if not answer["pools"]:
        raise Refused(f"{answer['reason']}: {answer['detail']}")
    if take_hold and not candidate.operation.is_move:
        ledger.delete(connection, Hold, own)
        ledger.insert(connection, Hold, _new_holds(candidate, answer))
    ranks = {pool: rank for rank, pool in enumerate(answer["pools"])}
    nodes = answer.get("hosts", pool_of)
    return Preferences({node: ranks[pool_of[node]] for node in nodes if pool_of[node] in ranks})


def _is_live_replay(connection: sa.Connection, attempt: list[str] | None) -> bool:
    """A replay that has lost its lease must not allocate: its servers may be running by now."""
    if not attempt:
        return False
    request = requests.get(connection, attempt[0])
    if not request or request.stage is not Stage.SCHEDULING or [request.token] != attempt[1:]:
        raise Superseded("a later attempt has replaced this replay")
    return True


def _follow_plan(own: Hold, holds: list[Hold], pool_of: dict[str, str]) -> Preferences:
    """A round has admitted this request already."""
    return Preferences(
        pool_ranks={node: 0 for node, pool in pool_of.items() if pool == own.pool},
        planned={
            hold.server: hold.host for hold in holds if hold.request == own.request and hold.host
        },
    )


def _ask(
    connection: sa.Connection,
    control: Control,
    policy: engine.Policy,
    candidate: Candidate,
    holds: list[Hold],
    pools: Collection[str],
) -> engine.Document:
    now = time.time()
    operation, need = candidate.operation, candidate.need
    if not operation.is_create and need.pool not in policy.pools:
        need = replace(need, pool=None)  # a hint outlives the create, and may outlive its pool
    contended = control.lease_until > now and requests.any_unstarted(connection)
    offer: engine.Document = {
        "pools": list(pools),
        "contended": contended,
        "move": operation.is_move,
    }
    for home in ledger.select(connection, Host, name=[operation.node]) if operation.node else ():
        pool = policy.pool_of(tuple(home.aggregates))
        offer["from"] = {"pool": pool, "resources": operation.resources}

    # Most requests are decided by the totals alone, however many hosts there are.
    needs_hosts = contended or (operation.count > 1 and len(pools) > 1)
    hosts = ledger.select(connection, Host, name=list(candidate.offered)) if needs_hosts else []
    usage = ledger.select(connection, Usage, pool=list(pools))
    snapshot = {
        "version": 1,
        "capacity": control.capacity,
        "hosts": [snapshots.host(host, host.used) for host in hosts],
        "servers": [
            *snapshots.totals(usage),
            *snapshots.holds(policy, holds, {host.name for host in hosts}),
        ],
        "history": snapshots.history(policy, usage, now),
        "waiting": [snapshots.request(candidate.server, need, operation.count)],
    }
    return policy.admit(engine.encode(snapshot), engine.encode(offer))


def _new_holds(candidate: Candidate, answer: engine.Document) -> list[Hold]:
    need = candidate.need
    return [
        Hold(
            id=str(uuid.uuid4()),
            server=candidate.server,
            project=need.project,
            user=need.user,
            pool=answer["pools"][0],
            host=host,
            resources=need.resources,
            taken_at=time.time(),
            sibling=position > 0,
        )
        for position, host in enumerate(answer.get("planned", [None] * candidate.operation.count))
    ]

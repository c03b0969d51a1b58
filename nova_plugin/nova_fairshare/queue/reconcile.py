"""Brings the ledger into line with an observation."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare import engine, snapshots
from nova_fairshare.db import ledger
from nova_fairshare.engine import Policy
from nova_fairshare.model import Amounts, Claim, Hold, Host, ServerGroup, Usage, total
from nova_fairshare.observe import Observation


class Reconciled(NamedTuple):
    claims: list[Claim]
    usage: list[Usage]
    groups: list[ServerGroup]
    corrections: int  # servers that turned up running, with no hold before them


def apply(
    connection: sa.Connection, policy: Policy, seen: Observation, paid: dict[str, float], now: float
) -> Reconciled:
    claims = [
        replace(claim, paid=paid[claim.consumer])
        if claim.paid == 0 and claim.consumer in paid
        else claim
        for claim in seen.claims
    ]
    old_claims, old_usage = ledger.select(connection, Claim), ledger.select(connection, Usage)
    expected = {claim.consumer for claim in old_claims} | {hold.server for hold in seen.ended_holds}
    usage = _sum_usage(policy, seen, old_usage, now)
    groups = _follow_groups(seen, ledger.select(connection, ServerGroup), now)
    ledger.replace_all(connection, Host, seen.hosts)
    ledger.replace_all(connection, Claim, claims, old_claims)
    ledger.replace_all(connection, Usage, usage, old_usage)
    ledger.replace_all(connection, ServerGroup, groups)
    ledger.delete(connection, Hold, seen.ended_holds)
    corrections = sum(claim.paid is None and claim.consumer not in expected for claim in claims)
    return Reconciled(claims, usage, groups, corrections)


def _follow_groups(seen: Observation, recorded: list[ServerGroup], now: float) -> list[ServerGroup]:
    """A group stays while it is young, or while a request or a hold names it."""
    members: dict[str | None, dict[str, str]] = defaultdict(dict)
    for claim in seen.claims:
        if claim.server_group:
            members[claim.server_group][claim.consumer] = claim.host
    groups = {group.id: group for group in recorded}
    for uuid, found in seen.groups.items():
        known = groups.pop(uuid, found)
        if (
            found
            and known
            and (uuid in seen.wanted_groups or known.started_at > now - engine.YOUNG_SECONDS)
        ):
            groups[uuid] = replace(known, members=members[uuid])
    return list(groups.values())


def _sum_usage(policy: Policy, seen: Observation, before: list[Usage], now: float) -> list[Usage]:
    """A row is rewritten only when the use changes; its average at any time follows from it."""
    places = {host.name: (policy.pool_of(tuple(host.aggregates)), host.up) for host in seen.hosts}
    claimed: dict[tuple[str, str], dict[bool, list[Amounts]]] = defaultdict(
        lambda: {True: [], False: []}
    )
    for claim in seen.claims:
        if claim.project:
            pool, up = places[claim.host]
            claimed[pool, claim.project][up].append(claim.resources)

    old_rows = {(row.pool, row.project): row for row in before}
    rows = []
    for key in sorted(claimed.keys() | old_rows.keys()):
        used, offline = total(claimed[key][True]), total(claimed[key][False])
        old = old_rows.get(key)
        average = snapshots.average_at(policy, old, now) if old else {}
        if used or offline or average:
            unchanged = old and (old.used, old.offline) == (used, offline)
            rows.append(old if old and unchanged else Usage(*key, used, offline, average, now))
    return rows

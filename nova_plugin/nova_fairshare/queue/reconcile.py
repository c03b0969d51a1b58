"""Brings the ledger into line with an observation."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import records
from nova_fairshare.engine import Policy
from nova_fairshare.ledger import snapshot
from nova_fairshare.model import Allocation, Amounts, Hold, Host, ServerGroup, Usage, total
from nova_fairshare.observe.observer import Observation
from nova_fairshare.policy import aggregates


class Reconciled(NamedTuple):
    allocations: list[Allocation]
    usage: list[Usage]
    groups: list[ServerGroup]
    corrections: int  # servers that turned up running, with no hold before them


def apply(
    connection: sa.Connection, policy: Policy, seen: Observation, paid: dict[str, float], now: float
) -> Reconciled:
    allocations = [
        replace(allocation, paid=paid[allocation.consumer])
        if allocation.paid == 0 and allocation.consumer in paid
        else allocation
        for allocation in seen.allocations
    ]
    old_allocations, old_usage = (
        records.select(connection, Allocation),
        records.select(connection, Usage),
    )
    expected = {allocation.consumer for allocation in old_allocations} | {
        hold.server for hold in seen.ended_holds
    }
    usage = _sum_usage(policy, seen, old_usage, now)
    groups = _follow_groups(seen, records.select(connection, ServerGroup), now)
    records.replace_all(connection, Host, seen.hosts)
    records.replace_all(connection, Allocation, allocations, old_allocations)
    records.replace_all(connection, Usage, usage, old_usage)
    records.replace_all(connection, ServerGroup, groups)
    records.delete(connection, Hold, seen.ended_holds)
    _note_aggregates(connection, seen)
    corrections = sum(
        bool(allocation.project) and allocation.paid is None and allocation.consumer not in expected
        for allocation in allocations
    )
    return Reconciled(allocations, usage, groups, corrections)


def _note_aggregates(connection: sa.Connection, seen: Observation) -> None:
    present = seen.census.aggregates
    renamed = {present[uuid]: old for uuid, old in seen.aggregates.items() if present[uuid] != old}
    records.set_notes(connection, renamed_aggregates=renamed, **{aggregates.NOTE: seen.aggregates})


def _follow_groups(seen: Observation, recorded: list[ServerGroup], now: float) -> list[ServerGroup]:
    """A group stays while it is young, or while a request or a hold names it."""
    members: dict[str | None, dict[str, str]] = defaultdict(dict)
    for allocation in seen.allocations:
        if allocation.server_group:
            members[allocation.server_group][allocation.consumer] = allocation.host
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
    for allocation in seen.allocations:
        if allocation.project:
            pool, up = places[allocation.host]
            claimed[pool, allocation.project][up].append(allocation.resources)

    old_rows = {(row.pool, row.project): row for row in before}
    rows = []
    for key in sorted(claimed.keys() | old_rows.keys()):
        used, offline = total(claimed[key][True]), total(claimed[key][False])
        old = old_rows.get(key)
        average = snapshot.average_at(policy, old, now) if old else {}
        if used or offline or average:
            unchanged = old and (old.used, old.offline) == (used, offline)
            rows.append(old if old and unchanged else Usage(*key, used, offline, average, now))
    return rows

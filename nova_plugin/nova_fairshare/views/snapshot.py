"""The facts for a snapshot of the live cloud, for a process that is not the leader."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import clock, extensions, outlooks, preemptions, records, requests
from nova_fairshare.engine import MILLION, Document
from nova_fairshare.ledger import budgets, last_round
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.deficits import Deficits
from nova_fairshare.ledger.facts import Facts, Settings, Shared
from nova_fairshare.ledger.moves import Destinations
from nova_fairshare.model import (
    Allocation,
    Amounts,
    Eligible,
    GroupTotals,
    Host,
    Kinds,
    Meter,
    Usage,
    total,
)
from nova_fairshare.views import rows
from nova_fairshare.waiting import backoff


def _unowned(allocations: list[Allocation]) -> dict[str, Amounts]:
    on_host = defaultdict(list)
    for each in allocations:
        if not each.project:
            on_host[each.host].append(each.resources)
    return {name: total(amounts) for name, amounts in on_host.items()}


def _running(
    connection: sa.Connection, since: float, now: float, holders: Collection[str]
) -> dict[str, Counter[str]]:
    """As of the last round, and for these holders as of now."""
    noted = records.note(connection, "running", {})
    running = {kind: Counter[str](noted.get(kind, {})) for kind in ("users", "groups")}
    for row in records.select(connection, GroupTotals, pool=[""], name=holders):
        if (row.figures["budget"] or {}).get("charge") == "hour":
            cost = round(row.figures["in_use"] * MILLION)
            running[row.kind][row.name] += engine.accrue(cost, int(since), int(max(now, since)))
    return running


def facts(
    connection: sa.Connection, holders: Collection[str] = (), from_pages: bool = True
) -> Facts:
    """The cloud as the next round would see it: the last round's pages, and what has been written
    since. `holders` are the users and groups whose budgets bear on the question."""
    control, policy, now = records.control(connection), rows.policy(connection), clock.now()
    calendar = Calendar.read(connection, control)
    shared, ends = Shared.select(connection, policy, calendar), extensions.recent_ends(connection)
    kinds = Kinds.from_json(records.note(connection, "kinds", None))
    if last := last_round.read(connection) if from_pages else None:
        hosts = records.select(connection, Host, name={it.host for it in shared.holds if it.host})
        allocations = records.select(connection, Allocation, consumer={*last.consumers, *ends})
        parked, unowned = last.requests, last.unowned
        kinds.of_request.update(last.kind_of)
        for each in last.rows.templates.values():  # no host, until a forecast has stored the kind
            kinds.eligible.setdefault(last.kind_of[each.id], Eligible((), each.need.resources))
    else:
        hosts, allocations = (
            records.select(connection, Host),
            records.select(connection, Allocation),
        )
        parked, unowned = requests.select_all(connection), _unowned(allocations)
        ahead = outlooks.read(connection)
        kinds.of_request.update((id, it.kind) for id, it in ahead.items() if it.kind)
    unshelves = [each.servers[0] for each in parked if each.need.unshelve]
    probes = backoff.find_probes(parked, kinds, preemptions.served(shared.preemptions), now)
    return Facts(
        policy=policy,
        control=control,
        now=now,
        settings=Settings.read(connection),
        shared=shared,
        calendar=calendar,
        deficits=Deficits.read(connection),
        hosts={each.name: each for each in hosts},
        unowned=unowned,
        allocations=[
            replace(it, ends_at=max(it.ends_at, ends[it.consumer]))
            if it.ends_at and it.consumer in ends
            else it
            for it in allocations
        ],
        usage=records.select(connection, Usage) if policy.has_history else [],
        requests=parked,
        kinds=kinds,
        running=_running(connection, control.tallied_at, now, holders),
        paid=budgets.paid(records.select(connection, Meter, server=unshelves)),
        leaving=preemptions.leaving(shared.preemptions),
        behind_probes=probes.behind,
        paused_probes=probes.paused,
        rows=last.rows if last else None,
        destinations=Destinations.read(connection),
    )


def read(connection: sa.Connection) -> Document:
    """All of it as JSON, from the records."""
    holders = [each.name for each in records.select(connection, GroupTotals, pool=[""])]
    found = facts(connection, holders, from_pages=False)
    return found.whole | {
        "names": records.note(connection, "names", {}),
        "policy": found.policy.document,
    }

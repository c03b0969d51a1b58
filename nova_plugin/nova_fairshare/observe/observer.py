"""Looks at Nova and Placement, which are the truth that the ledger follows."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nova_fairshare.model import (
    UNDER_WAY,
    Allocation,
    Hold,
    Host,
    Kinds,
    Meter,
    Preemption,
    Request,
    ServerGroup,
    Stage,
    Trust,
)
from nova_fairshare.nova_compat import build_requests, cells, placement, server_groups
from nova_fairshare.observe import allocations, hosts, victims
from nova_fairshare.observe.eligibility import Eligibility
from nova_fairshare.observe.providers import Providers, Trees

# For a multi-create whose first server was deleted and whose conductor never came back.
ORPHANED_SIBLING_SECONDS = 1800
# The same for the deleted server itself, for which the scheduler may still allocate.
ORPHANED_SECONDS = 120


@dataclass(frozen=True)
class Records:
    """The ledger, as it was before Nova was read."""

    hosts: list[Host]
    holds: list[Hold]
    trusts: list[Trust]
    requests: list[Request]
    groups: list[str]
    preemptions: list[Preemption]
    meters: list[Meter]

    def are_quiet(self) -> bool:
        """Whether nothing is on its way that could move without the ledger's lock."""
        return (
            not self.holds
            and all(each.stage is Stage.WAITING for each in self.requests)
            and not any(each.stage in UNDER_WAY for each in self.preemptions)
        )


@dataclass(frozen=True)
class Observation:
    census: cells.Census = field(compare=False)
    trees: Trees = field(compare=False)
    hosts: list[Host]
    allocations: list[Allocation]
    ended_holds: list[Hold]
    gone: set[str]  # servers of parked creates that have no BuildRequest any more
    busy: set[str]  # servers, in a cell or not
    built: set[str]  # requests that have nothing left to wait for
    fell_back: set[str]  # started unshelves whose server is shelved again
    kinds: Kinds
    groups: dict[str, ServerGroup | None]  # None for one that has been deleted
    wanted_groups: set[str]
    reprieved: set[str]  # victims whose notice must change, for which a round is due
    aggregates: dict[str, str] = field(default_factory=dict)  # UUID: its name in the policy


class Observer:
    def __init__(self) -> None:
        self._cells = cells.Cells()
        self._providers = Providers()
        self.eligibility = Eligibility()
        self._allocations: list[Allocation] = []

    def take_over(self, recorded: list[Allocation], kinds: Kinds) -> None:
        """Go on from another leader's allocations, some of which Placement does not show."""
        self._allocations = recorded
        self.eligibility.take_over(kinds)

    def observe(self, records: Records, deleted_since: float) -> Observation:
        """The reads follow the path of a server: API database, cell, Placement. So if one shows
        that a create is over, the later ones show whatever it allocated."""
        holds, requests = records.holds, records.requests
        requested = build_requests.requested()
        unscheduled = build_requests.without_cell(
            {hold.server for hold in holds if hold.sibling or hold.server not in requested}
        )
        expected = {
            *(hold.server for hold in holds),
            *(
                allocation.consumer
                for allocation in self._allocations
                if allocation.paid is not None
            ),
            *(server for r in requests if r.stage is Stage.STARTED for server in r.servers),
            *(each.server for each in records.preemptions if each.is_pending),
        }
        census = self._cells.take_census(deleted_since, expected - requested)
        nodes = {host.provider: host for host in census.hosts}
        if not census.complete:
            nodes = {host.provider: replace(host, up=False) for host in records.hosts} | nodes

        def is_at_rest(consumer: str, root: str) -> bool:
            server = census.servers.get(consumer)
            if not server or server.busy or not server.node:
                return False
            return root not in nodes or nodes[root].name == server.node

        providers = self._providers.refresh(is_at_rest)
        trees = defaultdict(list)
        for provider in providers.values():
            trees[provider.root].append(provider)
        nodes = {root: host for root, host in nodes.items() if root in trees}
        sharing = placement.sharing_providers() if trees.keys() - nodes.keys() else []
        shared = [p for root in {each.root for each in sharing} - nodes.keys() for p in trees[root]]

        named = [hold.server_group for hold in holds] + [each.need.group for each in requests]
        wanted = {group for group in named if group}
        found, group_of = server_groups.read(wanted.union(records.groups))
        owners = allocations.Owners(census, records.holds, records.preemptions, requested, group_of)
        placed = allocations.find(owners, self._allocations, nodes, trees, shared)
        measured, self._allocations = hosts.measure(
            nodes, trees, shared, census, placed, self._allocations
        )

        creates = [each for each in requests if not each.need.unshelve]
        parked = (r for r in creates if r.stage in (Stage.WAITING, Stage.PLANNED))
        started = (r for r in creates if r.stage is Stage.STARTED and census.complete)
        building = {uuid for uuid, server in census.servers.items() if server.building}
        unshelved, fell_back = _follow_unshelves(requests, census)
        queued = {
            r.servers[0] for r in requests if r.need.unshelve and r.stage is not Stage.STARTED
        }
        return Observation(
            census=census,
            hosts=measured,
            allocations=self._allocations,
            ended_holds=_ended_holds(
                holds, self._allocations, census, requested | queued, unscheduled
            ),
            gone={server for request in parked for server in request.servers} - requested,
            busy={uuid for uuid, server in census.servers.items() if server.busy} | requested,
            built={r.id for r in started if building.isdisjoint(r.servers)} | unshelved,
            fell_back=fell_back,
            kinds=self.eligibility.find(requests, measured, trees, census),
            trees=trees,
            groups=dict.fromkeys(wanted.union(records.groups)) | {each.id: each for each in found},
            wanted_groups=wanted,
            reprieved=victims.reprieved(records.preemptions, census.servers),
        )


def _follow_unshelves(
    requests: Sequence[Request], census: cells.Census
) -> tuple[set[str], set[str]]:
    """Those whose server is deleted or no longer shelved, and those whose host has failed."""
    over, fell_back = set(), set()
    for request in (each for each in requests if each.need.unshelve):
        server = census.servers.get(request.servers[0])
        if not server:
            if census.complete:
                over.add(request.id)
        elif not server.busy and not server.offloaded:
            over.add(request.id)
        elif not server.busy and request.stage is Stage.STARTED:
            fell_back.add(request.id)
    return over, fell_back


def _ended_holds(
    holds: Sequence[Hold],
    found: list[Allocation],
    census: cells.Census,
    requested: set[str],
    unscheduled: set[str],
) -> list[Hold]:
    """A hold ends when its allocation shows, or when Nova is no longer working on its server."""
    allocated = defaultdict(list)
    for allocation in found:
        allocated[allocation.consumer].append((allocation.resources, allocation.price_factor))

    def has_ended(hold: Hold) -> bool:
        patience = ORPHANED_SIBLING_SECONDS if hold.sibling else ORPHANED_SECONDS
        may_yet_allocate = hold.server in unscheduled and (
            hold.server in requested or time.time() - hold.taken_at <= patience
        )
        if hold.sibling:
            return not may_yet_allocate
        server = census.servers.get(hold.server)
        in_progress = may_yet_allocate or hold.server in requested or bool(server and server.busy)
        return (hold.resources, hold.price_factor) in allocated[hold.server] or not in_progress

    return [hold for hold in holds if has_ended(hold)]

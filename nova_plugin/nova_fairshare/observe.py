"""Looks at Nova and Placement, which are the truth that the ledger follows."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nova_fairshare.eligibility import Eligibility
from nova_fairshare.model import Amounts, Claim, Hold, Host, Request, Stage, total
from nova_fairshare.nova_compat import cells, placement, unbuilt
from nova_fairshare.providers import Provider, Providers

# For a multi-create whose first server was deleted and whose conductor never came back.
ORPHANED_SIBLING_SECONDS = 1800

Owner = tuple[str | None, str | None]


@dataclass(frozen=True)
class Observation:
    hosts: list[Host]
    claims: list[Claim]
    ended_holds: list[Hold]
    gone: set[str]  # parked servers that have no BuildRequest any more
    in_build: set[str]  # servers, in a cell or not
    built: set[str]  # started requests that have no server in BUILD any more
    eligible: dict[tuple[str | None, ...], list[str]]  # hosts per `eligibility.key`


class Observer:
    def __init__(self) -> None:
        self._providers = Providers()
        self._eligibility = Eligibility()
        self._claims: list[Claim] = []

    def observe(
        self, known_hosts: Sequence[Host], holds: Sequence[Hold], requests: Sequence[Request]
    ) -> Observation:
        """The arguments must have been read before this call.

        The reads follow the path of a server: API database, cell, Placement. So if one shows that a
        create is over, the later ones show whatever it allocated.
        """
        requested = unbuilt.requested()
        unscheduled = unbuilt.without_cell({hold.server for hold in holds if hold.sibling})
        census = cells.take_census()
        nodes = {host.provider: host for host in census.hosts}
        if not census.complete:
            nodes = {host.provider: replace(host, up=False) for host in known_hosts} | nodes

        def is_at_rest(consumer: str, root: str) -> bool:
            server = census.servers.get(consumer)
            if not server or server.busy or not server.node:
                return False
            return root not in nodes or nodes[root].name == server.node

        providers = self._providers.refresh(is_at_rest)
        generations = {uuid: provider.generation for uuid, provider in providers.items()}
        trees = defaultdict(list)
        for provider in providers.values():
            trees[provider.root].append(provider)
        nodes = {root: host for root, host in nodes.items() if root in trees}
        sharing = placement.sharing_providers() if trees.keys() - nodes.keys() else []
        shared = [p for root in {each.root for each in sharing} - nodes.keys() for p in trees[root]]

        self._claims = self._find_claims(census, nodes, trees, shared)
        parked = (r for r in requests if r.stage in (Stage.WAITING, Stage.PLANNED))
        started = (r for r in requests if r.stage is Stage.STARTED and census.complete)
        building = {uuid for uuid, server in census.servers.items() if server.building}
        return Observation(
            hosts=_measure_hosts(nodes, trees, shared, self._claims),
            claims=self._claims,
            ended_holds=_ended_holds(holds, self._claims, census, requested, unscheduled),
            gone={server for request in parked for server in request.servers} - requested,
            in_build=building | requested,
            built={request.id for request in started if building.isdisjoint(request.servers)},
            eligible=self._eligibility.find(list(nodes.values()), requests, generations),
        )

    def _find_claims(
        self,
        census: cells.Census,
        nodes: dict[str, Host],
        trees: dict[str, list[Provider]],
        shared: list[Provider],
    ) -> list[Claim]:
        parts: dict[str, dict[str, list[Amounts]]] = defaultdict(lambda: defaultdict(list))
        for root, host in nodes.items():
            for provider in trees[root]:
                for consumer, resources in provider.allocations.items():
                    parts[consumer][host.name].append(resources)
        for provider in shared:
            for consumer in provider.allocations.keys() & parts.keys():
                parts[consumer][min(parts[consumer])].append(provider.allocations[consumer])

        owners = {c.consumer: (c.project, c.user) for c in self._claims if c.project}
        claims = []
        for consumer, hosts in parts.items():
            server = census.servers.get(consumer)
            owner: Owner
            if server:
                owner = server.project, server.user
            else:  # a migration, or a server that is just being created or deleted
                owner = owners.get(consumer) or placement.owner(consumer) or (None, None)
            for name, amounts in hosts.items():
                # An evacuated server keeps its old allocation until that host returns.
                left_behind = server and server.node != name and server.node in hosts
                project, user = (None, None) if left_behind else owner
                claims.append(Claim(consumer, name, project, user, total(amounts)))

        # A build that has failed has no allocation until it gets one on an alternate host.
        names = {host.name for host in nodes.values()}
        for claim in self._claims:
            server = census.servers.get(claim.consumer)
            if server and server.building and claim.consumer not in parts and claim.host in names:
                claims.append(claim)
        return claims


def _measure_hosts(
    nodes: dict[str, Host],
    trees: dict[str, list[Provider]],
    shared: list[Provider],
    claims: list[Claim],
) -> list[Host]:
    """A host that lacks a class is credited with all that sharing providers have of it."""
    used = defaultdict(list)
    for claim in claims:
        used[claim.host].append(claim.resources)
    borrowed = total(provider.inventory.capacity for provider in shared)
    return [
        replace(
            host,
            capacity=borrowed | total(provider.inventory.capacity for provider in trees[root]),
            max_unit=total(provider.inventory.max_unit for provider in trees[root]),
            used=total(used[host.name]),
        )
        for root, host in nodes.items()
    ]


def _ended_holds(
    holds: Sequence[Hold],
    claims: list[Claim],
    census: cells.Census,
    requested: set[str],
    unscheduled: set[str],
) -> list[Hold]:
    """A hold ends when its allocation shows, or when Nova is no longer working on its server."""
    allocated = defaultdict(list)
    for claim in claims:
        allocated[claim.consumer].append(claim.resources)

    def has_ended(hold: Hold) -> bool:
        if hold.sibling:
            is_old = time.time() - hold.taken_at > ORPHANED_SIBLING_SECONDS
            return hold.server not in unscheduled or (hold.server not in requested and is_old)
        server = census.servers.get(hold.server)
        in_progress = hold.server in requested or (server is not None and server.busy)
        return hold.resources in allocated[hold.server] or not in_progress

    return [hold for hold in holds if has_ended(hold)]

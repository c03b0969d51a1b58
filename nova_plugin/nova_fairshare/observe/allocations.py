"""Turns Placement's allocations into allocations: whose each is, and on what terms."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Action, ActionStage, Allocation, Amounts, Hold, Host, total
from nova_fairshare.nova_compat import build_requests, cells, placement
from nova_fairshare.observe import victims
from nova_fairshare.observe.ends import Ends
from nova_fairshare.observe.exposure import Exposure
from nova_fairshare.observe.mobility import Mobility
from nova_fairshare.observe.providers import Provider


class Owners:
    def __init__(
        self,
        census: cells.Census,
        holds: Collection[Hold],
        preemptions: list[Action],
        requested: set[str],
        examined: Collection[str],
        group_of: dict[str, str],
        ends: Ends,
        exposure: Exposure,
        mobility: Mobility,
    ) -> None:
        """Of the `examined` consumers, the `requested` ones have a BuildRequest."""
        self._ends, self._exposure, self._mobility = ends, exposure, mobility
        self._holds = {hold.server: hold for hold in holds if hold.term and not hold.sibling}
        self.servers, self._examined = census.servers, examined
        self._requested, self._group_of = requested, group_of
        self._factors = {hold.server: hold.price_factor for hold in holds}
        self._named = {each.server: each for each in preemptions if each.is_pending}
        self._failed = {
            each.server: each.obstacle for each in preemptions if each.stage is ActionStage.FAILED
        }

    def _as_victim(self, uuid: str) -> cells.Server:
        server, yielded = self.servers[uuid], self._ends.yielded
        return victims.as_yielded(server, yielded[uuid]) if uuid in yielded else server

    def _end(self, uuid: str, preemptible: bool = False) -> dict[str, Any]:
        """A server that has yielded has no end unless it could be taken."""
        hold, end = self._holds.get(uuid), self._ends.get(uuid)
        booking: dict[str, Any] = {"booking": (hold and hold.window) or self._ends.booked.get(uuid)}
        if hold and not self._ends.is_paused and "keeps" not in (hold.term or ()):
            end = time_limits.end_of_hold(hold)
        if not end or (end.at_end == "yield" and uuid in self._ends.yielded and not preemptible):
            return booking
        return booking | {"ends_at": end.at, "at_end": end.at_end}

    def _preemptibility(self, uuid: str, host: str) -> tuple[bool, str | None]:
        """Whether a round may name the server, and what stands in the way of taking it."""
        server, record = self._as_victim(uuid), self._named.get(uuid)
        if record and record.token:
            is_stuck = clock.now() > (record.lease_until or 0) + CONF.fairshare.start_timeout
            return True, "its host has not finished taking it" if is_stuck else record.obstacle
        if server.node != host:  # a resize or its revert may be under way
            return bool(record) and victims.may_confirm(server, record), None
        if not victims.is_exposed(server, record):
            return False, None
        obstacle = victims.obstacle(server, record) or self._failed.get(uuid)
        if server.project in self._exposure.failing_projects and not victims.deletes(
            server, record
        ):
            obstacle = obstacle or victims.PROJECT_FAILS
        return not obstacle, obstacle

    def _idleness(self, uuid: str, host: str) -> dict[str, Any]:
        server, watch = self.servers[uuid], self._exposure.idle.get(uuid)
        if not watch or server.node != host or uuid in self._failed:
            return {}
        is_idle = victims.is_still_idle(server, self._named.get(uuid), watch.is_stopped)
        if not is_idle or server.project in self._exposure.failing_projects:
            return {}
        return {"idle_since": watch.since, "is_stopped": watch.is_stopped}

    def _movability(self, uuid: str, host: str) -> dict[str, Any]:
        server, record = self.servers[uuid], self._named.get(uuid)
        fails = victims.PROJECT_FAILS if server.project in self._exposure.failing_projects else None
        has_notice = uuid in self._ends.noticed
        return self._mobility.of_server(
            uuid, server, host, record, has_notice, self._failed.get(uuid) or fails
        )

    def of_server(self, uuid: str, host: str, resources: Amounts) -> Allocation:
        server = self.servers[uuid]
        preemptible, obstacle = self._preemptibility(uuid, host)
        return Allocation(
            uuid,
            host,
            server.project,
            server.user,
            resources,
            price_factor=server.terms.price_factor,
            paid=0 if server.busy else None,
            preemptible=preemptible,
            server_group=self._group_of.get(uuid),
            obstacle=obstacle,
            **self._end(uuid, preemptible),
            **self._idleness(uuid, host) | self._movability(uuid, host),
        )

    def _may_be_launching(self, uuid: str, before: Allocation | None) -> bool:
        """Its launch charge stays due until a pass has found that it is on no way to a cell."""
        if uuid in self._requested or uuid in self._factors:
            return True
        return uuid not in self._examined and (not before or before.paid is not None)

    def of_unknown_consumer(
        self, allocation: Allocation, before: Allocation | None, moving: str | None
    ) -> Allocation:
        """A migration, or a server that is being created or deleted, or whose cell is silent."""
        if moving and (server := self.servers.get(moving)):
            may_confirm = victims.may_confirm(self._as_victim(moving), self._named.get(moving))
            return replace(
                allocation,
                project=server.project,
                user=server.user,
                price_factor=before.price_factor if before else server.old_terms.price_factor,
                preemptible=may_confirm and moving not in self._failed,
                moving=moving,
                **(self._end(moving) if server.migrating else {}),
                **self._mobility.of_other(allocation.host, server, before),
            )
        uuid = allocation.consumer
        owner = (before.project, before.user) if before else placement.owner(uuid)
        project, user = owner or (None, None)
        return replace(
            allocation,
            project=project,
            user=user,
            price_factor=before.price_factor if before else self._factors.get(uuid, 1),
            paid=0 if self._may_be_launching(uuid, before) else None,
            server_group=self._group_of.get(uuid),
            **self._end(uuid),
            **self._mobility.of_other(allocation.host, None, before),
        )


def find(
    owners: Owners,
    earlier: list[Allocation],
    nodes: dict[str, Host],
    trees: dict[str, list[Provider]],
    shared: list[Provider],
) -> list[Allocation]:
    parts: dict[str, dict[str, list[Amounts]]] = defaultdict(lambda: defaultdict(list))
    for root, host in nodes.items():
        for provider in trees[root]:
            for consumer, resources in provider.allocations.items():
                parts[consumer][host.name].append(resources)
    for provider in shared:
        for consumer in provider.allocations.keys() & parts.keys():
            parts[consumer][min(parts[consumer])].append(provider.allocations[consumer])

    before = {allocation.consumer: allocation for allocation in earlier if allocation.project}
    moving = {consumer: each.moving for consumer, each in before.items() if each.moving}
    moving |= cells.moving_servers(
        it for it in parts if it not in owners.servers and it not in moving
    )
    allocations = []
    for consumer, hosts in parts.items():
        server = owners.servers.get(consumer)
        for name, amounts in hosts.items():
            resources = amounts[0] if len(amounts) == 1 else total(amounts)
            # An evacuated server keeps its old allocation until that host returns.
            if server and not (server.node != name and server.node in hosts):
                allocations.append(owners.of_server(consumer, name, resources))
                continue
            allocation = Allocation(consumer, name, None, None, resources)
            allocations.append(
                allocation
                if server
                else owners.of_unknown_consumer(
                    allocation, before.get(consumer), moving.get(consumer)
                )
            )

    return allocations + _between_hosts(
        owners, earlier, parts.keys(), {h.name for h in nodes.values()}
    )


def _between_hosts(
    owners: Owners, earlier: list[Allocation], allocated: Collection[str], hosts: Collection[str]
) -> list[Allocation]:
    """A build that has failed has no allocation until it gets one on an alternate host."""
    found = [
        replace(allocation, paid=0)
        for allocation in earlier
        if allocation.consumer not in allocated
        and allocation.host in hosts
        and (server := owners.servers.get(allocation.consumer))
        and server.building
    ]
    abandoned = build_requests.without_cell([allocation.consumer for allocation in found])
    return [allocation for allocation in found if allocation.consumer not in abandoned]

"""The facts as the leader will have them once it knows of a new drain."""

from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.engine import Document
from nova_fairshare.ledger.facts import Facts
from nova_fairshare.ledger.moves import Destinations
from nova_fairshare.model import Allocation
from nova_fairshare.nova_compat import cells
from nova_fairshare.observe import destinations
from nova_fairshare.observe.mobility import Mobility


def _allocations(
    connection: sa.Connection, facts: Facts, hosts: frozenset[str]
) -> list[Allocation]:
    on_them = [each for each in facts.allocations if each.host in hosts and each.project]
    servers = cells.read_some({each.moving or each.consumer for each in on_them})
    mobility = Mobility()
    mobility.refresh(connection, facts.policy, hosts, facts.shared.moves)
    mobility.follow_hosts(facts.hosts, 0)
    mobility.examine(servers)
    pending = {each.server: each for each in facts.shared.preemptions if each.is_pending}

    def fields(it: Allocation) -> Document:
        if server := servers.get(it.consumer):
            return mobility.of_server(it.consumer, server, it.host, pending.get(it.consumer))
        return mobility.of_other(it.host, servers.get(it.moving or ""), it)

    return [replace(each, **fields(each)) for each in on_them]


def _destinations(facts: Facts, servers: list[str]) -> Destinations:
    found: dict[str, frozenset[str]] = {}
    while left := [each for each in servers if each not in found]:
        if not (more := destinations.find(left, facts.hosts.values())):
            break
        found |= more
    return Destinations(of_server={server: tuple(sorted(it)) for server, it in found.items()})


def examined(connection: sa.Connection, facts: Facts, hosts: frozenset[str]) -> Facts:
    """`facts` must list every server."""
    on_them = _allocations(connection, facts, hosts)
    others = [each for each in facts.allocations if each.host not in hosts or not each.project]
    running = [each.consumer for each in on_them if not each.is_stopped and not each.moving]
    disabled = cells.disabled_but_alive([facts.hosts[name] for name in hosts])
    found = _destinations(facts, running)._replace(disabled=disabled)
    return replace(facts, allocations=[*others, *on_them], destinations=found)

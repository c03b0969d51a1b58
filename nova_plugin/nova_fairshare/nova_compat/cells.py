"""Reads compute nodes and servers from every cell.

These run on each pass of the queue service, so they select a few columns, not whole objects.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import objects, servicegroup
from nova.compute import vm_states
from nova.db.main import api, models

from nova_fairshare.model import Host

CELL_TIMEOUT = 10


class Server(NamedTuple):
    project: str
    user: str | None
    node: str | None
    building: bool
    busy: bool  # building, or in the middle of any other task


@dataclass
class Census:
    hosts: list[Host] = field(default_factory=list)  # without capacity, which Placement knows
    servers: dict[str, Server] = field(default_factory=dict)
    complete: bool = True  # whether every cell answered


def _read_cell(context: Any) -> tuple[Any, Any, Any]:
    node, server = models.ComputeNode, models.Instance
    nodes = sa.select(node.uuid, node.host, node.hypervisor_hostname).where(node.deleted == 0)
    servers = sa.select(
        server.uuid,
        server.project_id,
        server.user_id,
        server.node,
        server.vm_state,
        server.task_state,
    ).where(server.deleted == 0)
    services = objects.ServiceList.get_by_binary(context, "nova-compute", include_disabled=True)
    with api.get_context_manager(context).reader.using(context) as session:
        return services, session.execute(nodes).all(), session.execute(servers).all()


def _aggregates(context: Any) -> dict[str, list[str]]:
    names = defaultdict(list)
    for aggregate in objects.AggregateList.get_all(context):
        for host in aggregate.hosts:
            names[host].append(aggregate.name)
    return names


def take_census() -> Census:
    context = nova_context.get_admin_context()
    cells = [cell for cell in objects.CellMappingList.get_all(context) if not cell.is_cell0()]
    answers = nova_context.scatter_gather_cells(context, cells, CELL_TIMEOUT, _read_cell)
    aggregates = _aggregates(context)
    heartbeats = servicegroup.API()
    census = Census()
    for cell in cells:
        if nova_context.is_cell_failure_sentinel(answers[cell.uuid]):
            census.complete = False
            continue
        services, nodes, servers = answers[cell.uuid]
        up = {
            service.host
            for service in services
            if not cell.disabled and not service.disabled and heartbeats.service_is_up(service)
        }
        census.hosts += (
            Host(name, uuid, host, sorted(aggregates[host]), host in up, {})
            for uuid, host, name in nodes
        )
        for uuid, project, user, node, state, task in servers:
            building = state == vm_states.BUILDING
            census.servers[uuid] = Server(project, user, node, building, building or bool(task))
    return census

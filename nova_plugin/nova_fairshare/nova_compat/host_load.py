"""Takes load off the scheduler's HostStates, so that its filters judge room that is not free yet.

Nova makes new HostStates for each request, so the changes reach nobody else.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from nova import context as nova_context
from nova import objects
from nova.virt import hardware

from nova_fairshare.nova_compat import cells, pci
from nova_fairshare.nova_compat.request_specs import HostState

_POOL_KEYS = ("vendor_id", "product_id", "numa_node", "dev_type")


def _by_cell(hosts: Sequence[HostState]) -> dict[str, dict[str, HostState]]:
    found: dict[str, dict[str, HostState]] = defaultdict(dict)
    for host in hosts:
        found[host.cell_uuid][host.nodename] = host
    return found


def _pool_of(device: Any) -> dict[str, Any]:
    """Only its host knows a device's tags, but the request that it was given to shows some."""
    tags = json.loads(device.extra_info or "{}")
    for request in json.loads(device.pci_requests or "[]"):
        if request.get("request_id") == device.request_id and request["spec"]:
            tags |= request["spec"][0]
    tags.pop("rp_uuid", None)
    return {**tags, **{key: getattr(device, key) for key in _POOL_KEYS}, "count": 1}


def _free_devices(
    hosts: Sequence[HostState], of_servers: Collection[tuple[str, str]] | None
) -> None:
    """All, or those of some servers, each with its node."""
    for cell, nodes in _by_cell(hosts).items():
        with cells.session_in(cell) as session:
            devices = pci.in_use(session, nodes)
        for device in devices:
            if of_servers is None or (device.instance_uuid, device.node) in of_servers:
                pools, pool = nodes[device.node].pci_stats.pools, _pool_of(device)
                alike = (each for each in pools if all(each.get(k) == pool[k] for k in _POOL_KEYS))
                pools.append(pool | next(alike, {}) | {"count": 1})


def empty(hosts: Sequence[HostState]) -> None:
    for host in hosts:
        host.instances = {}
        host.free_ram_mb = host.total_usable_ram_mb
        host.free_disk_mb = host.total_usable_disk_gb * 1024
        host.vcpus_used = host.disk_mb_used = host.num_instances = host.num_io_ops = 0
        for cell in host.numa_topology.cells if host.numa_topology else ():
            cell.cpu_usage = cell.memory_usage = 0
            cell.pinned_cpus = set()
            for pages in cell.mempages:
                pages.used = 0
    _free_devices(hosts, None)


def _give_back(host: HostState, flavor: Any, numa_topology: Any) -> None:
    host.free_ram_mb += flavor.memory_mb
    host.free_disk_mb += (flavor.root_gb + flavor.ephemeral_gb) * 1024
    host.vcpus_used -= flavor.vcpus
    host.numa_topology = hardware.numa_usage_from_instance_numa(
        host.numa_topology, numa_topology, free=True
    )


def remove(hosts: Sequence[HostState], consumers: Collection[str]) -> None:
    """Each is a server, or the migration that holds the old room of an unconfirmed resize."""
    gone, ids = set(), list(consumers)
    for host in hosts:
        host.instances = {uuid: it for uuid, it in host.instances.items() if uuid not in consumers}
    admin = nova_context.get_admin_context()
    for cell, nodes in _by_cell(hosts).items() if ids else ():
        with nova_context.target_cell(admin, cells.mapping(cell)) as context:
            resizes = objects.MigrationList.get_by_filters(
                context, {"uuid": ids, "status": "finished"}
            )
            sources = {each.instance_uuid: each.source_node for each in resizes}
            servers = objects.InstanceList.get_by_filters(
                context,
                {"uuid": [*ids, *sources], "deleted": False},
                expected_attrs=["flavor", "numa_topology", "migration_context"],
            )
        for server in servers:
            if server.uuid in consumers and (host := nodes.get(server.node)):
                _give_back(host, server.flavor, server.numa_topology)
                host.num_instances -= 1
                gone.add((server.uuid, server.node))
            if (host := nodes.get(sources.get(server.uuid, ""))) and server.migration_context:
                _give_back(host, server.old_flavor, server.migration_context.old_numa_topology)
                if host.nodename != server.node:
                    gone.add((server.uuid, host.nodename))
    _free_devices(hosts, gone)

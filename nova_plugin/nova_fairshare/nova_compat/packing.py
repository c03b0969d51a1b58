"""What PackingWeigher reads from Nova's HostStates: CPU, RAM, disk and free PCI devices."""

from collections.abc import Iterable, Sequence

from nova.scheduler import utils

from nova_fairshare import hints
from nova_fairshare.nova_compat import request_specs
from nova_fairshare.nova_compat.request_specs import HostState, Spec

MULTIPLIER_KEY = "packing_weight_multiplier"

MAX_PRODUCTS = 64

_AFFINITY = {"affinity": 1, "soft-affinity": 1, "anti-affinity": -1, "soft-anti-affinity": -1}


def _members(hosts: Sequence[HostState], spec: Spec) -> list[int]:
    """A host's own list lags behind a build, and the group's list of hosts has no counts."""
    if not request_specs.server_group(spec):
        return [0] * len(hosts)
    ids = request_specs.other_members(spec)
    taken = set(request_specs.group_hosts(spec)) if request_specs.is_create(spec) else set()
    return [len(ids.intersection(host.instances)) or int(host.host in taken) for host in hosts]


def _free_devices(hosts: Sequence[HostState]) -> dict[int, tuple[int, ...]]:
    """For each host that has any: 1 or 0 per product. libcore keeps such hosts for the last."""
    products = {
        place: {(pool["vendor_id"], pool["product_id"]) for pool in stats.pools if pool["count"]}
        for place, host in enumerate(hosts)
        if (stats := host.pci_stats) is not None and stats.pools
    }
    columns = sorted(set().union(*products.values()))[:MAX_PRODUCTS]
    return {place: tuple(int(each in own) for each in columns) for place, own in products.items()}


def table(
    hosts: Sequence[HostState], spec: Spec
) -> tuple[tuple[int, ...], tuple[tuple[float, ...], ...], int, int]:
    """The arguments of `engine.packing_weights`."""
    flavor = spec.flavor
    disk_gb = flavor.ephemeral_gb + (0 if request_specs.is_volume_backed(spec) else flavor.root_gb)
    rows: list[tuple[float, ...]] = [
        (
            host.vcpus_total * (host.cpu_allocation_ratio or 1.0),
            host.total_usable_ram_mb * (host.ram_allocation_ratio or 1.0),
            host.total_usable_disk_gb * (host.disk_allocation_ratio or 1.0) * 1024,
            host.vcpus_used,
            host.total_usable_ram_mb - host.free_ram_mb,
            host.total_usable_disk_gb * 1024 - host.free_disk_mb,
            host.num_instances,
            members,
        )
        for host, members in zip(hosts, _members(hosts, spec), strict=True)
    ]
    request: tuple[int, ...] = (flavor.vcpus, flavor.memory_mb, disk_gb * 1024)
    if devices := _free_devices(hosts):
        none = (0,) * len(next(iter(devices.values())))
        request += none
        rows = [
            (*row[:3], *devices.get(place, none), *row[3:6], *none, *row[6:])
            for place, row in enumerate(rows)
        ]
    affinity = size = 0
    if group := request_specs.server_group(spec):
        count = spec.num_instances if request_specs.is_create(spec) else 1
        affinity = _AFFINITY[group.policy]
        size = max(
            hints.parse_stored(request_specs.hints(spec)).group_size or 0, count if count > 1 else 0
        )
    return request, tuple(rows), affinity, size


def has_affinity(spec: Spec) -> bool:
    group = request_specs.server_group(spec)
    return bool(group) and _AFFINITY[group.policy] > 0


def multiplier(host: HostState, default: float) -> float:
    return float(utils.get_weight_multiplier(host, MULTIPLIER_KEY, default))


def leave_multipliers(hosts: Iterable[HostState], default: float) -> None:
    for alike in request_specs.by_aggregates(hosts):
        value = multiplier(alike[0], default)
        for host in alike:
            host.fairshare_multiplier = value

"""What PackingWeigher reads from Nova's HostStates, which know only CPU, RAM and disk."""

from collections.abc import Iterable, Sequence

from nova.scheduler import utils

from nova_fairshare import hints
from nova_fairshare.nova_compat import specs
from nova_fairshare.nova_compat.specs import HostState, Spec

MULTIPLIER_KEY = "packing_weight_multiplier"

_AFFINITY = {"affinity": 1, "soft-affinity": 1, "anti-affinity": -1, "soft-anti-affinity": -1}


def _members(hosts: Sequence[HostState], spec: Spec) -> list[int]:
    """A host's own list lags behind a build, and the group's list of hosts has no counts."""
    if not specs.server_group(spec):
        return [0] * len(hosts)
    ids = specs.fellows(spec)
    taken = set(specs.group_hosts(spec)) if specs.is_create(spec) else set()
    return [len(ids.intersection(host.instances)) or int(host.host in taken) for host in hosts]


def table(
    hosts: Sequence[HostState], spec: Spec
) -> tuple[tuple[int, ...], tuple[tuple[float, ...], ...], int, int]:
    """The arguments of `engine.packing_weights`."""
    flavor = spec.flavor
    disk_gb = flavor.ephemeral_gb + (0 if specs.is_volume_backed(spec) else flavor.root_gb)
    rows = [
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
    affinity = size = 0
    if group := specs.server_group(spec):
        count = spec.num_instances if specs.is_create(spec) else 1
        affinity = _AFFINITY[group.policy]
        size = max(hints.parse_stored(specs.hints(spec)).group_size or 0, count if count > 1 else 0)
    return (flavor.vcpus, flavor.memory_mb, disk_gb * 1024), tuple(rows), affinity, size


def wants_company(spec: Spec) -> bool:
    group = specs.server_group(spec)
    return bool(group) and _AFFINITY[group.policy] > 0


def multiplier(host: HostState, default: float) -> float:
    return float(utils.get_weight_multiplier(host, MULTIPLIER_KEY, default))


def leave_multipliers(hosts: Iterable[HostState], default: float) -> None:
    for alike in specs.by_aggregates(hosts):
        value = multiplier(alike[0], default)
        for host in alike:
            host.fairshare_multiplier = value

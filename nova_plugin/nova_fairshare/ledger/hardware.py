"""What a server really takes on a host: its PCI devices, and VCPU in place of PCPU."""

import fnmatch
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from nova_fairshare.model import Amounts, Hardware, Host


def depends_on_host(hardware: Hardware) -> bool:
    return bool(hardware.devices or hardware.unpinned)


def devices_on(host: Host | None, hardware: Hardware) -> Amounts:
    """An alias may name several products. The host gives one that it has free."""
    capacity, used = (host.capacity, host.used) if host else ({}, {})
    devices: Counter[str] = Counter()
    for count, patterns in hardware.devices:
        present = [name for each in patterns for name in sorted(fnmatch.filter(capacity, each))]
        free = [name for name in present if used.get(name, 0) + count <= capacity[name]]
        if names := free or present or [each for each in patterns if "*" not in each]:
            devices[names[0]] += count
    return dict(devices)


def has_no_pcpu(host: Host | None) -> bool:
    return bool(host and not host.capacity.get("PCPU"))


def given_on(
    host: Host | None, resources: Amounts, hardware: Hardware, is_unpinned: bool | None = None
) -> Amounts:
    """`resources` are those that Nova asks of Placement first. An unknown host gives them."""
    given = devices_on(host, hardware) | resources
    if hardware.unpinned and (has_no_pcpu(host) if is_unpinned is None else is_unpinned):
        given.pop("PCPU", None)
        given["VCPU"] = hardware.unpinned
    return given


def group_hosts(
    hosts: Iterable[tuple[str, Host | None, bool]], resources: Amounts, hardware: Hardware
) -> list[tuple[Amounts, list[str]]]:
    """The names of the hosts, by what each would give. What the request names first comes first.

    Each host comes with whether it would give VCPU for PCPU.
    """
    asked = given_on(None, resources, hardware)
    if not depends_on_host(hardware):
        return [(asked, [name for name, _, _ in hosts])]
    groups: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for name, host, is_unpinned in hosts:
        given = given_on(host, resources, hardware, is_unpinned)
        groups.setdefault(tuple(sorted(given.items())), []).append(name)
    ordered = sorted(groups, key=lambda given: (dict(given) != asked, given))
    return [(dict(given), groups[given]) for given in ordered]


def variants(
    flavor: Mapping[str, Any], names: list[str], hosts: Mapping[str, Host]
) -> list[tuple[Amounts, list[str]]]:
    """For a flavor that the scheduler has described: one for each way in which hosts would give
    it, such as two models of GPU."""
    wanted = Hardware(**flavor["hardware"])
    if not depends_on_host(wanted):
        return [(flavor["resources"], names)]
    offered = ((it, hosts[it], has_no_pcpu(hosts[it])) for it in names if it in hosts)
    return group_hosts(offered, flavor["resources"], wanted)

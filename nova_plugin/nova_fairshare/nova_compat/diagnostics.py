"""What running servers have used, by Nova's diagnostics. Each is one call to the server's host."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import objects
from nova.db.main import models

from nova_fairshare.nova_compat import cells, deadline, obstacles
from nova_fairshare.nova_compat.shelving import nova_api

SECONDS = 10


class Counters(NamedTuple):
    """They start again at a reboot or a move. Nova leaves out a device that it fails to read."""

    cpu_nanoseconds: int
    disk_bytes: int
    network_bytes: int
    cpus: int
    disks: int
    nics: int

    def since(self, earlier: "Counters") -> dict[str, float] | None:
        """None if the two cannot be compared."""
        cpu, disk, network, *devices = (new - old for new, old in zip(self, earlier, strict=True))
        if min(cpu, disk, network) < 0 or any(devices):
            return None
        return {"cpu_seconds": cpu / 1e9, "disk_bytes": disk, "network_bytes": network}


class Guest(NamedTuple):
    server: str
    obstacle: str | None  # to its shelve
    has_device: bool
    instance: Any


def guests(cell: str, servers: Collection[str]) -> Iterator[Guest]:
    device = models.PciDevice
    query = sa.select(device.instance_uuid).where(device.instance_uuid.in_(servers))
    with cells.session_in(cell) as session:
        found = obstacles.find(session, servers)
        with_devices = set(session.scalars(query.where(device.deleted == 0)))
    with nova_context.target_cell(nova_context.get_admin_context(), cells.mapping(cell)) as context:
        instances = objects.InstanceList.get_by_filters(
            context, {"uuid": list(servers), "deleted": False}, expected_attrs=["system_metadata"]
        )
    return (Guest(it.uuid, found.get(it.uuid), it.uuid in with_devices, it) for it in instances)


def read(guest: Guest) -> Counters | None:
    """None if a figure is missing, as for a port that bypasses the host. Raises deadline.NoAnswer
    and the host's own errors."""
    ask = nova_api().compute_rpcapi.get_instance_diagnostics
    found = deadline.call(ask, guest.instance._context, guest.instance, seconds=SECONDS)
    parts = [getattr(found, f"{kind}_details") for kind in ("cpu", "disk", "nic")]
    names = ("time",), ("read_bytes", "write_bytes"), ("rx_octets", "tx_octets")
    figures = [
        [getattr(each, name) if name in each else None for each in part for name in its_names]
        for part, its_names in zip(parts, names, strict=True)
    ]
    if not figures[0] or any(None in each for each in figures):
        return None
    return Counters(*(sum(filter(None, each)) for each in figures), *map(len, parts))

"""Facts about this installation of Nova, for `nova-fairshare doctor`."""

from importlib import metadata

from nova import context as nova_context
from nova import objects

from nova_fairshare import engine
from nova_fairshare.conf import CONF

TESTED = range(31, 35)


def nova_release() -> int:
    return int(metadata.version("nova").partition(".")[0])


def spreading_multipliers() -> dict[str, float]:
    """Those that push servers apart, by how much."""
    signs = {"ram": 1, "cpu": 1, "disk": 1, "io_ops": -1, "num_instances": -1}
    values = {f"{name}_weight_multiplier": sign for name, sign in signs.items()}
    pushes = {name: sign * CONF.filter_scheduler[name] for name, sign in values.items()}
    return {name: push for name, push in pushes.items() if push > 0}


def conductor_calls() -> int:
    """How many calls it takes to reach every worker of every conductor, with some to spare."""
    services = objects.ServiceList.get_by_binary(nova_context.get_admin_context(), "nova-conductor")
    return 4 * max(len(services), 2) * int(CONF.conductor.workers or 8)


def hosts_by_aggregate() -> bytes:
    """A snapshot that has only the hosts of Nova's aggregates."""
    hosts: dict[str, list[str]] = {}
    for aggregate in objects.AggregateList.get_all(nova_context.get_admin_context()):
        for host in aggregate.hosts:
            hosts.setdefault(host, []).append(aggregate.name)
    listed = [{"name": name, "aggregates": its, "capacity": {}} for name, its in hosts.items()]
    return engine.encode({"version": 1, "hosts": listed})

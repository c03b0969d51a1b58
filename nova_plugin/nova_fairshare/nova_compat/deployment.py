"""Facts about this installation of Nova, for `doctor` and `init`."""

from collections.abc import Mapping
from importlib import metadata

from nova import context as nova_context
from nova import objects

from nova_fairshare import engine
from nova_fairshare.conf import CONF

TESTED = range(31, 35)

_KEYS_OF_FILTERS = {
    "AggregateInstanceExtraSpecsFilter": ("aggregate_instance_extra_specs:",),
    "AggregateMultiTenancyIsolation": ("filter_tenant_id",),
    "NUMATopologyFilter": ("hw:numa_", "hw:mem_page_size"),
    "PciPassthroughFilter": ("pci_passthrough:alias",),
}


def nova_release() -> int:
    return int(metadata.version("nova").partition(".")[0])


def spreading_multipliers(options: engine.Document) -> dict[str, float]:
    """Those that push servers apart, by how much."""
    signs = {"ram": 1, "cpu": 1, "disk": 1, "io_ops": -1, "num_instances": -1}
    values = {f"{name}_weight_multiplier": sign for name, sign in signs.items()}
    pushes = {name: sign * options[name] for name, sign in values.items()}
    return {name: push for name, push in pushes.items() if push > 0}


def flavors_specs() -> list[tuple[str, dict[str, str]]]:
    """The name and the extra specs of each flavor."""
    flavors = objects.FlavorList.get_all(nova_context.get_admin_context())
    return [(each.name, each.extra_specs) for each in flavors]


def filters_in_use() -> dict[str, str]:
    """Filters that Nova does not enable by default, each with something that is set up for it."""
    context = nova_context.get_admin_context()
    users = [
        *((f"the flavor {name!r}", specs) for name, specs in flavors_specs()),
        *(
            (f"the aggregate {each.name!r}", each.metadata)
            for each in objects.AggregateList.get_all(context)
        ),
    ]
    return {
        name: user
        for user, keys in users
        for name, prefixes in _KEYS_OF_FILTERS.items()
        if any(key.startswith(prefixes) for key in keys)
    }


def conductor_calls() -> int:
    """How many calls it takes to reach every worker of every conductor, with some to spare."""
    services = objects.ServiceList.get_by_binary(nova_context.get_admin_context(), "nova-conductor")
    return 4 * max(len(services), 2) * int(CONF.conductor.workers or 8)


def hosts_by_aggregate(names: Mapping[str, str]) -> bytes:
    """A snapshot that has only the hosts of Nova's aggregates. `names` renames some, by UUID."""
    hosts: dict[str, list[str]] = {}
    for aggregate in objects.AggregateList.get_all(nova_context.get_admin_context()):
        for host in aggregate.hosts:
            hosts.setdefault(host, []).append(names.get(aggregate.uuid, aggregate.name))
    listed = [{"name": name, "aggregates": its, "capacity": {}} for name, its in hosts.items()]
    return engine.encode({"version": 1, "hosts": listed})

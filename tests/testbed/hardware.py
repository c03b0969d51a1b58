"""NUMA cells and PCI devices for Nova's fake hypervisor."""

import json

from nova import objects

from tests.testbed import config


def add_to(resources, size):
    """`size` may have "NUMA", a number of cells, and "PCI", a number of GPUs."""
    if cells := size.get("NUMA"):
        cores, memory = size["VCPU"] // cells, size["MEMORY_MB"] // cells
        topology = objects.NUMATopology(cells=[_cell(n, cores, memory) for n in range(cells)])
        resources["numa_topology"] = topology._to_json()
    devices = [
        config.GPU
        | {"address": f"0000:0{number + 1}:00.0", "dev_type": "type-PCI", "label": "gpu"}
        | {"numa_node": None, "parent_addr": None}
        for number in range(size.get("PCI", 0))
    ]
    return resources | {"pci_passthrough_devices": json.dumps(devices)}


def _cell(number, cores, memory):
    """As on a host with no cpu_dedicated_set, where any core may be pinned."""
    cpus = set(range(number * cores, (number + 1) * cores))
    return objects.NUMACell(
        id=number,
        cpuset=cpus,
        pcpuset=cpus,
        memory=memory,
        socket=number,
        cpu_usage=0,
        memory_usage=0,
        pinned_cpus=set(),
        mempages=[objects.NUMAPagesTopology(size_kb=4, total=memory * 256, used=0)],
        siblings=[{cpu} for cpu in cpus],
    )

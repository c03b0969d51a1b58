"""Servers that take room on a host although Placement has no allocation for them."""

import contextlib

from nova.compute import power_state, vm_states
from nova.scheduler import utils

from nova_fairshare.model import Amounts
from nova_fairshare.nova_compat import placement, shelving


def resources(server: str) -> Amounts | None:
    """What `nova-manage placement heal_allocations` would allocate, or None if it lacks nothing.

    Placement is read before the server, which may have given up its allocation only just now.
    """
    if placement.allocations_of(server):
        return None
    with contextlib.suppress(shelving.Gone), shelving.in_cell(server) as context:
        it = shelving.load(context, server)
        is_dead = it.vm_state == vm_states.ERROR and it.power_state != power_state.RUNNING
        has_left = it.vm_state in (vm_states.SHELVED_OFFLOADED, vm_states.DELETED)
        if it.node and not (it.task_state or is_dead or has_left):
            return dict(utils.resources_from_flavor(it, it.flavor))
    return None

"""Reads the objects of Nova's scheduler: RequestSpec and HostState."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states, vm_states
from nova.scheduler import request_filter, utils
from oslo_utils import timeutils

from nova_fairshare.model import Amounts, Need
from nova_fairshare.nova_compat import unbuilt

Spec = Any
HostState = Any

NoValidHost = exception.NoValidHost

ATTEMPT_HINT = "_fairshare_attempt"

# Every compute node has the first, and a disabled host is one to wait for.
_NOT_CONSTRAINTS = {"OWNER_NOVA", "COMPUTE_STATUS_DISABLED"}
_PROMPT_SECONDS = 5
_AFFINITY = {"affinity": 1, "soft-affinity": 1, "anti-affinity": -1, "soft-anti-affinity": -1}


@dataclass(frozen=True)
class Operation:
    """What Nova is scheduling. An unshelve is like a create that `is_create` is false for."""

    count: int = 1
    is_create: bool = False
    is_move: bool = False  # an evacuation or a migration
    node: str | None = None  # where a server that is moved or resized runs now,
    resources: Amounts = field(default_factory=dict)  # and with what


@dataclass(frozen=True)
class Preferences:
    """What the filter leaves on a request for FairShareWeigher."""

    pool_ranks: dict[str, int] = field(default_factory=dict)  # per node; 0 is best
    planned: dict[str, str] = field(default_factory=dict)  # server: node


def _get(thing: Any, name: str) -> Any:
    """A field that may be unset, without Nova's attempt to load it."""
    return getattr(thing, name) if thing is not None and name in thing else None


def is_rebuild(spec: Spec) -> bool:
    return bool(utils.request_is_rebuild(spec))


def is_forced(spec: Spec) -> bool:
    return bool(_get(spec, "force_hosts") or _get(spec, "force_nodes"))


def hints(spec: Spec) -> dict[str, list[str]]:
    return _get(spec, "scheduler_hints") or {}


def resources(spec: Spec) -> Amounts:
    """What Nova asks of Placement for each server."""
    return dict(utils.ResourceRequest.from_request_spec(spec).merged_resources())


def need(spec: Spec, pool: str | None) -> Need:
    destination = _get(spec, "requested_destination")
    group = _get(spec, "instance_group")
    return Need(
        project=spec.project_id,
        user=_get(spec, "user_id") or None,
        resources=resources(spec),
        cores=spec.flavor.vcpus,
        ram=spec.flavor.memory_mb,
        pool=pool,
        strict_group=group.uuid if _get(group, "policy") in ("affinity", "anti-affinity") else None,
        service_host=_get(destination, "host"),
        node=_get(destination, "node"),
    )


def constraints(context: Any, spec: Spec) -> tuple[list[str], list[str]]:
    """The traits and aggregates that Nova will require and forbid, zones included, as queries."""
    spec = spec.obj_clone()
    with contextlib.suppress(exception.RequestFilterFailed):
        request_filter.process_reqspec(context, spec)
    request = utils.ResourceRequest.from_request_spec(spec)
    destination = _get(spec, "requested_destination")
    required = (spec.root_required | request.all_required_traits) - _NOT_CONSTRAINTS
    forbidden = spec.root_forbidden | request.get_request_group(None).forbidden_traits
    return (
        [f"required={trait}" for trait in sorted(required)]
        + [f"member_of=in:{any_of}" for any_of in _get(destination, "aggregates") or ()],
        [f"required={trait}" for trait in sorted(forbidden - _NOT_CONSTRAINTS)]
        + [f"member_of={each}" for each in sorted(_get(destination, "forbidden_aggregates") or ())],
    )


def attempt(spec: Spec) -> list[str] | None:
    """The request id and token of the replay that is being scheduled, if it is one."""
    return hints(spec).get(ATTEMPT_HINT)


def is_abandoned(spec: Spec) -> bool:
    """Whether the conductor has given up on this create while the scheduler was stalled.

    An allocation for it would never be deleted. Only an old request is worth the query.
    """
    is_old = timeutils.is_older_than(spec._context.timestamp, _PROMPT_SECONDS)
    return is_old and not unbuilt.without_cell([spec.instance_uuid])


def operation(spec: Spec) -> Operation:
    """Only a create has no cell yet. The rest look alike, so the server's state must tell."""
    cell = _get(_get(spec, "requested_destination"), "cell")
    if cell is None:
        return Operation(count=spec.num_instances, is_create=True)
    with nova_context.target_cell(nova_context.get_admin_context(), cell) as context:
        server = objects.Instance.get_by_uuid(context, spec.instance_uuid, ["flavor"])
    if server.vm_state == vm_states.SHELVED_OFFLOADED:
        return Operation()
    is_resize = server.task_state == task_states.RESIZE_PREP and server.flavor.id != spec.flavor.id
    before = spec.obj_clone()
    before.flavor = server.flavor
    return Operation(is_move=not is_resize, node=server.node, resources=resources(before))


def aggregate_names(hosts: Iterable[HostState]) -> dict[str, tuple[str, ...]]:
    """Per node. Nova's attribute access is slow, so each aggregate is read once."""
    known: dict[tuple[int, ...], tuple[str, ...]] = {}
    names = {}
    for host in hosts:
        key = tuple(map(id, host.aggregates))
        if key not in known:
            known[key] = tuple(aggregate.name for aggregate in host.aggregates)
        names[host.nodename] = known[key]
    return names


def has_server_group(spec: Spec) -> bool:
    return _get(spec, "instance_group") is not None


def leave_preferences(spec: Spec, preferences: Preferences) -> None:
    spec.fairshare_preferences = preferences  # not a field, so Nova neither stores nor sends it


def preferences(spec: Spec) -> Preferences:
    return getattr(spec, "fairshare_preferences", None) or Preferences()


def packing_table(
    hosts: Sequence[HostState], spec: Spec
) -> tuple[tuple[int, ...], tuple[tuple[int, ...], ...], int]:
    """The arguments of `engine.packing_weights`. A HostState knows only CPU, RAM and disk."""
    disk_gb = spec.ephemeral_gb + (0 if _get(spec, "is_bfv") else spec.root_gb)
    group = _get(spec, "instance_group")
    members = set(_get(group, "members") or ()) - {spec.instance_uuid}
    rows = tuple(
        (
            int(host.vcpus_total * (host.cpu_allocation_ratio or 1)),
            int(host.total_usable_ram_mb * (host.ram_allocation_ratio or 1)),
            int(host.total_usable_disk_gb * 1024 * (host.disk_allocation_ratio or 1)),
            max(host.vcpus_used, 0),
            max(host.total_usable_ram_mb - host.free_ram_mb, 0),
            max(host.total_usable_disk_gb * 1024 - host.free_disk_mb, 0),
            max(host.num_instances, 0),
            len(members.intersection(host.instances)) if members else 0,
        )
        for host in hosts
    )
    return (
        (spec.vcpus, spec.memory_mb, disk_gb * 1024),
        rows,
        _AFFINITY.get(_get(group, "policy"), 0),
    )

"""Reads the objects of Nova's scheduler: RequestSpec and HostState."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states, vm_states
from nova.scheduler import request_filter, utils
from oslo_utils import timeutils

from nova_fairshare import extra_specs
from nova_fairshare.hints import Hints
from nova_fairshare.model import SHELVE, Amounts, Hardware, Need
from nova_fairshare.nova_compat import build_requests, obstacles, pci

Spec = Any
HostState = Any
Aggregates = tuple[tuple[str, str], ...]  # the UUID and the name of each

NoValidHost = exception.NoValidHost

ATTEMPT_HINT = "_fairshare_attempt"

# Every compute node has the first, and a disabled host is one to wait for.
_NOT_CONSTRAINTS = {"OWNER_NOVA", "COMPUTE_STATUS_DISABLED"}
_PROMPT_SECONDS = 5


@dataclass(frozen=True)
class Operation:
    """What Nova is scheduling. An unshelve is like a create that `is_create` is false for."""

    count: int = 1
    is_create: bool = False
    is_move: bool = False  # an evacuation, or an admin's migration
    is_users_move: bool = False  # a migration that anybody else has asked for
    resized_to: int | None = None  # the flavor's number, unless an admin has asked
    node: str | None = None  # where a server that is moved or resized runs now,
    resources: Amounts = field(default_factory=dict)  # and with what
    hardware: Hardware = field(default_factory=Hardware)
    price_factor: float = 1
    max_time_limit: int | None = None


@dataclass(frozen=True)
class Preferences:
    """What the filter leaves on a request for FairShareWeigher."""

    allowed: frozenset[str] | None = None  # nodes; None for all
    pool_ranks: dict[str, int] = field(default_factory=dict)  # of those outside the best pool
    planned: dict[str, str] = field(default_factory=dict)  # server: node
    upcoming: list[str] = field(default_factory=list)  # planned for servers of unknown ids
    avoid: list[str] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)  # holds with terms for servers of unknown ids

    def host_for(self, spec: Spec) -> str | None:
        """Nova weighs once for each server of a multi-create, and changes the spec's id."""
        server = spec.instance_uuid
        if server not in self.planned and self.upcoming:
            self.planned[server] = self.upcoming.pop(0)
        return self.planned.get(server)


def _get(thing: Any, name: str) -> Any:
    """A field that may be unset, without Nova's attempt to load it."""
    return getattr(thing, name) if thing is not None and name in thing else None


def is_rebuild(spec: Spec) -> bool:
    """A user can send the hint that marks a rebuild, but cannot force its host as Nova does."""
    return bool(utils.request_is_rebuild(spec)) and is_forced(spec)


def server_id(spec: Spec) -> str:
    return str(spec.instance_uuid)


def is_create(spec: Spec) -> bool:
    """It has no cell. Nor has a cold migration to a named host, if that may cross cells."""
    destination = _get(spec, "requested_destination")
    return _get(destination, "cell") is None and not _get(destination, "allow_cross_cell_move")


def is_volume_backed(spec: Spec) -> bool:
    return bool(_get(spec, "is_bfv"))


def flavor_specs(spec: Spec) -> dict[str, str]:
    return _get(spec.flavor, "extra_specs") or {}


def server_group(spec: Spec) -> Any:
    group = _get(spec, "instance_group")
    return group if _get(group, "policy") else None


def other_members(spec: Spec) -> set[str]:
    """The other members of its server group."""
    return set(_get(server_group(spec), "members") or ()) - {spec.instance_uuid}


def group_hosts(spec: Spec) -> list[str]:
    return _get(server_group(spec), "hosts") or []


def is_forced(spec: Spec) -> bool:
    return bool(_get(spec, "force_hosts") or _get(spec, "force_nodes"))


def hints(spec: Spec) -> dict[str, list[str]]:
    return _get(spec, "scheduler_hints") or {}


def resources(spec: Spec) -> Amounts:
    """What Nova asks of Placement for each server."""
    return dict(utils.ResourceRequest.from_request_spec(spec).merged_resources())


def _traits(request: Any) -> set[str]:
    return {*request.all_required_traits, *request.get_request_group(None).forbidden_traits}


def hardware(spec: Spec) -> Hardware:
    devices = pci.wanted(_get(_get(spec, "pci_requests"), "requests") or ())
    try:
        asked = utils.ResourceRequest.from_request_spec(spec)
    except exception.NovaException:  # the server is older than one of Nova's rules for flavors
        return Hardware(devices)
    unpinned, traits = None, set()
    if asked.cpu_pinning_requested:
        second_try = utils.ResourceRequest.from_request_spec(spec, enable_pinning_translate=False)
        unpinned = second_try.merged_resources().get("VCPU")
        traits = _traits(asked) - _traits(second_try)
    parts = (part for group in asked._rg_by_id.values() for part in group.resources.items())
    return Hardware(devices, unpinned, tuple(sorted(parts, reverse=True)), tuple(sorted(traits)))


def mend_devices(spec: Spec, server: Any) -> bool:
    """Give the spec its server's PCI requests, which Nova forgets to do when it reverts a resize.

    Returns whether they differed.
    """

    def aliases(thing: Any) -> list[tuple[str, int]]:
        requests = _get(thing.pci_requests, "requests") or ()
        return sorted((each.alias_name, each.count) for each in requests if each.alias_name)

    if "pci_requests" not in spec or not server.pci_requests or aliases(spec) == aliases(server):
        return False
    spec.pci_requests = server.pci_requests.obj_clone()
    for request in spec.pci_requests.requests:
        for wanted in request.spec:
            wanted.pop("rp_uuids", None)  # those of its last host
    return True


def has_numa_or_pci(spec: Spec) -> bool:
    return bool(_get(spec, "numa_topology") or _get(_get(spec, "pci_requests"), "requests"))


def without_pcpu(hosts: Iterable[HostState]) -> set[str]:
    """The nodes on which the allocation that Nova would make has no PCPU."""
    return {
        host.nodename
        for host in hosts
        for first in host.allocation_candidates[:1]
        if not any("PCPU" in each["resources"] for each in first["allocations"].values())
    }


def _image_obstacles(spec: Spec) -> set[str]:
    """A volume-backed server gets no snapshot, so it loses no signature."""
    image = _get(_get(spec, "image"), "properties")
    names = set(filter(image.obj_attr_is_set, obstacles.IMAGE_PROPERTIES)) if image else set()
    return names - {"img_signature"} if is_volume_backed(spec) else names


def _is_shelvable(spec: Spec) -> bool:
    names = _image_obstacles(spec)
    return not obstacles.in_flavor(spec.flavor.ephemeral_gb, flavor_specs(spec), names)


def check_preemptible(spec: Spec) -> None:
    """Only a public image, which is an operator's, may keep a server from being preempted."""
    terms = extra_specs.terms(flavor_specs(spec))
    names = terms.preemptible and not terms.deletes and _image_obstacles(spec)
    if names and _get(spec.image, "visibility") != "public":
        raise extra_specs.BadExtraSpec(
            f"The flavor is preemptible, but a server whose image has {min(names)} cannot be "
            "shelved. Choose another flavor or image."
        )


def need(spec: Spec, given_hints: Hints) -> Need:
    destination = _get(spec, "requested_destination")
    group, terms = server_group(spec), extra_specs.terms(flavor_specs(spec))
    is_ambiguous = given_hints.has_capital_m or terms.has_capital_m
    return Need(
        project=spec.project_id,
        user=_get(spec, "user_id") or None,
        resources=resources(spec),
        cores=spec.flavor.vcpus,
        ram=spec.flavor.memory_mb,
        pool=given_hints.pool,
        strict_group=group.uuid if _get(group, "policy") in ("affinity", "anti-affinity") else None,
        service_host=_get(destination, "host"),
        node=_get(destination, "node"),
        price_factor=terms.price_factor,
        server_group=_get(group, "uuid"),
        group_size=given_hints.group_size,
        time_limit=given_hints.time_limit,
        min_time_limit=given_hints.min_time_limit,
        max_time_limit=terms.max_time_limit,
        shelvable=_is_shelvable(spec),
        not_before=given_hints.not_before,
        last_at_end=SHELVE if is_ambiguous else None,
        user_deletes=given_hints.deletes_at_end and not is_ambiguous,
    )


def constraints(spec: Spec) -> tuple[list[str], list[str]]:
    """The traits and aggregates that Nova will require and forbid, zones included, as queries."""
    spec = spec.obj_clone()
    with contextlib.suppress(exception.RequestFilterFailed):
        request_filter.process_reqspec(nova_context.get_admin_context(), spec)
    return placement_queries(spec)


def placement_queries(spec: Spec) -> tuple[list[str], list[str]]:
    """The same, for a spec that has been through Nova's request filters."""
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


@contextlib.contextmanager
def as_replay(spec: Spec, request_and_token: list[str]) -> Iterator[None]:
    """Adds hints for one call of the scheduler. They are never stored."""
    given = _get(spec, "scheduler_hints")
    # With a different_host hint, even an empty one, Nova asks Placement for every candidate
    # instead of the first max_placement_results, which might leave out the planned pool.
    spec.scheduler_hints = {"different_host": [], **(given or {}), ATTEMPT_HINT: request_and_token}
    try:
        yield
    finally:
        spec.scheduler_hints = given


def is_abandoned(spec: Spec) -> bool:
    """Whether the conductor has given up on this create while the scheduler was stalled.

    An allocation for it would never be deleted. Only an old request is worth the query.
    """
    is_old = timeutils.is_older_than(spec._context.timestamp, _PROMPT_SECONDS)
    return is_old and not build_requests.without_cell([spec.instance_uuid])


def operation(spec: Spec) -> Operation:
    """All but creates look alike, so the server's state must tell."""
    if is_create(spec):
        return Operation(count=spec.num_instances, is_create=True)
    admin = nova_context.get_admin_context()
    cell = (
        _get(spec.requested_destination, "cell")
        or objects.InstanceMapping.get_by_instance_uuid(admin, spec.instance_uuid).cell_mapping
    )
    with nova_context.target_cell(admin, cell) as context:
        server = objects.Instance.get_by_uuid(
            context, spec.instance_uuid, ["flavor", "pci_requests"]
        )
    if server.vm_state == vm_states.SHELVED_OFFLOADED:
        mend_devices(spec, server)
        return Operation()
    is_resize = server.task_state == task_states.RESIZE_PREP and server.flavor.id != spec.flavor.id
    before = spec.obj_clone()
    before.flavor, before.pci_requests = server.flavor, server.pci_requests
    is_evacuation = server.task_state == task_states.REBUILDING
    is_users = not (spec._context.is_admin or is_evacuation)
    terms = extra_specs.terms(flavor_specs(before))
    return Operation(
        is_move=not (is_resize or is_users),
        is_users_move=is_users and not is_resize,
        resized_to=spec.flavor.id if is_resize and is_users else None,
        node=server.node,
        resources=resources(before),
        hardware=hardware(before),
        price_factor=terms.price_factor,
        max_time_limit=terms.max_time_limit,
    )


def by_aggregates(hosts: Iterable[HostState]) -> Iterable[list[HostState]]:
    """Hosts with the same aggregates, found without Nova's slow access to their attributes."""
    alike: dict[Any, list[HostState]] = defaultdict(list)
    for host in hosts:
        alike[tuple(host.aggregates)].append(host)  # they hash by identity
    return alike.values()


def nodes_by_aggregates(hosts: Iterable[HostState]) -> dict[Aggregates, list[str]]:
    nodes: dict[Aggregates, list[str]] = defaultdict(list)
    for alike in by_aggregates(hosts):
        own = tuple((_get(each, "uuid"), each.name) for each in alike[0].aggregates)
        nodes[own] += [host.nodename for host in alike]
    return nodes


def among(hosts: list[HostState], nodes: frozenset[str] | None) -> list[HostState]:
    return hosts if nodes is None else [host for host in hosts if host.nodename in nodes]


def claim_only_once(hosts: Iterable[HostState]) -> None:
    """Make the scheduler's claim fail if the server has an allocation by then.

    Nova would take that for an evacuation, and allocate on a second host as well.
    """
    for host in hosts:
        for candidate in host.allocation_candidates:
            candidate["consumer_generation"] = None


def is_first_pass(spec: Spec) -> bool:
    """Nova filters once for each server of a multi-create, and changes the spec's id."""
    spec.fairshare_first = getattr(spec, "fairshare_first", spec.instance_uuid)
    return bool(spec.fairshare_first == spec.instance_uuid)


def leave_preferences(spec: Spec, preferences: Preferences) -> None:
    spec.fairshare_preferences = preferences  # not a field, so Nova neither stores nor sends it


def preferences(spec: Spec) -> Preferences:
    return getattr(spec, "fairshare_preferences", None) or Preferences()

"""In nova-scheduler: the flavors of a project, each with the hosts that it could use if empty."""

import functools
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.pci import request as pci_request
from nova.scheduler import request_filter
from nova.virt import hardware
from oslo_log import log
from oslo_utils import uuidutils

from nova_fairshare import extra_specs
from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import host_load, placement, request_specs
from nova_fairshare.nova_compat.request_specs import HostState, Spec

LOG = log.getLogger(__name__)

MAX_FLAVORS = 1000
MAX_SECONDS = 10  # after which the remaining flavors are not judged

_OF_THE_WHOLE_HOST = {"VCPU", "MEMORY_MB", "DISK_GB"}

Filters = Callable[[list[HostState], Spec], tuple[list[HostState], str]]


def _spec(context: Any, flavor: Any, project: str) -> Spec:
    """As for a server with an image that asks for nothing."""
    image = objects.ImageMeta.from_dict({})
    spec = objects.RequestSpec.from_components(
        context,
        uuidutils.generate_uuid(),
        image,
        flavor,
        hardware.numa_get_constraints(flavor, image),
        pci_request.get_pci_requests_from_flavor(flavor),
        {},
        None,
        CONF.default_schedule_zone,
        project_id=project,
    )
    spec.is_bfv = False
    return spec


class _Judge:
    def __init__(self, states: list[HostState], filters: Filters) -> None:
        self._states, self._filters = states, filters
        self._providers = functools.cache(placement.providers)

    def _by_placement(self, context: Any, spec: Spec) -> list[HostState]:
        spec.is_bfv = True  # or a request filter would need the format of the image
        try:
            request_filter.process_reqspec(context, spec)
        except exception.RequestFilterFailed:
            return []
        finally:
            spec.is_bfv = False
        requires, forbids = request_specs.placement_queries(spec)
        roots = {host.uuid for host in self._states}
        for query in requires:
            roots &= {each.root for each in self._providers(query)}
        for query in forbids:
            roots -= {each.root for each in self._providers(query)}
        return [host for host in self._states if host.uuid in roots]

    def hosts(self, context: Any, spec: Spec) -> tuple[str, ...]:
        hosts = self._by_placement(context, spec)
        spec.requested_resources = []
        return tuple(sorted(host.nodename for host in self._filters(hosts, spec)[0]))


def _size(spec: Spec) -> dict[str, Any]:
    """The ledger sums each host, and does not know how NUMA nodes or devices divide its room."""
    resources, wanted = request_specs.resources(spec), request_specs.hardware(spec)
    if CONF.workarounds.disable_fallback_pcpu_query:
        wanted = replace(wanted, unpinned=None)
    is_divided = bool(spec.numa_topology or resources.keys() - _OF_THE_WHOLE_HOST)
    return {"resources": resources, "hardware": asdict(wanted), "is_divided": is_divided}


def _visible(project: str) -> list[Any]:
    member = nova_context.RequestContext(project_id=project, is_admin=False, overwrite=False)
    usable = {"is_public": True, "disabled": False}
    return list(objects.FlavorList.get_all(member, filters=usable, limit=MAX_FLAVORS))


def _judge_all(
    host_manager: Any, filters: Filters, wanted: list[tuple[str, Any]]
) -> dict[str, Any]:
    """`wanted` has projects, each with a flavor or None. A flavor's `hosts` is its place in
    `host_sets`, or None if it cannot be judged."""
    until, admin = time.monotonic() + MAX_SECONDS, nova_context.get_admin_context()
    states = [it for it in host_manager.get_host_states_by_uuids(admin, None, None) if it.uuid]
    host_load.empty(states)
    judge, sets = _Judge(states, filters), dict[tuple[str, ...], int]()

    def describe(project: str, flavor: Any) -> dict[str, Any]:
        specs = flavor.extra_specs
        found = {"id": flavor.flavorid, "name": flavor.name, "resources": {}, "hosts": None}
        found["specs"] = {key: specs[key] for key in specs if key.startswith("fairshare:")}
        try:
            extra_specs.check(specs)
            spec = _spec(admin, flavor, project)
            found |= _size(spec)
            # Only Cyborg knows what a device profile takes.
            if time.monotonic() < until and "accel:device_profile" not in specs:
                found["hosts"] = sets.setdefault(judge.hosts(admin, spec), len(sets))
        except Exception as error:  # one flavor must not spoil the answers for the others
            LOG.info("The flavor %s cannot be judged: %r", flavor.name, error.__cause__ or error)
        return found

    flavors = [flavor and describe(project, flavor) for project, flavor in wanted]
    return {"flavors": flavors, "host_sets": list(sets), "host_count": len(states)}


def of_project(host_manager: Any, filters: Filters, project: str) -> dict[str, Any]:
    return _judge_all(host_manager, filters, [(project, flavor) for flavor in _visible(project)])


def of_named(host_manager: Any, filters: Filters, wanted: list[list[str]]) -> dict[str, Any]:
    """For each project with a flavor's id or name: that flavor, or None."""

    @functools.cache
    def known(project: str) -> dict[str, Any]:
        visible = _visible(project)
        return {it.name: it for it in visible} | {it.flavorid: it for it in visible}

    found = [(project, known(project).get(text)) for project, text in wanted]
    return _judge_all(host_manager, filters, found)

"""Lets nova-scheduler answer the queue service's questions with its own filters and settings.

Loading FairShareFilter adds five methods to the scheduler's RPC interface. They allocate nothing.
"""

import functools
import hashlib
import time
from collections.abc import Sequence
from typing import Any

from nova import exception, objects
from nova.scheduler import manager, request_filter, utils
from nova.scheduler.filters import compute_filter
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import flavor_hosts, host_load, ports, request_specs, stored_specs
from nova_fairshare.nova_compat.request_specs import HostState, Spec

LOG = log.getLogger(__name__)

ANSWER_SECONDS = 5  # after which the remaining questions are left for the next call

_STARTED_AT = time.time()

Answer = dict[str, Any]


def install(own_filter: type) -> None:
    def others(scheduler: Any) -> list[Any]:
        return [f for f in scheduler.host_manager.enabled_filters if not isinstance(f, own_filter)]

    def lasting(scheduler: Any) -> list[Any]:
        # A host that is down is one to wait for, and libcore knows which those are.
        return [f for f in others(scheduler) if type(f) is not compute_filter.ComputeFilter]

    def fairshare_hosts(scheduler: Any, context: Any, servers: list[str]) -> Answer:
        return _hosts_if_empty(scheduler.host_manager, lasting(scheduler), context, servers)

    def fairshare_flavors(scheduler: Any, context: Any, project: str) -> Answer:
        run = functools.partial(_run, lasting(scheduler))
        return flavor_hosts.of_project(scheduler.host_manager, run, project)

    def fairshare_named_flavors(scheduler: Any, context: Any, wanted: list[list[str]]) -> Answer:
        run = functools.partial(_run, lasting(scheduler))
        return flavor_hosts.of_named(scheduler.host_manager, run, wanted)

    def fairshare_refusals(
        scheduler: Any, context: Any, places: list[tuple[str, str]], gone: list[str]
    ) -> dict[str, str]:
        return _refusals(scheduler.host_manager, others(scheduler), context, places, gone)

    def fairshare_segments(scheduler: Any, context: Any, networks: list[Any]) -> list[str]:
        return ports.find_segments(context, networks)

    manager.SchedulerManager.fairshare_segments = fairshare_segments
    manager.SchedulerManager.fairshare_hosts = fairshare_hosts
    manager.SchedulerManager.fairshare_flavors = fairshare_flavors
    manager.SchedulerManager.fairshare_named_flavors = fairshare_named_flavors
    manager.SchedulerManager.fairshare_refusals = fairshare_refusals


def settings() -> dict[str, Any]:
    """Those of this process that bear on the choice of hosts. None is a secret."""
    return {
        **CONF.filter_scheduler,
        **CONF.scheduler,
        "disable_fallback_pcpu_query": CONF.workarounds.disable_fallback_pcpu_query,
        "packing_weight_multiplier": CONF.fairshare.packing_weight_multiplier,
        "fairshare_weight_multiplier": CONF.fairshare.fairshare_weight_multiplier,
    }


def _digest_of_aggregates(hosts: Any) -> str:
    aggregates = [
        (number, sorted(each.hosts), sorted(each.metadata.items()))
        for number, each in sorted(hosts.aggs_by_id.copy().items())
    ]
    return hashlib.sha256(repr(aggregates).encode()).hexdigest()


def _load(context: Any, server: str) -> Spec:
    spec = objects.RequestSpec.get_by_instance_uuid(context, server)
    spec.reset_forced_destinations()
    spec.num_instances = 1
    spec.requested_resources = []
    request_filter.process_reqspec(context, spec)
    return spec


class _FilterFailed(Exception):
    """Has the filter's name. A bad hint can cause it, and so can an outage of what it reads."""


def _run(filters: Sequence[Any], hosts: list[HostState], spec: Spec) -> tuple[list[HostState], str]:
    """The hosts that pass, or else the name of the filter that leaves none."""
    resources = request_specs.resources(spec)
    for host in hosts:
        host.limits = {}
        host.allocation_candidates = [
            {"allocations": {host.uuid: {"resources": resources}}, "mappings": {}}
        ]
    for each in filters if hosts else ():
        try:
            hosts = list(each.filter_all(hosts, spec) or ())
        except Exception as error:
            raise _FilterFailed(type(each).__name__) from error
        if not hosts:
            return [], type(each).__name__
    return hosts, ""


def _blame(error: Exception, server: str) -> str:
    """Nova's own scheduling would fail as well. It must not spoil the answers for others."""
    LOG.info("The request cannot be judged: %r", error.__cause__ or error, instance_uuid=server)
    return str(error) if isinstance(error, _FilterFailed) else "Nova's scheduler"


def _hosts_if_empty(hosts: Any, filters: Sequence[Any], context: Any, servers: list[str]) -> Answer:
    """For each server's request, the hosts that would pass if they had the room."""
    aggregates = _digest_of_aggregates(hosts)
    states = (
        [h for h in hosts.get_host_states_by_uuids(context, None, None) if h.uuid]
        if servers
        else []
    )
    running = {uuid: (host, it) for host in states for uuid, it in host.instances.copy().items()}
    host_load.empty(states)
    answers, until = {}, time.monotonic() + ANSWER_SECONDS
    for server in servers:
        try:
            answers[server] = _judge(filters, states, running, _load(context, server))
        except exception.RequestSpecNotFound:
            continue  # deleted just now
        except Exception as error:
            failed = {"refused_by": _blame(error, server), "is_error": True}
            answers[server] = {"hosts": [], "requires": [], "forbids": [], **failed}
        if time.monotonic() > until:
            break
    judged = [host.nodename for host in states]
    return {
        "aggregates": aggregates,
        "started": f"{CONF.host} {_STARTED_AT}",
        "settings": settings(),
        "judged": judged,
        "answers": answers,
    }


def _judge(
    filters: Sequence[Any], states: list[HostState], running: dict[str, Any], spec: Spec
) -> Answer:
    """The servers that the request's hints name stay where they are."""
    spec.instance_group = None
    for host in states:
        host.instances = {}
    for uuid in running.keys() & stored_specs.named_servers(spec):
        host, host.instances[uuid] = running[uuid]
    passed, refused_by = _run(filters, states, spec)
    requires, forbids = request_specs.placement_queries(spec)
    return {
        "hosts": [host.nodename for host in passed],
        "refused_by": refused_by,
        "requires": requires,
        "forbids": forbids,
    }


def _refusals(
    hosts: Any, filters: Sequence[Any], context: Any, places: list[tuple[str, str]], gone: list[str]
) -> dict[str, str]:
    """Puts each server on its provider's host in turn, with the servers in `gone` taken off.

    Returns the name of the filter for each server that is refused.
    """
    providers = list({provider for _, provider in places})
    states = {h.uuid: h for h in hosts.get_host_states_by_uuids(context, providers, None) if h.uuid}
    host_load.remove(list(states.values()), set(gone))
    refused, groups = {}, dict[str, Any]()
    for server, provider in places:
        try:
            host, spec = states[provider], _load(context, server)
            if group := request_specs.server_group(spec):
                if group.uuid not in groups:
                    utils.setup_instance_group(context, spec)
                spec.instance_group = groups.setdefault(group.uuid, group)
            if name := _run(filters, [host], spec)[1]:
                refused[server] = name
            else:
                manager.SchedulerManager._consume_selected_host(host, spec, instance_uuid=server)
        except Exception as error:
            refused[server] = _blame(error, server)
    return refused

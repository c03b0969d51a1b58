"""What a request's networks and ports ask of its host. A stored RequestSpec has none of that."""

import contextlib
from typing import Any

import oslo_messaging
from nova import exception, objects
from nova.network import neutron
from nova.scheduler import request_filter
from oslo_log import log

from nova_fairshare.nova_compat import rpc, shelving
from nova_fairshare.nova_compat.request_specs import Spec

LOG = log.getLogger(__name__)

ANSWER_SECONDS = 10


def _listed(spec: Spec, field: str) -> list[Any]:
    return list(getattr(spec, field) or ()) if field in spec else []


def add_to_stored(spec: Spec) -> None:
    """As Nova will at the server's unshelve."""
    with shelving.in_cell(spec.instance_uuid) as context:
        spec.ensure_network_information(shelving.load(context, spec.instance_uuid))
        if not _listed(spec, "requested_networks"):
            return
        try:
            groups, _ = neutron.API().get_requested_resource_for_instance(
                context, spec.instance_uuid
            )
        except Exception as error:
            LOG.warning("Its ports cannot be read: %r", error, instance_uuid=spec.instance_uuid)
        else:
            spec.requested_resources = [*_listed(spec, "requested_resources"), *groups]


def amounts(spec: Spec) -> list[Any]:
    """As `Need.ports`: what must each come from one provider, such as a NIC's bandwidth."""
    return sorted(
        [name, amount, sorted(group.required_traits)]
        for group in _listed(spec, "requested_resources")
        for name, amount in group.resources.items()
    )


def segments(spec: Spec) -> list[str]:
    """Queries on Placement for the hosts that reach its routed networks.

    Only the scheduler's own nova.conf says whether Nova minds those.
    """
    ids = ((it.network_id, it.port_id) for it in _listed(spec, "requested_networks"))
    networks = [pair for pair in ids if any(pair) and pair[0] not in ("none", "auto")]
    if not networks:
        return []
    try:
        return list(rpc.ask_scheduler("segments", ANSWER_SECONDS, networks=networks))
    except oslo_messaging.MessagingException as error:
        LOG.warning("Its networks cannot be judged: %r", error, instance_uuid=spec.instance_uuid)
        return []


def find_segments(context: Any, networks: list[tuple[str | None, str | None]]) -> list[str]:
    """The scheduler's side of `segments`."""
    asked = [objects.NetworkRequest(network_id=network, port_id=port) for network, port in networks]
    spec = objects.RequestSpec(
        requested_networks=objects.NetworkRequestList(objects=asked),
        requested_destination=objects.Destination(),
    )
    with contextlib.suppress(exception.RequestFilterFailed):
        request_filter.routed_networks_filter(context, spec)
    return [f"member_of=in:{any_of}" for any_of in spec.requested_destination.aggregates or ()]

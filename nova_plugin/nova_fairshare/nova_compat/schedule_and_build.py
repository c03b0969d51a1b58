"""One call of Nova's `schedule_and_build_instances`, in steps that can be taken apart in time."""

import contextlib
import copy
import datetime
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import oslo_messaging
from nova import context as nova_context
from nova import exception, objects
from nova.conductor.manager import ComputeTaskManager
from nova.network import neutron
from nova.objects.base import NovaObjectSerializer
from oslo_log import log
from oslo_serialization import jsonutils

from nova_fairshare.nova_compat import build_requests, text
from nova_fairshare.nova_compat.request_specs import as_replay

LOG = log.getLogger(__name__)

FORMAT = 1

Timeout = oslo_messaging.MessagingTimeout

_NETWORK_FAULTS = (
    exception.PortNotFound,
    exception.PortInUse,
    exception.PortRequiresFixedIP,
    exception.NetworkNotFound,
    exception.NetworkRequiresSubnet,
    exception.FixedIpAlreadyInUse,
)


def is_no_valid_host(error: Exception) -> bool:
    return isinstance(error, exception.NoValidHost)


def no_valid_host(reason: str) -> Exception:
    error: Exception = exception.NoValidHost(reason=text.for_nova(reason))
    return error


def invalid(message: str) -> Exception:
    error: Exception = exception.Invalid(text.for_nova(message))
    return error


def submitted_at(context: Any) -> float:
    """When the API took the request. Nova's own `created_at` has only whole seconds."""
    return float(context.timestamp.replace(tzinfo=datetime.timezone.utc).timestamp())


def dump(context: Any, **parts: Any) -> bytes:
    parts = NovaObjectSerializer().serialize_entity(context, parts)
    return bytes(jsonutils.dump_as_bytes({"format": FORMAT, "context": context.to_dict(), **parts}))


def load_context(dumped: bytes) -> Any:
    return nova_context.RequestContext.from_dict(jsonutils.loads(dumped)["context"])


@dataclass(repr=False)  # it holds a token and a password
class Create:
    tasks: Any  # the ComputeTaskManager
    context: Any
    build_requests: list[Any]
    specs: list[Any]
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def servers(self) -> list[str]:
        return [spec.instance_uuid for spec in self.specs]

    def one_by_one(self) -> list["Create"]:
        for spec in self.specs:
            spec.num_instances = 1
        return [
            Create(self.tasks, self.context, [request], [spec], copy.deepcopy(self.arguments))
            for request, spec in zip(self.build_requests, self.specs, strict=True)
        ]

    def network_fault(self) -> str | None:
        """nova-api's own check, once more. A host's fault would not name the port or network."""
        asked = self.arguments["requested_networks"]
        if not asked or asked.no_allocate or asked.auto_allocate:
            return None
        try:
            neutron.API().validate_networks(self.context, asked, len(self.specs))
        except _NETWORK_FAULTS as error:
            return str(error)
        except Exception as error:
            LOG.warning("Leaving the network for the host to check: %s", error)
        return None

    def select_hosts(self) -> Any:
        """Ask the scheduler, which allocates in Placement or raises NoValidHost."""
        return self.tasks._schedule_instances(
            self.context, self.specs[0], self.servers, return_alternates=True
        )

    def select_hosts_again(self, request_id: str, token: str) -> Any:
        with as_replay(self.specs[0], [request_id, token]):
            return self.select_hosts()

    def build(self, selections: Any, fence: Callable[[], None] = lambda: None) -> None:
        """Run Nova's own method, with the scheduler's answer already in hand.

        `fence` may raise to stop it, before each step that hands a server over to a cell.
        """

        def fenced(step: Callable[..., Any]) -> Callable[..., Any]:
            def run(*arguments: Any) -> Any:
                fence()
                return step(*arguments)

            return run

        scheduled = copy.copy(self.tasks)
        scheduled._schedule_instances = lambda *_, **__: selections
        scheduled._map_instance_to_cell = fenced(self.tasks._map_instance_to_cell)
        scheduled._delete_build_request = fenced(self.tasks._delete_build_request)
        ComputeTaskManager.schedule_and_build_instances(
            scheduled, self.context, self.build_requests, self.specs, **self.arguments
        )

    def bury(self, error: Exception) -> None:
        """Put the servers in ERROR with this fault, as Nova does."""
        self.tasks._bury_in_cell0(
            self.context,
            self.specs[0],
            error,
            build_requests=self.build_requests,
            block_device_mapping=self.arguments["block_device_mapping"],
            tags=self.arguments["tags"],
        )

    def dump(self) -> bytes:
        """All that Nova does not keep itself. The BuildRequests are read afresh on loading."""
        return dump(self.context, specs=self.specs, arguments=self.arguments)


def _current_group(context: Any, spec: Any) -> Any:
    """The server group's members and hosts have changed during the wait, or it may be gone."""
    with contextlib.suppress(exception.InstanceGroupNotFound):
        if spec.instance_group:
            return objects.InstanceGroup.get_by_uuid(context, spec.instance_group.uuid)
    return None


def load(tasks: Any, dumped: bytes, servers: Collection[str]) -> Create:
    """The create as it is now, with only those of the servers that are still to be built."""
    stored = jsonutils.loads(dumped)
    context = nova_context.RequestContext.from_dict(stored.pop("context"))
    parts = NovaObjectSerializer().deserialize_entity(context, stored)
    requests = build_requests.load(context, servers)
    specs = [spec for spec in parts["specs"] if spec.instance_uuid in requests]
    group = _current_group(context, parts["specs"][0])
    for spec in specs:
        spec.num_instances = len(specs)
        spec.instance_group = group
    in_order = [requests[spec.instance_uuid] for spec in specs]
    return Create(tasks, context, in_order, specs, parts["arguments"])

"""Finds, reads and marks servers that exist."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from nova import context as nova_context
from nova import exception, objects, servicegroup
from nova.compute import api as compute_api
from nova.compute import vm_states
from nova.db.main import api as db

from nova_fairshare.nova_compat import build_requests, cell_threads, cells, obstacles, request_specs

NOTICE_KEY = "fairshare:notice"
DUE_KEY = "fairshare:preempt_at"
ENDS_KEY = "fairshare:ends_at"
AT_END_KEY = "fairshare:at_end"
CONFIRM_KEY = "fairshare:confirm_at"
REFUSED_KEY = "fairshare:refused"  # why something that its user asked for has not taken place
IDLE_KEY = "fairshare:idle"
DELETE_KEY = "fairshare:delete_at"
POWEROFF_KEY = "fairshare:on_poweroff"
MAINTENANCE_KEY = "fairshare:maintenance"
# None of these holds after an unshelve.
PASSING_KEYS = (
    *(NOTICE_KEY, DUE_KEY, CONFIRM_KEY, REFUSED_KEY),
    *(IDLE_KEY, DELETE_KEY, POWEROFF_KEY, MAINTENANCE_KEY),
)
TERM_PHRASE = "when its term end"  # tells a term's notice from the others

ACTIVE = vm_states.ACTIVE
STOPPABLE = (ACTIVE, vm_states.ERROR)


class Gone(Exception):
    pass


@functools.cache
def nova_api() -> Any:
    return compute_api.API()


def service_context(credentials: dict[str, Any]) -> Any:
    return nova_context.RequestContext(is_admin=True, overwrite=False, **credentials)


@contextlib.contextmanager
def in_cell(server: str, context: Any = None) -> Iterator[Any]:
    context = context or nova_context.get_admin_context()
    try:
        cell = objects.InstanceMapping.get_by_instance_uuid(context, server).cell_mapping
        if not cell:  # it was deleted before it reached one
            raise Gone
        cell_threads.check_answers(cell.uuid)
        with nova_context.target_cell(context, cell) as targeted:
            yield targeted
    except (exception.InstanceMappingNotFound, exception.InstanceNotFound):
        raise Gone from None


def load(context: Any, server: str) -> Any:
    wanted = ["flavor", "metadata", "system_metadata", "info_cache", "numa_topology"]
    return objects.Instance.get_by_uuid(context, server, wanted)


def cell_of(server: str) -> str:
    with in_cell(server) as context:
        return str(context.cell_uuid)


def look_at(server: str) -> cells.Server:
    """With the obstacle to its shelve, whatever its flavor."""
    if not (found := cells.read_server(cell_of(server), server)):
        raise Gone
    if found.terms.preemptible:
        return found
    with cells.session_in(found.cell) as session:
        return found._replace(obstacle=obstacles.find(session, [server]).get(server))


def is_being_scheduled(server: str) -> bool:
    """Whether it has yet to reach a cell, and has not been deleted."""
    return bool(build_requests.load(nova_context.get_admin_context(), [server]))


def is_host_up(server: cells.Server) -> bool:
    """A disabled host still shelves its servers."""
    admin = nova_context.get_admin_context()
    with nova_context.target_cell(admin, cells.mapping(server.cell)) as context:
        try:
            service = objects.Service.get_by_compute_host(context, server.host)
        except exception.NotFound:
            return False
    return bool(servicegroup.API().service_is_up(service))


def user_of(server: str) -> str | None:
    """Also of a server that has just been deleted."""
    with contextlib.suppress(Gone), in_cell(server) as context:
        deleted_too = context.elevated(read_deleted="yes")
        return str(objects.Instance.get_by_uuid(deleted_too, server, []).user_id)
    return None


def marks(server: str) -> dict[str, str]:
    """Only to spare a write: a user can edit them."""
    with contextlib.suppress(Gone), in_cell(server) as context:
        return dict(db.instance_metadata_get(context, server))
    return {}


def mark(server: str, values: dict[str, str | None]) -> None:
    """Set or remove keys of the server's metadata, which `server show` and the guest can read."""
    with contextlib.suppress(Gone), in_cell(server) as context:
        for key, value in values.items():
            if value is None:
                db.instance_metadata_delete(context, server, key)
            else:
                text = value[: build_requests.MAX_METADATA_LENGTH]
                db.instance_metadata_update(context, server, {key: text}, False)


def mended_spec(context: Any, instance: Any) -> request_specs.Spec:
    """The stored one, which the queue service and the scheduler's answers go by."""
    spec = objects.RequestSpec.get_by_instance_uuid(context, instance.uuid)
    if request_specs.mend_devices(spec, instance):
        spec.save()
    return spec

"""Marks, shelves, deletes and unshelves servers that exist, through Nova's own compute API."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import oslo_messaging
from nova import context as nova_context
from nova import exception, objects, servicegroup
from nova.compute import api as compute_api
from nova.compute import task_states, vm_states
from nova.conductor.manager import ComputeTaskManager
from nova.db.main import api as db

from nova_fairshare.nova_compat import build_requests, cells, obstacles, request_specs

NOTICE_KEY = "fairshare:notice"
DUE_KEY = "fairshare:preempt_at"
ENDS_KEY = "fairshare:ends_at"
TERM_PHRASE = "when its term end"  # tells a term's notice from the others

ACTIVE = vm_states.ACTIVE
STOPPABLE = (ACTIVE, vm_states.ERROR)

MESSAGE_ERRORS = oslo_messaging.MessagingException
BUSY_ERRORS = (exception.InstanceInvalidState, exception.UnexpectedTaskStateError)

_FIRST_TASKS = (
    *(task_states.SHELVING, task_states.SHELVING_OFFLOADING),
    *(task_states.DELETING, task_states.POWERING_OFF),
)
_NOT_NOW = (
    exception.InstanceInvalidState,
    exception.UnexpectedTaskStateError,
    exception.MigrationNotFoundByStatus,  # it is being confirmed already
    exception.ServiceUnavailable,
)


class Gone(Exception):
    pass


class Superseded(BaseException):
    """Not an Exception, for which Nova would reset a task that is another attempt's by now."""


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


class _OwnedImages:
    """Makes a snapshot the project's own. Otherwise its user's unshelve would put it in ERROR."""

    def __init__(self, images: Any, image_id: str, project: str) -> None:
        self._images, self._fields = images, {"id": image_id, "owner": project}

    def create(self, context: Any, image: dict[str, Any]) -> Any:
        return self._images.create(context, image | self._fields)


class Victim:
    """A server as it is now, to be acted on with the service's own credentials."""

    def __init__(self, server: str, context: Any = None) -> None:
        with in_cell(server, context) as self._context:
            self._it = load(self._context, server)
        self.is_idle = not self._it.task_state
        self.user: str = self._it.user_id
        self.is_stopped = self._it.vm_state == vm_states.STOPPED
        self.is_shelved = self._it.vm_state == vm_states.SHELVED
        self.is_leaving_host = self._it.vm_state == vm_states.SHELVED_OFFLOADED
        self.is_offloaded = self.is_leaving_host and not self._it.host

    def make_shelvable(self) -> None:
        """Start to end its rescue or to confirm its resize, unless Nova cannot just now."""
        with contextlib.suppress(*_NOT_NOW):
            if self._it.vm_state == vm_states.RESCUED:
                nova_api().unrescue(self._context, self._it)
            else:
                nova_api().confirm_resize(self._context, self._it)

    def take(self, token: str, deletes: bool) -> None:
        """Delete it, shelve it, or offload it if it is shelved."""
        self._context.request_id = f"req-{token}"
        api = copy.copy(nova_api())
        api.image_api = _OwnedImages(api.image_api, token, self._it.project_id)
        if self.is_shelved:
            api.shelve_offload(self._context, self._it)
        elif deletes:
            nova_api().delete(self._context, self._it)
        else:
            api.shelve(self._context, self._it)

    def stop(self, token: str) -> None:
        self._context.request_id = f"req-{token}"
        nova_api().stop(self._context, self._it)

    def results(self, token: str) -> list[str | None]:
        """Of what its host has begun for that call; None for a step that still runs."""
        action = objects.InstanceAction.get_by_request_id(
            self._context, self._it.uuid, f"req-{token}"
        )
        events = (
            objects.InstanceActionEventList.get_by_action(self._context, action.id)
            if action
            else ()
        )
        return [event.result for event in events]

    def call_off(self, token: str) -> None:
        """Undo a call that never reached the host. Should it arrive after all, it fails."""
        actions = objects.InstanceActionList.get_by_instance_uuid(self._context, self._it.uuid, 1)
        is_theirs = any(
            each.request_id != f"req-{token}"
            and each.action in ("shelve", "shelveOffload", "delete", "stop")
            and not self.is_shelved
            for each in actions
        )
        if self._it.task_state in _FIRST_TASKS and not is_theirs:
            self._it.task_state = None
            self._it.save(expected_task_state=list(_FIRST_TASKS))
        if not self._it.task_state and self._it.system_metadata.get("shelved_image_id") != token:
            with contextlib.suppress(exception.ImageNotFound):
                nova_api().image_api.delete(self._context, token)

    def restart(self) -> None:
        """Nova powers a server off before the snapshot, and leaves it off if that fails."""
        with contextlib.suppress(exception.InstanceInvalidState):
            nova_api().reboot(self._context, self._it, "HARD")

    def spec(self) -> request_specs.Spec:
        spec = mended_spec(self._context, self._it)
        if "pci_requests" in spec and spec.pci_requests:
            spec.requested_resources = []
            spec.generate_request_groups_from_pci_requests()  # as Nova will at the unshelve
        return spec


def mended_spec(context: Any, instance: Any) -> request_specs.Spec:
    """The stored one, which the queue service and the scheduler's answers go by."""
    spec = objects.RequestSpec.get_by_instance_uuid(context, instance.uuid)
    if request_specs.mend_devices(spec, instance):
        spec.save()
    return spec


def run_unshelve(
    tasks: Any, context: Any, instance: Any, spec: request_specs.Spec, around: Callable[[Any], Any]
) -> None:
    """Nova's own unshelve, with its call of the scheduler passed through `around`."""
    with contextlib.suppress(Gone), in_cell(instance.uuid) as targeted:
        current = objects.Instance.get_by_uuid(targeted, instance.uuid, ["pci_requests"])
        if request_specs.mend_devices(spec, current):
            mended_spec(targeted, current)
    hooked = copy.copy(tasks)
    hooked._schedule_instances = lambda *args, **kwargs: around(
        lambda: tasks._schedule_instances(*args, **kwargs)
    )
    ComputeTaskManager.unshelve_instance(hooked, context, instance, spec)


class _LocalTasks:
    def __init__(self, run: Callable[..., None]) -> None:
        self.unshelve_instance = run


def replay_unshelve(
    tasks: Any,
    context: Any,
    server: str,
    attempt: list[str],
    around: Callable[[Any], Any],
    release: Callable[[], bool],
) -> None:
    """Unshelve as nova-api would, but in this conductor, where the attempt can be fenced.

    `release` deletes an earlier attempt's allocation, or returns False if a later one has begun.
    """

    def run(context: Any, instance: Any, spec: request_specs.Spec) -> None:
        def schedule(ask: Callable[[], Any]) -> Any:
            with request_specs.as_replay(spec, attempt):
                return around(ask)

        try:
            is_current = release()  # the task is ours by now
        except Exception:
            instance.task_state = None
            instance.save(expected_task_state=[task_states.UNSHELVING])
            raise
        if not is_current:
            raise Superseded
        run_unshelve(tasks, context, instance, spec, schedule)

    ours = f"req-{server[:8]}"  # tells a task that an earlier attempt left from the user's own
    with in_cell(server, context) as targeted:
        targeted.request_id = ours + attempt[1][8:]
        instance = load(targeted, server)
        if instance.task_state == task_states.UNSHELVING:
            (last,) = objects.InstanceActionList.get_by_instance_uuid(targeted, server, 1)
            if last.request_id.startswith(ours):
                instance.task_state = None
                instance.save(expected_task_state=[task_states.UNSHELVING])
        instance.locked = False  # in this copy only: Nova took the call before any later lock
        instance.obj_reset_changes(["locked"])
        api = copy.copy(nova_api())
        api.compute_task_api = _LocalTasks(run)
        api.unshelve(targeted, instance)

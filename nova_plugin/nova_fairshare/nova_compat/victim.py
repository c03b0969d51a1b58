"""Shelves, stops and deletes a server through Nova's own compute API, and reads what came of it."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import oslo_messaging
from nova import exception, objects
from nova.compute import power_state, task_states, vm_states
from nova.compute import utils as compute_utils

from nova_fairshare.nova_compat import deadline, images, request_specs, shelving
from nova_fairshare.nova_compat.shelving import nova_api

GLANCE, CINDER, NEUTRON = "Glance", "Cinder", "Neutron"

UNSURE_ERRORS = (oslo_messaging.MessagingException, deadline.NoAnswer)  # it may have been sent
BUSY_ERRORS = (exception.InstanceInvalidState, exception.UnexpectedTaskStateError)

_NOT_NOW = (
    *BUSY_ERRORS,
    exception.MigrationNotFoundByStatus,  # it is being confirmed already
    exception.ServiceUnavailable,
)
_ENDINGS = ("shelve", "shelveOffload", "delete", "stop")
_FIRST_TASKS = (
    *(task_states.SHELVING, task_states.SHELVING_OFFLOADING),
    *(task_states.DELETING, task_states.POWERING_OFF),
)
_SHELVE_TASKS = (
    *(task_states.SHELVING, task_states.SHELVING_OFFLOADING),
    *(task_states.SHELVING_IMAGE_PENDING_UPLOAD, task_states.SHELVING_IMAGE_UPLOADING),
)

_inside_nova: list[str] = []  # the server of each call that has not returned


class GlanceFailed(Exception):
    """Before Nova told the host anything."""


class _Snapshots:
    """Makes a snapshot protected, and the project's own, without which its user cannot unshelve."""

    def __init__(self, image_api: Any, image_id: str, project: str) -> None:
        self._image_api = image_api
        self._fields = {"id": image_id, "owner": project, "protected": True}

    def create(self, context: Any, image: dict[str, Any]) -> Any:
        """It gives up before the shelve does, so that a late answer sets no shelve going."""
        try:
            return deadline.call(self._image_api.create, context, image | self._fields)
        except Exception as error:
            raise GlanceFailed(f"Glance made no image: {error}") from error


class Victim:
    """A server as it is now, to be acted on with the service's own credentials."""

    def __init__(self, server: str, context: Any = None) -> None:
        self.is_inside_nova = server in _inside_nova  # a call for it has not returned
        with shelving.in_cell(server, context) as self.context:
            self._it = it = shelving.load(self.context, server)
        self.user: str = it.user_id
        self.is_idle = not it.task_state
        self.is_being_shelved = it.task_state in _SHELVE_TASKS
        self.is_stopped: bool = it.vm_state == vm_states.STOPPED
        self.is_shelved = it.vm_state == vm_states.SHELVED
        self.is_leaving_host = it.vm_state == vm_states.SHELVED_OFFLOADED
        self.is_offloaded = self.is_leaving_host and not it.host
        self.is_resized = it.vm_state == vm_states.RESIZED
        self.is_destroyed = bool(it.terminated_at) and it.vm_state == vm_states.ERROR  # by a delete
        is_going = it.task_state == task_states.DELETING or it.vm_state == vm_states.DELETED
        self.is_discarded = is_going and not it.host  # the delete of a shelved server has begun
        self.is_undeletable = bool(it.disable_terminate)  # Nova ignores its delete
        self.snapshot: str | None = it.system_metadata.get("shelved_image_id")

    @property
    def is_volume_backed(self) -> bool:
        return bool(compute_utils.is_volume_backed_instance(self.context, self._it))

    def questions(self) -> dict[str, Callable[[], object]]:
        """For each service that holds a part of the server, a call that shows whether it works."""
        found: dict[str, Callable[[], object]] = {}
        if not self.is_volume_backed:
            found[GLANCE] = lambda: images.check_room(self.context)
        if volume := next(filter(None, (it.volume_id for it in self._it.get_bdms())), None):
            found[CINDER] = lambda: self._ask_cinder(volume)
        if self._it.get_network_info():
            ports = nova_api().network_api.list_ports
            found[NEUTRON] = lambda: ports(self.context, device_id=self._it.uuid)
        return found

    def _ask_cinder(self, volume: str) -> None:
        with contextlib.suppress(exception.VolumeNotFound):
            nova_api().volume_api.get(self.context, volume)

    def _call(self, method: Callable[..., None], token: str, *arguments: Any) -> None:
        """Nova records the call under the token."""

        def call() -> None:
            try:
                method(self.context, self._it, *arguments)
            finally:
                _inside_nova.remove(self._it.uuid)

        self.context.request_id = f"req-{token}"
        _inside_nova.append(self._it.uuid)
        deadline.call(call, seconds=2 * deadline.SECONDS)

    def make_shelvable(self, token: str) -> None:
        """Start to end its rescue, resize or ERROR, unless Nova cannot just now."""
        api = nova_api()
        steps = {vm_states.RESCUED: api.unrescue, vm_states.ERROR: api.stop}
        with contextlib.suppress(*_NOT_NOW):
            self._call(steps.get(self._it.vm_state, api.confirm_resize), token)

    def shelve(self, token: str) -> None:
        """Or offload it, if it is shelved. The token is also the id of its snapshot."""
        api = copy.copy(nova_api())
        api.image_api = _Snapshots(api.image_api, token, self._it.project_id)
        self._call(api.shelve_offload if self.is_shelved else api.shelve, token)

    def confirm_resize(self, token: str) -> None:
        self._call(nova_api().confirm_resize, token)

    def end_error(self, token: str) -> None:
        """If that call has put it in ERROR and left its guest as it was. As `reset-state` does."""
        states = {power_state.RUNNING: vm_states.ACTIVE, power_state.SHUTDOWN: vm_states.STOPPED}
        is_ours = any(each.request_id == f"req-{token}" for each in self._actions(1))
        if is_ours and self._it.vm_state == vm_states.ERROR and self._it.power_state in states:
            self._it.vm_state = states[self._it.power_state]
            self._it.save(expected_task_state=[None])

    def delete(self, token: str) -> None:
        """Barbican lets only the server's project delete a vTPM's secret, and Nova tries that last.
        So the second delete of a server that is destroyed leaves the secret to that project."""
        if self.is_destroyed and self._it.system_metadata.pop("vtpm_secret_uuid", None):
            self._it.save()
        self._call(nova_api().delete, token)

    def discard(self, token: str) -> None:
        """Delete an offloaded server, but not its volumes. The task is set first, so that nobody
        can unshelve it: Nova would set it only after a call to Glance, whatever its state then."""

        def delete(context: Any, it: Any) -> None:
            if not self.is_discarded:
                it.task_state = task_states.DELETING
                it.save(expected_vm_state=[vm_states.SHELVED_OFFLOADED], expected_task_state=[None])
            for disk in it.get_bdms():
                if disk.is_volume and disk.delete_on_termination:
                    disk.delete_on_termination = False
                    disk.save()
            nova_api().delete(context, it)

        self._call(delete, token)

    def stop(self, token: str) -> None:
        self._call(nova_api().stop, token)

    def restart(self, token: str) -> None:
        """Nova may not know yet that it is off."""
        if self.is_stopped:
            self._call(nova_api().start, token)
        else:
            self._call(nova_api().reboot, token, "HARD")

    def _actions(self, limit: int | None = None) -> list[Any]:
        """The latest first."""
        found = objects.InstanceActionList.get_by_instance_uuid(self.context, self._it.uuid, limit)
        return list(found)

    def last_action(self) -> str | None:
        return next((each.action for each in self._actions(1)), None)

    def last_shelve(self) -> tuple[str, str | None]:
        """The token of the latest call that has shelved it, and the host that it was on."""
        call = next((each for each in self._actions() if each.action == "shelve"), None)
        token = str(call.request_id).removeprefix("req-") if call else ""
        return token, next((each.host for each in self._events(token)), None)

    def wanted_back_at(self) -> float:
        """When anybody last tried to unshelve it since it was shelved, or 0."""
        last = next((it for it in self._actions() if it.action in ("shelve", "unshelve")), None)
        return float(last.start_time.timestamp()) if last and last.action == "unshelve" else 0

    def is_stopped_on_request(self, own_token: str) -> bool:
        """Nova records a guest that has powered itself off as a stop with no user."""
        stop = next((each for each in self._actions() if each.action == "stop"), None)
        return not stop or bool(stop.user_id and stop.request_id != f"req-{own_token}")

    def _events(self, token: str) -> list[Any]:
        call = objects.InstanceAction.get_by_request_id(self.context, self._it.uuid, f"req-{token}")
        events = objects.InstanceActionEventList
        return list(events.get_by_action(self.context, call.id)) if call else []

    def results(self, token: str) -> list[str | None]:
        """Of what its host has begun for that call; None for a step that still runs."""
        return [event.result for event in self._events(token)]

    def fault(self, token: str) -> str:
        """Of an error that is not Nova's own, only the fault's traceback has the text."""
        if not (event := next((it for it in self._events(token) if it.result == "Error"), None)):
            return "its host did not finish"
        fault = objects.InstanceFault.get_latest_for_instance(self.context, self._it.uuid)
        if not fault or fault.created_at < event.created_at:
            return str(event.details)
        frames = (fault.details or "").rpartition('  File "')[2].splitlines()[1:]
        text = " ".join(line.strip() for line in frames if not line.startswith("    "))
        return text or str(fault.message)

    def _unfinished_call(self) -> str | None:
        """The token of the latest action, if that ends the server and no step of it is over."""
        ending = (it for it in self._actions(1) if it.action in _ENDINGS)
        tokens = (str(each.request_id).removeprefix("req-") for each in ending)
        return next((token for token in tokens if not any(self.results(token))), None)

    def may_be_told(self, token: str) -> bool:
        """Whether its host may yet get an order to end it, or has that call's by now. Nova records
        a call just before it sends the message, so these are checked in the order they happen."""
        if self.is_inside_nova:
            return True
        latest = self._unfinished_call()
        return (latest is not None and not self.results(latest)) or bool(self.results(token))

    def call_off(self, token: str) -> None:
        """End the task of a call that has not reached the host, so that it can be made again."""
        is_theirs = not self.is_shelved and self._unfinished_call() not in (None, token)
        if self._it.task_state in _FIRST_TASKS and not (is_theirs or self.is_discarded):
            self.end_task()

    def end_task(self) -> None:
        """If its host is still at it, it finds that out at its next step, and gives up."""
        expected, self._it.task_state = self._it.task_state, None
        self._it.save(expected_task_state=[expected])

    def spec(self) -> request_specs.Spec:
        spec = shelving.mended_spec(self.context, self._it)
        if "pci_requests" in spec and spec.pci_requests:
            spec.requested_resources = []
            spec.generate_request_groups_from_pci_requests()  # as Nova will at the unshelve
        return spec

"""Runs Nova's own unshelve in the conductor, with our steps around its call of the scheduler."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import oslo_messaging
from keystoneauth1 import exceptions as keystone_errors
from nova import exception, objects
from nova.compute import task_states
from nova.conductor.manager import ComputeTaskManager
from oslo_db import exception as db_errors

from nova_fairshare.nova_compat import request_specs, shelving

_OUTAGES = (
    *(exception.GlanceConnectionFailed, exception.CinderConnectionFailed),
    *(keystone_errors.ConnectionError, keystone_errors.DiscoveryFailure),
    *(keystone_errors.HttpServerError, db_errors.DBConnectionError),
    *(oslo_messaging.MessagingTimeout, oslo_messaging.MessageDeliveryFailure),
)


class Superseded(BaseException):
    """Not an Exception, for which Nova would reset a task that is another attempt's by now."""


def is_outage(error: Exception) -> bool:
    """Whether a service cannot be reached. Neutron's client gives the status of a proxy."""
    return isinstance(error, _OUTAGES) or getattr(error, "status_code", None) in (502, 503, 504)


def replay_prefix(server: str) -> str:
    """Of the request id of each unshelve that the queue sends."""
    return f"req-{server[:8]}"


def run(
    tasks: Any, context: Any, instance: Any, spec: request_specs.Spec, around: Callable[[Any], Any]
) -> None:
    """The call of the scheduler is passed through `around`."""
    with contextlib.suppress(shelving.Gone), shelving.in_cell(instance.uuid) as in_cell:
        current = objects.Instance.get_by_uuid(in_cell, instance.uuid, ["pci_requests"])
        if request_specs.mend_devices(spec, current):
            shelving.mended_spec(in_cell, current)
    hooked = copy.copy(tasks)
    hooked._schedule_instances = lambda *args, **kwargs: around(
        lambda: tasks._schedule_instances(*args, **kwargs)
    )
    ComputeTaskManager.unshelve_instance(hooked, context, instance, spec)


class _LocalTasks:
    def __init__(self, unshelve: Callable[..., None]) -> None:
        self.unshelve_instance = unshelve


def _check_owners_quota(context: Any, instance: Any, spec: request_specs.Spec) -> None:
    """Nova counts what the caller's project uses, which at a return is the service's."""
    as_owner = copy.copy(context)
    as_owner.project_id, as_owner.user_id = instance.project_id, instance.user_id
    shelving.nova_api()._check_quota_unshelve_offloaded(as_owner, instance, spec)


def _end_task(instance: Any) -> None:
    instance.task_state = None
    instance.save(expected_task_state=[task_states.UNSHELVING])


def replay(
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

    def unshelve(context: Any, instance: Any, spec: request_specs.Spec) -> None:
        def schedule(ask: Callable[[], Any]) -> Any:
            with request_specs.as_replay(spec, attempt):
                return around(ask)

        try:
            if not release():  # the task is ours by now
                raise Superseded
            run(tasks, context, instance, spec, schedule)
        except Exception:
            if instance.task_state == task_states.UNSHELVING:  # as after an outage of Glance
                _end_task(instance)
            raise

    ours = replay_prefix(server)  # tells a task that an earlier attempt left from the user's own
    with shelving.in_cell(server, context) as in_cell:
        in_cell.request_id = ours + attempt[1][8:]
        instance = shelving.load(in_cell, server)
        if instance.task_state == task_states.UNSHELVING:
            (last,) = objects.InstanceActionList.get_by_instance_uuid(in_cell, server, 1)
            if last.request_id.startswith(ours):
                _end_task(instance)
        instance.locked = False  # in this copy only: Nova took the call before any later lock
        instance.obj_reset_changes(["locked"])
        api = copy.copy(shelving.nova_api())
        api.compute_task_api = _LocalTasks(unshelve)
        api._check_quota_unshelve_offloaded = _check_owners_quota
        api.unshelve(in_cell, instance)

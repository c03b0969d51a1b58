"""Puts the servers of a parked request in ERROR, wherever an interrupted attempt has left them.

It works from Nova's own records, so it needs no key, and it can be run again if cut short.
"""

import contextlib
from collections.abc import Collection, Iterable
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states, vm_states
from nova.compute import utils as compute_utils
from oslo_db import exception as db_exception

from nova_fairshare.nova_compat import build_requests, placement
from nova_fairshare.nova_compat.schedule_and_build import Create

# The second if another conductor destroys the server at the same moment.
_GONE = (exception.InstanceNotFound, exception.ObjectActionError)


def fail(tasks: Any, servers: Collection[str], error: Exception) -> None:
    context = nova_context.get_admin_context()
    for mapping in objects.InstanceMappingList.get_by_instance_uuids(context, list(servers)):
        if mapping.cell_mapping:
            _fail_stranded(context, mapping, error)
        else:
            _bury(tasks, mapping, error)
    build_requests.forget_deleted(servers)


def undo_late_build(servers: Iterable[str]) -> None:
    """Mend what a conductor has done to servers that were being failed while it was stalled.

    Nova takes them for deleted and removes their mappings, or maps them to a cell after all.
    """
    context = nova_context.get_admin_context()
    cell0 = objects.CellMapping.get_by_uuid(context, objects.CellMapping.CELL0_UUID)
    others = [cell for cell in objects.CellMappingList.get_all(context) if not cell.is_cell0()]
    for server in servers:
        mapping = next(
            iter(objects.InstanceMappingList.get_by_instance_uuids(context, [server])), None
        )
        with (
            nova_context.target_cell(context, cell0) as in_cell0,
            contextlib.suppress(exception.InstanceNotFound),
        ):
            buried = objects.Instance.get_by_uuid(in_cell0, server, [])
            mapping = _map_to(context, cell0, buried, mapping)
        if not (mapping and mapping.cell_mapping) or mapping.cell_mapping.is_cell0():
            _destroy_copies(context, server, others)


def _map_to(context: Any, cell: Any, server: Any, mapping: Any) -> Any:
    if mapping:
        mapping.cell_mapping = cell
        mapping.save()
    else:
        mapping = objects.InstanceMapping(
            context,
            instance_uuid=server.uuid,
            cell_mapping=cell,
            project_id=server.project_id,
            user_id=server.user_id,
        )
        mapping.create()
    return mapping


def _destroy_copies(context: Any, server: str, cells: Iterable[Any]) -> None:
    """A conductor creates the server in its cell before it maps it there."""
    for cell in cells:
        with (
            nova_context.target_cell(context, cell) as in_cell,
            contextlib.suppress(*_GONE, db_exception.DBConnectionError),
        ):
            objects.Instance.get_by_uuid(in_cell, server, []).destroy(hard_delete=cell.is_cell0())


def _bury(tasks: Any, mapping: Any, error: Exception) -> None:
    server = mapping.instance_uuid
    context = nova_context.RequestContext(
        mapping.user_id, mapping.project_id, is_admin=True, overwrite=False
    )
    _destroy_copies(context, server, objects.CellMappingList.get_all(context))
    placement.release([server])
    request = build_requests.load(context, [server]).get(server)
    if not request:
        return
    # Nova writes only changed fields, and loading has marked them all as unchanged.
    for device in request.block_device_mappings:
        for name in device.fields:
            if name in device:
                setattr(device, name, getattr(device, name))
    spec = objects.RequestSpec.get_by_instance_uuid(context, server)
    arguments = {"block_device_mapping": request.block_device_mappings, "tags": request.tags}
    Create(tasks, context, [request], [spec], arguments).bury(error)


def _fail_stranded(context: Any, mapping: Any, error: Exception) -> None:
    """The server is in a cell. Leave it alone if a compute host has begun to build it."""
    with (
        nova_context.target_cell(context, mapping.cell_mapping) as in_cell,
        contextlib.suppress(exception.InstanceNotFound, exception.UnexpectedTaskStateError),
    ):
        server = objects.Instance.get_by_uuid(in_cell, mapping.instance_uuid, [])
        if server.vm_state == vm_states.BUILDING and not server.host:
            server.vm_state, server.task_state = vm_states.ERROR, None
            server.save(expected_task_state=[task_states.SCHEDULING])
            compute_utils.add_instance_fault_from_exc(in_cell, server, error)
    # A conductor destroys the BuildRequest before it tells the host. Without one, the message may
    # be on its way, and the host would then build the server after all and need its allocation.
    with contextlib.suppress(exception.BuildRequestNotFound):
        request = objects.BuildRequest.get_by_instance_uuid(context, mapping.instance_uuid)
        request.destroy()
        placement.release([mapping.instance_uuid])

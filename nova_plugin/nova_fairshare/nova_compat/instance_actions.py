"""Where a server has run and with which flavor, from Nova's own record of its actions.

The times are Nova's, so they are the same whenever they are read. `launched_at` would not do: a
rebuild, a resize and an unshelve all overwrite it.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import exception, objects
from nova.db.main import models
from nova.pci import request as pci_request

from nova_fairshare import extra_specs
from nova_fairshare.model import Amounts, Hardware
from nova_fairshare.nova_compat import cells, request_specs

BUILD = "compute__do_build_and_run_instance"
_UNSHELVE = "compute_unshelve_instance"
_SHELVES = ("compute_shelve_instance", "compute_shelve_offload_instance")
_RESIZES = ("compute_finish_resize", "compute_finish_snapshot_based_resize_at_dest")
_REVERTS = ("compute_finish_revert_resize", "compute_finish_revert_snapshot_based_resize_at_source")
_CONFIRMS = ("compute_confirm_resize", "conductor_confirm_snapshot_based_resize")
_SOFT_DELETE, _RESTORE = "compute_soft_delete_instance", "compute_restore_instance"
_MOVES = ("compute_rebuild_instance", "compute_post_live_migration_at_destination")
_STEPS = (BUILD, _UNSHELVE, *_SHELVES, *_RESIZES, *_REVERTS, *_MOVES)


class Step(NamedTuple):
    at: int
    host: str | None  # None once it is nowhere
    flavor: int
    is_launch: bool = False  # a build, an unshelve or a change of flavor
    is_failure: bool = False  # of the latest launch
    is_resize: bool = False
    released_at: int | None = None  # when a resize gave up the room of the old flavor, if it has


class History(NamedTuple):
    steps: list[Step]
    soft_deletes: tuple[int, ...] = ()  # their times
    is_restored: bool = False  # since the last of them


def _read(session: Any, servers: list[str]) -> tuple[list[Any], list[Any]]:
    action, event, move = models.InstanceAction, models.InstanceActionEvent, models.Migration
    events = (
        sa.select(
            action.instance_uuid,
            event.event,
            event.start_time,
            event.finish_time,
            event.result,
            event.host,
        )
        .join(event, event.action_id == action.id)
        .where(action.instance_uuid.in_(servers))
        .where(event.event.in_([*_STEPS, *_CONFIRMS, _SOFT_DELETE, _RESTORE]))
        .order_by(event.id)
    )
    moves = (
        sa.select(
            move.instance_uuid,
            move.created_at,
            move.old_instance_type_id,
            move.new_instance_type_id,
        )
        .where(move.instance_uuid.in_(servers), move.migration_type.in_(["resize", "migration"]))
        .where(move.new_instance_type_id.is_not(None))
        .order_by(move.id)
    )
    return session.execute(events).all(), session.execute(moves).all()


def _steps(server: cells.Server, events: list[Any], moves: list[Any]) -> Iterator[Step]:
    """Later calls give the same steps, and perhaps more after them. Meters store their number."""
    flavor = moves[0].old_instance_type_id if moves else server.flavor
    shelved_at, has_begun = None, False
    for event, following in itertools.zip_longest(events, events[1:]):
        if event.event not in _STEPS:
            continue
        at = cells.seconds(event.start_time)
        if event.event in _SHELVES:
            shelved_at = at  # it counts only if the server turns out to have left its host
            continue
        if event.event == _UNSHELVE and shelved_at:
            yield Step(shelved_at, None, flavor)
        before, shelved_at = flavor, None
        move = next((m for m in reversed(moves) if cells.seconds(m.created_at) <= at), None)
        if move and event.event in (*_RESIZES, *_REVERTS):
            flavor = (
                move.old_instance_type_id if event.event in _REVERTS else move.new_instance_type_id
            )
        is_resize = event.event in _RESIZES and flavor != before
        is_first_build = event.event == BUILD and not has_begun
        is_launch = is_resize or is_first_build or event.event == _UNSHELVE
        released_at = cells.seconds(following.start_time) if is_resize and following else None
        yield Step(at, event.host, flavor, is_launch, False, is_resize, released_at)
        has_begun = True
        if event.event == _UNSHELVE and event.result == "Error":
            yield Step(cells.seconds(event.finish_time), None, flavor, is_failure=True)
    if shelved_at and (server.offloaded or not server.host):
        yield Step(shelved_at, None, flavor)
    if events and not server.launched and (server.deleted_at or not server.building):
        yield Step(cells.seconds(events[-1].start_time), None, flavor, is_failure=True)


def _history(server: cells.Server, events: list[Any], moves: list[Any]) -> History:
    done = [e for e in events if e.event in (_SOFT_DELETE, _RESTORE) and e.result != "Error"]
    return History(
        list(_steps(server, events, moves)),
        tuple(cells.seconds(each.start_time) for each in done if each.event == _SOFT_DELETE),
        is_restored=bool(done) and done[-1].event == _RESTORE,
    )


def histories(servers: Mapping[str, cells.Server]) -> dict[str, History]:
    events: dict[str, list[Any]] = defaultdict(list)
    moves: dict[str, list[Any]] = defaultdict(list)
    for cell in {server.cell for server in servers.values()}:
        for batch in cells.batches(u for u, server in servers.items() if server.cell == cell):
            with cells.session_in(cell) as session:
                found = _read(session, batch)
            for rows, by_server in zip(found, (events, moves), strict=True):
                for row in rows:
                    by_server[row.instance_uuid].append(row)
    return {u: _history(server, events[u], moves[u]) for u, server in servers.items()}


def resources(spec: request_specs.Spec) -> Amounts:
    try:
        return request_specs.resources(spec)
    except exception.NovaException:  # the server is older than one of Nova's rules for flavors
        return {"VCPU": spec.flavor.vcpus, "MEMORY_MB": spec.flavor.memory_mb}


def demands(uuid: str, server: cells.Server, flavor_id: int) -> tuple[Amounts, Hardware, float]:
    """The resources, hardware and price factor of the server when it had that flavor."""
    context = nova_context.get_admin_context(read_deleted="yes")
    with nova_context.target_cell(context, cells.mapping(server.cell)) as in_cell:
        instance = objects.Instance.get_by_uuid(in_cell, uuid, ["flavor", "pci_requests"])
    own = {f.id: f for f in (instance.old_flavor, instance.new_flavor, instance.flavor) if f}
    flavor = own.get(flavor_id, instance.flavor)
    if flavor_id not in own:
        with contextlib.suppress(exception.FlavorNotFound):
            flavor = objects.Flavor.get_by_id(context, flavor_id)
    try:
        spec = objects.RequestSpec.get_by_instance_uuid(context, uuid)
    except exception.RequestSpecNotFound:
        spec = objects.RequestSpec(is_bfv=False)
    if flavor.id == instance.flavor.id:
        spec.pci_requests = instance.pci_requests
    elif "flavor" not in spec or spec.flavor.id != flavor.id:
        spec.pci_requests = None
        with contextlib.suppress(exception.NovaException):  # this nova.conf lacks the alias
            spec.pci_requests = pci_request.get_pci_requests_from_flavor(flavor)
    spec.flavor = flavor
    return (
        resources(spec),
        request_specs.hardware(spec),
        extra_specs.terms(flavor.extra_specs).price_factor,
    )

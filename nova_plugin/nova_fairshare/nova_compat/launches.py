"""When and how servers were launched."""

from collections.abc import Collection

import sqlalchemy as sa
from nova import context as nova_context
from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import models
from oslo_serialization import jsonutils

from nova_fairshare import hints
from nova_fairshare.nova_compat import cells, request_specs

_LAUNCHES = ("compute__do_build_and_run_instance", "compute_unshelve_instance")


def launched_at(uuid: str, server: cells.Server) -> int | None:
    """When its latest build or unshelve ended. A rebuild overwrites Nova's own field."""
    action, event = models.InstanceAction, models.InstanceActionEvent
    query = (
        sa.select(event.finish_time)
        .join(action, event.action_id == action.id)
        .where(action.instance_uuid == uuid, event.event.in_(_LAUNCHES))
        .order_by(event.id.desc())
        .limit(1)
    )
    with cells.session_in(server.cell) as session:
        finished = session.scalar(query)
    return cells.seconds(finished) + 1 if finished else None


def made_with(first: str, with_deleted: bool = False) -> list[str] | None:
    """The other servers of its multi-create. None if a cell does not answer."""
    it = models.Instance

    def ask(query: sa.Select[tuple[str]]) -> list[str] | None:
        answers = cells.each_cell(lambda _, __, session: session.scalars(query).all())
        if any(found is None for _, found in answers):
            return None
        return [each for _, found in answers for each in found]

    if not (reservations := ask(sa.select(it.reservation_id).where(it.uuid == first))):
        return reservations
    is_sibling = (it.reservation_id == reservations[0]) & (it.uuid != first)
    return ask(sa.select(it.uuid).where(is_sibling, sa.true() if with_deleted else it.deleted == 0))


def hints_given(servers: Collection[str], *names: str) -> dict[str, dict[str, list[str]]]:
    """All the hints of those that were created with any of these."""
    table, context = api_models.RequestSpec, nova_context.get_admin_context()
    has_hint = sa.or_(*(sa.func.lower(table.spec).contains(f'"{name}"') for name in names))
    query = sa.select(table.instance_uuid, table.spec).where(
        table.instance_uuid.in_(servers), has_hint
    )
    with api_db.context_manager.reader.using(context) as session:
        rows = session.execute(query).all()
    specs = {uuid: objects.RequestSpec.obj_from_primitive(jsonutils.loads(it)) for uuid, it in rows}
    return {uuid: request_specs.hints(spec) for uuid, spec in specs.items()}


def asked_time_limits(servers: Collection[str]) -> dict[str, int]:
    """Of those that were created with the hint."""
    given = hints_given(servers, hints.TIME_LIMIT)
    asked = {uuid: hints.parse_stored(each).time_limit for uuid, each in given.items()}
    return {uuid: seconds for uuid, seconds in asked.items() if seconds}

"""The servers that a cloud has run, as the rows of a trace."""

import functools
import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa
from nova import context as nova_context
from nova import objects
from nova.db.main import models

from nova_fairshare import extra_specs
from nova_fairshare.model import total
from nova_fairshare.nova_compat import cells, instance_actions, pci


@functools.lru_cache(maxsize=1024)
def _demands(flavors: str, pci_requests: str | None, is_volume_backed: bool) -> dict[str, Any]:
    flavor = objects.Flavor.obj_from_primitive(json.loads(flavors)["cur"])
    terms = extra_specs.terms(flavor.extra_specs)
    spec = objects.RequestSpec(flavor=flavor, is_bfv=is_volume_backed)
    wanted = pci.wanted(SimpleNamespace(**each) for each in json.loads(pci_requests or "[]"))
    return {
        **total({first: count} for count, (first, *_) in wanted if "*" not in first),
        "price_factor": terms.price_factor,
        "preemptible": int(terms.preemptible),
        **instance_actions.resources(spec),
    }


def _query(since: float | None) -> Any:
    it, extra = models.Instance, models.InstanceExtra
    action, event = models.InstanceAction, models.InstanceActionEvent
    began = (
        sa.select(sa.func.min(event.start_time))
        .join(action, event.action_id == action.id)
        .where(action.instance_uuid == it.uuid, event.event == instance_actions.BUILD)
        .scalar_subquery()
    )
    query = sa.select(
        *(it.created_at, it.launched_at, it.deleted_at, it.project_id, it.user_id, it.image_ref),
        *(extra.flavor, extra.pci_requests, began.label("began")),
    )
    query = query.join(extra, extra.instance_uuid == it.uuid).where(it.hidden.is_not(True))
    return query.where(it.created_at >= cells.moment(since)) if since else query


def rows(since: float | None) -> Iterator[dict[str, Any] | None]:
    """None stands for a server that never ran, whose lifetime is therefore unknown."""
    for cell in objects.CellMappingList.get_all(nova_context.get_admin_context()):
        with cells.session_in(cell.uuid) as session:
            for row in session.execute(_query(since).execution_options(yield_per=cells.BATCH)):
                if not row.launched_at or not row.flavor:
                    yield None
                    continue
                began = cells.seconds(row.began or row.launched_at)
                yield {
                    "submit": cells.seconds(row.created_at),
                    "lifetime": row.deleted_at and max(cells.seconds(row.deleted_at) - began, 0),
                    "project": row.project_id,
                    "user": row.user_id,
                    **_demands(row.flavor, row.pci_requests, not row.image_ref),
                }

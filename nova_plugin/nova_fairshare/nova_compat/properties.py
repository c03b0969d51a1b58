"""Reads our own properties of many servers at once."""

from collections.abc import Collection

import sqlalchemy as sa
from nova.db.main import models

from nova_fairshare import hints
from nova_fairshare.nova_compat import cells


def of_idle_servers(servers: Collection[str]) -> dict[str, dict[str, str]]:
    """Of those that have a host and no task, in the cells that answer."""
    it, mark = models.Instance, models.InstanceMetadata
    is_ours = (
        (mark.instance_uuid == it.uuid) & (mark.deleted == 0) & mark.key.startswith(hints.PREFIX)
    )
    query = (
        sa.select(it.uuid, mark.key, mark.value)
        .outerjoin(mark, is_ours)
        .where(it.uuid.in_(list(servers)), it.deleted == 0, it.hidden.is_not(True))
        .where(it.host.is_not(None), it.task_state.is_(None))
    )
    answers = (
        cells.each_cell(lambda _, __, session: session.execute(query).all()) if servers else []
    )
    found: dict[str, dict[str, str]] = {}
    for server, key, value in (row for _, rows in answers for row in rows or ()):
        found.setdefault(server, {}).update({key: value} if key else {})
    return found

"""Servers that exist only in Nova's API database, as a BuildRequest and a mapping with no cell."""

import contextlib
import json
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa
from nova import context as nova_context
from nova import exception, objects
from nova.db.api import api, models

from nova_fairshare.nova_compat import cells, placement

REASON_KEY = "fairshare:waiting"
ESTIMATE_KEY = "fairshare:expected_at"
GIVES_UP_KEY = "fairshare:gives_up_at"  # only where that is before the estimate
MAX_METADATA_LENGTH = 255


def requested(servers: Iterable[str]) -> set[str]:
    """Those that have a BuildRequest. It goes once the server is in a cell, or deleted."""
    found, column = set[str](), models.BuildRequest.instance_uuid
    for batch in cells.batches(servers):
        with api.context_manager.reader.using(nova_context.get_admin_context()) as session:
            found.update(session.scalars(sa.select(column).where(column.in_(batch))))
    return found


class Copy:
    """Which BuildRequests there are, by ranges of their ids. Only a range whose count or sum has
    changed is read again."""

    RANGE = 256

    def __init__(self) -> None:
        self._ranges: dict[int, tuple[Any, set[str]]] = {}

    def vanished(self) -> set[str]:
        """The servers whose BuildRequests have gone since the last call."""
        it = models.BuildRequest
        first = (it.id - it.id % sa.literal_column(str(self.RANGE))).label("first")
        sums = sa.select(first, sa.func.count(), sa.func.sum(it.id)).group_by(first)
        ranges, gone = {}, set[str]()
        with api.context_manager.reader.using(nova_context.get_admin_context()) as session:
            for start, *signs in session.execute(sums).all():
                ranges[start] = self._ranges.get(start, (None, set()))
                if signs != ranges[start][0]:
                    among = it.id.between(start, start + self.RANGE - 1)
                    ranges[start] = (
                        signs,
                        {*session.scalars(sa.select(it.instance_uuid).where(among))},
                    )
        for start, old in self._ranges.items():
            if ranges.get(start) is not old:
                gone |= old[1] - ranges.get(start, (None, set()))[1]
        self._ranges = ranges
        return gone


def without_cell(servers: Collection[str]) -> set[str]:
    """Those of the servers that no conductor has finished scheduling, whether deleted or not."""
    if not servers:
        return set()
    mapping = models.InstanceMapping
    query = sa.select(mapping.instance_uuid).where(
        mapping.instance_uuid.in_(servers), mapping.cell_id.is_(None)
    )
    with api.context_manager.reader.using(nova_context.get_admin_context()) as session:
        return set(session.scalars(query))


def load(context: Any, servers: Collection[str]) -> dict[str, Any]:
    """The BuildRequests of those servers that have no cell. Building any other would wreck it."""
    found = {}
    for server in without_cell(servers):
        with contextlib.suppress(exception.BuildRequestNotFound):
            stored = objects.BuildRequest.get_by_instance_uuid(context, server)
            for key in (REASON_KEY, ESTIMATE_KEY, GIVES_UP_KEY):
                stored.instance.metadata.pop(key, None)
            # The copy gives every nested object a context, as an RPC call would.
            found[server] = stored.obj_from_primitive(stored.obj_to_primitive(), context)
    return found


def show_reason(servers: Iterable[str], reason: str) -> None:
    mark(servers, REASON_KEY, reason)


def mark(servers: Iterable[str], key: str, value: str | None) -> None:
    """Set or remove a key of the servers' metadata, where `server show` displays it."""
    table = models.BuildRequest.__table__
    for server in servers:
        with api.context_manager.writer.using(nova_context.get_admin_context()) as session:
            # The lock keeps a rename, which rewrites the same column, from being undone.
            this = table.c.instance_uuid == server
            stored = session.scalar(sa.select(table.c.instance).where(this).with_for_update())
            if stored:
                instance = json.loads(stored)
                metadata = instance["nova_object.data"].setdefault("metadata", {})
                metadata.pop(key, None)
                metadata |= {key: value[:MAX_METADATA_LENGTH]} if value else {}
                session.execute(table.update().where(this).values(instance=json.dumps(instance)))


def forget_deleted(servers: Collection[str]) -> None:
    """Remove what Nova's API leaves behind for a conductor when an unbuilt server is deleted."""
    deleted = set(servers) - requested(servers)
    context = nova_context.get_admin_context()
    for server in without_cell(deleted):
        placement.release([server])  # made after the delete, for a conductor that then died
        objects.InstanceGroup.destroy_members_bulk(context, [server])
        objects.RequestSpec.destroy_bulk(context, [server])
        with contextlib.suppress(exception.InstanceMappingNotFound):
            objects.InstanceMapping.get_by_instance_uuid(context, server).destroy()

"""Reads compute nodes and servers from every cell.

These run on each pass of the queue service, so they select a few columns, not whole objects, and
only of the servers that have changed.
"""

import contextlib
import datetime
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import context as nova_context
from nova import objects, servicegroup
from nova.compute import task_states, vm_states
from nova.db.main import api, models

from nova_fairshare import extra_specs
from nova_fairshare.extra_specs import Terms
from nova_fairshare.model import Host
from nova_fairshare.nova_compat import obstacles

CELL_TIMEOUT = 20
OVERLAP = 30  # seconds, for clocks that differ and transactions that commit late
BATCH = 500

SHELVABLE = (
    *(vm_states.ACTIVE, vm_states.STOPPED, vm_states.PAUSED, vm_states.SUSPENDED),
    *(vm_states.RESCUED, vm_states.RESIZED, vm_states.SHELVED),  # each with one more step
)
UNLOCKED, OWNER_LOCK, ADMIN_LOCK = "", "owner", "admin"


def _is_resize(task: str | None) -> bool:
    return bool(task and task.startswith("resize_"))


class Server(NamedTuple):
    cell: str
    project: str
    user: str | None
    node: str | None
    host: str | None
    state: str
    task: str | None
    lock: str
    flavor: int
    launched: bool
    updated_at: int
    deleted_at: int | None  # for good; a soft-deleted server keeps its host, and can be restored
    terms: Terms  # during a resize, of the new flavor
    old_terms: Terms
    obstacle: str | None = None  # to a shelve; known only for a preemptible flavor

    @property
    def building(self) -> bool:
        return bool(self.state == vm_states.BUILDING)

    @property
    def busy(self) -> bool:
        """Building, or in the middle of any other task."""
        return self.building or bool(self.task) or self.state == vm_states.DELETED

    @property
    def offloaded(self) -> bool:
        return bool(self.state == vm_states.SHELVED_OFFLOADED)

    @property
    def shelved(self) -> bool:
        """But still on its host."""
        return bool(self.state == vm_states.SHELVED)

    @property
    def stopped(self) -> bool:
        return bool(self.state == vm_states.STOPPED)

    @property
    def failed(self) -> bool:
        return bool(self.state == vm_states.ERROR)

    @property
    def rescued(self) -> bool:
        return bool(self.state == vm_states.RESCUED)

    @property
    def resizing(self) -> bool:
        """Until the resize is confirmed or reverted."""
        return self.state == vm_states.RESIZED or _is_resize(self.task)

    @property
    def soft_deleted(self) -> bool:
        return bool(self.state == vm_states.SOFT_DELETED)

    @property
    def in_transit(self) -> bool:
        """Being deleted or live-migrated, and so about to leave its host."""
        tasks = (task_states.DELETING, task_states.SOFT_DELETING, task_states.MIGRATING)
        return self.task in tasks or self.state == vm_states.DELETED


@dataclass
class Census:
    hosts: list[Host] = field(default_factory=list)  # without capacity, which Placement knows
    servers: dict[str, Server] = field(default_factory=dict)
    deleted: dict[str, Server] = field(default_factory=dict)  # lately
    cell_of: dict[str, str] = field(default_factory=dict)  # per node
    complete: bool = True  # whether every cell answered
    aggregates: dict[str, str] = field(default_factory=dict)  # UUID: name
    aggregates_of: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # per host


def seconds(when: datetime.datetime) -> int:
    """MariaDB keeps no fractions."""
    return int(when.replace(tzinfo=datetime.timezone.utc).timestamp())


def moment(unix_time: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(unix_time, datetime.timezone.utc).replace(tzinfo=None)


def batches(items: Iterable[str]) -> Iterator[list[str]]:
    listed = list(items)
    return (listed[first : first + BATCH] for first in range(0, len(listed), BATCH))


def each_cell(read: Callable[[Any, Any, Any], Any]) -> list[tuple[Any, Any]]:
    """Each cell, with the answer of `read(cell, context, session)` or None if it gave none."""

    def in_session(context: Any) -> Any:
        with api.get_context_manager(context).reader.using(context) as session:
            return read(cells[context.cell_uuid], context, session)

    context = nova_context.get_admin_context()
    cells = {c.uuid: c for c in objects.CellMappingList.get_all(context) if not c.is_cell0()}
    answers = nova_context.scatter_gather_cells(context, cells.values(), CELL_TIMEOUT, in_session)
    failed = nova_context.is_cell_failure_sentinel
    return [
        (cell, None if failed(answers[uuid]) else answers[uuid]) for uuid, cell in cells.items()
    ]


def mapping(cell: str) -> Any:
    return objects.CellMapping.get_by_uuid(nova_context.get_admin_context(), cell)


@contextlib.contextmanager
def session_in(cell: str) -> Iterator[Any]:
    with (
        nova_context.target_cell(nova_context.get_admin_context(), mapping(cell)) as context,
        api.get_context_manager(context).reader.using(context) as session,
    ):
        yield session


def _terms(flavors: str | None, task: str | None) -> tuple[Terms, Terms]:
    """Nova keeps the new flavor of a resize for a moment after it has reverted or failed."""
    if not flavors:
        return Terms(), Terms()
    stored = json.loads(flavors)
    new, old = stored["cur"], stored["old"] or stored["cur"]
    if task == task_states.RESIZE_REVERTING:
        new = old
    elif _is_resize(task):
        new = stored["new"] or new
    return (
        extra_specs.terms(new["nova_object.data"].get("extra_specs", {})),
        extra_specs.terms(old["nova_object.data"].get("extra_specs", {})),
    )


def _read_servers(cell: str, session: Any, condition: Any) -> dict[str, Server]:
    it, extra = models.Instance, models.InstanceExtra
    has_terms = (extra.instance_uuid == it.uuid) & extra.flavor.contains("fairshare:")
    query = sa.select(
        *(it.uuid, it.project_id, it.user_id, it.node, it.host, it.vm_state, it.task_state),
        *(it.locked, it.instance_type_id, it.launched_at, it.updated_at, it.created_at),
        *(it.locked_by, it.deleted, it.deleted_at, extra.flavor),
    )
    # A move between cells leaves a hidden copy, and a deleted one.
    query = query.outerjoin(extra, has_terms).where(condition, it.hidden.is_not(True))
    servers = {
        row.uuid: Server(
            cell,
            row.project_id,
            row.user_id,
            row.node,
            row.host,
            row.vm_state,
            row.task_state,
            (row.locked_by or OWNER_LOCK) if row.locked else UNLOCKED,
            row.instance_type_id,
            row.launched_at is not None,
            seconds(row.updated_at or row.created_at),
            seconds(row.deleted_at) if row.deleted and row.deleted_at else None,
            *_terms(row.flavor, row.task_state),
        )
        for row in session.execute(query)
    }
    for batch in batches(u for u, s in servers.items() if s.terms.preemptible and not s.deleted_at):
        for uuid, obstacle in obstacles.find(session, batch).items():
            servers[uuid] = servers[uuid]._replace(obstacle=obstacle)
    return servers


def read_server(cell: str, uuid: str) -> Server | None:
    it = models.Instance
    with session_in(cell) as session:
        return _read_servers(cell, session, (it.uuid == uuid) & (it.deleted == 0)).get(uuid)


def _changed_since(unix_time: float) -> list[Any]:
    """Two conditions, because each has an index of its own."""
    it, since = models.Instance, moment(unix_time - OVERLAP)
    return [it.updated_at >= since, (it.deleted == 0) & (it.created_at >= since)]


def _add_aggregates(census: Census) -> dict[str, list[str]]:
    """Returns their names per host."""
    names = defaultdict(list)
    for aggregate in objects.AggregateList.get_all(nova_context.get_admin_context()):
        census.aggregates[aggregate.uuid] = aggregate.name
        for host in aggregate.hosts:
            census.aggregates_of.setdefault(host, []).append((aggregate.uuid, aggregate.name))
            names[host].append(aggregate.name)
    return names


class _Copy(NamedTuple):
    servers: dict[str, Server]
    read_at: float
    all_read_at: float


class Cells:
    """A copy of each cell's servers. All are read again now and then, to catch any slip."""

    MIN_AGE = 60
    SECONDS_PER_SERVER = 0.002

    def __init__(self) -> None:
        self._copies: dict[str, _Copy] = {}

    def _refresh(self, cell: str, session: Any, deleted_since: float, expected: Set[str]) -> _Copy:
        now, it = time.time(), models.Instance
        old = self._copies.get(cell)
        if old and now - old.all_read_at < self.MIN_AGE + self.SECONDS_PER_SERVER * len(
            old.servers
        ):
            servers = {
                uuid: s for uuid, s in old.servers.items() if not s.busy and not s.deleted_at
            }
            busy = {u for u, s in old.servers.items() if s.busy and not s.deleted_at}
            conditions = _changed_since(min(old.read_at, deleted_since))
            conditions += (it.uuid.in_(batch) for batch in batches(busy | expected))
            copy = _Copy(servers, now, old.all_read_at)
        else:
            conditions = [it.deleted == 0, _changed_since(deleted_since)[0]]
            copy = _Copy({}, now, now)
        for condition in conditions:
            copy.servers.update(_read_servers(cell, session, condition))
        return copy

    def take_census(self, deleted_since: float, expected: Set[str] = frozenset()) -> Census:
        """`expected` names servers that may have reached a cell since the last census. They show
        no change, because Nova gives them the times of their BuildRequests."""

        def read(cell: Any, context: Any, session: Any) -> Any:
            node = models.ComputeNode
            nodes = sa.select(node.uuid, node.host, node.hypervisor_hostname)
            return (
                objects.ServiceList.get_by_binary(context, "nova-compute", include_disabled=True),
                session.execute(nodes.where(node.deleted == 0)).all(),
                self._refresh(cell.uuid, session, deleted_since, expected),
            )

        answers = each_cell(read)
        heartbeats = servicegroup.API()
        census = Census(complete=all(answer for _, answer in answers))
        aggregates = _add_aggregates(census)
        for cell, answer in answers:
            if not answer:
                continue
            services, nodes, self._copies[cell.uuid] = answer
            up = {
                service.host
                for service in services
                if not cell.disabled and not service.disabled and heartbeats.service_is_up(service)
            }
            census.hosts += (
                Host(name, uuid, host, sorted(aggregates[host]), host in up, {})
                for uuid, host, name in nodes
            )
            census.cell_of |= {name: cell.uuid for _, _, name in nodes}
            for uuid, server in self._copies[cell.uuid].servers.items():
                (census.deleted if server.deleted_at else census.servers)[uuid] = server
        return census


def moving_servers(migrations: Iterable[str]) -> dict[str, str]:
    """The server of each migration. During a move, the old allocation has the migration's id."""
    move = models.Migration
    queries = [
        sa.select(move.uuid, move.instance_uuid).where(move.uuid.in_(batch))
        for batch in batches(migrations)
    ]
    if not queries:
        return {}
    answers = each_cell(lambda _, __, session: [r for q in queries for r in session.execute(q)])
    return {migration: server for _, rows in answers for migration, server in rows or ()}


def signs_of_change(since: float, down_after: float) -> list[Any]:
    """A few rows that differ between two calls if a server or a compute service has changed."""
    it, service = models.Instance, models.Service
    is_silent = service.last_seen_up < moment(time.time() - down_after)
    columns = (it.uuid, it.updated_at, it.vm_state, it.task_state, it.deleted, it.locked_by)
    queries: list[Any] = [
        sa.select(*columns).where(condition) for condition in _changed_since(since)
    ]
    computes = (service.binary == "nova-compute") & (service.deleted == 0)
    is_out = service.disabled | service.forced_down | is_silent
    queries.append(sa.select(sa.func.count(), sa.func.sum(service.id)).where(computes, is_out))
    queries.append(sa.select(sa.func.count()).where(models.ComputeNode.deleted == 0))
    answers = each_cell(lambda _, __, session: [set(session.execute(q)) for q in queries])
    return [(cell.disabled, rows) for cell, rows in answers]

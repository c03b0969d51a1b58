"""Reads servers from Nova's cells: a few columns, not whole objects."""

import contextlib
import datetime
import functools
import json
from collections.abc import Callable, Collection, Iterable, Iterator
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
from nova_fairshare.nova_compat import cell_threads, obstacles

OVERLAP = 30  # seconds, for clocks that differ and transactions that commit late
BATCH = 500

SHELVABLE = (
    *(vm_states.ACTIVE, vm_states.STOPPED, vm_states.PAUSED, vm_states.SUSPENDED),
    *(vm_states.RESCUED, vm_states.RESIZED, vm_states.SHELVED),  # each with one more step
)
ACTIVE = vm_states.ACTIVE
LIVE = (vm_states.ACTIVE, vm_states.PAUSED)  # Nova can migrate it as it runs
OFF = (vm_states.STOPPED, vm_states.PAUSED, vm_states.SUSPENDED)  # its guest does nothing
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
    def migrating(self) -> bool:
        return bool(self.task == task_states.MIGRATING)

    @property
    def outlasts_a_reboot(self) -> bool:
        """Of its host, since all of it is on disk."""
        return self.state in (vm_states.STOPPED, vm_states.SUSPENDED, vm_states.SHELVED)

    @property
    def in_transit(self) -> bool:
        """Being deleted or live-migrated, and so about to leave its host."""
        tasks = (task_states.DELETING, task_states.SOFT_DELETING, task_states.MIGRATING)
        return self.task in tasks or self.state == vm_states.DELETED


@dataclass
class Census:
    hosts: list[Host] = field(default_factory=list)  # without aggregates and capacity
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


def mappings() -> list[Any]:
    found = objects.CellMappingList.get_all(nova_context.get_admin_context())
    return [cell for cell in found if not cell.is_cell0()]


@contextlib.contextmanager
def _reading(cell: Any) -> Iterator[tuple[Any, Any]]:
    with (
        nova_context.target_cell(nova_context.get_admin_context(), cell) as context,
        api.get_context_manager(context).reader.using(context) as session,
    ):
        yield context, session


def _any_server(session: Any) -> Any:
    return session.scalar(sa.select(models.Instance.id).limit(1))


def each_cell(
    read: Callable[[Any, Any, Any], Any], among: list[Any] | None = None
) -> list[tuple[Any, Any]]:
    """Each cell, with the answer of `read(cell, context, session)` or None if it gave none."""

    def ask(cell: Any, question: Callable[[Any, Any, Any], Any]) -> Any:
        with _reading(cell) as (context, session):
            return question(cell, context, session)

    def probe(uuid: str) -> Any:
        return ask(cells[uuid], lambda _, __, session: _any_server(session))

    cells = {cell.uuid: cell for cell in among or mappings()}
    reads = {uuid: functools.partial(ask, cell, read) for uuid, cell in cells.items()}
    answers = cell_threads.gather(reads, probe)
    return [(cell, answers.get(uuid)) for uuid, cell in cells.items()]


def engine_of(cell: Any) -> sa.Engine:
    with nova_context.target_cell(nova_context.get_admin_context(), cell) as context:
        found: sa.Engine = api.get_engine(context=context)
        return found


def lately_changed(since: float) -> str:
    """SQL for a few columns of the servers that Nova has written to since then."""
    return (
        "SELECT uuid, vm_state, task_state, node, deleted FROM instances "
        f"WHERE updated_at >= '{moment(since):%Y-%m-%d %H:%M:%S}'"
    )


def mapping(cell: str) -> Any:
    return objects.CellMapping.get_by_uuid(nova_context.get_admin_context(), cell)


@contextlib.contextmanager
def session_in(cell: str) -> Iterator[Any]:
    cell_threads.check_answers(cell)
    with _reading(mapping(cell)) as (_, session):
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


def read_servers(cell: str, session: Any, condition: Any) -> dict[str, Server]:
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
        return read_servers(cell, session, (it.uuid == uuid) & (it.deleted == 0)).get(uuid)


def read_some(servers: Collection[str]) -> dict[str, Server]:
    """From the cells that answer."""
    it = models.Instance
    wanted = [it.uuid.in_(batch) & (it.deleted == 0) for batch in batches(servers)]
    answers = each_cell(lambda cell, _, db: [read_servers(cell.uuid, db, each) for each in wanted])
    return {uuid: it for _, parts in answers for some in parts or () for uuid, it in some.items()}


def disabled_but_alive(hosts: Collection[Host]) -> tuple[str, ...]:
    """The names of those that are not up, and whose services still report."""
    it, down = models.Service, [each for each in hosts if not each.up]
    query = sa.select(it.host, it.binary, it.topic, it.forced_down, it.last_seen_up, it.created_at)
    query = query.where(it.binary == "nova-compute", it.deleted == 0)
    query = query.where(it.host.in_([each.service_host for each in down]))
    answers = each_cell(lambda _, __, db: db.execute(query).mappings().all()) if down else []
    rows = (row for _, some in answers for row in some or ())
    alive = {row["host"] for row in rows if servicegroup.API().service_is_up(row)}
    return tuple(sorted(each.name for each in down if each.service_host in alive))


def nodes() -> dict[str, set[str]]:
    """The names of each cell's compute nodes."""
    node = models.ComputeNode
    query = sa.select(node.hypervisor_hostname).where(node.deleted == 0)
    answers = each_cell(lambda _, __, session: set(session.scalars(query)))
    return {cell.uuid: names for cell, names in answers if names}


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

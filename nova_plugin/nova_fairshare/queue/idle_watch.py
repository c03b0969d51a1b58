"""The job that measures the servers which the policy's `idle` applies to, and warns their users."""

import functools
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import hints
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, idle, outbox, records, terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.idle import Watch
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import IDLE, SHELVE, Action, Allocation, Amounts
from nova_fairshare.nova_compat import cells, deadline, diagnostics, obstacles, properties, shelving
from nova_fairshare.nova_compat.diagnostics import Guest
from nova_fairshare.observe import victims
from nova_fairshare.queue import idle_count
from nova_fairshare.queue.term_start import Cloud

LOG = log.getLogger(__name__)

READINGS_PER_SECOND = 6  # at most
BATCH = 60
SECONDS_PER_SERVER = 0.01  # between two lists of the servers to watch
SILENT_SECONDS = 300  # for which a host that has not answered is left alone
LOCKED = "an operator has locked it"


def _warning(watch: Watch) -> str | None:
    if not watch.due_at:
        return None
    return (
        f"it does next to nothing, so from {hints.as_text(watch.due_at)} it may be shelved if "
        "another user needs its room; any work, or 'openstack fairshare server keep', starts the "
        "count again"
    )


def _record(connection: sa.Connection, old: Watch, new: Watch, user: str | None) -> None:
    """A change of stage, under the ledger's lock."""
    if not idle.update(connection, [new]):
        return
    idle.note_change(connection)
    if new.due_at and not old.due_at:
        outbox.add(
            connection,
            "idle.notice",
            "1.0",
            server_id=new.server,
            project_id=new.project,
            user_id=user,
            idle_since=hints.as_text(new.since),
            action=SHELVE,
            due_at=hints.as_text(new.due_at),
        )


class IdleWatch:
    def __init__(self, db: Database, cloud: Callable[[], Cloud | None]) -> None:
        self._db, self._cloud = db, cloud
        self._policy: Policy | None = None
        self._known: dict[tuple[str, str], Document] = {}  # the settings, per project and pool
        self._silent_until: dict[str | None, float] = {}  # per host
        self._list_at, self._count = 0.0, 0

    def run(self) -> float:
        """Return the seconds until the next look."""
        pause, began = float(CONF.fairshare.poll_interval), time.monotonic()
        if not (cloud := self._cloud()):
            return pause
        if cloud.policy is not self._policy:
            self._follow_policy(cloud)
        if not (cloud.policy.has_idle or self._count):
            return pause
        if began >= self._list_at:
            self._list(cloud)
            self._list_at = began + SECONDS_PER_SERVER * len(cloud.census.servers)
        due = self._db.read(lambda connection: idle.due(connection, BATCH))
        if due:
            self._look(cloud, due)
        # In a large cloud, a few large batches cost less than many small ones.
        least = max(len(due), min(self._count / 100, BATCH)) / READINGS_PER_SECOND
        return max(least - (time.monotonic() - began), pause)

    def _follow_policy(self, cloud: Cloud) -> None:
        self._count = len(self._db.read(idle.servers))
        if self._policy and self._count:
            self._db.write(lambda connection: idle.look_by(connection, clock.passed()))
        self._policy, self._known, self._list_at = cloud.policy, {}, 0

    def _settings(self, cloud: Cloud, uuid: str) -> tuple[str, Document] | None:
        """Its pool and its settings, if it is one to watch."""
        server = cloud.census.servers.get(uuid)
        is_on_host = server and server.launched and not server.offloaded
        if not (server and is_on_host and (pool := cloud.pool_of(server))):
            return None
        if (key := (server.project, pool)) not in self._known:
            self._known[key] = cloud.policy.idleness(*key)
        return (pool, self._known[key]) if self._known[key]["after"] else None

    def _list(self, cloud: Cloud) -> None:
        """The first readings of new servers are spread over one interval."""
        known, now, new = self._db.read(idle.servers), clock.passed(), []
        for uuid in cloud.census.servers.keys() - known if cloud.policy.has_idle else ():
            if found := self._settings(cloud, uuid):
                delay = zlib.crc32(uuid.encode()) / 2**32 * idle_count.interval(found[1])
                new.append(Watch(uuid, cloud.census.servers[uuid].project, now, now, now + delay))
        if new:
            self._db.write(lambda connection: idle.insert(connection, new))
        self._count = len(known) + len(new)

    def _forget(self, cloud: Cloud, gone: list[Watch]) -> None:
        """A server whose cell does not answer gets a new row when it is back."""
        for watch in gone:
            if watch.due_at and watch.server in cloud.census.servers:
                shelving.mark(watch.server, {shelving.IDLE_KEY: None})

        def delete(connection: sa.Connection) -> None:
            idle.delete(connection, [each.server for each in gone])
            idle.note_change(connection)

        if gone:
            self._db.exclusively(delete)

    def _look(self, cloud: Cloud, due: list[Watch]) -> None:
        watched = {it.server: it for it in due if self._settings(cloud, it.server)}
        self._forget(cloud, [each for each in due if each.server not in watched])
        live = {each.server: each for each in self._db.read(actions.live)}
        allocated = self._db.read(lambda db: records.select(db, Allocation, consumer=watched))
        resources = {each.consumer: each.resources for each in allocated}
        may_warn, marks = not self._db.read(terms.is_paused), properties.of_idle_servers(watched)
        by_cell, unchanged = defaultdict(list), []
        for uuid in watched:
            by_cell[cloud.census.servers[uuid].cell].append(uuid)
        for guest in (it for each in by_cell.items() for it in diagnostics.guests(*each)):
            old = watched.pop(uuid := guest.server)
            new = self._follow(cloud, old, guest, resources.get(uuid), live.get(uuid), may_warn)
            warning = _warning(new)
            if (
                marks.get(uuid, {shelving.IDLE_KEY: _warning(old)}).get(shelving.IDLE_KEY)
                != warning
            ):
                shelving.mark(uuid, {shelving.IDLE_KEY: warning})
            if new.stage == old.stage:
                unchanged.append(new)
            else:
                user = cloud.census.servers[uuid].user
                self._db.exclusively(functools.partial(_record, old=old, new=new, user=user))
        self._db.write(lambda connection: idle.update(connection, unchanged))
        self._forget(cloud, list(watched.values()))

    def _follow(
        self,
        cloud: Cloud,
        old: Watch,
        guest: Guest,
        resources: Amounts | None,
        action: Action | None,
        may_warn: bool,
    ) -> Watch:
        server, found = cloud.census.servers[old.server], self._settings(cloud, old.server)
        assert found
        interval, is_off = idle_count.interval(found[1]), victims.is_off(server)
        patience = 2 * max(interval, self._count / READINGS_PER_SECOND) + 1
        count = idle_count.Count(cloud.policy, *found, patience)
        if action and (action.token or action.prior_lock is not None):  # it is being taken
            return replace(old, next_at=clock.passed() + min(interval, 60))
        if action and action.cause == IDLE and action.has_begun and is_off and not old.is_stopped:
            return replace(old, seen_at=clock.passed(), next_at=clock.passed() + interval)
        reading = None
        if is_off and not server.task:
            reading = [server.updated_at]
        elif resources:
            facts = {"resources": resources, "has_device": guest.has_device}
            if cloud.policy.idleness(old.project, count.pool, **facts)["is_measurable"]:
                reading = self._measure(cloud, server, guest)
        is_locked = server.lock == cells.ADMIN_LOCK and not action  # which may have lifted its own
        obstacle = LOCKED if is_locked else guest.obstacle
        new = replace(
            old, seen_at=clock.passed(), reading=reading, is_stopped=is_off, obstacle=obstacle
        )
        return count.with_stage(count.after_reading(old, new), may_warn, clock.latest())

    def _measure(self, cloud: Cloud, server: cells.Server, guest: Guest) -> list[int] | None:
        """Nova gives a server a fault if it is asked about one that it cannot measure."""
        is_running = server.state == cells.ACTIVE and not server.task
        is_silent = time.monotonic() < self._silent_until.get(server.host, 0)
        is_up = cloud.hosts[str(server.node)].up and not is_silent
        if not (is_running and is_up) or guest.obstacle == obstacles.BARE_METAL:
            return None
        try:
            counters = diagnostics.read(guest)
        except Exception as error:
            LOG.info("It cannot be measured, so it is busy: %r", error, instance_uuid=guest.server)
            if isinstance(error, deadline.NoAnswer):
                self._silent_until[server.host] = time.monotonic() + SILENT_SECONDS
            return None
        return list(counters) if counters else None

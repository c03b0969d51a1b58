"""Which servers cannot be moved, or shelved by a drain. libcore chooses among the rest.

Only the servers on drained hosts and in pools with `migrate` are examined.
"""

import itertools
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import moves, records
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger.moves import (
    BY_FLAVOR,
    HAS_NOTICE,
    HAS_TASK,
    LEFT_BEHIND,
    MOVED,
    SOFT_GROUP,
)
from nova_fairshare.model import Action, Allocation, Host
from nova_fairshare.nova_compat import cells, instance_actions, obstacles, server_groups
from nova_fairshare.nova_compat.cells import Server
from nova_fairshare.observe import victims

EXAMINED_PER_PASS = 1000
RECORD_SECONDS = 60  # between readings of the last day's moves, while none begins or ends

LOCKED = "an operator has locked it"
NOT_SETTLED = "it is being built, resized or deleted"
_BY_GROUP = {
    "affinity": "its server group asks for affinity",
    "soft-affinity": SOFT_GROUP,
    "soft-anti-affinity": SOFT_GROUP,
}


class _Obstacles(NamedTuple):
    to_move: str | None = None
    to_shelve: str | None = None


_NONE = _Obstacles()


def _examine(cell: str, servers: list[str]) -> dict[str, _Obstacles]:
    groups = server_groups.of_servers(servers)
    to_move = {uuid: _BY_GROUP.get(group.policy) for uuid, group in groups.items()}
    with cells.session_in(cell) as session:
        to_move |= obstacles.to_move(session, servers, CONF.fairshare.move_config_drives)
        to_shelve = obstacles.find(session, servers)
    return {uuid: _Obstacles(to_move.get(uuid), to_shelve.get(uuid)) for uuid in servers}


def by_state(server: Server, record: Action | None) -> str | None:
    """Why it cannot move just now. `record` is its pending preemption or drain."""
    if server.busy:
        return HAS_TASK
    if server.state not in cells.LIVE:
        return f"Nova moves no server in the state {server.state}"
    return LOCKED if victims.is_protected(server, record) else None


def _is_migrating(server: Server, before: Allocation | None) -> bool:
    """Nova frees the old room just after a migration. One that shows no progress may keep it for
    ever, and must not use up a turn."""
    silence = time.time() - server.updated_at
    if server.migrating:
        return bool(silence < CONF.fairshare.start_timeout)
    return bool(before and before.unmovable == LEFT_BEHIND and silence < cells.OVERLAP)


def drained_hosts(booked: Iterable[Document]) -> frozenset[str]:
    return frozenset(host for each in booked if not each["group"] for host in each["hosts"])


class Mobility:
    """The leader's copy."""

    def __init__(self) -> None:
        self.changed: set[str] = set()  # servers; its reader empties it
        self.last_day = moves.LastDay([], [])
        self._policy: Policy | None = None
        self._pools: set[str] = set()
        self._drained: frozenset[str] = frozenset()
        self._hosts: set[str] = set()  # the drained ones, and those of these pools
        self._grounds: tuple[object, frozenset[str], int] = None, frozenset(), -1  # of that set
        self._obstacles: dict[str, _Obstacles] = {}
        self._unexamined: set[str] = set()
        self._by_record: dict[str, str] = {}
        self._stopped_projects: set[str] = set()
        self._record_signs: object = None
        self._record_due = 0.0

    @property
    def is_needed(self) -> bool:
        return bool(self._pools or self._drained)

    def refresh(
        self, connection: sa.Connection, policy: Policy, drained: frozenset[str], live: list[Action]
    ) -> set[str]:
        """Return the projects whose moves have stopped, or go on again."""
        if policy is not self._policy:
            pools = policy.document.get("pools", {}).items()
            self._pools = {name for name, it in pools if it.get("migrate") is not None}
        self._policy, self._drained = policy, drained
        if not self.is_needed:
            return set()
        signs = [each.id for each in live], records.note(connection, moves.RESUMED, 0)
        if signs == self._record_signs and time.monotonic() < self._record_due:
            return set()
        self._record_signs, self._record_due = signs, time.monotonic() + RECORD_SECONDS
        self.last_day = moves.last_day(connection)
        found = {each.server: MOVED for each in self.last_day.done}
        found |= {it.server: "its move has failed within a day" for it in self.last_day.failed}
        self.changed.update(uuid for uuid, _ in found.items() ^ self._by_record.items())
        before, self._stopped_projects = self._stopped_projects, self.last_day.stopped_projects
        self._by_record = found
        return before ^ self._stopped_projects

    def disabled(self, hosts: Mapping[str, Host]) -> tuple[str, ...]:
        """The drained hosts that can be cleared although they are not up."""
        return cells.disabled_but_alive([hosts[name] for name in self._drained & hosts.keys()])

    def doubt_record(self) -> None:
        self._record_due = 0

    def follow_hosts(self, hosts: Mapping[str, Host], layout: int) -> set[str]:
        """Return those whose servers must be judged again."""
        if (grounds := (self._policy, self._drained, layout)) == self._grounds or not self._policy:
            return set()
        pool_of, wanted = self._policy.pool_of, set(self._drained)
        if self._pools:
            wanted |= {n for n, it in hosts.items() if pool_of(tuple(it.aggregates)) in self._pools}
        changed = (wanted ^ self._hosts) | (self._drained ^ self._grounds[1])
        self._hosts, self._grounds = wanted, grounds
        return changed

    def follow_servers(self, servers: Mapping[str, Server], changed: Collection[str]) -> None:
        """Until a server has been examined it counts as movable, but no move of it begins."""
        if not self._hosts:
            self._obstacles, self._unexamined = {}, set()
            return
        self._unexamined.update(changed)
        some = list(itertools.islice(self._unexamined, EXAMINED_PER_PASS))
        for uuid in some:
            if uuid not in servers or servers[uuid].node not in self._hosts:
                self._obstacles.pop(uuid, None)
        present = {uuid: servers[uuid] for uuid in some if uuid in servers}
        self.examine({u: it for u, it in present.items() if it.node in self._hosts and not it.busy})
        self._unexamined.difference_update(some)

    def examine(self, servers: Mapping[str, Server]) -> bool:
        """Return whether that has found anything new. A port or a volume is attached without a
        trace on its server, so this is done again just before a move."""
        found: dict[str, _Obstacles] = {}
        for cell, batch in instance_actions.by_cell(servers):
            found |= _examine(cell, batch)
        news = {uuid: it for uuid, it in found.items() if it != self._obstacles.get(uuid, _NONE)}
        self._obstacles |= news
        self.changed.update(news)
        return bool(news)

    def _unmovable(self, uuid: str, server: Server, record: Action | None) -> list[str | None]:
        """What keeps it even from a drain's move comes first."""
        found, lately = self._obstacles.get(uuid, _NONE).to_move, self._by_record.get(uuid)
        has_failed = server.project in self._stopped_projects
        return [
            None if found == SOFT_GROUP else found,
            by_state(server, record),
            "the last moves of its project have failed" if has_failed else None,
            lately,
            None if server.terms.migrates else BY_FLAVOR,
            found,
        ]

    def of_server(
        self,
        uuid: str,
        server: Server,
        host: str,
        record: Action | None = None,
        has_notice: bool = False,
        shelve_fails: str | None = None,
    ) -> dict[str, Any]:
        """Fields of its allocation on that host."""
        if host not in self._hosts:
            return {}
        causes = [*self._unmovable(uuid, server, record), HAS_NOTICE if has_notice else None]
        found: dict[str, Any] = {"unmovable": next(filter(None, causes), None)}
        if server.node != host:  # it is on its way there, or Placement lags
            found["unmovable"] = HAS_TASK
        if record and record.token:
            return found | {"is_stopped": None} if host in self._drained else found
        # A guest that obeys its notice by powering off is still shelved, and brought back.
        is_off = server.outlasts_a_reboot and not (server.task or (record and record.was_running))
        if is_off or host in self._drained:  # for idleness, a paused guest is stopped too
            found["is_stopped"] = is_off or None
        if host in self._drained:
            obstacle = self._obstacles.get(uuid, _NONE).to_shelve
            found["unshelvable"] = (
                (LOCKED if victims.is_protected(server, record) else None)
                or victims.obstacle_to_shelve(server._replace(obstacle=obstacle))
                or shelve_fails
            )
        return found

    def of_other(
        self, host: str, moving: Server | None, before: Allocation | None
    ) -> dict[str, Any]:
        """The same for a consumer that is no server, such as a migration of `moving`."""
        if host not in self._hosts:
            return {}
        is_live = moving and _is_migrating(moving, before)
        return {
            "unmovable": LEFT_BEHIND if is_live else HAS_TASK,
            "unshelvable": NOT_SETTLED if host in self._drained else None,
            "is_stopped": bool(moving and moving.resizing and not moving.task) or None,
        }

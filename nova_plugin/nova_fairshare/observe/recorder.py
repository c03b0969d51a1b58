"""The job that keeps the record of runs, beside the queue service's pass and without its lock.

Following a server twice changes nothing, and the cursor moves only when all that it passes has been
stored. So the job may be killed anywhere, and two may run at once.
"""

import functools
import time
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import sqlalchemy as sa

from nova_fairshare.db import clock, records, runs, tables, usage_cursor
from nova_fairshare.db.database import Database
from nova_fairshare.db.usage_cursor import Cursor
from nova_fairshare.model import Host
from nova_fairshare.nova_compat import archive, cells, instance_actions, sizes
from nova_fairshare.observe.runs import Follower, Labels, is_up_to_date

T = TypeVar("T")
Slices = Generator[None, None, T]  # work that pauses at each yield

INTERVAL = 30
AUDIT_INTERVAL = 86400
LOOK_BACK = 86400  # once the clocks have been set back
BATCH = 200
REST = 4  # times as long as a slice has taken, so that the pass keeps most of a core


def _read_labels(connection: sa.Connection) -> Labels | None:
    policy = records.policy(connection, records.control(connection))
    return Labels(policy, records.select(connection, Host)) if policy else None


def _read_signs(connection: sa.Connection) -> tuple[str | None, int | None]:
    """They stay the same while neither the policy nor a host or its use changes."""
    epoch = connection.scalar(sa.select(sa.func.max(tables.hosts.c.epoch)))
    return records.control(connection).policy_digest, epoch


def _batches(uuids: Collection[str]) -> Iterator[list[str]]:
    listed = sorted(uuids)
    return (listed[first : first + BATCH] for first in range(0, len(listed), BATCH))


def _set_back(cursor: Cursor, began: int) -> dict[str, Any]:
    """A cursor that is ahead of both clocks would pass over all that happens until then."""
    now = clock.latest()
    if not cursor.recorded_from <= began <= now < cursor.recorded_until - INTERVAL:
        return {}
    since = max(began - LOOK_BACK, cursor.recorded_from)
    return {
        "recorded_until": began,
        "labelled_at": min(cursor.labelled_at, began),
        "cells": {
            cell: it | {"until": min(it["until"], since)} for cell, it in cursor.cells.items()
        },
    }


class Recorder:
    """A sweep follows the servers that have changed. An audit looks at all of them: at the start,
    when groups or pools have changed, and daily to catch any slip."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._labels: Labels
        self._signs: object = None  # as of the last whole sweep
        self._sweep: Slices[None] | None = None
        self._audit: Slices[None] | None = None
        self._next_sweep = self._next_audit = 0.0

    def run(self) -> float:
        """Do a slice of the work. Returns the seconds until the next."""
        began = time.monotonic()
        if not self._sweep and began >= self._next_sweep:
            self._sweep, self._next_sweep = self._sweep_cells(), began + INTERVAL
        if self._sweep:
            self._sweep = self._advanced(self._sweep)
        elif self._audit:
            self._audit = self._advanced(self._audit)
        now = time.monotonic()
        if self._sweep or self._audit:
            return min(REST * (now - began), 1)
        return max(self._next_sweep - now, 0)

    @staticmethod
    def _advanced(work: Slices[None]) -> Slices[None] | None:
        try:
            next(work)
        except StopIteration:
            return None
        return work

    def _move_cursor(self, changes_to: Callable[[Cursor], dict[str, Any]]) -> Slices[Cursor]:
        while True:
            cursor = self._db.read(usage_cursor.read)
            changes = changes_to(cursor)
            advance = functools.partial(usage_cursor.advance, seen=cursor, **changes)
            if not changes or self._db.write(advance):
                return replace(cursor, **changes)
            yield

    def _sweep_cells(self) -> Slices[None]:
        signs = self._db.read(_read_signs)
        # Reading a change twice does no harm, and skipping one does.
        began = int(clock.passed())
        is_idle = signs == self._signs
        if not (labels := self._labels if is_idle else self._db.read(_read_labels)):
            return
        self._labels = labels

        def begin(cursor: Cursor) -> dict[str, Any]:
            if cursor.labels == labels.digest:
                return {}
            self._next_audit = 0
            since = cursor.recorded_from or began
            return {"recorded_from": since, "labels": labels.digest, "labelled_at": began}

        yield from self._move_cursor(functools.partial(_set_back, began=began))
        cursor = yield from self._move_cursor(begin)
        untils = {cell: each["until"] for cell, each in cursor.cells.items()}
        changed = archive.changed_since(untils, cursor.recorded_from)
        read = {}
        for cell, uuids in changed.items():
            if uuids is not None:
                # Nova's last write to a server that it deletes does not count as an update.
                busy: list[str] = []
                for batch in _batches(uuids.union(cursor.cells.get(cell, {}).get("busy", ()))):
                    found = yield from self._follow(batch, [cell])
                    busy += (uuid for uuid, it in found.items() if it.busy and not it.deleted_at)
                read[cell] = {"until": began, "busy": busy}
        is_whole = len(read) == len(changed)
        if is_whole and (not is_idle or any(changed.values())):
            for batch in _batches(self._db.read(runs.without_allocation)):
                yield from self._follow(batch, list(read), last_seen=cursor.recorded_until)
        self._signs = signs if is_whole else None

        def finish(latest: Cursor) -> dict[str, Any]:
            if not read or latest.recorded_until > began:
                return {}
            unread = {"until": latest.recorded_from, "busy": []}
            known = {cell: latest.cells.get(cell, unread) for cell in changed}
            return {"recorded_until": began, "cells": known | read}

        yield from self._move_cursor(finish)
        if time.monotonic() >= self._next_audit:
            self._audit = self._audit_cells(list(read), is_all=is_whole)
            self._next_audit = time.monotonic() + AUDIT_INTERVAL

    def _audit_cells(self, in_cells: list[str], is_all: bool) -> Slices[None]:
        is_done = False
        try:
            for cell in in_cells:
                batch = [""]
                while batch := archive.living(cell, batch[-1], BATCH):
                    yield from self._follow(batch, [cell], is_audit=True)
            is_done = is_all
        finally:
            if not is_done:
                self._next_audit = min(self._next_audit, time.monotonic() + 20 * INTERVAL)

    def _follow(
        self, uuids: list[str], in_cells: list[str], is_audit: bool = False, last_seen: int = 0
    ) -> Slices[dict[str, cells.Server]]:
        """Bring these servers' runs up to date. With `last_seen`, those of which Nova has purged
        every trace end then."""
        while True:
            cursor, latest = self._db.read(
                lambda db: (usage_cursor.read(db), runs.latest(db, uuids))
            )
            now, servers = int(clock.passed()), archive.find(uuids, in_cells)
            chosen = {
                uuid: server
                for uuid, server in servers.items()
                if not (is_audit and is_up_to_date(server, latest.get(uuid), self._labels))
            }
            known = sizes.Sizes(chosen)
            changed = [
                replace(run, ended_at=max(last_seen, run.started_at))
                for run in latest.values()
                if last_seen and run.server not in servers and run.ended_at is None
            ]
            for uuid, history in sorted(instance_actions.histories(chosen).items()):
                size_with = functools.partial(known.of, uuid)
                follower = Follower(
                    uuid, chosen[uuid], latest.get(uuid), self._labels, size_with, cursor
                )
                changed += follower.follow(history, now)
            is_stored = not changed or self._db.write(functools.partial(_store, cursor, changed))
            yield
            if is_stored:
                return servers


def _store(cursor: Cursor, changed: list[runs.Run], connection: sa.Connection) -> bool:
    if is_current := usage_cursor.advance(connection, cursor):
        runs.save(connection, changed)
    return is_current

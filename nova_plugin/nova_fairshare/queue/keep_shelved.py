"""Deletes the servers that a term or idleness has shelved, and that nobody has wanted back.

A server that is locked or waits to return has no date, and gets the whole time once that is over.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import hints
from nova_fairshare.actions import services
from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, outbox, records, requests, shelved, snapshots, terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.shelved import Shelf
from nova_fairshare.engine import Policy
from nova_fairshare.model import DELETE, DISCARD, IDLE, Action, ActionStage
from nova_fairshare.nova_compat import cells, images, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue.term_start import Cloud
from nova_fairshare.waiting import describe

LOG = log.getLogger(__name__)

CAUSE = "keep_shelved"
SHELVED_BY = (terms.TIME_LIMIT, terms.BOOKING, IDLE)  # the causes whose servers get a date
NOT_OURS = "other"  # a cause: its user or a preemption has shelved it
HOUR, DAY = 3600, 86400
NOTICE = 7 * DAY
WATCHED_AT = "shelved_watched_at"  # a note
BATCH = 10
QUIET_POLLS = 5  # between two looks while nothing is due
SECONDS_PER_SERVER = 0.002  # between two comparisons of all rows with the census


def _is_waiting(connection: sa.Connection, server: str) -> bool:
    return bool(requests.get(connection, describe.unshelve_id(server)))


def _is_due(connection: sa.Connection, server: str) -> Shelf | None:
    shelf = shelved.get(connection, server)
    is_over = shelf and shelf.is_warned and shelf.delete_at and shelf.delete_at <= clock.passed()
    return shelf if is_over and not _is_waiting(connection, server) else None


def _was_wanted(shelf: Shelf, victim: Victim) -> bool:
    """An unshelve that has come to nothing counts as a keep."""
    return bool(shelf.delete_at and victim.wanted_back_at() + shelf.seconds > shelf.delete_at)


class KeepShelved(Cause):
    def __init__(self, db: Database) -> None:
        self._db = db

    def judge(self, action: Action, is_held: bool) -> Verdict:
        is_due = self._db.read(lambda connection: _is_due(connection, action.server))
        return Verdict.GO_ON if is_due and not is_held else Verdict.WITHDRAW

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        shelf = self._db.read(lambda connection: _is_due(connection, action.server))
        victim = Victim(action.server)
        is_same = (
            shelf and shelf.token == victim.last_shelve()[0] and not _was_wanted(shelf, victim)
        )
        if is_same and server.offloaded and not (server.task or victims.is_kept(server, action)):
            return action
        return replace(action, stage=ActionStage.WITHDRAWING)

    def confirm(self, connection: sa.Connection, action: Action) -> bool:
        return bool(_is_due(connection, action.server))

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        """If the server is still there, it is tried again later."""
        return lambda connection: shelved.look_at(connection, clock.passed() + HOUR, action.server)


def _dated(shelf: Shelf, seconds: int, is_paused: bool) -> Shelf:
    """A lower setting moves no date. The notice is whole, however late it is given."""
    now = clock.latest()
    if not seconds:
        return replace(shelf, seconds=0, delete_at=None, is_warned=False)
    if not shelf.delete_at:
        shelf = replace(shelf, seconds=seconds, delete_at=now + seconds)
    elif seconds > shelf.seconds:
        later = shelf.delete_at + seconds - shelf.seconds
        shelf = replace(shelf, seconds=seconds, delete_at=later, is_warned=False)
    left = (shelf.delete_at or 0) - clock.passed()
    if is_paused:
        return replace(shelf, is_warned=shelf.is_warned and left > 0)
    if shelf.is_warned or left > NOTICE + HOUR:
        return shelf
    return replace(shelf, is_warned=True, delete_at=max(shelf.delete_at or 0, now + NOTICE))


def _next_at(shelf: Shelf, is_settled: bool) -> float:
    now, date = clock.passed(), shelf.delete_at or 0
    moments = (it for it in (date - NOTICE - HOUR / 2, date) if it > now)
    return min([now + (DAY if is_settled else HOUR), *moments])


def _record(connection: sa.Connection, old: Shelf, new: Shelf, user: str | None) -> None:
    is_news = new.is_warned and (new.delete_at != old.delete_at or not old.is_warned)
    if shelved.advance(connection, old, **vars(new)) and is_news:
        outbox.add(
            connection,
            "shelved.notice",
            "1.0",
            server_id=new.server,
            project_id=new.project,
            user_id=user,
            action=DELETE,
            due_at=hints.as_text(new.delete_at or 0),
        )


def _note_watching(connection: sa.Connection, now: float) -> None:
    """A long gap is an outage, in which nobody could keep a server, or a jump of the clocks."""
    if now > records.note(connection, WATCHED_AT, now) + HOUR:
        shelved.renew_notices(connection)
    records.put_notes(connection, {WATCHED_AT: now})


class ShelfWatch:
    def __init__(self, db: Database, cloud: Callable[[], Cloud | None]) -> None:
        self._db, self._cloud = db, cloud
        self._grounds: tuple[Policy, bool] | None = None  # on which any date may change
        self._updated: dict[str, object] = {}  # when each server had last changed
        self._compare_at = self._delete_at = self._watched_at = 0.0

    def run(self) -> float:
        """Return the seconds until the next look."""
        pause = float(CONF.fairshare.poll_interval)
        if not (cloud := self._cloud()):
            return pause
        if abs((now := clock.passed()) - self._watched_at) > HOUR / 6:
            self._db.write(functools.partial(_note_watching, now=now))
            self._watched_at = now
        is_paused = self._db.read(terms.is_paused)
        if self._grounds != (cloud.policy, is_paused):
            self._db.write(lambda connection: shelved.look_at(connection, clock.passed()))
            self._grounds = cloud.policy, is_paused
        if time.monotonic() >= self._compare_at:
            self._compare(cloud)
        if time.monotonic() < self._delete_at - pause:  # or each that is overdue is read in vain
            return pause
        is_due = shelved.table.c.next_at <= clock.passed()
        due = self._db.read(lambda db: shelved.where(db, is_due, limit=BATCH))
        for shelf in due:
            try:
                self._look(cloud, shelf, is_paused)
            except Exception as error:
                LOG.warning("Its date is left for later: %r", error, instance_uuid=shelf.server)
                self._put_off(shelf, 60)
        return pause if due else QUIET_POLLS * pause

    def _put_off(self, shelf: Shelf, seconds: float) -> None:
        later = clock.passed() + seconds
        self._db.write(lambda connection: shelved.advance(connection, shelf, next_at=later))

    def _compare(self, cloud: Cloud) -> None:
        locks, before, self._updated = self._db.read(shelved.locks), self._updated, {}
        for uuid, is_locked in locks.items():
            server = cloud.census.servers.get(uuid)
            is_same = server and server.offloaded and bool(server.lock) == is_locked
            updated = self._updated[uuid] = server and server.updated_at
            if not (is_same and before.get(uuid, updated) == updated) and (
                server or cloud.census.complete
            ):
                self._db.write(functools.partial(shelved.look_at, moment=0, server=uuid))
        self._compare_at = time.monotonic() + SECONDS_PER_SERVER * len(locks)

    def _identify(self, cloud: Cloud, shelf: Shelf, token: str, host: str | None) -> Shelf:
        """The actions of release 0.4.0 have left no record but their snapshots."""

        def is_ours(connection: sa.Connection) -> bool:
            cause = actions.cause_of(connection, shelf.server, token, shelf.shelved_at - NOTICE)
            return cause == shelf.cause if cause else bool(snapshots.if_recorded(connection, token))

        found = next((it for it in cloud.hosts.values() if it.service_host == host), None)
        return replace(
            shelf,
            token=token,
            cause=shelf.cause if self._db.read(is_ours) else NOT_OURS,
            pool=cloud.policy.pool_of(tuple(found.aggregates)) if found else None,
        )

    def _with_size(self, shelf: Shelf, image: str | None) -> Shelf:
        """Only the lists show it, so a Glance that is down holds up nothing."""
        if shelf.snapshot_bytes is not None or not image:
            return shelf
        try:
            return replace(shelf, snapshot_bytes=images.size(services.own_context(), image))
        except Exception as error:
            LOG.warning("Glance does not give the size of the snapshot %s: %r", image, error)
            return shelf

    def _look(self, cloud: Cloud, old: Shelf, is_paused: bool) -> None:
        # First, or the lock of an action that has just ended could pass for the user's.
        is_acted_on = self._db.read(lambda db: actions.live_on(db, old.server))
        try:
            server, victim = shelving.look_at(old.server), Victim(old.server)
        except shelving.Gone:
            self._db.write(functools.partial(shelved.delete, shelf=old))
            return
        if server.task or is_acted_on:
            self._put_off(old, services.retry_interval())
            return
        token, host = victim.last_shelve()
        if not server.offloaded or old.token not in (None, token):
            shelving.mark(old.server, {shelving.DELETE_KEY: None})
            self._db.write(functools.partial(shelved.delete, shelf=old))
            return
        new = self._identify(cloud, old, token, host) if old.token is None else old
        is_waiting = self._db.read(lambda connection: _is_waiting(connection, old.server))
        if _was_wanted(new, victim):
            new = replace(new, delete_at=victim.wanted_back_at() + new.seconds, is_warned=False)
        seconds = 0
        if new.cause in SHELVED_BY and not (server.lock or is_waiting or victim.is_undeletable):
            seconds = new.seconds_kept(cloud.policy)
        new = self._with_size(_dated(new, seconds, is_paused), victim.snapshot)
        date = hints.as_text(new.delete_at) if new.delete_at else None
        if shelving.marks(old.server).get(shelving.DELETE_KEY) != date:
            shelving.mark(old.server, {shelving.DELETE_KEY: date})
        is_settled = not is_waiting and (new.snapshot_bytes is not None or not victim.snapshot)
        new = replace(new, is_locked=bool(server.lock), next_at=_next_at(new, is_settled))
        if new.is_warned and (new.delete_at or 0) <= min(clock.passed(), self._watched_at + HOUR):
            new = replace(new, next_at=clock.passed() + self._plan(new))
        self._db.write(functools.partial(_record, old=old, new=new, user=server.user))

    def _plan(self, shelf: Shelf) -> float:
        """Return the seconds until the next look at it."""
        if (wait := self._delete_at - time.monotonic()) > 0:
            return wait
        self._delete_at = time.monotonic() + 60 / CONF.fairshare.max_endings_per_minute
        action = actions.at_once(shelf.server, shelf.project, CAUSE, DISCARD, "it was left shelved")
        self._db.exclusively(lambda connection: actions.insert(connection, action))
        return HOUR

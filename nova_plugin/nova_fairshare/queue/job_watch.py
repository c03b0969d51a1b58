"""The job that follows the servers with the hints `on_poweroff` and `at_end`."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import hints
from nova_fairshare.actions import services
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, idle, jobs, terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.jobs import Job
from nova_fairshare.db.terms import TermStage
from nova_fairshare.model import DELETE, SHELVE
from nova_fairshare.nova_compat import cells, launches, power_offs, properties, shelving
from nova_fairshare.observe import victims
from nova_fairshare.queue import done_lines, power_off, preemption_check
from nova_fairshare.queue.term_start import Cloud

LOG = log.getLogger(__name__)

SECONDS_PER_SERVER = 0.00002  # between two looks
QUIET_POLLS = 5  # between two looks while there is no job
MARKS_POLLS = 30  # between two pages of properties
TIDY_SECONDS = 3600
SEEN_LATE = 660  # seconds; without libvirt's events, Nova looks at guests every ten minutes


def _is_under_notice(connection: sa.Connection, server: str, stopped_at: float) -> bool:
    """Then the guest has probably obeyed the notice, and has not finished."""
    told = (TermStage.NOTICE, TermStage.TAKING)
    watch = idle.get(connection, server)
    return (
        any(term.stage in told for term in terms.of_servers(connection, [server]))
        or actions.has_given_notice(connection, server, clock.from_host(stopped_at) - SEEN_LATE)
        or bool(watch and watch.due_at)
    )


class JobWatch:
    def __init__(self, db: Database, cloud: Callable[[], Cloud | None]) -> None:
        self._db, self._cloud = db, cloud
        self._known: set[str] = set()  # the servers whose hints have been read
        self._wishes: dict[str, str | None] = {}  # `on_poweroff`, of those with either hint
        self._settled: dict[str, object] = {}  # what each was like when nothing was left to do
        self._retry_at: dict[str, float] = {}
        self._done_lines = done_lines.DoneLines()
        self._marks_at = self._tidy_at = 0.0
        self._marked_until = ""

    def run(self) -> float:
        """Return the seconds until the next look."""
        pause, now = float(CONF.fairshare.poll_interval), time.monotonic()
        if not (cloud := self._cloud()):
            return pause
        servers = cloud.census.servers
        self._learn(servers)
        recorded = self._db.read(jobs.select) if self._wishes or now >= self._tidy_at else {}
        for uuid in self._db.read(jobs.kept_too_early) if recorded else ():
            self._db.exclusively(functools.partial(jobs.keep, server=uuid))
        for uuid in self._wishes:
            self._follow(servers[uuid], recorded.get(uuid, Job(uuid)))
        doomed = (uuid for uuid in self._wishes if self._mark(recorded.get(uuid, Job(uuid))))
        for uuid, at in self._done_lines.read_some({it: servers[it] for it in doomed}).items():
            if at != recorded.get(uuid, Job(uuid)).done_at:
                self._db.exclusively(functools.partial(jobs.change, server=uuid, done_at=at))
        if now >= self._marks_at:
            self._restore_marks(recorded)
            self._marks_at = now + MARKS_POLLS * pause
        if now >= self._tidy_at and cloud.census.complete:
            self._tidy(recorded.keys() - servers.keys())
            self._tidy_at = now + TIDY_SECONDS
        is_quiet = not self._wishes and len(self._known) == len(servers)
        return max(QUIET_POLLS * pause if is_quiet else pause, SECONDS_PER_SERVER * len(servers))

    def _learn(self, servers: dict[str, cells.Server]) -> None:
        for uuid in self._known - servers.keys():
            self._known.remove(uuid)
            self._done_lines.forget(uuid)
            for each in (self._wishes, self._settled, self._retry_at):
                each.pop(uuid, None)
        new = list(itertools.islice(servers.keys() - self._known, cells.BATCH))
        given = launches.hints_given(new, hints.ON_POWEROFF, hints.AT_END) if new else {}
        self._wishes |= {uuid: hints.parse_stored(its).on_poweroff for uuid, its in given.items()}
        self._known.update(new)

    def _tidy(self, absent: set[str]) -> None:
        for uuid in (each for each in absent if not shelving.is_being_scheduled(each)):
            try:
                shelving.look_at(uuid)
            except shelving.Gone:
                self._db.write(functools.partial(jobs.delete, servers=[uuid]))

    def _mark(self, job: Job) -> str | None:
        return DELETE if self._wishes[job.server] == DELETE and not job.is_kept else None

    def _restore_marks(self, recorded: dict[str, Job]) -> None:
        page = sorted(it for it in self._wishes if it > self._marked_until)[: cells.BATCH]
        self._marked_until = page[-1] if len(page) == cells.BATCH else ""
        for uuid, present in properties.of_idle_servers(page).items():
            if present.get(shelving.POWEROFF_KEY) != self._mark(recorded.get(uuid, Job(uuid))):
                self._settled.pop(uuid, None)

    def _follow(self, server: cells.Server, job: Job) -> None:
        uuid, state = job.server, (server.state, server.lock, server.updated_at, job)
        is_early = time.monotonic() < self._retry_at.get(uuid, 0)
        if server.busy or self._settled.get(uuid) == state or is_early:
            return
        try:
            with contextlib.suppress(shelving.Gone):
                if not self._review(server, job):
                    self._retry_at[uuid] = time.monotonic() + services.retry_interval() / 2
                    return
            self._settled[uuid] = state
        except Exception as error:
            LOG.warning("Its hints are left for later: %r", error, instance_uuid=uuid)
            self._retry_at[uuid] = time.monotonic() + 3 * services.retry_interval()

    def _review(self, server: cells.Server, job: Job) -> bool:
        """Return whether nothing is left to do until the server changes."""
        uuid, history = job.server, power_offs.history(job.server, server)
        if history.was_unshelved and not job.is_kept:
            self._db.exclusively(lambda connection: jobs.keep(connection, uuid))
            return False
        if shelving.marks(uuid).get(shelving.POWEROFF_KEY) != self._mark(job):
            shelving.mark(uuid, {shelving.POWEROFF_KEY: self._mark(job)})
        stop = history.power_off
        if not (self._wishes[uuid] and stop) or stop.token == job.left_stop:
            return True
        if self._db.read(lambda connection: _is_under_notice(connection, uuid, stop.at)):
            self._leave(job, stop, None)
        elif self._db.read(lambda connection: self._may_plan(connection, uuid)):
            self._plan(shelving.look_at(uuid), job, stop)
        return False

    @staticmethod
    def _may_plan(connection: sa.Connection, server: str) -> bool:
        live = actions.live(connection)
        under_way = sum(each.cause == power_off.CAUSE for each in live)
        barring = (it for it in live if not it.is_only_a_drains_notice)
        is_free = all(it.server != server for it in barring) and not terms.is_paused(connection)
        return is_free and under_way < CONF.fairshare.max_endings_per_minute

    def _leave(self, job: Job, stop: power_offs.PowerOff, obstacle: str | None) -> None:
        if obstacle:
            power_off.say_it_is_left(job.server, obstacle)
        self._db.exclusively(lambda db: jobs.change(db, job.server, left_stop=stop.token))

    def _plan(self, server: cells.Server, job: Job, stop: power_offs.PowerOff) -> None:
        uuid, verb, why = job.server, SHELVE, power_off.POWERED_OFF
        if victims.is_protected(server, None) or not shelving.is_host_up(server):
            return
        if power_offs.has_host_rebooted(uuid, server, stop):
            self._leave(job, stop, "its host has rebooted")
            return
        if self._mark(job) and not victims.is_kept(server, None):
            is_done = done_lines.is_done(job, stop)
            doubt = power_off.NOT_SEEN if is_done is None else power_off.NOT_DONE
            verb, why = (DELETE, why) if is_done else (SHELVE, doubt)
        obstacle = victims.obstacle_to_shelve(server) if verb == SHELVE else None
        if verb == SHELVE and not (obstacle or preemption_check.could_return([uuid])[uuid]):
            obstacle = victims.NO_RETURN
        if obstacle:
            self._leave(job, stop, obstacle)
            return
        action = actions.at_once(uuid, server.project, power_off.CAUSE, verb, why)
        self._db.exclusively(lambda db: actions.insert(db, replace(action, request=stop.token)))

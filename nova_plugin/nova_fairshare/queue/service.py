"""The queue service. Several may run; the one that holds the lease does the work."""

import math
import threading
import uuid
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import engine
from nova_fairshare.actions import snapshots
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, records, schema
from nova_fairshare.db.database import Database
from nova_fairshare.ledger.retention import Retention
from nova_fairshare.ledger.share_record import ShareRecorder
from nova_fairshare.model import Control
from nova_fairshare.nova_compat import checks
from nova_fairshare.observe.observer import Observer
from nova_fairshare.observe.recorder import Recorder
from nova_fairshare.policy import file as policy_file
from nova_fairshare.queue.booking_watch import BookingWatch
from nova_fairshare.queue.budget_watch import BudgetWatch
from nova_fairshare.queue.confirmation import ConfirmWatch
from nova_fairshare.queue.drain_watch import DrainWatch
from nova_fairshare.queue.flavor_watch import FlavorWatch
from nova_fairshare.queue.idle_watch import IdleWatch
from nova_fairshare.queue.job_watch import JobWatch
from nova_fairshare.queue.keep_shelved import ShelfWatch
from nova_fairshare.queue.leader import BUSY_INTERVAL, Leader
from nova_fairshare.queue.leap_watch import LeapWatch
from nova_fairshare.queue.lease import Lease
from nova_fairshare.queue.mailer import Mailer
from nova_fairshare.queue.mark_watch import MarkWatch
from nova_fairshare.queue.outbox import Outbox
from nova_fairshare.queue.resize_watch import ResizeWatch
from nova_fairshare.queue.term_start import Cloud
from nova_fairshare.queue.wait_watch import WaitWatch
from nova_fairshare.queue.watch import Watcher

LOG = log.getLogger(__name__)

FAILURE_INTERVAL = 5  # times the poll interval
SPARE_SECONDS = 0.02  # at least, between two passes, for what is only shown
SECONDS_PER_RECORD = 0.0001  # between sweeps, where that is longer than the poll interval
MAX_SWEEP_INTERVAL = 8

Job = Callable[[], float]  # does a little work, and returns the seconds until it has more
_JOBS = (
    *(WaitWatch, BudgetWatch, ResizeWatch, MarkWatch, LeapWatch, ConfirmWatch, FlavorWatch),
    *(DrainWatch, Recorder, ShareRecorder, Retention, Outbox, Mailer, snapshots.Keeper),
)


class CannotStart(Exception):
    pass


def _read_control(db: sa.Connection) -> tuple[Control, engine.Policy | None]:
    control = records.control(db)
    return control, records.policy(db, control)


class QueueService:
    def __init__(self) -> None:
        checks.verify()
        self.name = f"{CONF.host[:200]}/{uuid.uuid4()}"
        self.db = Database(CONF)
        self._lease = Lease(self.db, self.name)
        self._woken = threading.Event()
        self._observer = Observer(self._woken.set)
        self._watcher = Watcher(self.db, self._woken.set)
        self._jobs: list[Job] = []  # each runs on a thread of its own while this service leads
        self._leader: Leader | None = None
        self._is_leading = self._is_current = False
        self._warned: set[str] = set()
        self._jobs += (self._keep_time, *(job(self.db).run for job in _JOBS))
        self._jobs += (job(self.db, self._cloud).run for job in (IdleWatch, JobWatch, ShelfWatch))
        watch_bookings = BookingWatch(self.db).run
        self._jobs.append(lambda: max(watch_bookings(), self._sweep_interval()))
        if not self.db.read(schema.is_current):
            raise CannotStart("the tables are missing or old: run 'nova-fairshare db sync'")
        self._file = policy_file.PolicyFile(self.db.read(lambda db: records.note(db, "names", {})))
        try:
            self._policy = self._file.read(self.db.read(_read_control)[1])
        except policy_file.NoPolicy as error:
            raise CannotStart(error) from None

    def run(self, stop: threading.Event) -> None:
        def wake_at_stop(stop: threading.Event) -> None:
            stop.wait()
            self._woken.set()

        threads = [threading.Thread(target=self._run_job, args=[job, stop]) for job in self._jobs]
        for target in (wake_at_stop, self._watcher.watch_requests, self._watcher.watch_cells):
            threading.Thread(target=target, args=[stop], daemon=True).start()
        for thread in threads:
            thread.daemon = True
            thread.start()
        next_sweep = 0.0
        while not stop.is_set():
            began = clock.now()
            self._woken.clear()
            try:
                # A clock that is set back must not put off the sweep.
                sweep = not began < next_sweep <= began + 2 * MAX_SWEEP_INTERVAL + 10
                self.run_pass(sweep)
                next_sweep = clock.now() + self._sweep_interval() if sweep else next_sweep
                self._between_passes(next_sweep, (clock.now() - began) / 4, stop)
            except Exception:
                LOG.exception("A pass failed")
                stop.wait(FAILURE_INTERVAL * CONF.fairshare.poll_interval)
        for thread in threads:
            thread.join(SPARE_SECONDS * 100)
        self.db.exclusively(self._resign)

    def _pause_for_size(self) -> float:
        leader = self._leader if self._is_leading else None
        return min(leader.size * SECONDS_PER_RECORD, MAX_SWEEP_INTERVAL) if leader else 0

    def _sweep_interval(self) -> float:
        return max(float(CONF.fairshare.poll_interval), self._pause_for_size())

    def _between_passes(self, next_sweep: float, spare: float, stop: threading.Event) -> None:
        """Work on what is only shown until the next pass is due, and in any case for a moment."""
        leader = self._leader if self._is_leading else None
        at_least = clock.now() + max(spare, SPARE_SECONDS)
        until = min(next_sweep, leader.due_at if leader else math.inf)
        while not stop.is_set():
            has_more = leader and leader.show_more()
            now = clock.now()
            if not has_more:
                shown_at = leader.shown_due_at if leader else math.inf
                pause = min(min(until, shown_at) - now, MAX_SWEEP_INTERVAL + 2)
                if self._woken.wait(max(pause, 0.005)) or shown_at >= until:
                    return
            elif now > at_least and (self._woken.is_set() or now > until):
                return

    def _run_job(self, job: Job, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            try:
                is_due = self._is_leading or (self._leader and job == self._keep_time)
                pause = job() if is_due else CONF.fairshare.poll_interval
            except Exception:
                LOG.exception("A job beside the pass failed")
                pause = FAILURE_INTERVAL * CONF.fairshare.poll_interval

    def _cloud(self) -> Cloud | None:
        """As of the last pass, unless passes hang or fail."""
        leader = self._leader
        return leader.timekeeper.cloud if leader and self._is_current else None

    def _keep_time(self) -> float:
        """Nothing begins while passes hang or fail, for then its policy may be out of date. What
        is under way goes on while nobody leads, also if this service has yet to finish a pass."""
        leader, control = self._leader, self.db.read(records.control)
        is_ours = control.leader == self.name and control.lease_until > clock.now()
        is_current = is_ours and control.policy_digest == self._policy.digest
        self._is_current = is_current
        if leader and is_current and leader.timekeeper.run():
            return min(float(CONF.fairshare.poll_interval), BUSY_INTERVAL)
        if leader and control.lease_until <= clock.now():
            leader.timekeeper.wind_down()
        return min(self._sweep_interval(), max(self._pause_for_size() / 2, 1))

    def run_pass(self, sweep: bool = True) -> None:
        """Observe, decide, act. A sweep also looks for the changes that wake nobody."""
        with self._lease.kept():
            self._is_leading = self._run_pass(sweep)
        leader = self._leader if self._is_leading else None
        self._watcher.cells = self._observer.cells.mappings if leader else None
        self._watcher.is_urgent = bool(leader and leader.parked.by_id)
        until = clock.now() + SPARE_SECONDS * 5
        while (
            sweep
            and leader
            and clock.now() < until
            and not self._woken.is_set()
            and leader.show_more()
        ):
            pass

    def _run_pass(self, sweep: bool) -> bool:
        control, published = self.db.read(_read_control)
        if self._lease.is_anothers(control):
            self._leader, self._is_leading = None, False
            self._observer.stand_by()
            return False
        if not self._leader or not self._leader.is_current(control):
            self._leader, self._is_leading, sweep = None, False, True
            self._file.resolver.take_over(self.db.read(lambda db: records.note(db, "names", {})))
            self._leader = Leader(self.db, self._lease, self._observer, control, self._woken.set)
        if sweep:
            self._policy = self._file.read(published)
        if not self._leader.run_pass(control, published, self._policy, self._notes(), sweep):
            return False
        if control.leader != self.name:
            LOG.info("Leading as %s", self.name)
        if sweep:
            warnings = {*self._leader.warnings, *self._file.resolver.warnings()}
            for warning in sorted(warnings - self._warned):
                LOG.warning("%s", warning)
            self._warned = warnings
        return True

    def _notes(self) -> dict[str, Any]:
        resolver = self._file.resolver
        return {
            "names": {kind: dict(each) for kind, each in resolver.names.items()},
            "policy_fault": self._file.fault or "",
            "unknown_names": sorted(map(list, resolver.unknown)),
        }

    def _resign(self, connection: sa.Connection) -> None:
        if records.control(connection).leader == self.name:
            records.set_control(connection, leader=None, lease_until=0)

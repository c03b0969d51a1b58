"""The queue service. Several may run; the one that holds the lease does the work."""

import threading
import time
import uuid
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import preemptions, records, requests, schema
from nova_fairshare.db.database import Database
from nova_fairshare.model import (
    Allocation,
    Control,
    Hold,
    Host,
    Kinds,
    Meter,
    PreemptionStage,
    ServerGroup,
    Trust,
)
from nova_fairshare.nova_compat import build_requests, checks
from nova_fairshare.observe import idle, metering, renames
from nova_fairshare.observe.observer import Observation, Observer, Records
from nova_fairshare.policy import file as policy_file
from nova_fairshare.queue import round as queue_round
from nova_fairshare.queue import timeouts
from nova_fairshare.queue.dispatch import Dispatcher
from nova_fairshare.queue.lease import Lease
from nova_fairshare.queue.preemption_check import PreemptionCheck
from nova_fairshare.queue.preemption_steps import Preemptor
from nova_fairshare.waiting import reasons, trusts

LOG = log.getLogger(__name__)

MAX_IDLE_SECONDS = 60  # a round runs this often even if nothing seems to have changed
BUSY_INTERVAL = 0.2
FAILURE_INTERVAL = 5  # times the poll interval


class CannotStart(Exception):
    pass


def _read_records(db: sa.Connection) -> Records:
    return Records(
        hosts=records.select(db, Host),
        holds=records.select(db, Hold),
        trusts=records.select(db, Trust),
        requests=requests.select_all(db),
        groups=[group.id for group in records.select(db, ServerGroup)],
        preemptions=preemptions.recent(db, time.time()),
        meters=records.select(db, Meter),
    )


def _read_last_pass(db: sa.Connection) -> tuple[list[Allocation], Kinds]:
    return records.select(db, Allocation), Kinds.from_json(records.note(db, "kinds", None))


def _read_control(db: sa.Connection) -> tuple[Control, engine.Policy | None]:
    control = records.control(db)
    return control, records.policy(db, control)


class QueueService:
    def __init__(self) -> None:
        checks.verify()
        self.name = f"{CONF.host[:200]}/{uuid.uuid4()}"
        self.db = Database(CONF)
        self._lease = Lease(self.db, self.name)
        self._observer = Observer()
        self._dispatcher = Dispatcher(self.db)
        self._preemptor = Preemptor(self.db)
        self._sweeper = trusts.Sweeper(self.db)
        self._warned: set[str] = set()
        self._last_facts: tuple[Any, ...] = ()
        self._own_writes = -1  # what the ledger's counter says if nobody else has written
        self._next_round = 0.0
        self._size = self._parked = 0
        self._rest: tuple[idle.Rest, engine.Policy] | None = None
        if not self.db.read(schema.is_current):
            raise CannotStart("the tables are missing or old: run 'nova-fairshare db sync'")
        self._file = policy_file.PolicyFile(self.db.read(lambda db: records.note(db, "names", {})))
        try:
            self._file.read(self.db.read(_read_control)[1])
        except policy_file.NoPolicy as error:
            raise CannotStart(error) from None

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            interval = CONF.fairshare.poll_interval
            try:
                if self.run_pass():
                    interval = min(interval, BUSY_INTERVAL)
            except Exception:
                LOG.exception("A pass failed")
                interval *= FAILURE_INTERVAL
            stop.wait(interval)
        self.db.exclusively(self._resign)

    def run_pass(self) -> bool:
        """Observe, decide, act. Return whether the next pass should come soon."""
        with self._lease.kept():
            return self._run_pass()

    def _run_pass(self) -> bool:
        control, published = self.db.read(_read_control)
        if self._lease.is_anothers(control):
            return False
        if control.leader != self.name:
            self._file.resolver.take_over(self.db.read(lambda db: records.note(db, "names", {})))
        policy = self._file.read(published)
        if self._is_resting(control, policy):
            return False
        next_rest = idle.Rest(self._size) if idle.is_worthwhile(self._size) else None
        if control.leader != self.name:
            self._observer.take_over(*self.db.read(_read_last_pass))
        stored = self.db.read(_read_records)
        seen = self._observer.observe(stored, control.metered_until or time.time())
        seen = renames.apply(self.db, seen, published, policy)
        reading = metering.read(control, published, policy, stored.meters, seen.census, seen.hosts)
        build_requests.forget_deleted(seen.gone)
        for request in stored.requests:
            if request.need.unshelve and request.id in seen.built:
                reasons.clear(request.servers[0])

        now = time.time()
        facts = (policy, self._file.fault, seen, stored, reading.meters)
        has_changed = facts != self._last_facts or control.writes != self._own_writes
        is_due = has_changed or bool(reading.entries) or now >= self._next_round

        def lead(connection: sa.Connection) -> tuple[bool, queue_round.Outcome | None]:
            if not is_due:
                return True, None
            return True, self._decide(connection, control, published, policy, seen, reading)

        is_leader, outcome = self._lease.lead(control, lead) or (False, None)
        if not is_leader:
            return False
        if control.leader != self.name:
            LOG.info("Leading as %s", self.name)
        self._own_writes = control.writes + 1
        if outcome:
            self._last_facts = facts
            self._note(outcome, stored, now)
        is_busy = self._dispatcher.run() or self._observer.eligibility.filters.has_backlog
        if outcome or any(each.is_pending for each in stored.preemptions):
            self._preemptor.run(PreemptionCheck(self.db, seen, self._observer.eligibility).judge)
        parked = {each.id for each in stored.requests}
        is_busy |= self._sweeper.run(stored.trusts, parked, seen.busy)

        self._size = len(seen.allocations) + len(stored.requests) + 10 * len(seen.hosts)
        self._parked = len(stored.requests)
        if next_rest and not has_changed and not is_busy and stored.are_quiet():
            next_rest.until = min(next_rest.until, self._next_round)
            self._rest = next_rest, policy
        return is_busy

    def _is_resting(self, control: Control, policy: engine.Policy) -> bool:
        is_same = self._rest and self._rest[1] is policy and control.writes == self._own_writes
        # A conductor that could not get the lock has parked its request without it.
        is_same = is_same and self.db.read(requests.count) == self._parked
        if not (self._rest and is_same and self._rest[0].goes_on()):
            self._rest = None
        elif control.lease_until < time.time() + records.LEASE_SECONDS * 2 / 3:
            self._lease.extend()
        return self._rest is not None

    def _note(self, outcome: queue_round.Outcome, stored: Records, now: float) -> None:
        self._next_round = min(
            now + max(MAX_IDLE_SECONDS, self._size * idle.SECONDS_PER_RECORD),
            outcome.due_at,
            timeouts.next_due(stored.requests, now),
            *(
                each.due_at or now
                for each in stored.preemptions
                if each.stage is PreemptionStage.NOTICE
            ),
        )
        self._dispatcher.note(outcome)
        warnings = {*outcome.warnings, *self._file.resolver.warnings()}
        for warning in sorted(warnings - self._warned):
            LOG.warning("%s", warning)
        self._warned = warnings

    def _resign(self, connection: sa.Connection) -> None:
        if records.control(connection).leader == self.name:
            records.set_control(connection, leader=None, lease_until=0)

    def _decide(
        self,
        connection: sa.Connection,
        control: Control,
        published: engine.Policy | None,
        policy: engine.Policy,
        seen: Observation,
        reading: metering.Reading,
    ) -> queue_round.Outcome:
        outcome = queue_round.run(connection, published, policy, seen, reading)
        records.set_notes(
            connection, names=self._file.resolver.names, policy_fault=self._file.fault or ""
        )
        records.set_notes(connection, unknown_names=sorted(map(list, self._file.resolver.unknown)))
        if policy.digest != control.policy_digest:
            LOG.info("Publishing the policy")
            records.set_control(connection, policy=policy.text, policy_digest=policy.digest)
        return outcome

"""The queue service. Several may run; the one that holds the lease does the work."""

import threading
import time
import uuid
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import engine, reconcile, rounds, trusts
from nova_fairshare.conf import CONF
from nova_fairshare.db import ledger, requests, schema
from nova_fairshare.db.database import Database
from nova_fairshare.dispatch import Dispatcher
from nova_fairshare.model import Control, Hold, Host, Request, Trust
from nova_fairshare.nova_compat import checks, unbuilt
from nova_fairshare.observe import Observation, Observer

LOG = log.getLogger(__name__)

LEASE_SECONDS = 30
MAX_IDLE_SECONDS = 60  # a round runs this often even if nothing seems to have changed
BUSY_INTERVAL = 0.2
FAILURE_INTERVAL = 5  # times the poll interval


class CannotStart(Exception):
    pass


def _read_records(db: sa.Connection) -> tuple[list[Host], list[Hold], list[Trust], list[Request]]:
    hosts, holds = ledger.select(db, Host), ledger.select(db, Hold)
    return hosts, holds, ledger.select(db, Trust), requests.select_all(db)


class QueueService:
    def __init__(self) -> None:
        checks.verify()
        self._name = f"{CONF.host[:200]}/{uuid.uuid4()}"
        self._db = Database(CONF)
        self._observer = Observer()
        self._dispatcher = Dispatcher(self._db)
        self._warned: set[str] = set()
        self._policy_fault: str | None = None
        self._last_facts: tuple[Any, ...] = ()
        self._next_round = 0.0
        if not self._db.read(schema.is_current):
            raise CannotStart("the tables are missing or old: run 'nova-fairshare db sync'")
        self._read_policy(self._db.read(ledger.control))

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
        self._db.exclusively(self._resign)

    def run_pass(self) -> bool:
        """Observe, decide, act. Return whether the next pass should come soon."""
        control = self._db.read(ledger.control)
        if control.leader != self._name and control.lease_until > time.time():
            return False
        policy = self._read_policy(control)
        hosts, holds, recorded, parked = self._db.read(_read_records)
        seen = self._observer.observe(hosts, holds, parked)
        unbuilt.forget_deleted(seen.gone)

        now = time.time()
        facts = (policy, seen, holds, parked)
        is_due = (
            facts != self._last_facts or now >= self._next_round or control.leader != self._name
        )

        def lead(connection: sa.Connection) -> tuple[bool, rounds.Outcome | None]:
            if not self._renew(connection, control):
                return False, None
            return True, self._decide(connection, control, policy, seen) if is_due else None

        is_leader, outcome = self._db.exclusively(lead)
        if not is_leader:
            return False
        if control.leader != self._name:
            LOG.info("Leading as %s", self._name)
        if outcome:
            self._last_facts = facts
            due = (rounds.next_due(request, now) for request in parked)
            self._next_round = min([now + MAX_IDLE_SECONDS, *due])
            self._dispatcher.note(outcome)
            for warning in set(outcome.warnings) - self._warned:
                LOG.warning("%s", warning)
            self._warned = set(outcome.warnings)
        is_busy = self._dispatcher.run()
        trusts.delete_spent(self._db, recorded, {request.id for request in parked}, seen.in_build)
        return is_busy

    def _read_policy(self, control: Control) -> engine.Policy:
        """The policy file, or the last good policy while the file is bad."""
        path = CONF.fairshare.policy_file
        try:
            text = engine.read_file(path, engine.MAX_POLICY_BYTES) if path else engine.EMPTY
            policy = engine.load_policy(text)
        except ValueError as error:
            fault = f"{path}: {error}"
            if control.policy is None:
                raise CannotStart(fault) from None
            if fault != self._policy_fault:
                LOG.error("Keeping the last good policy. %s", fault)
            self._policy_fault = fault
            return engine.load_policy(control.policy)
        self._policy_fault = None
        return policy

    def _renew(self, connection: sa.Connection, before: Control) -> bool:
        """Fails if another service has written since `before`, for then what we saw is stale."""
        if ledger.control(connection).epoch != before.epoch:
            return False
        ledger.set_control(
            connection,
            epoch=before.epoch + 1,
            leader=self._name,
            lease_until=time.time() + LEASE_SECONDS,
        )
        return True

    def _resign(self, connection: sa.Connection) -> None:
        if ledger.control(connection).leader == self._name:
            ledger.set_control(connection, leader=None, lease_until=0)

    @staticmethod
    def _decide(
        connection: sa.Connection, control: Control, policy: engine.Policy, seen: Observation
    ) -> rounds.Outcome:
        now = time.time()
        usage = reconcile.apply(connection, policy, seen, now)
        outcome = rounds.run(connection, policy, seen, usage, now)
        ledger.set_control(connection, capacity=outcome.capacity)
        if policy.text != control.policy:
            LOG.info("Publishing the policy")
            ledger.set_control(connection, policy=policy.text)
        return outcome

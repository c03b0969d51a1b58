"""A pass of the leading queue service: observe, keep the records, run a round, and act on it.

A leader keeps what it knows in memory. That holds only while no other service has led, which the
epoch in the control row shows. Otherwise a new `Leader` reads everything again.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, preemptions, records
from nova_fairshare.db.database import Database, T
from nova_fairshare.engine import Policy
from nova_fairshare.ledger import booking_charges
from nova_fairshare.model import ActionStage, Control, Hold, Kinds, Request, Stage
from nova_fairshare.nova_compat import build_requests
from nova_fairshare.nova_compat.cells import Census, Server
from nova_fairshare.observe.ends import Ends
from nova_fairshare.observe.exposure import Exposure
from nova_fairshare.observe.mobility import drained_hosts
from nova_fairshare.observe.observer import Observation, Observer, Records
from nova_fairshare.observe.prepaid import Prepaid
from nova_fairshare.observe.renames import Renames
from nova_fairshare.queue import move_plan, timeouts
from nova_fairshare.queue.booked_siblings import BookedSiblings
from nova_fairshare.queue.dispatch import Dispatcher
from nova_fairshare.queue.estimates import Estimates
from nova_fairshare.queue.forecast import Forecaster
from nova_fairshare.queue.lease import Lease
from nova_fairshare.queue.preemption_check import PreemptionCheck, Verdicts
from nova_fairshare.queue.round import Decision, Rounds, Shared
from nova_fairshare.queue.term_start import Cloud
from nova_fairshare.queue.timekeeper import Timekeeper
from nova_fairshare.waiting import reasons, trusts

LOG = log.getLogger(__name__)

MAX_IDLE_SECONDS = 60  # a round runs this often even if nothing seems to have changed,
IDLE_SECONDS_PER_RECORD = 0.002  # or this often in a large cloud
BUSY_INTERVAL = 0.2


class _Deposed(Exception):
    pass


class Leader:
    def __init__(
        self,
        db: Database,
        lease: Lease,
        observer: Observer,
        control: Control,
        wake: Callable[[], None],
    ) -> None:
        self._db, self._lease, self._observer = db, lease, observer
        self._control, self._epoch, self._clock = control, control.epoch, clock.setting()
        self._rounds = db.read(Rounds)
        self.parked, ledger = self._rounds.parked, self._rounds.ledger
        observer.take_over(
            self.parked,
            list(ledger.hosts.values()),
            [each for some in ledger.allocations.values() for each in some],
            Kinds.from_json(db.read(lambda connection: records.note(connection, "kinds", None))),
        )
        self._dispatcher = Dispatcher(db, self.parked)
        self._ends, self.timekeeper = Ends(), Timekeeper(db)
        self._exposure, self._moves = Exposure(), move_plan.MovePlan(self.parked, wake)
        self._siblings = BookedSiblings(db)
        self._changed_servers: set[str] = set()  # that the timekeeper has yet to hear of
        self._copied: tuple[dict[str, Server], dict[str, Server]] | None = None
        self._estimates = Estimates(db, self.parked)
        self._forecaster = Forecaster(
            db, self.parked, self._dispatcher.show, self._estimates.note, wake
        )
        self._sweeper = trusts.Sweeper(db, self.parked)
        self._changed_requests = self.parked.watch()
        self._renames: Renames | None = None
        self._inputs: object = None  # of the last round, as far as they are compared whole
        self._has_changed, self._has_hopeless = True, False
        self._writes = -1  # what the ledger's counter says if nobody else has written
        self._next_round = self._next_pass = self._read_at = 0.0
        self.size, self.warnings = 0, list[str]()

    def is_current(self, control: Control) -> bool:
        """The due times in memory are wrong once the clock has jumped."""
        return control.epoch == self._epoch and abs(clock.setting() - self._clock) < clock.PRECISION

    @property
    def due_at(self) -> float:
        """When a pass is due even if nothing wakes the service."""
        return min(self._next_round, self._next_pass, self._observer.due_at, self._moves.due_at)

    @property
    def shown_due_at(self) -> float:
        return self._forecaster.due_at

    def show_more(self) -> bool:
        """A small step towards showing reasons and positions. Return whether more are left."""
        return self._forecaster.step() | (
            self._dispatcher.show_next() or self._estimates.show_next()
        )

    def run_pass(
        self,
        control: Control,
        published: Policy | None,
        policy: Policy,
        notes: dict[str, Any],
        sweep: bool,
    ) -> bool:
        """Return whether this service leads."""
        self._has_changed |= control.writes != self._writes
        self._control, self._writes = control, control.writes
        self._read_at = clock.now()
        shared = self._db.read(lambda connection: self._read(connection, policy, sweep))
        if not self._renames or self._renames.policies != (published, policy):
            self._renames = Renames(self._db, published, policy)
        known = Records(
            shared.holds,
            [group.id for group in shared.groups],
            shared.preemptions,
            control.metered_until or clock.passed(),
            self._ends,
            self._exposure,
            self._moves.mobility,
        )
        seen = self._observer.observe(known, self._renames, sweep, sweep and self._has_hopeless)
        self.size = len(seen.census.servers) + len(self.parked.by_id) + 10 * len(seen.hosts)
        has_more = self._siblings.hand_over(seen)
        try:
            shared = self._keep_records(published, policy, seen, shared, sweep)
            is_behind = self._has_locked_since(shared)
            decision = None if is_behind else self._run_round(policy, seen, shared, notes, sweep)
            if decision and (checked := self._moves.check(decision)):
                self._lead(lambda connection, _: move_plan.record(connection, checked))
        except _Deposed:
            return False
        cloud = Cloud(policy, self._copy(seen.census), dict(seen.hosts))
        self.timekeeper.follow(cloud, frozenset(self._changed_servers), self._ends.seen)
        self._changed_servers = set()
        self._act(seen, shared, decision, sweep)
        self._next_pass = 0 if has_more or is_behind else self._next_pass
        return True

    def _has_locked_since(self, shared: Shared) -> bool:
        """The driver runs beside the pass, which would take a lock that it has put on a victim
        meanwhile for an operator's."""
        unlocked = {it.id for it in shared.preemptions if it.is_pending and it.prior_lock is None}
        live = self._db.read(actions.live) if unlocked else ()
        return any(it.id in unlocked and it.prior_lock is not None for it in live)

    def _copy(self, census: Census) -> Census:
        """For the timekeeper's thread. A pass changes these two in place, and replaces the rest."""
        if self._changed_servers or not self._copied:
            self._copied = dict(census.servers), dict(census.deleted)
        return replace(census, servers=self._copied[0], deleted=self._copied[1])

    def _read(self, connection: sa.Connection, policy: Policy, sweep: bool) -> Shared:
        if self._control.booking_changes != self._rounds.calendar.changes:
            self._rounds.read_calendar(connection)
        shared = Shared.read(connection, policy, self._rounds.calendar, self.parked, sweep)
        if self._has_changed or sweep:
            self._ends.refresh(connection)
            self._exposure.refresh(connection, bool(shared.preemptions), policy.has_idle)
        drained = drained_hosts(self._rounds.calendar.booked)
        self._exposure.changed_projects |= self._moves.mobility.refresh(
            connection, policy, drained, shared.moves
        )
        return shared

    def _lead(self, work: Callable[[sa.Connection, Control], T]) -> T:
        def if_current(connection: sa.Connection, control: Control) -> list[T]:
            if not self.is_current(control):
                raise _Deposed
            return [work(connection, control)]

        if not (done := self._lease.lead(self._epoch, if_current)):
            raise _Deposed
        self._epoch, self._writes = self._epoch + 1, self._writes + 1
        return done[0]

    def _keep_records(
        self,
        published: Policy | None,
        policy: Policy,
        seen: Observation,
        shared: Shared,
        sweep: bool,
    ) -> Shared:
        """Charge for what has happened, and end or take back requests. A launch is in the books
        before its hold ends, so it is never uncounted."""
        meters, now = self._rounds.meters, self._read_at  # a lease may have been renewed since
        prepaid = Prepaid(self._db, self._rounds.calendar, self._ends.booked)
        reading = meters.read(self._control, published, policy, seen, sweep, prepaid)
        has_bookings_due = self._rounds.settle_at <= reading.now
        build_requests.forget_deleted(seen.gone)
        for request in self.parked.among(seen.built):
            if request.need.unshelve:
                reasons.clear(request.servers[0])
        changes = timeouts.find(self.parked, seen, preemptions.served(shared.preemptions), now)
        is_news = meters.is_news(self._control, reading)
        has_books = is_news or (
            policy.has_budgets and (sweep or policy.digest != self._control.policy_digest)
        )

        def write(
            connection: sa.Connection, _: Control
        ) -> tuple[Shared, dict[str, Request | None]]:
            accounts, in_force, charges = shared.accounts, published or policy, []
            if has_bookings_due:
                charges = booking_charges.settle(connection, in_force, shared.holds, reading.now)
            if has_books or charges:
                whole = replace(reading, entries=reading.entries + charges)
                accounts = meters.write(connection, in_force, policy, whole)
            settled = timeouts.apply(connection, changes)
            timeouts.mail_starts(connection, changes, settled, seen)
            return replace(shared, accounts=accounts), settled

        if has_books or has_bookings_due or changes:
            timeouts.release_deleted(changes, seen)
            shared, settled = self._lead(write)
            timeouts.announce(changes, settled, seen)
            self.parked.doubt(each.id for each, _ in changes if each.id not in settled)
            for request_id, outcome in settled.items():
                self.parked.put(request_id, outcome)
        meters.adopt(reading, seen)
        if has_bookings_due:
            self._db.read(self._rounds.read_calendar)
        victims = {each.server for each in shared.preemptions if each.is_pending}
        self._has_changed |= is_news or not victims.isdisjoint(seen.changed_servers)
        self._changed_servers |= seen.changed_servers
        seen.changed_servers.clear()
        return shared

    def _run_round(
        self, policy: Policy, seen: Observation, shared: Shared, notes: dict[str, Any], sweep: bool
    ) -> Decision | None:
        """If anything that it depends on has changed."""
        rounds, eligibility = self._rounds, seen.eligibility
        accounts = sorted(shared.accounts, key=lambda each: (each.kind, each.name))
        destinations = self._moves.destinations(seen)
        inputs = (
            policy,
            notes,
            replace(shared, accounts=accounts),
            dict(seen.groups.found),
            seen.aggregates,
            rounds.calendar.changes,
            destinations,
        )
        self._has_changed |= inputs != self._inputs or bool(
            self._changed_requests
            or seen.placed.changed
            or seen.ended_holds
            or seen.is_checked
            or eligibility.changed
            or eligibility.sorted
        )
        if eligibility.has_rechecked:  # a hopeless request may now be ended, but no estimate moves
            self._next_round, eligibility.has_rechecked = 0, False
        if not self._has_changed and clock.now() < min(self._next_round, self._moves.due_at):
            if sweep:
                self._lead(lambda db, _: rounds.forget_changes(db))
            return None
        control = self._control
        planned = rounds.decide(control, policy, seen, shared, destinations)

        is_overtaken = False

        def publish(connection: sa.Connection, now: Control) -> Decision:
            nonlocal is_overtaken  # the transaction may be run again
            decision = planned
            is_undisturbed = now.writes == self._writes + 1
            taken = shared.holds if is_undisturbed else records.select(connection, Hold)
            is_overtaken = is_overtaken or rounds.is_overtaken(connection, now, decision, taken)
            if is_overtaken:
                # Under the lock, so that no stream of creates can starve the round.
                rounds.read_calendar(connection)
                newer = Shared.read(connection, policy, rounds.calendar, self.parked, sweep=False)
                decision = rounds.decide(control, policy, seen, newer, destinations)
                taken = newer.holds
            rounds.publish(connection, decision, taken, self._epoch + 1, notes)
            if policy.digest != control.policy_digest:
                LOG.info("Publishing the policy")
                records.set_control(connection, policy=policy.text, policy_digest=policy.digest)
            return decision

        has_changed = self._has_changed
        self._changed_requests.clear()
        decision = self._lead(publish)
        self._has_changed = False
        rounds.adopt(decision)
        self._inputs = inputs
        self._note(decision, has_changed)
        return decision

    def _note(self, decision: Decision, has_changed: bool) -> None:
        now = decision.facts.now
        notices = (it for it in decision.shared.preemptions if it.stage is ActionStage.NOTICE)
        self._next_round = min(
            now + max(MAX_IDLE_SECONDS, self.size * IDLE_SECONDS_PER_RECORD),
            decision.due_at,
            timeouts.next_due(self.parked, self._read_at),
            *(each.due_at for each in notices if each.due_at and each.due_at > now),
        )
        self._has_hopeless = bool(decision.hopeless) and not decision.seen.is_checked
        self.warnings = decision.plan["warnings"]
        self._dispatcher.note(decision)
        self._forecaster.note(decision.facts, has_changed)

    def _act(
        self, seen: Observation, shared: Shared, decision: Decision | None, sweep: bool
    ) -> None:
        self._dispatcher.run()
        is_preempting = any(each.is_live for each in shared.preemptions)
        is_preempting |= bool(decision and decision.plan["preempt"])
        self.timekeeper.allow(
            PreemptionCheck(self._db, seen, self.parked).verdicts() if is_preempting else Verdicts()
        )
        is_busy = sweep and self._sweeper.run(seen.census)
        is_busy |= seen.eligibility.filters.has_backlog or bool(self._changed_requests)
        is_busy |= any(each.stage is Stage.PLANNED for each in self.parked.others())
        pause = CONF.fairshare.poll_interval if is_preempting or shared.moves else math.inf
        self._next_pass = clock.now() + (BUSY_INTERVAL if is_busy else pause)

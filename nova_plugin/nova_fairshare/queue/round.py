"""One round: ask libcore for a plan, and publish it with the room that it was made for.

The plan is made outside the ledger's lock. Publishing is one transaction, so the filter never sees
room that has come free without also seeing the holds of the requests that get it.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare import engine, hints
from nova_fairshare.db import clock, preemptions, records, requests, share_sums
from nova_fairshare.ledger import (
    booking_charges,
    budgets,
    holds,
    last_round,
    moves,
    pages,
    plans,
    snapshot,
    time_limits,
    totals,
)
from nova_fairshare.ledger import facts as all_facts
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.deficits import Deficits
from nova_fairshare.ledger.facts import Facts, Rows, Settings
from nova_fairshare.ledger.host_rows import HostRows
from nova_fairshare.ledger.moves import Destinations
from nova_fairshare.model import Control, Hold, Request, ServerGroup, Stage
from nova_fairshare.observe.observer import Observation
from nova_fairshare.policy import aggregates
from nova_fairshare.queue import preemption_plan, reconcile, set_aside
from nova_fairshare.queue.books import Meters
from nova_fairshare.queue.rows import RequestRows
from nova_fairshare.waiting import backoff, describe, events
from nova_fairshare.waiting.parked import Parked

MAX_ARRIVALS = 100  # that get their first reason from the round itself


class Shared(all_facts.Shared):
    @classmethod
    def read(
        cls,
        db: sa.Connection,
        policy: engine.Policy,
        calendar: Calendar,
        parked: Parked,
        sweep: bool,
    ) -> "Shared":
        """The holds come first: one that is newer than a request may not be that request's."""
        shared = cls.select(db, policy, calendar)
        parked.refresh(db, sweep)
        return shared


@dataclass
class Decision:
    seen: Observation
    shared: Shared
    difference: reconcile.Difference
    facts: Facts
    plan: plans.Plan
    aside: set_aside.Aside
    pages: pages.Changes
    due_at: float  # when time alone could change the plan
    clearing: dict[str, list[engine.Document]]  # per drain, as in the plan
    # From publishing:
    advanced: dict[str, Request] = field(default_factory=dict)
    written: reconcile.Difference | None = None
    published: totals.Changes | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    @functools.cached_property
    def calendar(self) -> Calendar:
        return self.facts.calendar.with_entries(self.plan["bookings"])

    @property
    def hopeless(self) -> list[plans.Refusal]:
        """They are ended only after a check of all hosts, one of which may be new or larger."""
        found = ((each, self.facts.kinds.get(each["id"])) for each in self.plan["refuse"])
        return [each for each, eligible in found if eligible and eligible.is_complete]

    @property
    def kept(self) -> dict[str, plans.Wait]:
        return {each["id"]: each for each in self.plan["wait"] if "kept" in each}


class Rounds:
    """What the leader keeps from one round to the next."""

    def __init__(self, connection: sa.Connection) -> None:
        self.parked, self.meters = Parked(), Meters(connection)
        self.ledger, self._totals = reconcile.Ledger(connection), totals.Published(connection)
        self._host_rows, self._request_rows = HostRows(), RequestRows(self.parked)
        self._arrivals, self._pages = self.parked.watch(), pages.Writer(connection)
        self._notes = {"round": records.note(connection, "round", {"corrections": 0})}
        self._deficits = Deficits.read(connection)
        self.read_calendar(connection)

    def read_calendar(self, connection: sa.Connection) -> None:
        self.calendar = Calendar.read(connection, records.control(connection))
        self.settle_at = booking_charges.due_at(self.calendar)

    def decide(
        self,
        control: Control,
        policy: engine.Policy,
        seen: Observation,
        shared: Shared,
        destinations: Destinations,
    ) -> Decision:
        now, parked, paid = clock.now(), self.parked, self.meters.paid
        difference = self.ledger.compare(policy, seen, paid, now)
        self._host_rows.update(difference.hosts, difference.allocations)
        victims = shared.preemptions
        is_paused = seen.ends.is_paused
        served, leaving = preemptions.served(victims), preemption_plan.leaving(victims, is_paused)
        being_taken = preemptions.being_taken(victims)
        probes = backoff.find_probes(parked.near_pauses(), seen.kinds, served, now)
        self._request_rows.update(seen.eligibility, probes.behind)
        arrivals = [it for it in parked.among(self._arrivals) if it.reason == describe.FIRST_REASON]
        listed = {it.id for it in (*parked.others(), *arrivals[:MAX_ARRIVALS])}
        moving = (each.moving for each in self._host_rows.unusual.values() if each.moving)
        movers = {*destinations.of_server, *moving, *(each.server for each in shared.moves)}
        told = (each.server for each in shared.drain_notices)
        named = (
            it
            for uuid in {*leaving, *being_taken, *movers, *told}
            for it in seen.placed.of_consumer.get(uuid, ())
        )
        unusual = self._host_rows.unusual | {
            snapshot.id_of(each): snapshot.with_paid(each, paid) for each in named
        }
        ended = {hold.id for hold in seen.ended_holds}
        taken = [it for it in shared.holds if it.id not in ended and not self._has_failed(it)]
        facts = Facts(
            policy=policy,
            control=control,
            now=now,
            settings=Settings.configured(
                preemption_plan.allowance(victims, is_paused),
                preemption_plan.members_victims(victims, self.calendar),
            ),
            shared=replace(
                shared,
                holds=taken,
                groups=reconcile.follow_groups(seen, shared.groups, now),
                moves=[each for each in shared.moves if each.detail("to") in seen.hosts],
            ),
            calendar=self.calendar,
            deficits=self._deficits,
            hosts=seen.hosts,
            unowned=self._host_rows.unowned,
            allocations=list(unusual.values()),
            usage=self.ledger.usage(difference) if policy.has_history else [],
            requests=parked.among({*listed, *served, *probes.paused, *probes.behind}),
            kinds=seen.kinds,
            running=budgets.accrued_by(self.meters.hourly, int(now)),
            paid=paid,
            leaving=leaving,
            behind_probes=probes.behind,
            paused_probes=probes.paused,
            destinations=destinations,
            rows=Rows(
                self._host_rows.hosts.ordered.copy(),
                self._request_rows.rows.ordered.copy(),
                self._host_rows.servers.ordered.copy(),
                self._request_rows.templates(),
            ),
        )
        facts, plan, aside = set_aside.plan(
            facts,
            parked,
            looks_ahead=False,
            forecast=False,
            known_totals=self._totals.digests(policy),
        )
        paged = self._pages.compare(last_round.parts(facts))
        due_at = min(
            plan["again_in"] + now if plan["again_in"] else math.inf,
            *(moment for moment in probes.moments if moment > now),
            math.inf,
        )
        clearing = {it["id"]: it.pop("clearing", []) for it in plan["bookings"] if not it["group"]}
        return Decision(seen, shared, difference, facts, plan, aside, paged, due_at, clearing)

    def _has_failed(self, hold: Hold) -> bool:
        """Whether the hold is left from an attempt that is over."""
        request = self.parked.by_server.get(hold.server)
        is_idle = request and request.stage is Stage.WAITING and not request.kept
        return bool(is_idle or (request and request.fault))

    def is_overtaken(
        self, connection: sa.Connection, control: Control, decision: Decision, taken: list[Hold]
    ) -> bool:
        """Whether the plan gives room that the filter may have given since, or to a request that
        has changed. A plan that gives none stays true, unless the bookings have changed: the
        filter adds new holds to its totals."""
        if control.booking_changes != decision.facts.calendar.changes:
            return True
        giving: list[plans.Start | plans.Wait] = [*decision.plan["start"], *decision.kept.values()]
        ids = [each["id"] for each in giving]
        stored = {each.id: _state(each) for each in requests.select_some(connection, ids)}
        if any(stored.get(each) != _state(self.parked.by_id[each]) for each in ids):
            self.parked.doubt(ids)
            return True
        pools, policy = {each["pool"] for each in giving}, decision.facts.policy
        destinations = (decision.seen.hosts[each["to"]] for each in decision.plan["move"])
        pools |= {policy.pool_of(tuple(each.aggregates)) for each in destinations}
        return bool(pools) and any(
            hold.pool in pools or hold.server_group or policy.document.get("credits")
            for hold in _beyond(taken, decision.facts.shared.holds, decision.shared.holds)
        )

    def publish(
        self,
        connection: sa.Connection,
        decision: Decision,
        taken: list[Hold],
        epoch: int,
        notes: dict[str, Any],
    ) -> None:
        """Under the lock. `taken` are the holds as they are now. It may be run again."""
        facts, plan, seen = decision.facts, decision.plan, decision.seen
        decision.advanced = {}
        groups = {}
        if seen.groups.found:
            recorded = records.select(connection, ServerGroup)
            groups = {it.id: it for it in reconcile.follow_groups(seen, recorded, facts.now)}
            records.replace_all(connection, ServerGroup, groups.values(), recorded)
        released, given = self._keep_room(connection, decision)
        given += self._record_answers(connection, decision, groups)
        counted = _settle_holds(connection, decision, taken, released, given)
        time_limits.hand_over(connection, _launching(seen, taken))
        decision.written = self.ledger.write(connection, decision.difference, counted, epoch)
        preemption_plan.record(
            connection,
            facts.policy,
            plan,
            decision.shared.preemptions,
            self.parked.by_id,
            seen.census.servers,
            facts.now,
        )
        decision.published = self._totals.write(connection, facts.policy, plan, facts.now)
        decision.pages.write(connection)
        timed_out = [it for it in facts.requests if (it.fault or "").startswith(events.TIMED_OUT)]
        share_sums.note_timeouts(connection, timed_out, int(facts.now))
        decision.calendar.publish(connection, facts.calendar)
        self.forget_changes(connection)
        decision.notes = {
            name: value
            for name, value in (self._notes_of(decision) | notes).items()
            if name not in self._notes or self._notes[name] != value
        }
        records.put_notes(connection, decision.notes)

    def forget_changes(self, connection: sa.Connection) -> None:
        requests.forget_changes(connection, self.parked.seen_changes)

    def adopt(self, decision: Decision) -> None:
        """Once it has been published."""
        assert decision.written and decision.published
        self.ledger.adopt(decision.written)
        self._totals.adopt(decision.published)
        self._pages.adopt(decision.pages)
        self._notes |= decision.notes
        self.calendar = decision.calendar
        self._deficits = self._deficits.after(decision.plan, decision.facts.passed)
        decision.seen.placed.changed.clear()
        self._arrivals -= {
            it
            for it in self._arrivals
            if it not in self.parked.by_id or decision.facts.kinds.get(it)
        }
        for request_id, request in decision.advanced.items():
            self.parked.put(request_id, request)

    def _advance(
        self, connection: sa.Connection, decision: Decision, request_id: str, **changes: Any
    ) -> bool:
        request = decision.advanced.get(request_id) or self.parked.by_id[request_id]
        if changed := requests.advance(connection, request, **changes):
            decision.advanced[request_id] = changed
        return bool(changed)

    def _holds_for(
        self, facts: Facts, answer: plans.Start | plans.Wait, hosts: list[str], counted: bool
    ) -> list[Hold]:
        request = facts.as_given(self.parked.by_id[answer["id"]])
        places, paid = (
            zip(request.servers, hosts, strict=True),
            facts.paid.get(request.servers[0], 0),
        )
        made = holds.make(
            request.need, answer["pool"], places, paid, facts.now, dict(answer), request.id
        )
        return [replace(hold, counted=counted) for hold in made]

    def _keep_room(
        self, connection: sa.Connection, decision: Decision
    ) -> tuple[set[str], list[Hold]]:
        """A request that preempts has holds while it waits, so that no newcomer gets its room.
        Returns the requests that lose their holds, and the new holds."""
        wanted, released, given = decision.kept, set(), []
        for request in self.parked.among(
            {*wanted, *(it.id for it in decision.facts.requests if it.kept)}
        ):
            entry = wanted.get(request.id)
            kept, pool = (entry["kept"], entry["pool"]) if entry else (None, request.pool)
            if kept != request.kept:
                released.add(request.id)
                if self._advance(connection, decision, request.id, kept=kept, pool=pool) and entry:
                    given += self._holds_for(decision.facts, entry, entry["kept"], counted=False)
        return released, given

    def _record_answers(
        self, connection: sa.Connection, decision: Decision, groups: dict[str, ServerGroup]
    ) -> list[Hold]:
        facts, given, faults = decision.facts, [], dict(decision.aside.faults)
        for start in decision.plan["start"]:
            if self._advance(
                connection, decision, start["id"], stage=Stage.PLANNED, pool=start["pool"]
            ):
                given += self._holds_for(facts, start, start["hosts"], counted=True)
                if group := groups.get(self.parked.by_id[start["id"]].need.group or ""):
                    holds.note_start(connection, group, dict(start), facts.now)
        for refusal in decision.hopeless if decision.seen.is_checked else ():
            faults[refusal["id"]] = _hopeless_fault(self.parked.by_id[refusal["id"]], refusal)
        for request_id, fault in faults.items():
            self._advance(connection, decision, request_id, stage=Stage.PLANNED, fault=fault)
        return given

    def _notes_of(self, decision: Decision) -> dict[str, Any]:
        plan, known, present = (
            decision.plan,
            decision.seen.aggregates,
            decision.seen.census.aggregates,
        )
        corrections = self._notes["round"]["corrections"] + decision.difference.corrections
        return {
            aggregates.NOTE: known,
            "renamed_aggregates": {
                present[it]: old for it, old in known.items() if present[it] != old
            },
            moves.NOTE: decision.facts.destinations.to_json(),
            moves.CLEARING: {  # the servers of a drain that is new to this round are unexamined
                each["id"]: decision.clearing[each["id"]]
                for each in decision.facts.calendar.booked
                if each["id"] in decision.clearing
            },
            "running": decision.facts.running,
            "waiting": math.ceil(len(self.parked.by_server) / 100) * 100,  # at most
            **decision.facts.settings._asdict(),
            "unallocated": sorted(decision.seen.placed.unallocated),
            "warnings": plan["warnings"],
            "warning_details": plan["warning_details"],
            "round": {"seconds": clock.now() - decision.facts.now, "corrections": corrections},
        }


def _hopeless_fault(request: Request, refusal: plans.Refusal) -> str:
    """Nova cuts a fault to 255 characters, and the advice must stay."""
    fault = f"The request can never start. {snapshot.in_words(refusal)}"
    if len(request.servers) == 1:
        return fault
    return f"{fault[:170]}. With {hints.TOGETHER}=false, each starts alone."


def _launching(seen: Observation, taken: list[Hold]) -> list[Hold]:
    """The holds that end now, except those of servers that have got no room."""
    ended, allocated = {hold.id for hold in seen.ended_holds}, seen.placed.of_consumer
    return [it for it in taken if it.id in ended and time_limits.has_got_room(it, allocated)]


def _state(request: Request) -> tuple[Any, ...]:
    """What a plan depends on, and another process may change."""
    flags = request.on_hold, request.promoted, request.over_quota
    return request.stage, request.need, request.servers, request.failures, request.fault, flags


def _content(hold: Hold) -> tuple[Any, ...]:
    """A replay renews its holds under new ids."""
    return hold.server, hold.request, hold.pool, hold.host, frozenset(hold.resources.items())


def _beyond(taken: Iterable[Hold], planned: Iterable[Hold], read: Iterable[Hold]) -> list[Hold]:
    """The holds that have been taken since the others were `read`, unless they renew one that the
    plan has counted."""
    present, known = {hold.id for hold in taken}, {hold.id for hold in read}
    renewable, new = Counter(_content(it) for it in planned if it.id not in present), []
    for hold in (it for it in taken if it.id not in known):
        renewable[_content(hold)] -= 1
        if renewable[_content(hold)] < 0:
            new.append(hold)
    return new


def _settle_holds(
    connection: sa.Connection,
    decision: Decision,
    taken: list[Hold],
    released: set[str],
    given: list[Hold],
) -> list[Hold]:
    """Return those that the plan's totals count."""
    planned, read, kept = decision.facts.shared.holds, decision.shared.holds, decision.kept
    over = {hold.id for hold in read} - {it.id for it in planned if it.request not in released}
    records.delete(connection, Hold, (hold for hold in taken if hold.id in over))
    new = {hold.id for hold in _beyond(taken, planned, read)}
    lasting = [hold for hold in taken if hold.id not in over]
    counted = {it.id for it in lasting if it.id not in new and it.request not in kept}
    records.count_holds(connection, [it for it in lasting if it.counted != (it.id in counted)])
    records.insert(connection, Hold, given)
    return [it for it in lasting if it.id in counted] + [it for it in given if it.counted]

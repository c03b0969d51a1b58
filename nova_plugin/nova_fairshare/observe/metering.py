"""Turns what servers have done into charges and refunds.

Every entry is dated and sized by Nova's own record, and hourly charges are cut at each UTC
midnight and where a grant starts or ends. So the books come out the same however often, or seldom,
this runs.
"""

import copy
import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from nova_fairshare import engine
from nova_fairshare.db import clock
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.grants import Holder
from nova_fairshare.ledger import hardware
from nova_fairshare.model import Control, Entry, Host, Meter
from nova_fairshare.nova_compat import archive, cells, instance_actions, sizes
from nova_fairshare.nova_compat.instance_actions import History, Step
from nova_fairshare.observe.prepaid import Prepaid

ADOPTIONS_PER_PASS = 500  # of the servers that are older than the budgets, or are to be sized anew

Cuts = Mapping[Holder, Collection[int]]  # the starts and ends of each holder's grants


@dataclass
class Reading:
    now: int
    metered_from: int | None = None
    metered_until: int | None = None
    meters: list[Meter] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # an amount of 0 only opens the account


class _Tariffs:
    def __init__(
        self, policy: engine.Policy, hosts: Sequence[Host], prepaid: Prepaid | None
    ) -> None:
        self._policy, self.prepaid = policy, prepaid
        self.aggregates = {host.service_host: tuple(host.aggregates) for host in hosts}
        self.hosts = {host.service_host: host for host in hosts}
        self._quote = functools.cache(self._ask)

    def _ask(
        self,
        project: str,
        user: str | None,
        aggregates: tuple[str, ...],
        resources: tuple[tuple[str, int], ...],
        factor: float,
    ) -> tuple[int, list[list[str]]]:
        owner = {"project": project} | ({"user": user} if user else {})
        quote = self._policy.quote(
            **owner, aggregates=aggregates, resources=dict(resources), price_factor=factor
        )
        payers = [
            [kind, name, terms["budget"]["charge"]]
            for kind in ("users", "groups")
            for name, terms in quote[kind].items()
            if terms["budget"]
        ]
        return quote["millionths"], payers if quote["millionths"] else []

    def of(self, server: cells.Server, meter: Meter) -> tuple[int, list[list[str]]]:
        if not meter.host:
            return 0, []
        aggregates = self.aggregates.get(meter.host, ())
        quote = functools.partial(self._quote, server.project, server.user, aggregates)
        cost, payers = quote(tuple(meter.resources.items()), meter.price_factor)
        if meter.prepaid:  # which covers neither other classes, nor a resize, nor a dear flavor
            cost -= quote(tuple(meter.prepaid["resources"].items()), min(meter.price_factor, 1))[0]
        return (cost, payers) if cost > 0 else (0, [])


class _Bill:
    """Moves one server's meter on."""

    def __init__(self, meter: Meter, entries: list[Entry], known: sizes.Sizes, cuts: Cuts) -> None:
        self.meter = copy.copy(meter)
        self._entries, self._sizes, self._cuts = entries, known, cuts

    def _own_cuts(self) -> list[int]:
        return [
            at for kind, name, _ in self.meter.payers for at in self._cuts.get((kind, name), ())
        ]

    def _enter(self, how: str, at: int, amount: int, note: str = "") -> None:
        meter = self.meter
        for kind, name, charge in meter.payers:
            if charge == how:
                entry_type = "charge" if amount >= 0 else "refund"
                self._entries.append(Entry(kind, name, at, entry_type, -amount, meter.server, note))
                if meter.attempt is not None and amount:
                    charges = [*meter.attempt["charges"], [kind, name, amount]]
                    meter.attempt = meter.attempt | {"charges": charges}

    def run_until(self, until: int) -> None:
        """A time before `since` gives back what was charged ahead of late news."""
        meter = self.meter
        while meter.since != until:
            midnight = meter.since - meter.since % DAY + DAY
            later = (at for at in self._own_cuts() if at > meter.since)
            end = min(until, midnight, *later) if meter.cost else until
            amount = engine.accrue(meter.cost, meter.since, end)
            self._enter("hour", min(meter.since, end), amount, f"{abs(end - meter.since)} s")
            meter.since = end

    def run_to_last_cut(self, now: int) -> None:
        if self.meter.cost:
            past = (at for at in self._own_cuts() if at <= now)
            self.run_until(max(self.meter.since, now - now % DAY, *past))

    def set_tariff(self, at: int, tariff: tuple[int, list[list[str]]]) -> None:
        if tariff != (self.meter.cost, self.meter.payers):
            self.run_until(at)
            self.meter.cost, self.meter.payers = tariff
            self._enter("hour", at, 0)

    def end(self, at: int) -> None:
        self.run_until(at)
        self.set_tariff(at, (0, []))
        self.meter.ended = True

    def leave_booking(self, by: int, server: cells.Server, tariffs: _Tariffs) -> None:
        """A server that outlasts its booking pays for itself from then on."""
        meter = self.meter
        if meter.prepaid and tariffs.prepaid:
            meter.prepaid = tariffs.prepaid.updated(meter.server, meter.prepaid)
        if (
            meter.prepaid
            and tariffs.prepaid
            and (end := tariffs.prepaid.end_of(meter.prepaid)) <= by
        ):
            meter.prepaid = None
            self.set_tariff(end, tariffs.of(server, meter))

    def take(self, step: Step, server: cells.Server, tariffs: _Tariffs, is_free: bool) -> None:
        meter = self.meter
        self.leave_booking(step.at, server, tariffs)
        if step.host and (meter.flavor, meter.host) != (step.flavor, step.host):
            meter.flavor = step.flavor
            asked, wanted, meter.price_factor = self._sizes.of(meter.server, step.flavor)
            meter.resources = hardware.given_on(tariffs.hosts.get(step.host), asked, wanted)
        meter.host = step.host
        if step.is_launch and not step.is_resize and tariffs.prepaid:
            booking = tariffs.prepaid.at_launch(meter.server, server, step.at)
            room = booking["resources"] if booking else {}
            covered = {
                name: min(n, room[name]) for name, n in meter.resources.items() if name in room
            }
            meter.prepaid = booking and booking | {"resources": covered}
        self.set_tariff(step.at, tariffs.of(server, meter))
        if step.is_failure and meter.attempt:
            for kind, name, amount in meter.attempt["charges"]:
                refund = Entry(kind, name, step.at, "refund", amount, meter.server, "failed start")
                self._entries.append(refund)
            meter.paid, meter.attempt = meter.attempt["paid"], None
        if step.is_launch:
            meter.attempt = {"paid": meter.paid, "charges": []}
            due = engine.due(meter.cost, meter.paid)
            if due and not is_free:
                self._enter("launch", step.at, due, "launch")
            meter.paid += due

    def skip_billed(
        self, history: History, server: cells.Server, tariffs: _Tariffs, before: int
    ) -> None:
        """For a new meter. Version 0.2 charged up to a soft delete, and then dropped the meter."""
        if billed := max((at for at in history.soft_deletes if at < before), default=0):
            self.meter.since = max(self.meter.since, billed)
            for step in itertools.takewhile(lambda step: step.at <= billed, history.steps):
                self.take(step._replace(at=self.meter.since), server, tariffs, is_free=True)
                self.meter.steps += 1

    def follow(
        self, steps: list[Step], server: cells.Server, tariffs: _Tariffs, first: int, now: int
    ) -> None:
        """Take the new steps. A resize to something cheaper counts once the old room is free."""
        for step in steps[self.meter.steps :]:
            at: int | None = step.at
            if step.is_resize:
                trial = _Bill(self.meter, [], self._sizes, {})
                trial.take(step._replace(at=self.meter.since), server, tariffs, is_free=True)
                at = step.released_at if trial.meter.cost < self.meter.cost else at
            if at is None:
                return
            self.take(step._replace(at=min(max(at, first), now)), server, tariffs, step.at < first)
            self.meter.steps += 1


def archived(
    census: cells.Census, vanished: Collection[str], since: int, has_gap: bool
) -> dict[str, cells.Server]:
    """The servers that Nova has archived before the books saw their ends: those of the `vanished`
    meters and, after a gap, any that had an action since then."""
    found: dict[str, cells.Server] = {}
    for cell in cells.mappings() if census.complete and (vanished or has_gap) else ():
        with cells.session_in(cell.uuid) as session:
            missed = archive.archived_since(session, since) if has_gap else set()
        found |= archive.find(missed.union(vanished), [cell.uuid])
    return {uuid: server for uuid, server in found.items() if server.deleted_at}


def _choose(census: cells.Census, known: dict[str, Meter], since: int) -> dict[str, cells.Server]:
    """The servers whose history may have grown, and some that have no meter yet."""
    # Nova writes to a deleted server again when its host has cleaned up. It has paid by then.
    unpaid = {
        uuid: server
        for uuid, server in census.deleted.items()
        if uuid in known or (server.deleted_at or since) >= since - cells.OVERLAP
    }
    servers = unpaid | census.servers
    chosen = {
        uuid: server
        for uuid, server in servers.items()
        if server.updated_at >= since - cells.OVERLAP
        or (server.busy and not server.deleted_at)
        or (uuid in known and known[uuid].ended and not instance_actions.end_of(server, None))
    }
    old = (item for item in census.servers.items() if item[0] not in known)
    return chosen | dict(itertools.islice(old, ADOPTIONS_PER_PASS))


def read(
    control: Control,
    published: engine.Policy | None,
    policy: engine.Policy,
    meters: list[Meter],
    census: cells.Census,
    hosts: Sequence[Host],
    cuts: Cuts | None = None,
    prepaid: Prepaid | None = None,
) -> Reading:
    """What has happened is priced by the policy that was in force. `policy` applies from now."""
    if not policy.has_budgets and control.metered_from is None:
        return Reading(int(clock.passed()))
    began = int(clock.passed())
    metered_from, until = control.metered_from or began, control.metered_until or began
    known = {meter.server: meter for meter in meters}
    histories = instance_actions.histories(_choose(census, known, until))
    known_sizes = sizes.Sizes(census.deleted | census.servers)
    now = int(clock.passed())
    reading = Reading(now, metered_from, began if census.complete else until)
    present = _Tariffs(policy, hosts, prepaid)
    past = _Tariffs(published, hosts, prepaid) if published and control.metered_from else present
    unsized = [uuid for uuid, meter in known.items() if meter.host and meter.flavor is None]
    put_off = set(unsized[ADOPTIONS_PER_PASS:])

    for uuid in sorted(known.keys() | histories.keys()):
        server = census.servers.get(uuid) or census.deleted.get(uuid)
        history = histories.get(uuid)
        bill = _Bill(
            known.get(uuid) or Meter(uuid, metered_from), reading.entries, known_sizes, cuts or {}
        )
        if server and history and uuid not in known:
            bill.skip_billed(history, server, past, until - cells.OVERLAP)
        meter = bill.meter
        end = instance_actions.end_of(server, history) if server else None
        if server and history and meter.ended and (end is None or end > meter.since):
            meter.ended = False
            bill.set_tariff(meter.since, past.of(server, meter))
        if server and not meter.ended:
            bill.follow(history.steps if history else [], server, past, metered_from, now)
            bill.leave_booking(min(end or now, now), server, past)
            if end:
                bill.end(min(max(end, metered_from), now))
            elif uuid not in put_off:
                _catch_up(bill, server, present, now)
        elif not server and census.complete:
            if not meter.ended:  # purged, so its end is unknown
                bill.end(max(until, meter.since))
            if meter.since < until - cells.OVERLAP:  # or `archived` could bring it back
                continue
        bill.run_to_last_cut(now)
        reading.meters.append(meter)
    if not policy.has_budgets and census.complete:
        return Reading(now, entries=reading.entries)
    return reading


def _catch_up(bill: _Bill, server: cells.Server, tariffs: _Tariffs, now: int) -> None:
    """Follow a change of policy, and anything that the server's history has missed."""
    meter = bill.meter
    is_settled = instance_actions.is_settled(server, meter.since, now)
    place = instance_actions.place_of(server)
    if is_settled and (meter.host != place or (place and meter.flavor != server.flavor)):
        bill.take(Step(now, place, server.flavor), server, tariffs, is_free=True)
    elif not meter.host or meter.host in tariffs.aggregates:
        bill.set_tariff(now, tariffs.of(server, meter))
    if is_settled:
        meter.attempt = None

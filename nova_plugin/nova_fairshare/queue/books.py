"""The leader's copy of the meters. A pass moves on only those whose servers have changed."""

import itertools
from collections import Counter
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import clock, grants, records
from nova_fairshare.db.entries import DAY
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import budgets
from nova_fairshare.model import Account, Control, Meter
from nova_fairshare.observe import metering
from nova_fairshare.observe.observer import Observation
from nova_fairshare.observe.prepaid import Prepaid

GAP_SECONDS = 20  # the books have had an outage if they are further behind than this


class Meters:
    def __init__(self, connection: sa.Connection) -> None:
        self._meters: dict[str, Meter] = {}
        self.paid: dict[str, float] = {}
        self._prepaid: dict[str, Document] = {}
        self.hourly = Counter[budgets.Hourly]()
        self._chosen: list[Meter] = []  # for the latest reading
        self._backlog: set[str] = set()  # servers that have yet to get a meter, or their size
        self._layout, self._places = -1, 0  # a digest of the hosts' aggregates, as of that layout
        self._servers: set[str] = set()
        self._next_terms: object = None
        self._terms: object = None  # all meters are moved on when these change
        self._add(records.select(connection, Meter))
        self._cuts = self._find_cuts(connection, int(clock.passed()))
        self._cut_until = 0  # the latest reading has cut all meters for the grants due by then

    def read(
        self,
        control: Control,
        published: Policy | None,
        policy: Policy,
        seen: Observation,
        sweep: bool,
        prepaid: Prepaid,
    ) -> metering.Reading:
        """Only a sweep looks for late news, so only it moves `metered_until`."""
        census, servers = seen.census, set[str]()
        if self._layout != seen.placed.layout:
            self._layout = seen.placed.layout
            self._places = hash(
                frozenset((h.service_host, *h.aggregates) for h in seen.hosts.values())
            )
        terms = policy, self._places, clock.passed() // DAY
        is_whole, archived = terms != self._terms, {}
        self._cut_until = now = int(clock.passed())
        if policy.has_budgets or control.metered_from is not None:
            servers |= seen.changed_servers
            servers.update(
                uuid
                for uuid, it in self._prepaid.items()
                if prepaid.end_of(it) <= now or prepaid.updated(uuid, it) != it
            )
            if is_whole or not policy.has_budgets:
                servers.update(census.servers, census.deleted, self._meters)
            elif sweep:
                servers |= seen.recent_servers()
                servers.update(itertools.islice(self._backlog, metering.ADOPTIONS_PER_PASS))
            if due := {holder for holder, times in self._cuts.items() if min(times) <= now}:
                servers.update(
                    uuid
                    for uuid, meter in self._meters.items()
                    if any((kind, name) in due for kind, name, _ in meter.payers)
                )
            gone = (it for it in servers if it not in census.servers and it not in census.deleted)
            vanished = {it for it in gone if it in self._meters and not self._meters[it].ended}
            since = control.metered_until or now
            has_gap = is_whole or (sweep and since < now - GAP_SECONDS)
            archived = metering.archived(census, vanished, since, has_gap)
            servers.update(archived)
        self._servers, self._next_terms = servers, terms
        self._chosen = [self._meters[uuid] for uuid in servers if uuid in self._meters]
        part = replace(
            census,
            servers={uuid: census.servers[uuid] for uuid in servers if uuid in census.servers},
            deleted=archived
            | {uuid: census.deleted[uuid] for uuid in servers if uuid in census.deleted},
        )
        hosts = list(seen.hosts.values()) if servers else []
        reading = metering.read(
            control, published, policy, self._chosen, part, hosts, self._cuts, prepaid
        )
        if reading.metered_until and control.metered_until and not (sweep or is_whole):
            reading.metered_until = control.metered_until
        return reading

    def is_news(self, control: Control, reading: metering.Reading) -> bool:
        """Whether the reading changes more than how far the books have followed Nova."""
        before = sorted(self._chosen, key=lambda each: each.server)
        is_same = reading.meters == before and reading.metered_from == control.metered_from
        return bool(reading.entries) or not is_same

    def write(
        self,
        connection: sa.Connection,
        published: Policy,
        policy: Policy,
        reading: metering.Reading,
    ) -> list[Account]:
        kept = budgets.Books(connection)
        kept.carry_over(policy, reading.now)
        kept.enter(reading.entries, published, policy)
        if self._has_cut(grants.changes_due(connection, reading.now)):  # else the next one will
            kept.refill_all(reading.now)
        self._cuts = self._find_cuts(connection, reading.now)
        if policy.text != published.text:
            kept.follow(policy, reading.now)
        records.replace_all(connection, Meter, reading.meters, self._chosen)
        records.set_control(
            connection, metered_from=reading.metered_from, metered_until=reading.metered_until
        )
        return kept.save()

    def _find_cuts(self, connection: sa.Connection, now: int) -> metering.Cuts:
        """Where hourly charges are to be cut: at the starts and ends of grants that are ahead, and
        at the start of one that `credit grant` has opened since a meter was last charged."""
        cuts = grants.changes_due(connection, now + DAY)
        unpaid: dict[grants.Holder, int] = {}
        for kind, name, _, since in self.hourly:
            unpaid[kind, name] = min(since, unpaid.get((kind, name), since))
        for grant in grants.begun_after(connection, min(unpaid.values())) if unpaid else ():
            if grant.starts_at > unpaid.get(holder := (grant.kind, grant.name), grant.starts_at):
                cuts.setdefault(holder, set()).add(grant.starts_at)
        return cuts

    def _has_cut(self, due: metering.Cuts) -> bool:
        """A grant ends only once what ran until then has been charged to it."""
        return all(
            at <= self._cut_until and at in self._cuts.get(holder, ())
            for holder, times in due.items()
            for at in times
        )

    def adopt(self, reading: metering.Reading, seen: Observation) -> None:
        """Once the reading is in the database, or has turned out to change nothing."""
        paid = {each.server: self.paid.pop(each.server, None) for each in self._chosen}
        self.hourly.subtract(budgets.hourly(self._chosen))
        for key in budgets.hourly(self._chosen):
            if not self.hourly[key]:
                del self.hourly[key]
        for meter in self._chosen:
            del self._meters[meter.server]
            self._prepaid.pop(meter.server, None)
        self._add(reading.meters)
        for uuid in self._servers:
            if paid.get(uuid) != self.paid.get(uuid):
                seen.placed.changed.update(it.host for it in seen.placed.of_consumer.get(uuid, ()))
            found = self._meters.get(uuid)
            is_behind = not found or (found.host and found.flavor is None)
            if is_behind and reading.metered_from and uuid in seen.census.servers:
                self._backlog.add(uuid)
            else:
                self._backlog.discard(uuid)
        self._chosen, self._terms = [], self._next_terms

    def _add(self, meters: list[Meter]) -> None:
        self._meters.update((each.server, each) for each in meters)
        self._prepaid.update(
            (it.server, it.prepaid) for it in meters if it.prepaid and not it.ended
        )
        self.paid.update(budgets.paid(meters))
        self.hourly.update(budgets.hourly(meters))

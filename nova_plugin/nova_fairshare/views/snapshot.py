"""The live cloud as a snapshot, from the tables."""

from collections import Counter, defaultdict
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.db import clock, extensions, outlooks, preemptions, records, requests
from nova_fairshare.engine import Document
from nova_fairshare.ledger import budgets
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.host_rows import HostRows
from nova_fairshare.ledger.snapshot import Facts, Rows
from nova_fairshare.model import (
    Account,
    Allocation,
    Hold,
    Host,
    Kinds,
    Meter,
    ServerGroup,
    Usage,
    total,
)
from nova_fairshare.views import rows
from nova_fairshare.waiting import backoff


def _kinds(connection: sa.Connection) -> Kinds:
    kinds = Kinds.from_json(records.note(connection, "kinds", None))
    kinds.of_request.update(
        (id, it.kind) for id, it in outlooks.read(connection).items() if it.kind
    )
    return kinds


def read(connection: sa.Connection) -> Document:
    """The cloud as the next round would see it."""
    control = records.control(connection)
    now, meters = clock.now(), records.select(connection, Meter)
    parked, victims = requests.select_all(connection), preemptions.recent(connection, now)
    kinds, allocations = _kinds(connection), records.select(connection, Allocation)
    unowned = defaultdict(list)
    for each in allocations:
        if not each.project:
            unowned[each.host].append(each.resources)
    probes = backoff.find_probes(parked, kinds, preemptions.served(victims), now)
    facts = Facts(
        policy=rows.policy(connection),
        control=control,
        now=now,
        hosts={each.name: each for each in records.select(connection, Host)},
        unowned={name: total(amounts) for name, amounts in unowned.items()},
        allocations=allocations,
        usage=records.select(connection, Usage),
        holds=records.select(connection, Hold),
        requests=parked,
        kinds=kinds,
        groups=records.select(connection, ServerGroup),
        spent=budgets.spent(records.select(connection, Account), budgets.accrued(meters, int(now))),
        paid=budgets.paid(meters),
        leaving=preemptions.leaving(victims),
        served=preemptions.served(victims),
        max_victims=records.note(connection, "max_victims", 0),
        being_taken=preemptions.being_taken(victims),
        behind_probes=probes.behind,
        paused_probes=probes.paused,
        shelve_time=records.note(connection, "shelve_time", 0),
        preempt_notice=records.note(connection, "preempt_notice", 0),
        calendar=Calendar.read(connection, control),
    )
    return facts.document | {"names": records.note(connection, "names", {})}


class Room:
    """The hosts and all that has room on them or is promised some, without the rest of the queue.

    A second `read` takes only what has changed, so it is quick enough for the ledger's lock.
    """

    def __init__(self) -> None:
        self._rows, self._hosts, self._epoch = HostRows(), dict[str, Host](), -1
        self._kinds: Kinds | None = None

    def _catch_up(self, connection: sa.Connection) -> None:
        """A round may not have seen the latest extensions."""
        ends = extensions.recent_ends(connection)
        changed = {each.name: each for each in records.hosts_since(connection, self._epoch)}
        among = {}
        if self._hosts:
            extended = records.select(connection, Allocation, consumer=ends)
            among["host"] = {*changed, *(each.host for each in extended)}
        self._hosts |= changed
        on_host = defaultdict(list)
        for each in records.select(connection, Allocation, **among):
            is_later = each.ends_at and each.ends_at < ends.get(each.consumer, 0)
            on_host[each.host].append(
                replace(each, ends_at=ends[each.consumer]) if is_later else each
            )
        self._rows.update({name: self._hosts.get(name) for name in {*changed, *on_host}}, on_host)

    def read(self, connection: sa.Connection) -> Facts:
        control, taken = records.control(connection), records.select(connection, Hold)
        self._catch_up(connection)
        self._epoch = control.epoch
        if control.reservations and not self._kinds:
            self._kinds = _kinds(connection)
        running = records.note(connection, "running", {})
        return Facts(
            policy=rows.policy(connection),
            control=control,
            now=clock.now(),
            hosts=self._hosts,
            unowned=self._rows.unowned,
            allocations=list(self._rows.unusual.values()),
            usage=[],
            holds=taken,
            requests=requests.select_some(connection, [it["for"] for it in control.reservations]),
            kinds=self._kinds or Kinds(),
            groups=[],
            spent=budgets.spent(
                records.select(connection, Account),
                {kind: Counter(running.get(kind, {})) for kind in ("users", "groups")},
            ),
            paid={},
            leaving={},
            served=(),
            max_victims=records.note(connection, "max_victims", 0),
            being_taken=(),
            behind_probes=(),
            paused_probes={},
            rows=Rows(self._rows.hosts.ordered, [], self._rows.servers.ordered, {}),
            shelve_time=records.note(connection, "shelve_time", 0),
            preempt_notice=records.note(connection, "preempt_notice", 0),
            calendar=Calendar.read(connection, control),
        )

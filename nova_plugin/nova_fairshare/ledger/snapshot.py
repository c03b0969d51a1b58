"""Writes the ledger's records in the snapshot format that libcore reads."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nova_fairshare import engine
from nova_fairshare.db import clock
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import packed, time_limits
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.model import (
    Allocation,
    Amounts,
    Control,
    Eligible,
    Hold,
    Host,
    Kinds,
    Need,
    Request,
    ServerGroup,
    Stage,
    Usage,
    total,
)

HELD = "held: an operator has put the request on hold"
BEHIND_PROBE = "capacity: the last try of a like request failed, so they are tried one at a time"


def _present(**values: Any) -> Document:
    return {key: value for key, value in values.items() if value is not None}


def _common(name: str, record: Allocation | Hold | Need, **more: Any) -> Document:
    return _present(
        id=name,
        project=record.project,
        user=record.user,
        resources=record.resources,
        price_factor=None if record.price_factor == 1 else record.price_factor,
        **more,
    )


def host(record: Host, used: Amounts) -> Document:
    """`used` is the room taken by anything that the snapshot does not list on this host."""
    return _present(
        name=record.name,
        aggregates=record.aggregates,
        up=record.up,
        capacity=record.capacity,
        max_unit=record.max_unit,
        used=used,
    )


def id_of(allocation: Allocation) -> str:
    return f"{allocation.consumer}@{allocation.host}"[:255]


def with_paid(allocation: Allocation, paid: Mapping[str, float]) -> Allocation:
    """While a launch charge may be due, with what the server has paid towards it."""
    is_known = allocation.paid == 0 and allocation.consumer in paid
    return replace(allocation, paid=paid[allocation.consumer]) if is_known else allocation


def server(allocation: Allocation) -> Document:
    """With `ends_at`, as in a packed row, and with `booking` as in the allocation."""
    return _common(
        id_of(allocation),
        allocation,
        host=allocation.host,
        paid=allocation.paid,
        preemptible=allocation.preemptible or None,
        server_group=allocation.server_group,
        ends_at=allocation.ends_at,
        at_end=allocation.at_end,
        booking=allocation.booking,
    )


def _in_booked_room(booking: Document | None, booked: Collection[str]) -> Document:
    """Once the window is over, or the booking deleted, it is a server like any other."""
    if not booking or booking["id"] not in booked or booking["until"] <= clock.now():
        return {}
    return {"booking": booking["id"]}


def contends(request: Request, eligible: Eligible | None) -> bool:
    """One that was parked after the observation has no hosts yet, and gets the next round."""
    is_out = request.over_quota or request.on_hold or not eligible or eligible.reason
    return request.stage is Stage.WAITING and not is_out


def in_words(answer: Document) -> str:
    return f"{answer['reason']}: {answer['detail']}"


def server_of(allocation_id: str) -> str:
    return allocation_id.partition("@")[0]


def holds(
    policy: Policy,
    records: Iterable[Hold],
    hosts: Collection[str],
    booked: Collection[str],
    groups: Collection[str] = (),
) -> Iterator[Document]:
    for hold in records:
        where: Document = {"host": hold.host} if hold.host in hosts else {"pool": hold.pool}
        if hold.host in hosts or hold.pool in policy.pools:
            group = hold.server_group if hold.server_group in groups else None
            if end := time_limits.end_of_hold(hold):
                where |= {"ends_in": end.at - clock.now(), "at_end": end.at_end}
            described = _common(hold.id, hold, paid=hold.paid, server_group=group, **where)
            yield described | _in_booked_room(hold.booking, booked)


def request(request_id: str, need: Need, count: int, **more: Any) -> Document:
    described = _common(request_id, need, count=count, pool=need.pool, **more)
    if need.keeps_term or need.preempted:
        return described | {"ends_in": need.ends_at and max(need.ends_at - clock.now(), 1)}
    return described | _present(
        time_limit=need.time_limit,
        max_time_limit=need.max_time_limit,
        cut_time_limit=(need.unshelve and bool(need.time_limit)) or None,
        shelvable=None if need.shelvable else False,
        not_before=need.not_before,
    )


def server_group(group: ServerGroup, now: float, members: list[str] | None = None) -> Document:
    return _present(
        policy=group.policy,
        size=group.size,
        age=max(now - group.started_at, 0),
        max_server_per_host=group.max_per_host,
        members=members,
    )


def kept_room(control: Control, now: float) -> Document:
    """What the last round has kept for waiting requests."""
    age, last = max(now - control.tallied_at, 0), control.carried or {}
    return _present(
        reservations=[each | {"age": each["age"] + age} for each in last.get("reservations", ())],
        carried=last["carried"] | {"age": age} if "carried" in last else None,
    )


def average_at(policy: Policy, row: Usage, now: float) -> dict[str, float]:
    averages = {
        name: policy.decay(
            row.pool, row.average.get(name, 0), row.used.get(name, 0), now - row.since
        )
        for name in row.average.keys() | row.used.keys()
    }
    return {name: value for name, value in averages.items() if value}


def _history(policy: Policy, usage: Iterable[Usage], now: float) -> Document:
    """Averages are kept per project, so that they follow a project into another group."""
    pools: Document = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    for row in usage:
        for name, value in average_at(policy, row, now).items():
            pools[row.pool][policy.group_of(row.project)][name] += value
    return pools


class Rows(NamedTuple):
    """The part of the facts that is packed already."""

    hosts: Sequence[bytes]
    requests: Sequence[bytes]
    servers: Sequence[bytes]
    templates: Mapping[str, Request]  # a request that stands for each


@dataclass(frozen=True)
class Facts:
    """All that a round decides on. With `rows`, `allocations` and `requests` have only those that
    no row describes in full."""

    policy: Policy
    control: Control
    now: float
    hosts: Mapping[str, Host]
    unowned: Mapping[str, Amounts]  # per host: the room that is taken and counts against nobody
    allocations: list[Allocation]
    usage: list[Usage]
    holds: list[Hold]
    requests: list[Request]
    kinds: Kinds
    groups: list[ServerGroup]
    spent: Document
    paid: dict[str, float]  # per server
    leaving: dict[str, str]  # victim: request or booking
    served: Collection[str]  # requests that servers have lately been taken for
    being_taken: Collection[str]  # victims whose shelve or delete has begun
    max_victims: int
    behind_probes: Collection[str]
    paused_probes: Mapping[str, dict[str, float]]  # per pool: until when
    rows: Rows | None = None
    shelve_time: int = 0
    preempt_notice: int = 0
    calendar: Calendar = field(default_factory=Calendar)

    def as_given(self, request: Request) -> Request:
        """With the resources that its hosts would give it."""
        resources = self.kinds.eligible[self.kinds.of_request[request.id]].resources
        if resources == request.need.resources:
            return request
        return replace(request, need=replace(request.need, resources=resources))

    @functools.cached_property
    def contenders(self) -> dict[str, Request]:
        """Those of `requests` that are in this round."""
        return {
            each.id: self.as_given(each)
            for each in self.requests
            if contends(each, self.kinds.get(each.id)) and each.id not in self.behind_probes
        }

    def reason(self, request: Request, answer: Document) -> str | None:
        """Why the request waits. `answer` is its entry in the plan, if it has one."""
        if request.on_hold:
            return HELD
        if (eligible := self.kinds.get(request.id)) and eligible.reason:
            return eligible.reason
        if request.id in self.behind_probes:
            return BEHIND_PROBE
        return in_words(answer) if answer else None

    def encode(self, **settings: Any) -> bytes:
        if not self.rows:
            return engine.encode(self.document | settings)
        return packed.snapshot(self.document | settings, self.now, *self.rows[:3])

    @functools.cached_property
    def document(self) -> Document:
        waiting, templates = self.contenders, self.rows.templates if self.rows else {}
        numbers: dict[tuple[str, ...], str] = {}
        by_identity: dict[int, str] = {}  # hashing a list of hosts takes long

        def set_of(request: Request) -> str | None:
            hosts = self.kinds.eligible[self.kinds.of_request[request.id]].hosts
            if len(hosts) < len(self.hosts) and id(hosts) not in by_identity:
                by_identity[id(hosts)] = numbers.setdefault(hosts, str(len(numbers)))
            return by_identity.get(id(hosts))

        groups = {group.id: server_group(group, self.now) for group in self.groups}
        for each in waiting.values():
            if each.need.group_size and each.need.group in groups:
                groups[each.need.group]["size"] = each.need.group_size
        listed = [
            self._request(it, set_of(it), groups, it.id in self.served) for it in waiting.values()
        ]
        shared = [
            self._request(self.as_given(it), set_of(it), groups, is_served=False) | {"id": name}
            for name, it in templates.items()
        ]
        hosts = (host(each, self.unowned.get(name, {})) for name, each in self.hosts.items())
        taken = (hold for hold in self.holds if hold.request not in waiting)
        booked = {each["id"] for each in self.calendar.booked}
        return _present(
            version=1,
            now=None if self.rows else self.now,
            shelve_takes=self.shelve_time,
            preemption_notice=self.preempt_notice,
            hosts=None if self.rows else list(hosts),
            host_sets={name: hosts for hosts, name in numbers.items()},
            server_groups=groups,
            servers=[
                *(self._server(each, groups, booked) for each in self.allocations if each.project),
                *holds(self.policy, taken, self.hosts, booked, groups),
            ],
            waiting=listed,
            templates=shared or None,
            **kept_room(self.control, self.now),
            **self.calendar.for_snapshot(self.policy),
            history=_history(self.policy, self.usage, self.now),
            spent=self.spent,
            max_victims=self.max_victims,
        )

    def _server(
        self, allocation: Allocation, groups: Collection[str], booked: Collection[str]
    ) -> Document:
        described = server(allocation) | _present(
            leaving_for=self.leaving.get(allocation.consumer),
            being_taken=allocation.consumer in self.being_taken or None,
        )
        described |= _in_booked_room(described.pop("booking", None), booked)
        if allocation.server_group not in groups:
            described.pop("server_group", None)
        if "ends_at" in described:
            described["ends_in"] = described.pop("ends_at") - self.now
        return described

    def _may_preempt_again(self, it: Request, eligible: Eligible) -> bool:
        """Servers have been taken in vain if Nova then refused the request. Their room may also be
        on its way, as while a bare-metal node is cleaned."""
        blocked = total(self.unowned.get(name, {}) for name in eligible.hosts)
        return not it.failures and not blocked.keys() & it.need.resources

    def _request(
        self, it: Request, hosts: str | None, groups: Collection[str], is_served: bool
    ) -> Document:
        eligible = self.kinds.eligible[self.kinds.of_request[it.id]]
        kept = (it.kept or [])[: len(it.servers)]
        may_preempt = eligible.is_confirmed and (
            not is_served or self._may_preempt_again(it, eligible)
        )
        pauses = (*it.paused.items(), *self.paused_probes.get(it.id, {}).items())
        described = request(
            it.id,
            it.need,
            len(it.servers),
            waited=max(self.now - it.submitted_at, 0),
            hosts=hosts,
            paused=sorted({pool for pool, until in pauses if until > self.now}) or None,
            server_group=it.need.group if it.need.group in groups else None,
            paid=self.paid.get(it.servers[0]),
            kept=kept if kept and set(kept).issubset(eligible.hosts) else None,
            promoted=it.promoted or None,
            may_preempt=None if may_preempt else False,
            may_reserve=None if eligible.is_confirmed else False,
        )
        if it.need.unshelve and it.need.pool not in self.policy.pools:
            described.pop("pool", None)  # a hint outlives the create, and may outlive its pool
        return described

"""Writes the ledger's records in the snapshot format that libcore reads."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import (
    Allocation,
    Amounts,
    Control,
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


def server_of(allocation_id: str) -> str:
    return allocation_id.partition("@")[0]


def holds(
    policy: Policy, records: Iterable[Hold], hosts: Collection[str], groups: Collection[str] = ()
) -> Iterator[Document]:
    for hold in records:
        where = {"host": hold.host} if hold.host in hosts else {"pool": hold.pool}
        if hold.host in hosts or hold.pool in policy.pools:
            group = hold.server_group if hold.server_group in groups else None
            yield _common(hold.id, hold, paid=hold.paid, server_group=group, **where)


def request(request_id: str, need: Need, count: int, **more: Any) -> Document:
    return _common(request_id, need, count=count, pool=need.pool, **more)


def server_group(group: ServerGroup, now: float, members: list[str] | None = None) -> Document:
    return _present(
        policy=group.policy,
        size=group.size,
        age=max(now - group.started_at, 0),
        max_server_per_host=group.max_per_host,
        members=members,
    )


def reservations(control: Control, hosts: Collection[str], now: float) -> list[Document]:
    return [
        each
        | {key: [name for name in each[key] if name in hosts] for key in ("hosts", "tried")}
        | {"age": each["age"] + max(now - control.tallied_at, 0)}
        for each in control.reservations
    ]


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


@dataclass(frozen=True)
class Facts:
    """All that a round decides on."""

    policy: Policy
    control: Control
    now: float
    hosts: list[Host]
    allocations: list[Allocation]
    usage: list[Usage]
    holds: list[Hold]
    requests: list[Request]
    kinds: Kinds
    groups: list[ServerGroup]
    spent: Document
    paid: dict[str, float]  # per server
    leaving: dict[str, str]  # victim: request
    served: Collection[str]  # requests that servers have lately been taken for
    being_taken: Collection[str]  # victims whose shelve or delete has begun
    max_victims: int
    had_turn: Mapping[str, list[str]]  # per pool: requests whose reservations have run out
    behind_probes: Collection[str]
    paused_probes: Mapping[str, dict[str, float]]  # per pool: until when

    @functools.cached_property
    def contenders(self) -> dict[str, Request]:
        """The requests in this round, with the resources that their hosts would give them. One
        that was parked after the observation has no hosts yet, and gets the next round."""
        found = {}
        for each in self.requests:
            is_out = each.over_quota or each.on_hold or each.id in self.behind_probes
            eligible = self.kinds.get(each.id)
            if each.stage is Stage.WAITING and not is_out and eligible and not eligible.reason:
                is_same = eligible.resources == each.need.resources
                found[each.id] = (
                    each
                    if is_same
                    else replace(each, need=replace(each.need, resources=eligible.resources))
                )
        return found

    def document(self) -> Document:
        unowned: dict[str, list[Amounts]] = {each.name: [] for each in self.hosts}
        for allocation in self.allocations:
            if not allocation.project:
                unowned[allocation.host].append(allocation.resources)
        numbers: dict[tuple[str, ...], str] = {}
        sets = {
            kind: numbers.setdefault(each.hosts, str(len(numbers)))
            for kind, each in self.kinds.eligible.items()
            if len(each.hosts) < len(self.hosts)
        }
        groups = {group.id: server_group(group, self.now) for group in self.groups}
        waiting = self.contenders
        for each in waiting.values():
            if each.need.group_size and each.need.group in groups:
                groups[each.need.group]["size"] = each.need.group_size
        return _present(
            version=1,
            hosts=[host(each, total(unowned[each.name])) for each in self.hosts],
            host_sets={name: hosts for hosts, name in numbers.items()},
            server_groups=groups,
            servers=[
                *(
                    self._server(allocation, groups)
                    for allocation in self.allocations
                    if allocation.project
                ),
                *holds(
                    self.policy,
                    (h for h in self.holds if h.request not in waiting),
                    unowned,
                    groups,
                ),
            ],
            waiting=[self._request(each, sets, groups, unowned) for each in waiting.values()],
            reservations=[
                each | _present(had_turn=self.had_turn.get(each["pool"]))
                for each in reservations(self.control, unowned, self.now)
            ],
            history=_history(self.policy, self.usage, self.now),
            spent=self.spent,
            max_victims=self.max_victims,
        )

    def _server(self, allocation: Allocation, groups: Collection[str]) -> Document:
        return _common(
            f"{allocation.consumer}@{allocation.host}"[:255],
            allocation,
            host=allocation.host,
            paid=allocation.paid,
            preemptible=allocation.preemptible or None,
            server_group=allocation.server_group if allocation.server_group in groups else None,
            leaving_for=self.leaving.get(allocation.consumer),
            being_taken=allocation.consumer in self.being_taken or None,
        )

    def _may_preempt(self, it: Request, unowned: Mapping[str, list[Amounts]]) -> bool:
        """Servers have been taken in vain if Nova then refused the request. Their room may also be
        on its way, as while a bare-metal node is cleaned."""
        eligible = self.kinds.eligible[self.kinds.of_request[it.id]]
        if it.id not in self.served:
            return eligible.is_confirmed
        blocked = total(each for name in eligible.hosts for each in unowned[name])
        return eligible.is_confirmed and not it.failures and not blocked.keys() & it.need.resources

    def _request(
        self,
        it: Request,
        sets: dict[str, str],
        groups: Collection[str],
        unowned: Mapping[str, list[Amounts]],
    ) -> Document:
        kind = self.kinds.of_request[it.id]
        eligible, kept = self.kinds.eligible[kind], (it.kept or [])[: len(it.servers)]
        pauses = (*it.paused.items(), *self.paused_probes.get(it.id, {}).items())
        described = request(
            it.id,
            it.need,
            len(it.servers),
            waited=max(self.now - it.submitted_at, 0),
            hosts=sets.get(kind),
            paused=sorted({pool for pool, until in pauses if until > self.now}) or None,
            server_group=it.need.group if it.need.group in groups else None,
            paid=self.paid.get(it.servers[0]),
            kept=kept if kept and set(kept).issubset(eligible.hosts) else None,
            promoted=it.promoted or None,
            may_preempt=None if self._may_preempt(it, unowned) else False,
            may_reserve=None if eligible.is_confirmed else False,
        )
        if it.need.unshelve and it.need.pool not in self.policy.pools:
            described.pop("pool", None)  # a hint outlives the create, and may outlive its pool
        return described

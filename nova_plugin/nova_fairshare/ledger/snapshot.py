"""Writes the ledger's records as the entries of a snapshot. `facts.py` puts them together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from nova_fairshare.db import clock
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import moves, plans, time_limits
from nova_fairshare.model import (
    Allocation,
    Amounts,
    Control,
    Eligible,
    Hold,
    Host,
    Need,
    Request,
    ServerGroup,
    Stage,
    Usage,
)


def present(**values: Any) -> Document:
    return {key: value for key, value in values.items() if value is not None}


def _common(name: str, record: Allocation | Hold | Need, **more: Any) -> Document:
    return present(
        id=name,
        project=record.project,
        user=record.user,
        resources=record.resources,
        price_factor=None if record.price_factor == 1 else record.price_factor,
        **more,
    )


def host(record: Host, used: Amounts) -> Document:
    """`used` is the room taken by anything that the snapshot does not list on this host."""
    return present(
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
    """With `ends_at` and `idle_since`, as in a packed row, and the allocation's `booking`."""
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
        idle_since=allocation.idle_since,
        stopped=allocation.is_stopped or None,
        movable=moves.movable(allocation),
        shelvable=False if allocation.unshelvable else None,
    )


def in_booked_room(booking: Document | None, booked: Collection[str]) -> Document:
    """Once the window is over, or the booking deleted, the server has no booked room."""
    if not booking or booking["id"] not in booked or booking["until"] <= clock.now():
        return {"outstays": True} if booking and booking.get("is_members") else {}
    return {"beside" if booking.get("is_beside") else "booking": booking["id"]}


def contends(request: Request, eligible: Eligible | None) -> bool:
    """One that was parked after the observation has no hosts yet, and gets the next round."""
    is_out = request.over_quota or request.on_hold or not eligible or eligible.reason
    return request.stage is Stage.WAITING and not is_out


def in_words(answer: plans.Refusal) -> str:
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
            yield described | in_booked_room(hold.window, booked)


def request(request_id: str, need: Need, count: int, **more: Any) -> Document:
    described = _common(request_id, need, count=count, pool=need.pool, **more)
    return described | time_limits.request_facts(need)


def server_group(group: ServerGroup, now: float, members: list[str] | None = None) -> Document:
    return present(
        policy=group.policy,
        size=group.size,
        age=max(now - group.started_at, 0),
        max_server_per_host=group.max_per_host,
        members=members,
    )


def reserved_room(control: Control, now: float) -> Document:
    """What the last round has reserved for waiting requests."""
    age, carried = max(now - control.tallied_at, 0), (control.carried or {}).get("state")
    return present(
        reservations=[each | {"age": each["age"] + age} for each in control.reservations],
        carried=carried and carried | {"age": age},
    )


def room_for_moves(control: Control, now: float) -> Document:
    """The part of that which binds the filter even if no request waits."""
    hosts = (control.carried or {}).get("state", {}).get("move_hosts")
    return {"carried": {"move_hosts": hosts}} if hosts and control.lease_until > now else {}


def max_wait(it: Request, cap: float) -> int | None:
    """In whole minutes where that is close enough, so that like requests stay alike."""
    if it.need.preempted:
        return None
    seconds = max(round(it.expires_at(cap) - max(it.submitted_at, it.need.not_before or 0)), 1)
    return seconds - seconds % 60 if seconds > 600 else seconds


def average_at(policy: Policy, row: Usage, now: float) -> dict[str, float]:
    averages = {
        name: policy.decay(
            row.pool, row.average.get(name, 0), row.used.get(name, 0), now - row.since
        )
        for name in row.average.keys() | row.used.keys()
    }
    return {name: value for name, value in averages.items() if value}


def history(policy: Policy, usage: Iterable[Usage], now: float) -> Document:
    """Averages are kept per project, so that they follow a project into another group."""
    pools: Document = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    for row in usage:
        for name, value in average_at(policy, row, now).items():
            pools[row.pool][policy.group_of(row.project)][name] += value
    return pools

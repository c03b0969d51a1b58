"""Writes the ledger's records in the snapshot format that libcore reads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import Amounts, Claim, Hold, Host, Need, Usage


def _present(**values: Any) -> Document:
    return {key: value for key, value in values.items() if value is not None}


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


def claim(record: Claim) -> Document:
    return _present(
        id=f"{record.consumer}@{record.host}"[:255],
        project=record.project,
        user=record.user,
        host=record.host,
        resources=record.resources,
    )


def holds(policy: Policy, records: Iterable[Hold], hosts: Collection[str]) -> Iterator[Document]:
    for hold in records:
        where = {"host": hold.host} if hold.host in hosts else {"pool": hold.pool}
        if hold.host in hosts or hold.pool in policy.pools:
            yield _present(
                id=hold.id, project=hold.project, user=hold.user, resources=hold.resources, **where
            )


def totals(usage: Iterable[Usage]) -> Iterator[Document]:
    """Each project's use of a pool, as if it were one server."""
    for number, row in enumerate(usage):
        for up, resources in ((True, row.used), (False, row.offline)):
            if resources:
                yield {
                    "id": f"{number}-{up}",
                    "project": row.project,
                    "pool": row.pool,
                    "up": up,
                    "resources": resources,
                }


def request(request_id: str, need: Need, count: int, **more: Any) -> Document:
    return _present(
        id=request_id,
        project=need.project,
        user=need.user,
        resources=need.resources,
        count=count,
        pool=need.pool,
        **more,
    )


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

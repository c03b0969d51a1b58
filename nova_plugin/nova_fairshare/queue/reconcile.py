"""Brings the ledger's hosts, allocations and usage into line with an observation.

The leader keeps a copy of those tables, so it compares and writes only the hosts that have changed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import records, tables
from nova_fairshare.engine import Policy
from nova_fairshare.ledger import moves, snapshot
from nova_fairshare.model import Allocation, Amounts, Hold, Host, ServerGroup, Usage, total
from nova_fairshare.observe.observer import Observation

_Key = tuple[str, str]  # a pool and a project


@dataclass(frozen=True)
class Difference:
    """What is to replace the copy's records. None stands for one that has gone."""

    policy: Policy
    hosts: dict[str, Host | None]
    allocations: dict[str, list[Allocation]]  # per host
    usage: dict[_Key, Usage | None]
    corrections: int  # servers that turned up running, with no hold before them


class Ledger:
    def __init__(self, connection: sa.Connection) -> None:
        self.hosts = {each.name: each for each in records.select(connection, Host)}
        self.allocations: dict[str, list[Allocation]] = defaultdict(list)
        for each in records.select(connection, Allocation):
            self.allocations[each.host].append(each)
        self._usage = {(it.pool, it.project): it for it in records.select(connection, Usage)}
        self._promised = {name: host.promised for name, host in self.hosts.items() if host.promised}
        self._policy: Policy | None = None  # under which the usage was summed

    def compare(
        self, policy: Policy, seen: Observation, paid: Mapping[str, float], now: float
    ) -> Difference:
        placed = seen.placed
        is_afresh = policy is not self._policy
        names = placed.changed | (self.hosts.keys() if is_afresh else set())
        hosts = {name: placed.hosts.get(name) for name in names}
        allocations = {
            name: [snapshot.with_paid(each, paid) for each in placed.on_host.get(name, ())]
            for name in names
        }
        used = _sum(policy, hosts, allocations)
        if not is_afresh:
            before = _sum(policy, {name: self.hosts.get(name) for name in names}, self.allocations)
            for key in used.keys() | before.keys():
                old = self._usage.get(key)
                for is_up, amounts in ((True, old and old.used), (False, old and old.offline)):
                    used[key][is_up].update(amounts or {})
                    used[key][is_up].subtract(before[key][is_up])
        fading = (
            key for key, it in self._usage.items() if is_afresh or not (it.used or it.offline)
        )
        usage = {key: self._usage_of(policy, key, used[key], now) for key in {*used, *fading}}
        expected = {each.consumer for name in names for each in self.allocations.get(name, ())}
        expected |= {hold.server for hold in seen.ended_holds}
        corrections = sum(
            bool(each.project) and each.paid is None and each.consumer not in expected
            for some in allocations.values()
            for each in some
        )
        return Difference(policy, hosts, allocations, usage, corrections)

    def _usage_of(
        self, policy: Policy, key: _Key, sums: dict[bool, Counter[str]], now: float
    ) -> Usage | None:
        """A row is rewritten only when the use changes; its average at any time follows from it."""
        used, offline, old = dict(+sums[True]), dict(+sums[False]), self._usage.get(key)
        average = snapshot.average_at(policy, old, now) if old else {}
        if not (used or offline or average):
            return None
        is_same = old and (old.used, old.offline) == (used, offline)
        return old if is_same else Usage(*key, used, offline, average, now)

    def usage(self, difference: Difference) -> list[Usage]:
        return list(filter(None, (self._usage | difference.usage).values()))

    def write(
        self,
        connection: sa.Connection,
        difference: Difference,
        counted: Iterable[Hold],
        epoch: int,
    ) -> Difference:
        """Each host gets the holds that are `counted` in the totals. Return what to `adopt`."""
        promised: dict[str | None, Amounts] = {}
        for hold in counted:
            promised[hold.host] = total((promised.get(hold.host, {}), hold.resources))
        hosts = {
            name: self.hosts.get(name)
            for name in {*promised, *self._promised}
            if name and promised.get(name) != self._promised.get(name)
        } | difference.hosts
        for name, host in hosts.items():
            new = host and replace(host, promised=promised.get(name, {}), epoch=epoch)
            hosts[name] = self.hosts.get(name) if new == self.hosts.get(name) else new
        _replace(connection, Host, self.hosts, hosts)
        if with_other_servers := [
            name
            for name, some in difference.allocations.items()
            if hosts[name] is self.hosts.get(name) and some != self.allocations.get(name, [])
        ]:
            is_among = tables.hosts.c.name.in_(with_other_servers)
            connection.execute(tables.hosts.update().where(is_among).values(epoch=epoch))
        _replace(connection, Usage, self._usage, difference.usage)
        records.replace_all(
            connection,
            Allocation,
            (each for some in difference.allocations.values() for each in some),
            (each for name in difference.allocations for each in self.allocations.get(name, ())),
        )
        return replace(difference, hosts=hosts)

    def adopt(self, written: Difference) -> None:
        self._policy = written.policy
        _update(self.hosts, written.hosts)
        _update(self._usage, written.usage)
        _update(self.allocations, written.allocations)
        _update(
            self._promised, {name: it.promised if it else {} for name, it in written.hosts.items()}
        )


def _replace(
    connection: sa.Connection,
    kind: type[records.Record],
    present: Mapping[records.Key, records.Record],
    changes: Mapping[records.Key, records.Record | None],
) -> None:
    old = (present[key] for key in changes if key in present)
    records.replace_all(connection, kind, filter(None, changes.values()), old)


def _update(
    present: dict[records.Key, records.Record], changes: Mapping[records.Key, records.Record | None]
) -> None:
    for key, value in changes.items():
        if value:
            present[key] = value
        else:
            present.pop(key, None)


def _sum(
    policy: Policy, hosts: Mapping[str, Host | None], allocations: Mapping[str, list[Allocation]]
) -> dict[_Key, dict[bool, Counter[str]]]:
    """On the hosts that are up, and on the others."""
    sums: dict[_Key, dict[bool, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for host in filter(None, hosts.values()):
        pool = policy.pool_of(tuple(host.aggregates))
        for each in allocations.get(host.name, ()):
            if each.project and each.unmovable != moves.LEFT_BEHIND:
                sums[pool, each.project][host.up].update(each.resources)
    return sums


def follow_groups(
    seen: Observation, recorded: Collection[ServerGroup], now: float
) -> list[ServerGroup]:
    """A group stays while it is young, or while a request or a hold names it."""
    groups = {group.id: group for group in recorded}
    for uuid, found in seen.groups.found.items():
        known = groups.pop(uuid, found)
        if (
            found
            and known
            and (uuid in seen.groups.wanted or known.started_at > now - engine.YOUNG_SECONDS)
        ):
            members = {
                server: each.host
                for server in seen.groups.members(uuid)
                for each in seen.placed.of_consumer.get(server, ())
                if each.server_group
            }
            groups[uuid] = replace(known, members=members)
    return list(groups.values())

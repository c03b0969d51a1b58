"""The filter's job: gather the facts about one request, ask libcore, and take the hold."""

import itertools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, records, requests, term_cuts, terms
from nova_fairshare.db.term_cuts import Cut
from nova_fairshare.ledger import (
    budgets,
    facts,
    hardware,
    holds,
    packed,
    snapshot,
    time_limits,
    totals,
)
from nova_fairshare.model import (
    Control,
    Hardware,
    Hold,
    Host,
    Meter,
    Need,
    ServerGroup,
    Stage,
)
from nova_fairshare.nova_compat.request_specs import Aggregates, Operation, Preferences
from nova_fairshare.nova_compat.server_groups import GroupMembers
from nova_fairshare.policy import aggregates
from nova_fairshare.scheduler import host_rows, overview, own_records
from nova_fairshare.scheduler.host_rows import HostCopy
from nova_fairshare.scheduler.overview import Overview


class Refused(Exception):
    pass


class Superseded(Refused):
    """Refused even without `enforce`."""


@dataclass(frozen=True)
class Candidate:
    """A request in Nova's scheduler. In a multi-create, `server` is the first member."""

    server: str
    need: Need
    hardware: Hardware
    operation: Operation
    offered: dict[Aggregates, list[str]]  # the nodes that Nova has found, by their aggregates
    unpinned: Collection[str]  # those that would give a pinned server VCPU
    attempt: list[str] | None  # a replay's request id and token
    group_members: GroupMembers | None  # None also for a server that has a host


def admit(
    connection: sa.Connection, candidate: Candidate, copy: HostCopy, take_hold: bool
) -> Preferences:
    """Return the nodes that the request may use, or raise Refused. Holds need the lock."""
    is_replay = _is_live_replay(connection, candidate.attempt)
    found = overview.read(connection, candidate.server)
    control = found.control
    policy = records.policy(connection, control) if control.policy_digest else None
    if not policy:
        if CONF.fairshare.policy_file and not candidate.operation.is_move:
            raise Refused("nova-fairshare-queue has not published the policy yet")
        return Preferences()
    refusals = []
    for variant in _by_hardware(connection, control, candidate, copy):
        try:
            return _admit(connection, found, policy, variant, copy, is_replay, take_hold)
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _by_hardware(
    connection: sa.Connection, control: Control, candidate: Candidate, copy: HostCopy
) -> list[Candidate]:
    """A candidate for each set of hosts that would give the server the same resources."""
    operation = candidate.operation
    if operation.node and hardware.depends_on_host(operation.hardware):
        home = next(iter(records.select(connection, Host, name=[operation.node])), None)
        present = hardware.given_on(home, operation.resources, operation.hardware)
        candidate = replace(candidate, operation=replace(operation, resources=present))
    if operation.is_move or not hardware.depends_on_host(candidate.hardware):
        return [candidate]
    aggregates_of = {name: its for its, names in candidate.offered.items() for name in names}
    copy.refresh(connection, control)
    offered = ((name, copy.hosts.get(name), name in candidate.unpinned) for name in aggregates_of)
    variants = []
    for given, names in hardware.group_hosts(offered, candidate.need.resources, candidate.hardware):
        hosts = defaultdict(list)
        for name in names:
            hosts[aggregates_of[name]].append(name)
        need = replace(candidate.need, resources=given)
        variants.append(replace(candidate, need=need, offered=hosts))
    return variants


def _admit(
    connection: sa.Connection,
    found: Overview,
    policy: engine.Policy,
    candidate: Candidate,
    copy: HostCopy,
    is_replay: bool,
    take_hold: bool,
) -> Preferences:
    nodes: dict[str, list[str]] = defaultdict(list)
    for its, names in candidate.offered.items():
        nodes[policy.pool_of(aggregates.names(found.aggregates, its))] += names

    taken = records.holds_for_filter(connection, candidate.server) if found.has_holds else []
    own = [hold for hold in taken if hold.server == candidate.server]
    if is_replay and (request := next((hold.request for hold in own if hold.request), None)):
        planned = records.select(connection, Hold, request=[request])
        # At an unshelve, Nova adds what the server's ports ask for.
        if not planned[0].resources.items() <= candidate.need.resources.items():
            raise Refused(
                "the hosts would give it other resource classes than the round has planned"
            )
        holds.renew(connection, planned, clock.now())
        return _follow_plan(connection, found, policy, candidate, planned, nodes, copy)

    own = own_records.replaced(own, candidate.operation)
    others = [hold for hold in taken if hold.server != candidate.server or hold not in own]
    question = _AdmitInput(connection, found, policy, candidate, others, copy)
    cuts = question.cuts(nodes)
    if candidate.operation.is_users_move:  # no migration shortens a term, and none may dodge one
        nodes = {pool: names for pool, names in nodes.items() if pool not in cuts}
        if not nodes:
            raise Refused("time_limit: the other hosts are in pools with a lower maximum")
    answer = question.ask(nodes)
    if not answer["pools"]:
        raise Refused(f"{answer['reason']}: {answer['detail']}")
    new: list[Hold] = []
    if take_hold and not candidate.operation.is_move:
        records.delete(connection, Hold, own)
        new, pool = question.take_holds(answer), answer["pools"][0]
        if (flavor := candidate.operation.resized_to) and pool in cuts:
            term_cuts.put(connection, Cut(candidate.server, flavor, pool, cuts[pool], clock.now()))
    allowed = (
        answer["hosts"] if "hosts" in answer else [n for p in answer["pools"] for n in nodes[p]]
    )
    return Preferences(
        allowed=frozenset(allowed),
        pool_ranks={n: rank for rank, p in enumerate(answer["pools"]) if rank for n in nodes[p]},
        upcoming=answer.get("planned", []),
        avoid=answer.get("avoid", []),
        unnamed=[hold.id for hold in new if hold.sibling and hold.term],
    )


def _is_live_replay(connection: sa.Connection, attempt: list[str] | None) -> bool:
    """A replay that has timed out must not allocate: its servers may be running by now."""
    if not attempt:
        return False
    request = requests.get(connection, attempt[0])
    if not request or request.stage is not Stage.SCHEDULING or [request.token] != attempt[1:]:
        raise Superseded("a later attempt has replaced this replay")
    return True


def _follow_plan(
    connection: sa.Connection,
    found: Overview,
    policy: engine.Policy,
    candidate: Candidate,
    taken: list[Hold],
    nodes: dict[str, list[str]],
    copy: HostCopy,
) -> Preferences:
    """A round has admitted this request already. Other hosts than the planned ones will do too,
    unless their room is kept for others."""
    planned, pool = {hold.server: hold.host for hold in taken if hold.host}, taken[0].pool
    allowed = nodes[pool]
    if allowed:
        replay: engine.Document = {"pool": pool, "hosts": list(planned.values())}
        rooms = {hold.booking["id"] if hold.booking else "" for hold in taken}
        if max(rooms):
            replay |= {"booking": max(rooms), "bound": len(rooms) > 1}
        uncounted = records.holds_for_filter(connection, candidate.server)
        question = _AdmitInput(connection, found, policy, candidate, uncounted, copy)
        usable = question.ask({pool: allowed}, with_hosts=True, replay=replay)["hosts"]
        allowed = list(set(usable).intersection(allowed))
    return Preferences(frozenset(allowed), planned=planned)


class _AdmitInput:
    """The facts for one call of `fs_admit`. Most need no hosts, only totals."""

    def __init__(
        self,
        connection: sa.Connection,
        found: Overview,
        policy: engine.Policy,
        candidate: Candidate,
        others: list[Hold],
        copy: HostCopy,
    ) -> None:
        self._connection, self._control, self._policy = connection, found.control, policy
        self._candidate, self._holds, self._now = candidate, others, clock.now()
        self._need, self._found, self._copy = candidate.need, found, copy
        self._paid = 0.0
        if not candidate.operation.is_create:
            if self._need.pool not in policy.pools:  # a hint may outlive its pool
                self._need = replace(self._need, pool=None)
            meters = records.select(connection, Meter, server=[candidate.server])
            self._paid = budgets.paid(meters).get(candidate.server, 0)
            its_terms = terms.of_servers(connection, [candidate.server])
            if candidate.operation.node or any(term.is_away for term in its_terms):
                self._need = time_limits.keeping(self._need, its_terms)
            else:
                self._need = time_limits.unshelving(self._need, its_terms)
        self._groups = self._read_groups()
        self._given_back = own_records.given_back(
            connection, policy, candidate.server, candidate.operation, others
        )

    def cuts(self, pools: Collection[str]) -> dict[str, int]:
        """Those where a server that has a host would have a lower maximum, with that maximum."""
        if not self._given_back:
            return {}
        old = self._given_back["pool"], self._candidate.operation.max_time_limit
        found = {pool: time_limits.cut(self._policy, self._need, pool, *old) for pool in pools}
        return {pool: seconds for pool, seconds in found.items() if seconds}

    def _read_groups(self) -> dict[str, ServerGroup]:
        """The young ones and the candidate's, with the members that Nova does not show yet."""
        young = self._now - engine.YOUNG_SECONDS
        recorded = (
            records.select(self._connection, ServerGroup) if self._found.has_server_groups else []
        )
        groups = {group.id: group for group in recorded if group.started_at > young}
        if group_members := self._candidate.group_members:
            own = groups.setdefault(
                group_members.group.id, replace(group_members.group, members={})
            )
            groups[own.id] = replace(own, size=self._need.group_size or own.size)
        for hold in records.select(self._connection, Hold, server_group=groups):
            is_other = hold.server != self._candidate.server or hold in self._holds
            if is_other and hold.server_group and hold.host and hold.taken_at > young:
                groups[hold.server_group].members[hold.id if hold.sibling else hold.server] = (
                    hold.host
                )
        if group_members:
            members = groups[group_members.group.id].members
            members.update(group_members.group.members)
            members.pop(self._candidate.server, None)
            shown = set(members.values())
            for host in records.select(
                self._connection, Host, service_host=group_members.service_hosts
            ):
                if host.name not in shown:
                    members[host.name] = host.name
        return groups

    def _host_rows(self, offered: Collection[str]) -> tuple[Collection[str], list[bytes]]:
        """With those of the server groups' members. The rows are in the order of their names."""
        members = {name for group in self._groups.values() for name in group.members.values()}
        if not offered:
            found = records.select(self._connection, Host, name=members)
            return {host.name for host in found}, sorted(map(host_rows.row_of, found))
        self._copy.refresh(self._connection, self._control)
        known = self._copy.rows
        # In Nova's order, which is far quicker to sort than a set's.
        names = dict.fromkeys([*offered, *(name for name in members if name in known)])
        if too_new := set(itertools.filterfalse(known.__contains__, names)):
            known = known | {
                name: packed.host(
                    {"name": name, "aggregates": aggregates.names(self._found.aggregates, its)}
                )
                for its, some in self._candidate.offered.items()
                for name in too_new.intersection(some)
            }
        return names, sorted(map(known.__getitem__, names))

    def ask(
        self, nodes: dict[str, list[str]], with_hosts: bool = False, **more: engine.Document
    ) -> engine.Document:
        control, now, candidate = self._control, self._now, self._candidate
        operation, group_members = candidate.operation, candidate.group_members
        contended = control.lease_until > now and bool(self._found.has_waiting)
        needs_hosts = not operation.is_move and (
            with_hosts or contended or group_members or (operation.count > 1 and len(nodes) > 1)
        )
        offered = [name for names in nodes.values() for name in names] if needs_hosts else []
        hosts, host_list = self._host_rows(offered)
        newer = [hold for hold in self._holds if not hold.counted]
        rows = self._copy.totals(
            self._connection, control, totals.names_of(self._policy, [self._need, *newer])
        )
        offer: engine.Document = {
            "pools": list(nodes),
            "contended": contended,
            "move": operation.is_move,
            "partial": not needs_hosts,
            "tallies": totals.for_filter(control, rows, now),
            **more,
        }
        if self._given_back:
            offer["from"] = self._given_back
        request = snapshot.request(
            candidate.server,
            self._need,
            operation.count,
            paid=self._paid,
            hosts=offered if needs_hosts and len(offered) < len(hosts) else None,
            server_group=group_members and group_members.group.id,
        )
        text = facts.for_filter(
            self._policy,
            control,
            now,
            request,
            hosts=hosts,
            host_rows=host_list,
            holds=newer,
            groups=self._groups.values(),
            booked=self._found.booked,
            is_contended=contended,
        )
        answer = self._policy.admit(text, engine.encode(offer))
        return self.ask(nodes, with_hosts=True) if answer.get("needs_hosts") else answer

    def take_holds(self, answer: engine.Document) -> list[Hold]:
        candidate, count = self._candidate, self._candidate.operation.count
        places = ((candidate.server, host) for host in answer.get("planned", [None] * count))
        taken = holds.make(self._need, answer["pools"][0], places, self._paid, self._now, answer)
        records.insert(self._connection, Hold, taken)
        if candidate.group_members:
            group = self._groups[candidate.group_members.group.id]
            holds.note_start(self._connection, group, answer, self._now)
        return taken

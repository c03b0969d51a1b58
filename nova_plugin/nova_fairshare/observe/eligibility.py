"""Which hosts each kind of waiting request could use if they had the room.

Placement decides by zones, aggregates and traits, and Nova's own filters by everything else.
"""

import functools
import hashlib
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nova_fairshare.ledger import hardware
from nova_fairshare.model import Amounts, Eligible, Hardware, Host, Kinds, Need
from nova_fairshare.nova_compat import cells, placement, stored_specs
from nova_fairshare.nova_compat.stored_specs import Stored
from nova_fairshare.observe import beside, providers
from nova_fairshare.observe.filter_answers import Answer, FilterAnswers, Question
from nova_fairshare.observe.placed import Placed
from nova_fairshare.waiting.parked import Parked

NO_SUCH_HOST = "capacity: no host has the zone, aggregates and traits that the request needs"
NO_HOST_FOR_PORTS = "capacity: no host has the bandwidth or the devices that the request needs"
NO_HOST_PASSES = "capacity: {} refuses every host that the request could use"
NO_VICTIMS_HELP = "capacity: {} would refuse the request even with servers preempted for it"
UNREADABLE = "invalid: the queue service cannot read Nova's record of the request; see its log"

PLACEMENT_SECONDS = 5  # at least, before Placement is asked again for a trait or an aggregate
REFUSAL_SECONDS = 300


class Refusal(NamedTuple):
    """Of one host, although the round's victims were taken off it. It lasts while its load does."""

    by: str
    used: Amounts
    until: float


class _Shape(NamedTuple):
    """All that decides a kind's hosts. Kinds that agree in it are worked out together."""

    cell: str | None
    service_host: str | None
    node: str | None
    requires: tuple[str, ...]
    forbids: tuple[str, ...]
    resources: tuple[tuple[str, int], ...]
    hardware: Hardware
    answer: Answer | None
    refused: tuple[tuple[str, str], ...]  # host and filter


class _Match(NamedTuple):
    """The providers that a query finds."""

    uuids: frozenset[str]
    roots: frozenset[str]

    @classmethod
    def of(cls, query: str) -> "_Match":
        found = placement.providers(query)
        return cls(frozenset(it.uuid for it in found), frozenset(it.root for it in found))


class Eligibility:
    def __init__(self, parked: Parked, recorded: Kinds, wake: Callable[[], None]) -> None:
        """The last leader's findings serve until the scheduler has answered this one, so that no
        request loses its reservation or the room of its victims."""
        self.filters = FilterAnswers(wake)
        self.kinds = Kinds()
        self.members: dict[str, set[str]] = {}  # the requests of each kind
        self.changed: set[str] = set()  # kinds; its reader empties it
        self.sorted: set[str] = set()  # requests that have got a kind; the same
        self.has_rechecked = False  # some kind's hosts have all been checked again, with no change
        self._parked, self._unsorted = parked, parked.watch()
        self._unread: set[str] = set()  # requests that had no RequestSpec
        self._keys: dict[str, tuple[Any, ...]] = {}  # per request: its kind stays while this does
        self._stored: dict[str, Stored] = {}  # per kind
        self._inherited = {kind: it for kind, it in recorded.eligible.items() if it.is_confirmed}
        self._refusals: dict[str, dict[str, Refusal]] = {}  # per kind and host
        self._matches: dict[str, tuple[_Match, beside.Repeated[_Match]]] = {}
        self._worked_out: dict[_Shape, Eligible] = {}
        self._layout, self._sizes = -1, 0
        self._is_stale = True

    def hardware_of(self, kind: str) -> Hardware:
        return self._stored[kind].hardware

    def has_room(
        self, kinds: Sequence[str], tree: Sequence[providers.Provider], gone: Collection[str]
    ) -> bool:
        """Whether one host's providers could serve a server of each kind, once some have gone."""
        wanted = [self.hardware_of(kind) for kind in kinds]
        parts = [part for each in wanted for part in each.parts]
        ports = [port for each in wanted for port in self._ports(each)]
        return providers.has_room(tree, parts, gone) and providers.serves_ports(tree, ports, gone)

    def _ports(self, wanted: Hardware) -> list[providers.Port]:
        def suitable(traits: Sequence[str]) -> frozenset[str] | None:
            found = [self._ask(f"required={trait}").uuids for trait in traits]
            return frozenset.intersection(*found) if found else None

        return [(name, amount, suitable(traits)) for name, amount, traits in wanted.ports]

    def note_refusal(self, kind: str, host: Host, by: str) -> None:
        refusal = Refusal(by, host.used, time.monotonic() + REFUSAL_SECONDS)
        self._refusals.setdefault(kind, {})[host.name] = refusal

    def doubt_traits(self) -> None:
        """Have the next sweep ask Placement again."""
        self._matches, self._worked_out = {}, {}

    def refresh(
        self, placed: Placed, known: providers.Providers, census: cells.Census, sweep: bool
    ) -> None:
        self._sort(sweep)
        if self._layout != placed.layout:
            self._sizes = hash(
                frozenset((h.name, h.up, *h.capacity.items()) for h in placed.hosts.values())
            )
            self._layout, self._worked_out, self._is_stale = placed.layout, {}, True
        if placed.changed:  # which product or kind of core a host gives depends on what it has free
            by_load = [it for it in self._worked_out if hardware.depends_on_host(it.hardware)]
            self._is_stale |= bool([self._worked_out.pop(shape) for shape in by_load])
        if sweep:
            self._ask_again(len(known.known))
        filters = self.filters
        if sweep or self._is_stale or self._refusals or filters.has_reply or filters.has_backlog:
            self._is_stale = True
            self._forget_refusals(placed.hosts)
            self._find(placed.hosts, known.trees, census)
            self._is_stale = False

    def _find(
        self, hosts: Mapping[str, Host], trees: providers.Trees, census: cells.Census
    ) -> None:
        examples = {kind: self._parked.by_id[next(iter(ids))] for kind, ids in self.members.items()}
        failures: dict[str | None, int] = {}
        for each in self._parked.others():
            kind = self.kinds.of_request.get(each.id)
            failures[kind] = max(failures.get(kind, 0), each.failures)
        questions = {
            kind: Question(
                example.servers[0],
                example.need.project,
                (
                    self._sizes,
                    [each and each.node for each in map(census.servers.get, stored.named_servers)],
                    failures.get(kind, 0),
                ),
            )
            for kind, example in examples.items()
            if (stored := self._stored[kind]) is not stored_specs.UNREADABLE
        }
        self.filters.refresh(questions, may_wait=len(hosts) <= beside.SMALL)
        eligible, worked_out = {}, {}
        for kind, example in examples.items():
            answer = self.filters.answers.get(kind)
            if kind not in questions:
                eligible[kind] = Eligible((), example.need.resources, UNREADABLE)
            elif not answer and (inherited := self._inherited.get(kind)):
                present = tuple(name for name in inherited.hosts if name in census.cell_of)
                eligible[kind] = replace(inherited, hosts=present, is_complete=False)
            elif answer or self.filters.is_scheduler_down:
                shape = self._shape(kind, example.need, self.hardware_of(kind), answer)
                found = self._worked_out.get(shape) or self._work_out(
                    shape, list(hosts.values()), trees, census.cell_of
                )
                self._worked_out[shape] = worked_out[shape] = found
                is_stale = answer and kind in self.filters.stale
                eligible[kind] = replace(found, is_complete=False) if is_stale else found
        self._worked_out = worked_out
        self._inherited = {
            kind: it for kind, it in self._inherited.items() if kind in self.filters.stale
        }
        for kind in examples:
            old, new = self.kinds.eligible.get(kind), eligible.get(kind)
            if old is new or old == new:
                continue
            if old and new and replace(old, is_complete=new.is_complete) == new:
                self.has_rechecked |= new.is_complete
            else:
                self.changed.add(kind)
        self.kinds = Kinds(self.kinds.of_request, eligible)

    def _ask_again(self, size: int) -> None:
        wanted = {query for it in self._worked_out for query in (*it.requires, *it.forbids)}
        self._matches = {query: it for query, it in self._matches.items() if query in wanted}
        for query, (match, again) in self._matches.items():
            if (found := again.poll(size)) and found != match:
                self._matches[query], self._worked_out = (found, again), {}

    def _forget_refusals(self, hosts: Mapping[str, Host]) -> None:
        now = time.monotonic()
        self._refusals = {
            kind: lasting
            for kind, refusals in self._refusals.items()
            if (
                lasting := {
                    name: it
                    for name, it in refusals.items()
                    if name in hosts and it.used == hosts[name].used and it.until > now
                }
            )
        }

    def _sort(self, sweep: bool) -> None:
        """Find the kind of each request that has changed. A RequestSpec is read once."""
        new = {}
        for request_id in self._unsorted | (self._unread if sweep else set()):
            request = self._parked.by_id.get(request_id)
            self._is_stale |= bool(request and request.failures)
            key = request and (request.servers[0], request.deadline, request.need.constraints)
            if not request or request.fault or key != self._keys.get(request_id):
                self._drop(request_id)
                if request and key and not request.fault:
                    new[request.servers[0]] = request, key
                    self._unread.add(request_id)
        self._unsorted.clear()
        for server, stored in stored_specs.read(new):
            request, key = new[server]
            self._keys[request.id], need = key, request.need
            text = repr((stored.digest, need.constraints, sorted(need.resources.items())))
            kind = sys.intern(hashlib.sha256(text.encode()).hexdigest()[:16])
            self._is_stale |= kind not in self.members
            if need.ports and stored is not stored_specs.UNREADABLE:
                ports = tuple((name, amount, tuple(traits)) for name, amount, traits in need.ports)
                stored = stored._replace(hardware=replace(stored.hardware, ports=ports))
            self.kinds.of_request[request.id], self._stored[kind] = kind, stored
            self.members.setdefault(kind, set()).add(request.id)
            self.sorted.add(request.id)
            self._unread.discard(request.id)

    def _drop(self, request_id: str) -> None:
        self._unread.discard(request_id)
        self._keys.pop(request_id, None)
        if kind := self.kinds.of_request.pop(request_id, None):
            self.members[kind].remove(request_id)
            if not self.members[kind]:
                del self.members[kind], self._stored[kind]

    def _shape(self, kind: str, need: Need, wanted: Hardware, answer: Answer | None) -> _Shape:
        requires, forbids = answer.queries if answer else ((), ())
        if self.filters.settings.get("disable_fallback_pcpu_query"):
            wanted = replace(wanted, unpinned=None)
        return _Shape(
            need.cell,
            need.service_host,
            need.node,
            (*need.requires, *requires),
            (*need.forbids, *forbids),
            tuple(need.resources.items()),
            wanted,
            answer and answer._replace(inputs=None, expires_at=0),
            tuple((host, each.by) for host, each in self._refusals.get(kind, {}).items()),
        )

    def _ask(self, query: str) -> _Match:
        if query not in self._matches:
            again = beside.Repeated(functools.partial(_Match.of, query), PLACEMENT_SECONDS)
            self._matches[query] = _Match.of(query), again
        return self._matches[query][0]

    def _by_placement(
        self, shape: _Shape, hosts: Sequence[Host], cell_of: Mapping[str, str]
    ) -> list[Host]:
        """It errs towards too many: any provider in a host's tree may meet a requirement."""
        roots = {host.provider for host in hosts}

        def exempt(query: str) -> set[str]:
            wanted = shape.hardware
            if wanted.unpinned and query.removeprefix("required=") in wanted.pcpu_traits:
                return {host.provider for host in hosts if hardware.has_no_pcpu(host)}
            return set()

        for query in shape.requires:
            roots &= self._ask(query).roots | exempt(query)
        for query in shape.forbids:
            roots -= self._ask(query).uuids - exempt(query)
        return [
            host
            for host in hosts
            if host.provider in roots
            and shape.cell in (None, cell_of.get(host.name))
            and shape.service_host in (None, host.service_host)
            and shape.node in (None, host.name)
        ]

    def _work_out(
        self,
        shape: _Shape,
        hosts: Sequence[Host],
        trees: providers.Trees,
        cell_of: Mapping[str, str],
    ) -> Eligible:
        """To have no host is not hopeless, because a trait or an aggregate may yet be added."""
        resources, answer, refused = dict(shape.resources), shape.answer, dict(shape.refused)
        if not (hosts := self._by_placement(shape, hosts, cell_of)):
            return Eligible((), resources, NO_SUCH_HOST)
        is_complete = not refused
        if answer:
            is_complete &= all(host.name in answer.judged for host in hosts)
            unseen = {host.name for host in hosts if not host.up} - answer.judged  # a cell is down
            if not (hosts := [h for h in hosts if h.name in answer.hosts or h.name in unseen]):
                return Eligible((), resources, NO_HOST_PASSES.format(answer.refused_by or "Nova"))
        if not (hosts := [host for host in hosts if host.name not in refused]):
            return Eligible((), resources, NO_VICTIMS_HELP.format(shape.refused[0][1]))
        large = [h for h in hosts if providers.could_hold(trees[h.provider], shape.hardware.parts)]
        if ports := self._ports(shape.hardware):
            large = [h for h in large if providers.serves_ports(trees[h.provider], ports)]
            if not large:
                return Eligible((), resources, NO_HOST_FOR_PORTS)
        groups = _by_hardware(large, resources, shape.hardware)
        given, names = groups[0]
        return Eligible(
            tuple(sorted(names)), given, "", bool(answer), is_complete and len(groups) == 1
        )


def _by_hardware(
    hosts: Sequence[Host], resources: Amounts, wanted: Hardware
) -> list[tuple[Amounts, list[str]]]:
    """A round takes a request in one size. Of those that hosts could give it, the first with room
    comes first, as in Nova."""
    by_name = {host.name: host for host in hosts}
    offered = ((host.name, host, hardware.has_no_pcpu(host)) for host in hosts)
    groups = hardware.group_hosts(offered, resources, wanted) or [(resources, [])]
    if len(groups) == 1:
        return groups

    def fits(group: tuple[Amounts, list[str]], now: bool) -> bool:
        return any(
            all(
                amount + (host.used.get(name, 0) if now else 0) <= host.capacity.get(name, 0)
                for name, amount in group[0].items()
            )
            for host in map(by_name.__getitem__, group[1])
            if host.up or not now
        )

    possible = [group for group in groups if fits(group, now=False)] or groups[:1]
    return sorted(possible, key=lambda group: not fits(group, now=True))

"""Which hosts each kind of waiting request could use if they had the room.

Placement decides by zones, aggregates and traits, and Nova's own filters by everything else.
"""

import functools
import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nova_fairshare.ledger import hardware
from nova_fairshare.model import Amounts, Eligible, Hardware, Host, Kinds, Need, Request
from nova_fairshare.nova_compat import cells, placement, stored_specs
from nova_fairshare.nova_compat.stored_specs import Stored
from nova_fairshare.observe import providers
from nova_fairshare.observe.filter_answers import Answer, FilterAnswers, Question

NO_SUCH_HOST = "capacity: no host has the zone, aggregates and traits that the request needs"
NO_HOST_PASSES = "capacity: {} refuses every host that the request could use"
NO_VICTIMS_HELP = "capacity: {} would refuse the request even with servers preempted for it"
UNREADABLE = "invalid: the queue service cannot read Nova's record of the request; see its log"

# Traits and aggregates change a provider's generation, but so does every allocation.
PLACEMENT_SECONDS = 5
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


class Eligibility:
    def __init__(self) -> None:
        self.filters = FilterAnswers()
        self._stored: dict[tuple[Any, ...], tuple[str, Stored]] = {}
        self._inherited: dict[str, Eligible] = {}
        self._hardware: dict[str, Hardware] = {}
        self._refusals: dict[str, dict[str, Refusal]] = {}  # per kind and host
        self._matches: dict[str, list[placement.Provider]] = {}
        self._generations: object = None
        self._asked_at = 0.0

    def take_over(self, recorded: Kinds) -> None:
        """The last leader's findings serve until the scheduler has answered this one, so that no
        request loses its reservation or the room of its victims."""
        self._inherited = {kind: it for kind, it in recorded.eligible.items() if it.is_confirmed}

    def hardware_of(self, kind: str) -> Hardware:
        return self._hardware[kind]

    def note_refusal(self, kind: str, host: Host, by: str) -> None:
        refusal = Refusal(by, host.used, time.monotonic() + REFUSAL_SECONDS)
        self._refusals.setdefault(kind, {})[host.name] = refusal

    def find(
        self,
        requests: Sequence[Request],
        hosts: Sequence[Host],
        trees: providers.Trees,
        census: cells.Census,
    ) -> Kinds:
        self._forget(hosts, trees)
        of_request, kinds = self._sort([each for each in requests if not each.fault])
        self._hardware = {kind: stored.hardware for kind, (stored, _) in kinds.items()}
        sizes = hash(frozenset((h.name, h.up, *h.capacity.items()) for h in hosts)) if kinds else 0
        questions = {
            kind: Question(
                alike[0].servers[0],
                alike[0].need.project,
                (
                    sizes,
                    [each and each.node for each in map(census.servers.get, stored.named_servers)],
                    max(each.failures for each in alike),
                ),
            )
            for kind, (stored, alike) in kinds.items()
            if stored is not stored_specs.UNREADABLE
        }
        self.filters.refresh(questions)

        work_out = functools.cache(
            lambda shape: self._work_out(shape, hosts, trees, census.cell_of)
        )
        eligible = {}
        for kind, (stored, alike) in kinds.items():
            answer = self.filters.answers.get(kind)
            if kind not in questions:
                eligible[kind] = Eligible((), alike[0].need.resources, UNREADABLE)
            elif not answer and (inherited := self._inherited.get(kind)):
                present = tuple(name for name in inherited.hosts if name in census.cell_of)
                eligible[kind] = replace(inherited, hosts=present, is_complete=False)
            elif answer or self.filters.is_scheduler_down:
                found = work_out(self._shape(kind, alike[0].need, stored.hardware, answer))
                is_stale = answer and kind in self.filters.stale
                eligible[kind] = replace(found, is_complete=False) if is_stale else found
        self._inherited = {
            kind: it for kind, it in self._inherited.items() if kind in self.filters.stale
        }
        return Kinds(of_request, eligible)

    def _forget(self, hosts: Sequence[Host], trees: providers.Trees) -> None:
        now = time.monotonic()
        generations = [(root, each.generation) for root in trees for each in trees[root]]
        if generations != self._generations and now - self._asked_at > PLACEMENT_SECONDS:
            self._matches, self._generations, self._asked_at = {}, generations, now
        used = {host.name: host.used for host in hosts} if self._refusals else {}
        self._refusals = {
            kind: lasting
            for kind, refusals in self._refusals.items()
            if (
                lasting := {
                    h: r for h, r in refusals.items() if r.used == used.get(h) and r.until > now
                }
            )
        }

    def _sort(
        self, requests: Sequence[Request]
    ) -> tuple[dict[str, str], dict[str, tuple[Stored, list[Request]]]]:
        """The kind of each request, and the requests of each kind. A RequestSpec is read once."""
        keyed = {(r.servers[0], r.deadline, r.need.constraints): r for r in requests}
        new = {r.servers[0]: key for key, r in keyed.items() if key not in self._stored}
        for server, stored in stored_specs.read(new):
            key, need = new[server], keyed[new[server]].need
            text = repr((stored.digest, need.constraints, sorted(need.resources.items())))
            self._stored[key] = hashlib.sha256(text.encode()).hexdigest()[:16], stored
        self._stored = {key: self._stored[key] for key in keyed if key in self._stored}
        of_request, kinds = {}, dict[str, tuple[Stored, list[Request]]]()
        for key, (kind, stored) in self._stored.items():
            of_request[keyed[key].id] = kind
            kinds.setdefault(kind, (stored, []))[1].append(keyed[key])
        return of_request, kinds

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

    def _ask(self, query: str) -> list[placement.Provider]:
        if query not in self._matches:
            self._matches[query] = placement.providers(query)
        return self._matches[query]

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
            roots &= {provider.root for provider in self._ask(query)} | exempt(query)
        for query in shape.forbids:
            roots -= {provider.uuid for provider in self._ask(query)} - exempt(query)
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

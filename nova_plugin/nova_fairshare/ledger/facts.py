"""Builds every snapshot that libcore is given.

The leader has most of the facts in memory, `views/snapshot.py` reads them for other processes, and
the filter needs only a few.
"""

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, grants, moves, preemptions, records
from nova_fairshare.db.grants import Grant, Holder
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import budgets, packed, plans, snapshot
from nova_fairshare.ledger.booking_flavors import Flavored
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.deficits import Deficits
from nova_fairshare.ledger.moves import Destinations, drain_notice, under_way
from nova_fairshare.model import (
    DRAIN,
    Account,
    Action,
    Allocation,
    Amounts,
    Control,
    Eligible,
    Hold,
    Host,
    Kinds,
    Note,
    Request,
    ServerGroup,
    Usage,
    total,
)

HELD = "held: an operator has put the request on hold"
BEHIND_PROBE = "capacity: the last try of a like request failed, so they are tried one at a time"

_Shared = TypeVar("_Shared", bound="Shared")


@dataclass(frozen=True)
class Shared:
    """The records that other processes write too, and so are always read afresh."""

    holds: list[Hold]
    groups: list[ServerGroup]
    accounts: list[Account]
    grants: dict[Holder, list[Grant]]
    preemptions: list[Action]
    moves: list[Action] = field(default_factory=list)
    withdrawn_notices: list[Action] = field(default_factory=list)  # of the drains' present windows

    @classmethod
    def select(
        cls: type[_Shared], db: sa.Connection, policy: Policy, calendar: Calendar
    ) -> _Shared:
        now = clock.now()
        drains = {each["id"]: each["from"] for each in calendar.booked if not each["group"]}
        return cls(
            records.select(db, Hold),
            records.select(db, ServerGroup),
            records.select(db, Account) if policy.has_budgets else [],
            grants.of(db, None, int(now)) if policy.has_budgets else {},
            preemptions.recent(db, now),
            moves.live(db),
            moves.withdrawn_notices(db, drains),
        )

    @property
    def drain_notices(self) -> list[Action]:
        """For each server, the one that stands, or else the first that it was given."""
        standing = (each for each in self.preemptions if each.cause == DRAIN and each.is_pending)
        by_server = {each.server: each for each in (*reversed(self.withdrawn_notices), *standing)}
        return list(by_server.values())


class Settings(NamedTuple):
    """From the leader's nova.conf. It stores each as a note, for processes that have another."""

    max_victims: int = 0
    members_victims: int = 0
    max_preemptions_per_hour: int = 0
    shelve_time: int = 0
    preempt_notice: int = 0
    max_wait: int | None = None

    @classmethod
    def configured(cls, victims: int = 0, members_victims: int = 0) -> "Settings":
        return cls(victims, members_victims, *(CONF.fairshare[name] for name in cls._fields[2:]))

    @classmethod
    def read(cls, db: sa.Connection) -> "Settings":
        return cls(**{it.name: it.value for it in records.select(db, Note, name=cls._fields)})

    @property
    def wait_cap(self) -> float:
        return math.inf if self.max_wait is None else self.max_wait


class Rows(NamedTuple):
    """The part of the facts that is packed already."""

    hosts: packed.Many
    requests: packed.Many
    servers: packed.Many
    templates: Mapping[str, Request]  # a request that stands for each


@functools.lru_cache(maxsize=1)
def _names_in(host_pages: tuple[bytes, ...]) -> frozenset[str]:
    """These pages seldom change, since a host's row leaves out its servers."""
    return frozenset(name for page in host_pages for name in packed.host_names(page))


def _document(settings: Settings, **keys: Any) -> Document:
    return snapshot.present(
        version=1,
        shelve_takes=settings.shelve_time,
        preemption_notice=settings.preempt_notice,
        **keys,
    )


def for_filter(
    policy: Policy,
    control: Control,
    now: float,
    request: Document,
    *,
    hosts: Collection[str],
    host_rows: list[bytes],
    holds: Iterable[Hold],
    groups: Iterable[ServerGroup],
    booked: list[Document],
    is_contended: bool,
) -> bytes:
    """The last round's totals stand for the servers, so `holds` are only those taken since."""
    document = _document(
        Settings.configured(),
        capacity=control.capacity,
        server_groups={
            it.id: snapshot.server_group(it, now, [n for n in it.members.values() if n in hosts])
            for it in groups
        },
        servers=list(snapshot.holds(policy, holds, hosts, {each["id"] for each in booked})),
        **(snapshot.reserved_room if is_contended else snapshot.room_for_moves)(control, now),
        booked=booked or None,
        waiting=[request],
    )
    return packed.snapshot(document, now, host_rows)


@dataclass(frozen=True)
class Facts:
    """All that a round decides on. With `rows`, `allocations` and `requests` need have only those
    that no row describes in full, and `hosts` only those that have holds."""

    policy: Policy
    control: Control
    now: float
    settings: Settings
    shared: Shared
    calendar: Calendar
    deficits: Deficits
    hosts: Mapping[str, Host]
    unowned: Mapping[str, Amounts]  # per host: the room that is taken and counts against nobody
    allocations: list[Allocation]
    usage: list[Usage]
    requests: list[Request]
    kinds: Kinds
    running: dict[str, Counter[str]]  # what servers have cost each holder since their last entries
    paid: dict[str, float]  # per server
    leaving: dict[str, str]  # victim: request or booking
    behind_probes: Collection[str]
    paused_probes: Mapping[str, dict[str, float]]  # per pool: until when
    rows: Rows | None = None
    destinations: Destinations = field(default_factory=Destinations)
    passed: float = field(default_factory=clock.passed)  # so that no wrong clock moves a deficit

    @property
    def host_count(self) -> int:
        return len(self.rows.hosts if self.rows else self.hosts)

    @functools.cached_property
    def host_names(self) -> Collection[str]:
        return _names_in(tuple(self.rows.hosts)) if self.rows else self.hosts

    @functools.cached_property
    def _booking_flavors(self) -> dict[str, Flavored]:
        """Without the hosts that have gone since the scheduler was asked."""
        flavors = self.calendar.flavors
        lists = {id(it.hosts): it.hosts for it in flavors.values() if it.hosts}
        left = {key: tuple(filter(self.host_names.__contains__, it)) for key, it in lists.items()}
        return {
            key: it._replace(hosts=left.get(id(it.hosts), it.hosts)) for key, it in flavors.items()
        }

    @property
    def new_max_wait(self) -> int:
        """Of a request that is made now, with no hint."""
        given = self.settings.max_wait
        return self.policy.default_max_wait if given is None else given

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
            if snapshot.contends(each, self.kinds.get(each.id))
            and each.id not in self.behind_probes
        }

    def reason(self, request: Request, answer: plans.Refusal | None) -> str | None:
        """Why the request waits. `answer` is its entry in the plan, if it has one."""
        if request.on_hold:
            return HELD
        if (eligible := self.kinds.get(request.id)) and eligible.reason:
            return eligible.reason
        if request.id in self.behind_probes:
            return BEHIND_PROBE
        return snapshot.in_words(answer) if answer else None

    def encode(self, looks_ahead: bool = True, **keys: Any) -> bytes:
        document = (self.whole if looks_ahead else self.document) | keys
        if not self.rows:
            return engine.encode(document)
        return packed.snapshot(document, self.now, *self.rows[:3])

    @functools.cached_property
    def whole(self) -> Document:
        """With what only estimates, extensions and bookings need."""
        shared = self.shared
        dated = budgets.dated_grants(shared.accounts, shared.grants, self.running, int(self.now))
        return self.document | ({"grants": dated} if any(dated.values()) else {})

    @functools.cached_property
    def document(self) -> Document:
        waiting, templates = self.contenders, self.rows.templates if self.rows else {}
        victims = self.shared.preemptions
        served, being_taken = preemptions.served(victims), preemptions.being_taken(victims)
        numbers: dict[tuple[str, ...], str] = {}
        by_identity: dict[int, str] = {}  # hashing a list of hosts takes long

        def name_of(hosts: tuple[str, ...]) -> str | None:
            if len(hosts) < self.host_count and id(hosts) not in by_identity:
                by_identity[id(hosts)] = numbers.setdefault(hosts, str(len(numbers)))
            return by_identity.get(id(hosts))

        def set_of(request: Request) -> str | None:
            return name_of(self.kinds.eligible[self.kinds.of_request[request.id]].hosts)

        flavors = {
            key: snapshot.present(
                resources=it.resources or None,
                hosts=None if it.hosts is None else name_of(it.hosts),
            )
            for key, it in self._booking_flavors.items()
        }
        groups = {group.id: snapshot.server_group(group, self.now) for group in self.shared.groups}
        for each in waiting.values():
            if each.need.group_size and each.need.group in groups:
                groups[each.need.group]["size"] = each.need.group_size
        listed = [self._request(it, set_of(it), groups, it.id in served) for it in waiting.values()]
        shared = [
            self._request(self.as_given(it), set_of(it), groups, is_served=False) | {"id": name}
            for name, it in templates.items()
        ]
        hosts = (
            snapshot.host(each, self.unowned.get(name, {})) for name, each in self.hosts.items()
        )
        taken = (hold for hold in self.shared.holds if hold.request not in waiting)
        booked = {each["id"] for each in self.calendar.booked}
        moving = under_way(self.allocations, self.shared.moves)
        move_to = {uuid: name_of(hosts) for uuid, hosts in self.destinations.of_server.items()}
        told = {each.server: drain_notice(each, self.now) for each in self.shared.drain_notices}
        servers = [
            self._server(it, groups, booked, being_taken, moving.get((it.consumer, it.host), {}))
            | snapshot.present(
                move_to=move_to.get(it.consumer), drain_notice=told.get(it.moving or it.consumer)
            )
            for it in self.allocations
            if it.project
        ]
        held = snapshot.holds(self.policy, taken, self.hosts, booked, groups)
        return _document(
            self.settings,
            now=None if self.rows else self.now,
            max_wait=self.new_max_wait,
            hosts=None if self.rows else list(hosts),
            host_sets={name: hosts for hosts, name in numbers.items()},
            server_groups=groups,
            servers=[*servers, *(it | {"movable": False, "shelvable": False} for it in held)],
            disabled=self.destinations.disabled or None,
            may_move=None if self.destinations.may_move else False,
            waiting=listed,
            templates=shared or None,
            **snapshot.reserved_room(self.control, self.now),
            **self.calendar.for_snapshot(self.policy),
            deficits=self.deficits.for_snapshot(self.policy, self.passed),
            booking_flavors=flavors or None,
            history=snapshot.history(self.policy, self.usage, self.now),
            spent=budgets.spent(self.shared.accounts, self.running),
            max_victims=self.settings.max_victims,
            victims_per_hour=self.settings.max_preemptions_per_hour,
            members_victims=self.settings.members_victims,
        )

    def _server(
        self,
        allocation: Allocation,
        groups: Collection[str],
        booked: Collection[str],
        being_taken: Collection[str],
        moving: Document,
    ) -> Document:
        if "vacating" in moving:
            allocation = replace(allocation, ends_at=None, at_end=None, booking=None)
        described = snapshot.server(allocation) | moving
        described |= snapshot.present(
            leaving_for=self.leaving.get(allocation.consumer),
            being_taken=allocation.consumer in being_taken or None,
        )
        described |= snapshot.in_booked_room(described.pop("booking", None), booked)
        if allocation.server_group not in groups:
            described.pop("server_group", None)
        if "ends_at" in described:
            described["ends_in"] = described.pop("ends_at") - self.now
        if "idle_since" in described:
            described["idle_for"] = max(self.now - described.pop("idle_since"), 0)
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
        described = snapshot.request(
            it.id,
            it.need,
            len(it.servers),
            waited=max(self.now - it.submitted_at, 0),
            max_wait=snapshot.max_wait(it, self.settings.wait_cap),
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

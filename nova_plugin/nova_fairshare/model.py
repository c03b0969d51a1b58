"""The records of the ledger and the queue. Times are Unix seconds, by `db/clock.py`."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Amounts = dict[str, int]


def total(amounts: Iterable[Amounts]) -> Amounts:
    result: Amounts = {}
    for each in amounts:
        for name, amount in each.items():
            result[name] = result.get(name, 0) + amount
    return result


@dataclass(frozen=True)
class Control:
    """What the queue service has published, and its lease."""

    writes: int  # counts the transactions that have held the lock
    epoch: int  # counts the leader's writes, and so fences a leader that has stalled
    leader: str | None
    lease_until: float
    policy_digest: str | None  # None until a round has run
    capacity: dict[str, Amounts]  # per pool
    totals: dict[str, Any]  # the plan's other figures per pool,
    tallied_at: float  # and the time of that round, or 0
    reservations: list[dict[str, Any]]  # in outline, at that time
    metered_from: int | None  # since when the policy has had budgets,
    metered_until: int | None  # and how far the books have followed Nova
    carried: dict[str, Any] | None = None  # that plan's `reservations` and `carried`, whole
    booking_changes: int = 0  # counts the bookings that have been made, changed or deleted


@dataclass(frozen=True)
class Host:
    """A compute node with its child providers."""

    name: str
    provider: str
    service_host: str
    aggregates: list[str]
    up: bool
    capacity: Amounts
    max_unit: Amounts = field(default_factory=dict)
    used: Amounts = field(default_factory=dict)
    promised: Amounts = field(default_factory=dict)  # by the holds that the totals count
    epoch: int = field(default=0, compare=False)  # in which it or a server on it last changed


class End(NamedTuple):
    """Of a server's term."""

    at: float
    at_end: str


@dataclass(frozen=True)
class Allocation:
    """What Placement has allocated to one consumer on one host."""

    consumer: str
    host: str
    project: str | None  # None for room that is taken but counts against nobody
    user: str | None
    resources: Amounts
    price_factor: float = 1
    paid: float | None = None  # towards launch charges, while one may be due
    preemptible: bool = False  # by its flavor and its present state
    server_group: str | None = None  # known only for the groups in the ledger
    obstacle: str | None = None  # why it cannot be taken although its flavor is preemptible
    moving: str | None = None  # the server, if the consumer is a migration of it
    ends_at: float | None = None  # as in `End`, if that end can be counted on
    at_end: str | None = None
    booking: dict[str, Any] | None = None  # as `Hold.window`
    idle_since: float | None = None  # once its warning has run out
    is_stopped: bool | None = None  # known only for an idle server, and where servers may move
    unmovable: str | None = None  # why it is not moved, or only for a drain; known only there
    unshelvable: str | None = None  # why a drain of its host cannot shelve it


@dataclass(frozen=True)
class Hold:
    """Room promised to one server until Placement or Nova shows what became of it."""

    id: str
    server: str
    project: str
    user: str | None
    pool: str
    host: str | None
    resources: Amounts
    taken_at: float
    request: str | None = None  # the waiting request that a round took it for
    sibling: bool = False  # for another member of `server`'s multi-create, whose id is unknown
    price_factor: float = 1
    paid: float = 0
    server_group: str | None = None
    counted: bool = field(default=False, compare=False)  # in the totals
    term: dict[str, Any] | None = None  # see `ledger/time_limits.py`

    @property
    def window(self) -> dict[str, Any] | None:
        """That its term ends with: the booking's "id", "until" when, and whether that is "prepaid".
        It has "is_beside" for a server of a multi-create that got free room beside booked room."""
        return self.term.get("booking") if self.term else None

    @property
    def booking(self) -> dict[str, Any] | None:
        """The window, if the room is booked."""
        return None if not self.window or self.window.get("is_beside") else self.window


@dataclass(frozen=True)
class Booking:
    """One that a member or an operator has made. Those of the policy are not stored."""

    id: str
    number: int  # older ones get their room first
    made_at: int
    made_by: str
    project: str | None  # that pays for a member's
    asked: dict[str, Any]  # as in a snapshot's `bookings`
    settled_until: int  # how far it has been charged,
    settle_at: int  # and when that is to go on
    used_until: int = 0
    deleted_at: int | None = None
    owed: list[dict[str, Any]] | None = None  # each an `Entry`, for it as it was before a change


@dataclass(frozen=True)
class Usage:
    """The sum of one project's allocations in one pool, and its history."""

    pool: str
    project: str
    used: Amounts  # on hosts that are up
    offline: Amounts
    average: dict[str, float]  # of `used`, as it was at `since`
    since: float


@dataclass(frozen=True)
class Need:
    """What each server of a request asks for."""

    project: str
    user: str | None
    resources: Amounts
    cores: int  # as Nova's quota counts them
    ram: int
    pool: str | None = None
    requires: list[str] = field(default_factory=list)  # queries on Placement's providers that
    forbids: list[str] = field(default_factory=list)  # a host must match, and must not
    strict_group: str | None = None  # its server group, if that has a hard policy
    service_host: str | None = None
    node: str | None = None
    price_factor: float = 1
    server_group: str | None = None
    group_size: int | None = None
    unshelve: bool = False  # the server exists, and is shelved
    preempted: bool = False  # by the queue service, which also brings it back
    cell: str | None = None  # that it cannot leave
    time_limit: int | None = None  # as its user has asked
    max_time_limit: int | None = None  # of its flavor
    shelvable: bool = True  # by its flavor
    not_before: int | None = None
    keeps_term: bool = False  # as a preempted server always does
    ends_at: float | None = None  # of the term that it keeps
    last_at_end: str | None = None  # of the term that the server has, or had when it was shelved
    ports: list[Any] = field(default_factory=list)  # as `Hardware.ports`
    user_deletes: bool = False  # at the end of its term
    errors: int = 0  # tries at its unshelve that have failed, but not for room or in an outage
    min_time_limit: int | None = None  # the shortest term that its user would take

    @property
    def group(self) -> str | None:
        return self.server_group or self.strict_group

    @property
    def constraints(self) -> tuple[str | None, ...]:
        """The same for all requests that may use the same hosts."""
        place = self.cell, self.service_host, self.node
        return *place, repr(self.ports), *self.requires, None, *self.forbids


@dataclass(frozen=True)
class Hardware:
    """What a request's amounts in Placement leave unsaid."""

    devices: tuple[tuple[int, tuple[str, ...]], ...] = ()  # per PCI alias: count, class patterns
    unpinned: int | None = None  # the VCPU of a pinned server on a host that has no PCPU
    parts: tuple[tuple[str, int], ...] = ()  # amounts that must each come from one provider
    pcpu_traits: tuple[str, ...] = ()  # required or forbidden only where it gets PCPU
    ports: tuple[tuple[str, int, tuple[str, ...]], ...] = ()  # as `parts`, with required traits


@dataclass(frozen=True)
class Eligible:
    """The hosts that a kind of request could use if they had the room."""

    hosts: tuple[str, ...]
    resources: Amounts  # of each server, as those hosts would give them
    reason: str = ""  # why the request is left out of the round
    is_confirmed: bool = True  # by Nova's filters
    is_complete: bool = True  # no other host could ever serve it


@dataclass(frozen=True)
class Kinds:
    """The waiting requests, by what decides their hosts."""

    of_request: dict[str, str] = field(default_factory=dict)
    eligible: dict[str, Eligible] = field(default_factory=dict)

    def get(self, request: str) -> Eligible | None:
        """None until a request has been looked at."""
        return self.eligible.get(self.of_request.get(request, ""))

    def to_json(self) -> dict[str, Any]:
        """Without the requests. Each list of hosts stands once."""
        sets: dict[tuple[str, ...], int] = {}
        lists = {id(each.hosts): each.hosts for each in self.eligible.values()}
        numbers = {key: sets.setdefault(hosts, len(sets)) for key, hosts in lists.items()}
        eligible = {
            kind: vars(each) | {"hosts": numbers[id(each.hosts)]}
            for kind, each in self.eligible.items()
        }
        return {"eligible": eligible, "sets": list(map(list, sets))}

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "Kinds":
        if not stored:
            return cls()
        sets = list(map(tuple, stored["sets"]))
        eligible = {
            kind: Eligible(**each | {"hosts": sets[each["hosts"]]})
            for kind, each in stored["eligible"].items()
        }
        return cls({}, eligible)


@dataclass(frozen=True)
class Outlook:
    """What lies ahead of one project's requests, as of the last forecast."""

    project: str
    requests: dict[str, list[Any]]  # id: as `outlooks.Ahead`


@dataclass(frozen=True)
class Trust:
    """A Keystone trust, kept until its request has ended and its servers are built.

    It is recorded before it is made, so that it can be found by its label after a crash.
    """

    label: str
    request: str
    servers: list[str]
    id: str | None = None


class Stage(str, enum.Enum):
    WAITING = "waiting"
    PLANNED = "planned"  # a round has given it holds, or a fault
    SENT = "sent"  # a message with its token is on the way to a conductor
    SCHEDULING = "scheduling"  # one conductor has it, and may still lose it
    BUILDING = "building"  # that conductor creates the servers; it is never replayed again
    STARTED = "started"  # its secrets are erased, and it is watched until the builds are over


IN_FLIGHT = (Stage.SENT, Stage.SCHEDULING, Stage.BUILDING)


@dataclass(frozen=True)
class Request:
    """A parked create or unshelve, without its secrets."""

    id: str  # for a create, its first server's at the time of parking
    servers: list[str]
    need: Need
    submitted_at: float
    deadline: float
    trust: str | None = None
    stage: Stage = Stage.WAITING
    token: str | None = None  # names one attempt
    lease_until: float | None = None
    pool: str | None = None  # of the latest attempt
    failures: int = 0
    paused: dict[str, float] = field(default_factory=dict)  # pool: until when
    over_quota: bool = False
    reason: str = ""  # as shown on the servers
    fault: str | None = None  # once set, the request is to end in ERROR with this message
    kept: list[str] | None = None  # a host per server, where servers are being preempted for it
    on_hold: bool = False  # by an operator
    promoted: bool = False

    def expires_at(self, max_wait: float) -> float:
        """A lower max_wait also binds those that wait already, so that 0 empties the queue."""
        if (self.need.preempted or self.need.not_before) and max_wait:
            return self.deadline
        return min(self.deadline, self.submitted_at + max_wait)


@dataclass(frozen=True)
class GroupTotals:
    """One entry of the last plan: a group in a pool, or the credits of a user or a group."""

    kind: str  # "pools", "users" or "groups"
    pool: str  # empty for credits
    name: str
    figures: dict[str, Any]


@dataclass(frozen=True)
class Note:
    """Something that the queue service knows, for those who only read the database."""

    name: str
    value: Any


@dataclass(frozen=True)
class ServerGroup:
    """One of Nova's server groups, while members wait or have lately started."""

    id: str
    policy: str
    max_per_host: int
    size: int | None = None
    started_at: float = 0  # its latest member
    members: dict[str, str] = field(default_factory=dict)  # server: node


# The causes of the actions that a round plans. A drain shelves; any live migration is a move.
PREEMPTION, IDLE, DRAIN, MOVE = "preemption", "idle", "drain", "move"
SHELVE, DELETE, STOP, CONFIRM, MIGRATE = "shelve", "delete", "stop", "confirm", "migrate"
DISCARD = "discard"  # deletes a shelved server, and keeps its volumes


class ActionStage(str, enum.Enum):
    PLANNED = "planned"
    NOTICE = "notice"  # the notice is on the server
    ACTING = "acting"  # the notice has run out
    WITHDRAWING = "withdrawing"  # the notice and the lock are to be taken off the server
    DONE = "done"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Action:
    """One thing that the queue service does to a server, which has one live action at most. The
    row stays as the record."""

    id: str
    server: str
    project: str
    cause: str
    verb: str
    why: str  # for people
    named_at: float
    stage: ActionStage = ActionStage.PLANNED
    due_at: float | None = None  # set once a notice is on the server
    token: str | None = None  # names the call to Nova, and its snapshot
    lease_until: float | None = None  # for the server's tasks, then for the call; at last, its end
    retry_at: float | None = None  # for a call that has to be made again
    tries: int = 0  # calls that have failed
    was_running: bool = False  # unless its user had stopped or shelved it
    prior_lock: str | None = None  # to put back; None unless the action has locked the server
    obstacle: str | None = None  # why it only stops the server, or why it has failed
    request: str = ""  # that a preemption or a move makes room for,
    booking: str | None = None  # or the booking
    allocations: dict[str, str] | None = None  # as `leaving`, if a migration's is among them
    details: dict[str, Any] | None = None  # a move's hosts, or a drain's notice

    @property
    def deletes(self) -> bool:
        return self.verb == DELETE

    @property
    def leaving(self) -> dict[str, str]:
        """The consumers that have been named, each with what it makes room for."""
        return self.allocations or {self.server: self.booking or self.request}

    def detail(self, name: str) -> Any:
        return (self.details or {})[name]

    @property
    def is_pending(self) -> bool:
        return self.stage in (ActionStage.PLANNED, ActionStage.NOTICE, ActionStage.ACTING)

    @property
    def is_live(self) -> bool:
        return self.is_pending or self.stage is ActionStage.WITHDRAWING

    @property
    def has_begun(self) -> bool:
        """Whether its notice or its lock may be on the server."""
        return self.due_at is not None or self.prior_lock is not None

    @property
    def is_only_a_drains_notice(self) -> bool:
        """Or less: one that has yet to be given."""
        return self.cause == DRAIN and self.gives_way

    @property
    def gives_way(self) -> bool:
        """To the server's terms. A drain's notice may run for days, and must suspend none."""
        return not self.has_begun or (self.cause == DRAIN and self.stage is ActionStage.NOTICE)


@dataclass(frozen=True)
class Account:
    """The budget of a user or a group. Credits are in millionths, here and below."""

    kind: str  # "users" or "groups"
    name: str
    budget: int
    refill: str
    next_refill: int | None
    balance: int  # the sum of its entries


@dataclass(frozen=True)
class Entry:
    """One line of the books. It is never changed, and goes only when it is folded into a sum."""

    kind: str
    name: str
    at: int  # for a charge by the hour, the start of the time that it covers
    type: str  # "charge", "refund", "refill", "grant" or "expiry"
    amount: int  # below 0 for a charge
    server: str | None = None
    note: str = ""


@dataclass
class Meter:
    """How far a server has been charged."""

    server: str
    since: int
    steps: int = 0  # of its history
    host: str | None = None  # None while it costs nothing for being nowhere
    flavor: int | None = None
    resources: Amounts = field(default_factory=dict)
    price_factor: float = 1
    cost: int = 0
    payers: list[list[str]] = field(default_factory=list)  # kind, name, and "launch" or "hour"
    paid: int = 0  # the highest cost that it has been launched at
    attempt: dict[str, Any] | None = None  # what to refund if its latest start fails
    ended: bool = False
    prepaid: dict[str, Any] | None = None  # as `Hold.booking`, with the "resources" that it covers

"""The records of the ledger and the queue. Times are seconds since the epoch."""

import enum
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

Amounts = dict[str, int]


def total(amounts: Iterable[Amounts]) -> Amounts:
    result: Counter[str] = Counter()
    for each in amounts:
        result.update(each)
    return dict(result)


@dataclass(frozen=True)
class Control:
    """What the queue service has published, and its lease."""

    epoch: int  # counts the leader's writes, and so fences a leader that has stalled
    leader: str | None
    lease_until: float
    policy: bytes | None
    capacity: dict[str, Amounts]  # per pool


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


@dataclass(frozen=True)
class Claim:
    """What Placement has allocated to one consumer on one host."""

    consumer: str
    host: str
    project: str | None  # None for room that is taken but counts against nobody
    user: str | None
    resources: Amounts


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


@dataclass(frozen=True)
class Usage:
    """The sum of one project's claims in one pool, so that the filter need not read them."""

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
    """A parked create, without its secrets."""

    id: str  # its first server's, at the time of parking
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

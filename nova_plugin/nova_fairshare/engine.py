"""libcore as Python sees it. Bad input raises ValueError, with its place and cause."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable
from typing import Any

from nova_fairshare import _core, zones

Document = dict[str, Any]

MAX_POLICY_BYTES = _core.MAX_POLICY_BYTES
MAX_SNAPSHOT_BYTES = _core.MAX_SNAPSHOT_BYTES
MAX_TRACE_BYTES = _core.MAX_TRACE_BYTES
YOUNG_SECONDS = _core.YOUNG_SECONDS
MILLION = 1_000_000  # the books count in millionths of a credit
EMPTY = b'{"version": 1}'

accrue = _core.accrue
duration = _core.duration
next_refill = _core.next_refill
refills = _core.refills
due = _core.due
packing_weights = _core.packing_weights
preference_weights = _core.preference_weights
time_zones = zones.time_zones


def read_file(path: str, limit: int) -> bytes:
    """Read no more than libcore needs to see that a file is over its limit."""
    try:
        with open(path, "rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise ValueError(error.strerror) from error


def encode(document: Document) -> bytes:
    return json.dumps(document).encode()


def account(**facts: Any) -> Document:
    answer: Document = json.loads(_core.account(encode(facts)))
    return answer


def _zones_named(policy: bytes) -> list[object]:
    """libcore says what is wrong with a text that is no policy."""
    named: list[object] = []
    if b"time_zone" in policy:
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(policy, object_hook=lambda each: named.append(each.get("time_zone")))
    return named


def _with_zone(booking: Document) -> Document:
    return {"booking": booking, "time_zones": time_zones([booking.get("time_zone")])}


class Policy:
    """A checked policy. It never changes, so threads may share it."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._handle = _core.read_policy(text, encode(time_zones(_zones_named(text))))
        self.has_time_limits = _core.has_time_limits(self._handle)
        self.has_idle, self.has_keep_shelved = _core.has_idleness(self._handle)
        self.default_max_wait = _core.default_max_wait(self._handle)

    @functools.cached_property
    def pools(self) -> frozenset[str]:
        return frozenset(self.plan(EMPTY)["pools"])

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @functools.cached_property
    def document(self) -> Document:
        document: Document = json.loads(self.text)
        return document

    @functools.cached_property
    def has_budgets(self) -> bool:
        kinds = self.document.get("credits", {}).values()
        return any("budget" in terms for holders in kinds for terms in holders.values())

    @functools.cached_property
    def has_history(self) -> bool:
        return any(self.decay(pool, 10**6, 10**6, 0) for pool in self.pools)

    def pool_of(self, aggregates: tuple[str, ...]) -> str:
        return _core.pool_of(self._handle, aggregates)

    def group_of(self, project: str) -> str:
        return _core.group_of(self._handle, project) or project

    def lineage(self, project: str) -> list[str]:
        """The project's group and those above it."""
        groups = []
        group = _core.group_of(self._handle, project)
        while group:
            groups.append(group)
            group = _core.parent_of(self._handle, group)
        return groups or [project]

    def decay(self, pool: str, average: float, use: float, seconds: float) -> float:
        return _core.decay(self._handle, pool, average, use, seconds)

    def plan(self, snapshot: bytes) -> Document:
        plan: Document = json.loads(self.plan_text(snapshot))
        return plan

    def plan_text(self, snapshot: bytes) -> bytes:
        return _core.plan(self._handle, snapshot)

    def admit(self, snapshot: bytes, offer: bytes) -> Document:
        answer: Document = json.loads(_core.admit(self._handle, snapshot, offer))
        return answer

    def extend(self, snapshot: bytes, /, **question: Any) -> Document:
        answer: Document = json.loads(_core.extend(self._handle, snapshot, encode(question)))
        return answer

    def book(self, snapshot: bytes, is_change: bool = False, /, **booking: Any) -> Document:
        question = encode(_with_zone(booking) | {"change": is_change})
        answer: Document = json.loads(_core.book(self._handle, snapshot, question))
        return answer

    def windows(self, since: float, until: float, /, **booking: Any) -> list[list[int]]:
        """The start and end of each window that overlaps this time, up to 1,000."""
        return self.kept_windows({"since": since, "until": until}, **booking)

    def kept_windows(self, question: Document, /, **booking: Any) -> list[list[int]]:
        """As `windows`, each with when its room is first kept and when it is released."""
        text = _core.windows(encode(_with_zone(booking) | question))
        windows: list[list[int]] = json.loads(text)["windows"]
        return windows

    def fits(self, snapshot: bytes, sizes: list[Document]) -> Document:
        answer: Document = json.loads(_core.fits(self._handle, snapshot, encode({"sizes": sizes})))
        return answer

    def quote(self, **server: Any) -> Document:
        answer: Document = json.loads(_core.quote(self._handle, encode(server)))
        return answer

    def idleness(self, project: str, pool: str, **server: Any) -> Document:
        question = encode({"project": project, "pool": pool, **server})
        answer: Document = json.loads(_core.idleness(self._handle, question))
        return answer

    def simulate(
        self, snapshot: bytes, trace: bytes, progress: Callable[[float], object], **settings: Any
    ) -> Document:
        text = _core.simulate(self._handle, snapshot, trace, encode(settings), progress)
        result: Document = json.loads(text)
        return result

    def terms_of(self, kind: str, name: str) -> Document | None:
        """The cap and the budget of one of the "users" or "groups", if it has either."""
        terms: Document | None = self.quote(**{kind.removesuffix("s"): name})[kind].get(name)
        return terms

    def budget_of(self, kind: str, name: str) -> Document | None:
        return (self.terms_of(kind, name) or {}).get("budget")


@functools.lru_cache(maxsize=4)
def load_policy(text: bytes) -> Policy:
    """The same object for the same text, so that a policy is read once per change."""
    return Policy(text)

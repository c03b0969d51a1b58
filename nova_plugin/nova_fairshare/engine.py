"""libcore as Python sees it. Bad input raises ValueError, with its place and cause."""

import functools
import json
from typing import Any

from nova_fairshare import _core

Document = dict[str, Any]

MAX_POLICY_BYTES = _core.MAX_POLICY_BYTES
MAX_SNAPSHOT_BYTES = _core.MAX_SNAPSHOT_BYTES
EMPTY = b'{"version": 1}'

duration = _core.duration
packing_weights = _core.packing_weights


def read_file(path: str, limit: int) -> bytes:
    """Read no more than libcore needs to see that a file is over its limit."""
    try:
        with open(path, "rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise ValueError(error.strerror) from error


def encode(document: Document) -> bytes:
    return json.dumps(document).encode()


class Policy:
    """A checked policy. It never changes, so threads may share it."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self._handle = _core.read_policy(text)

    @functools.cached_property
    def pools(self) -> frozenset[str]:
        return frozenset(self.plan(EMPTY)["pools"])

    def pool_of(self, aggregates: tuple[str, ...]) -> str:
        return _core.pool_of(self._handle, aggregates)

    def group_of(self, project: str) -> str:
        return _core.group_of(self._handle, project) or project

    def decay(self, pool: str, average: float, use: float, seconds: float) -> float:
        return _core.decay(self._handle, pool, average, use, seconds)

    def plan(self, snapshot: bytes) -> Document:
        plan: Document = json.loads(_core.plan(self._handle, snapshot))
        return plan

    def admit(self, snapshot: bytes, offer: bytes) -> Document:
        answer: Document = json.loads(_core.admit(self._handle, snapshot, offer))
        return answer


@functools.lru_cache(maxsize=2)
def load_policy(text: bytes) -> Policy:
    """The same object for the same text, so that a policy is read once per change."""
    return Policy(text)

"""Keeps answers that take long to work out, so that asking again and again costs nothing."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from nova_fairshare.api.errors import Refusal

T = TypeVar("T")

MIN_SECONDS, MAX_SECONDS = 3, 300  # that an answer is kept,
REST = 20  # or so many times as long as it took
MAX_ANSWERS = 100
WAIT_SECONDS = 5  # for another caller's work


class Costly(Generic[T]):
    """One answer is worked out at a time, and no key takes more than a twentieth of the time."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._kept: dict[Hashable, tuple[float, T]] = {}

    def _fresh(self, key: Hashable) -> tuple[float, T] | None:
        kept = self._kept.get(key)
        return kept if kept and kept[0] > self._clock() else None

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        if kept := self._fresh(key):
            return kept[1]
        if not self._lock.acquire(timeout=WAIT_SECONDS):
            raise Refusal(503, "busy", "Other lists are being worked out. Try again in a moment.")
        try:
            return (self._fresh(key) or self._work_out(key, work))[1]
        finally:
            self._lock.release()

    def ready(self, key: Hashable) -> T | None:
        return kept[1] if (kept := self._fresh(key)) else None

    def begin(self, key: Hashable, work: Callable[[], T]) -> None:
        """Works it out on another thread, unless it is kept or another answer is under way."""

        def run() -> None:
            try:
                self._work_out(key, work)
            finally:
                self._lock.release()

        if not self._fresh(key) and self._lock.acquire(blocking=False):
            threading.Thread(target=run, daemon=True).start()

    def _work_out(self, key: Hashable, work: Callable[[], T]) -> tuple[float, T]:
        began = self._clock()
        answer, now = work(), self._clock()
        lasts = min(max(REST * (now - began), MIN_SECONDS), MAX_SECONDS)
        others = [(each, kept) for each, kept in self._kept.items() if kept[0] > now]
        self._kept = dict([*others[1 - MAX_ANSWERS :], (key, (now + lasts, answer))])
        return self._kept[key]

"""Reads cells in parallel, so that one that hangs holds up no other, and no later read.

Nova's own pool has five threads, and a read that has timed out keeps its thread.
"""

import functools
import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from oslo_log import log

LOG = log.getLogger(__name__)

TIMEOUT = 20
PROBE_INTERVAL = 30  # between two tries at a cell that hangs

_hanging: dict[str, float] = {}  # cell: when it was last tried


class CellHangs(Exception):
    pass


def hanging() -> set[str]:
    return set(_hanging)


def check_answers(cell: str) -> None:
    """For a read outside `gather`, which would otherwise hang too."""
    if cell in _hanging:
        raise CellHangs(f"the cell {cell} does not answer")


def _start(cell: str, read: Callable[[], Any], answers: dict[str, Any]) -> threading.Thread:
    def run() -> None:
        try:
            answers[cell] = read()
        except Exception:
            LOG.exception("The cell %s cannot be read", cell)
        else:
            _hanging.pop(cell, None)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def gather(reads: Mapping[str, Callable[[], Any]], probe: Callable[[str], Any]) -> dict[str, Any]:
    """The answers that came in time. Until a cell that hung has answered, nobody waits for it."""
    answers: dict[str, Any] = {}
    threads, now = {}, time.monotonic()
    for cell, read in reads.items():
        if cell not in _hanging:
            threads[cell] = _start(cell, read, answers)
        elif now - _hanging.get(cell, math.inf) > PROBE_INTERVAL:
            _hanging[cell] = now
            _start(cell, functools.partial(probe, cell), {})
    for cell, thread in threads.items():
        thread.join(max(now + TIMEOUT - time.monotonic(), 0))
        if thread.is_alive():
            LOG.warning("The cell %s has not answered in %d s, and counts as down", cell, TIMEOUT)
            _hanging[cell] = time.monotonic()
    return dict(answers)

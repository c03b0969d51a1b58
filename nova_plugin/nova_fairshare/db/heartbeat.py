"""Shows that a process is alive while its work is slow."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def beating(beat: Callable[[], None], interval: float, at_most: float) -> Iterator[None]:
    """Call `beat` from a thread while the block runs. After `at_most` seconds it counts as hung."""
    is_over, until = threading.Event(), time.monotonic() + at_most

    def run() -> None:
        while not is_over.wait(interval) and time.monotonic() < until:
            beat()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()

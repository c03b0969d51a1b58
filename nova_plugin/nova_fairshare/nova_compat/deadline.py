"""Bounds a call to another service. Nova's clients have no timeout unless an operator sets one."""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar

T = TypeVar("T")

SECONDS = 20


class NoAnswer(Exception):
    """The call may still take effect."""


def call(work: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
    """In a thread of its own, since a pool's threads would all be used up by calls that hang."""
    answer: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            answer.set_result(work(*arguments))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not futures.wait([answer], seconds or SECONDS).done:
        raise NoAnswer(f"no answer within {seconds or SECONDS:g} s")
    return answer.result()

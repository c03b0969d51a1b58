"""Finds what has changed in Placement, which has no list of changes, from what has in Nova.

A consumer is unsettled while its server has a task, or its allocation is not where Nova has the
server. It is looked up at once, and then less and less often.
"""

import math
from collections.abc import Callable, Collection, Iterable

from nova_fairshare.db import clock
from nova_fairshare.nova_compat import placement
from nova_fairshare.observe.providers import Providers

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 60
PROVIDERS_PER_LOOKUP = 400  # listing so many takes about as long as looking up one consumer


class Unsettled:
    def __init__(self) -> None:
        self._next: dict[str, tuple[float, float]] = {}  # consumer: when, and the pause after that

    @property
    def due_at(self) -> float:
        return min((when for when, _ in self._next.values()), default=math.inf)

    def hurry(self, consumers: Iterable[str]) -> None:
        self._next.update(dict.fromkeys(consumers, (0, FIRST_PAUSE)))

    def add(self, consumers: Iterable[str]) -> None:
        """Those that have just been read."""
        soon = clock.now() + FIRST_PAUSE, 2 * FIRST_PAUSE
        self._next.update({each: soon for each in consumers if each not in self._next})

    def due(self) -> set[str]:
        now = clock.now()
        return {consumer for consumer, (when, _) in self._next.items() if when <= now}

    def look_up(
        self,
        due: Collection[str],
        may_grow: Callable[[str], bool],
        providers: Providers,
        list_all: bool,
    ) -> None:
        """Re-read the providers whose allocations for these consumers may differ from the copy's.
        Deleting an allocation changes no generation, so a list alone would miss that."""
        growing = set(filter(may_grow, due))
        wanted, ask = set[str](), len(growing) * PROVIDERS_PER_LOOKUP <= len(providers.known)
        for consumer in due:
            known = {
                it.uuid: it.allocations[consumer] for it in providers.holders.get(consumer, ())
            }
            if consumer in growing and ask and not list_all:
                found = placement.allocations_of(consumer)
                wanted |= {it for it in found.keys() | known if found.get(it) != known.get(it)}
            else:
                wanted |= known.keys()
        if list_all or (growing and not ask) or not wanted <= providers.known.keys():
            wanted -= providers.list_now()
        for uuid in wanted & providers.known.keys():
            providers.read(uuid)

    def put_off(self, due: Iterable[str], is_settled: Callable[[str], bool]) -> None:
        now = clock.now()
        for consumer in due:
            _, pause = self._next.pop(consumer, (0, FIRST_PAUSE))
            if not is_settled(consumer):
                self._next[consumer] = now + pause, min(2 * pause, LONGEST_PAUSE)

"""A copy of Placement's inventories and allocations that re-reads only what may have changed."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from nova_fairshare.model import Amounts, total
from nova_fairshare.nova_compat import placement

# A few providers are re-read on each pass in any case, to catch changes made behind Nova's back.
MAX_AGE = 60
ROUTINE_READS = 5


@dataclass
class Provider:
    root: str
    generation: int
    inventory: placement.Inventory
    allocations: dict[str, Amounts]
    read_at: float


Trees = dict[str, list[Provider]]  # by their roots
Parts = Iterable[tuple[str, int]]  # as in `Hardware`


def could_hold(tree: Sequence[Provider], parts: Parts) -> bool:
    """False if the host has a class, but no one provider of it has enough for a part."""
    for name, amount in parts if len(tree) > 1 else ():
        units = [each.inventory.max_unit[name] for each in tree if name in each.inventory.max_unit]
        if len(units) > 1 and max(units) < amount:
            return False
    return True


def has_room(tree: Sequence[Provider], parts: Parts, gone: Collection[str]) -> bool:
    """Whether the parts fit, once some consumers have gone, where a class has several providers."""
    free: dict[str, list[int]] = {}
    for provider in tree:
        used = total(each for uuid, each in provider.allocations.items() if uuid not in gone)
        for name, capacity in provider.inventory.capacity.items():
            free.setdefault(name, []).append(capacity - used.get(name, 0))
    for name, amount in sorted(parts, reverse=True):
        if len(rooms := free.get(name, [])) > 1:
            if not (tightest := min((room for room in rooms if room >= amount), default=0)):
                return False
            rooms[rooms.index(tightest)] -= amount
    return True


class Providers:
    def __init__(self) -> None:
        self._known: dict[str, Provider] = {}

    def refresh(self, is_at_rest: Callable[[str, str], bool]) -> dict[str, Provider]:
        """Deleting an allocation does not change a provider's generation. So a provider is also
        re-read unless `is_at_rest(consumer, root)` for each of its consumers."""
        now = time.monotonic()
        old = sorted(
            (p.read_at, uuid) for uuid, p in self._known.items() if now - p.read_at > MAX_AGE
        )
        routine = {uuid for _, uuid in old[:ROUTINE_READS]}
        listed = placement.providers()
        for uuid, root, generation in listed:
            known = self._known.get(uuid)
            if not known or (known.root, known.generation) != (root, generation) or uuid in routine:
                inventory, allocations = placement.inventory(uuid), placement.allocations(uuid)
                self._known[uuid] = Provider(root, generation, inventory, allocations, now)
            elif not all(is_at_rest(consumer, root) for consumer in known.allocations):
                known.allocations = placement.allocations(uuid)
        self._known = {each.uuid: self._known[each.uuid] for each in listed}
        return self._known

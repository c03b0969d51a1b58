"""A copy of Placement's inventories and allocations that re-reads only what may have changed."""

import itertools
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from nova_fairshare.model import Amounts, total
from nova_fairshare.nova_compat import placement
from nova_fairshare.observe import beside

# A few providers are re-read in each sweep in any case, to catch changes made behind Nova's back.
MAX_AGE = 60
ROUTINE_READS = 2
BACKLOG_PER_PASS = 20


@dataclass(eq=False)
class Provider:
    uuid: str
    root: str
    generation: int | None = None
    inventory: placement.Inventory = field(default_factory=lambda: placement.Inventory({}, {}, {}))
    allocations: dict[str, Amounts] = field(default_factory=dict)
    read_at: float = 0


Trees = dict[str, list[Provider]]  # by their roots
Parts = Iterable[tuple[str, int]]  # as in `Hardware`
Port = tuple[str, int, Collection[str] | None]  # with the providers that have its traits, if any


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


def serves_ports(
    tree: Sequence[Provider], ports: Iterable[Port], gone: Collection[str] | None = None
) -> bool:
    """Whether each fits a provider that suits it, once some consumers have gone, or else all."""
    left: dict[tuple[str, str], int] = {}
    for provider in tree:
        staying = () if gone is None else provider.allocations.keys() - gone
        used = total(provider.allocations[each] for each in staying)
        for name, capacity in provider.inventory.capacity.items():
            left[provider.uuid, name] = capacity - used.get(name, 0)
    for name, amount, suitable in sorted(ports, key=lambda port: -port[1]):
        keys = ((it.uuid, name) for it in tree if suitable is None or it.uuid in suitable)
        if not (fitting := [key for key in keys if left.get(key, 0) >= amount]):
            return False
        left[min(fitting, key=left.__getitem__)] -= amount
    return True


def _list() -> tuple[float, list[placement.Provider]]:
    return time.monotonic(), placement.providers()


class Providers:
    def __init__(self) -> None:
        self.known: dict[str, Provider] = {}  # the one whose inventory is oldest comes first
        self.trees: Trees = {}
        self.holders: dict[str, tuple[Provider, ...]] = {}  # per consumer
        self.shared: list[Provider] = []
        self.backlog: dict[str, str] = {}  # provider: root, of those that a list showed changed
        self._lists = beside.Repeated(_list)
        self._sharing = beside.Repeated(placement.sharing_providers)
        self._has_other_roots = False
        self.forget_changes()

    def forget_changes(self) -> None:
        self.changed_roots: set[str] = set()
        self.changed_consumers: set[str] = set()
        self.has_new_inventory = False

    def read(self, uuid: str, root: str | None = None) -> None:
        """With a root, the inventory is read even if the generation is the same."""
        allocations, generation = placement.allocations(uuid)
        provider = self.known.get(uuid)
        if generation is None:
            self._remove(provider)
            return
        if provider and not root and generation == provider.generation:
            self._allocate(provider, allocations)
            return
        inventory = placement.inventory(uuid)
        if not provider or provider.root != (root or provider.root):
            self._remove(provider)
            provider = Provider(uuid, str(root))
            self.trees.setdefault(provider.root, []).append(provider)
        if provider.generation is None or inventory != provider.inventory:
            self.has_new_inventory = True
            self.changed_roots.add(provider.root)
        provider.generation, provider.inventory = generation, inventory
        provider.read_at = time.monotonic()
        self.known.pop(uuid, None)
        self.known[uuid] = provider
        self._allocate(provider, allocations)

    def _allocate(self, provider: Provider, allocations: dict[str, Amounts]) -> None:
        before, provider.allocations = provider.allocations, allocations
        for consumer in before.keys() | allocations.keys():
            if before.get(consumer) != allocations.get(consumer):
                others = tuple(it for it in self.holders.pop(consumer, ()) if it is not provider)
                if holders := (*others, provider) if consumer in allocations else others:
                    self.holders[consumer] = holders
                self.changed_consumers.add(consumer)
                self.changed_roots.add(provider.root)

    def _remove(self, provider: Provider | None) -> None:
        if provider:
            self._allocate(provider, {})
            del self.known[provider.uuid]
            self.trees[provider.root].remove(provider)
            if not self.trees[provider.root]:
                del self.trees[provider.root]
            self.changed_roots.add(provider.root)
            self.has_new_inventory = True

    def _compare(self, began: float, listed: list[placement.Provider]) -> None:
        """What has been read since the list was begun is newer than the list."""
        for uuid, root, generation in listed:
            known = self.known.get(uuid)
            differs = not known or (known.root, known.generation) != (root, generation)
            if differs and not (known and known.read_at > began):
                self.backlog[uuid] = root
        for uuid in self.known.keys() - {each.uuid for each in listed}:
            if self.known[uuid].read_at < began:
                self._remove(self.known[uuid])

    def _read_backlog(self, most: int) -> set[str]:
        some = dict(itertools.islice(self.backlog.items(), most))
        for uuid, root in some.items():
            self.read(uuid, root)
            del self.backlog[uuid]
        return set(some)

    def list_now(self) -> set[str]:
        """Read each provider whose generation has changed, and return those."""
        self._compare(*_list())
        return self._read_backlog(len(self.backlog))

    def catch_up(self, sweep: bool) -> None:
        """With the changes that no server of Nova's has pointed to."""
        if sweep:
            if listed := self._lists.poll(len(self.known)):
                self._compare(*listed)
            for each in itertools.islice(self.known.values(), ROUTINE_READS):
                if time.monotonic() - each.read_at > MAX_AGE:
                    self.backlog.setdefault(each.uuid, each.root)
        self._read_backlog(BACKLOG_PER_PASS)

    def find_shared(self, of_hosts: Iterable[str], has_new_hosts: bool, sweep: bool) -> bool:
        """Bring `shared` up to date. Return whether what all hosts borrow may have changed."""
        before = self.shared
        sharing: list[placement.Provider] | None
        if has_new_hosts or self.has_new_inventory:
            others = self.trees.keys() - of_hosts
            self._has_other_roots = bool(others)
            sharing = placement.sharing_providers() if others else []
        elif (
            not (sweep and self._has_other_roots)
            or (sharing := self._sharing.poll(len(self.known))) is None
        ):
            return False
        roots = sorted({each.root for each in sharing}.difference(of_hosts))
        self.shared = [each for root in roots for each in self.trees.get(root, ())]
        return self.shared != before or (
            self.has_new_inventory and not self.changed_roots.isdisjoint(roots)
        )

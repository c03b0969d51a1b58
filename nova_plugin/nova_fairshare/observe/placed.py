"""The hosts and what is allocated on each, worked out again only where something has changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from nova_fairshare.model import Allocation, Amounts, Host
from nova_fairshare.nova_compat import cells, unallocated
from nova_fairshare.observe import allocations, hosts
from nova_fairshare.observe.providers import Providers


class Placed:
    def __init__(self, known: Iterable[Host], allocated: Iterable[Allocation]) -> None:
        """Go on from another leader's records, since Placement does not show all allocations."""
        self.hosts = {host.name: replace(host, promised={}) for host in known}
        self.on_host: dict[str, list[Allocation]] = defaultdict(list)
        self.of_consumer: dict[str, list[Allocation]] = {}
        self.changed = set(self.hosts)  # its reader empties it
        self.layout = 0  # grows when a host changes in more than its use
        self._nodes: dict[str, Host] = {}  # by name, as the cells have them
        self._names: dict[str, str] = {}  # per root provider
        self._stale, self._with_new_devices = set(self.hosts), set(self.hosts)
        self.unallocated: dict[str, tuple[str, Amounts]] = {}  # server: its host, and what it takes
        self._touched: set[str] = set()  # consumers
        for allocation in allocated:
            self.on_host[allocation.host].append(allocation)
            self.of_consumer.setdefault(allocation.consumer, []).append(allocation)
        self._stale |= self.on_host.keys()

    @property
    def roots(self) -> Iterable[str]:
        return self._names

    def name_of(self, root: str) -> str | None:
        return self._names.get(root)

    def set_nodes(self, nodes: list[Host], is_complete: bool) -> None:
        """The hosts of a cell that does not answer stay, as down."""
        found = {} if is_complete else {n: replace(h, up=False) for n, h in self.hosts.items()}
        found |= {node.name: node for node in nodes}
        self._stale |= {n for n in found.keys() | self._nodes if found.get(n) != self._nodes.get(n)}
        self._nodes, self._names = found, {node.provider: name for name, node in found.items()}
        self.layout += 1

    def touch_hosts(self, names: Iterable[str]) -> None:
        self._stale.update(names)

    def touch_devices(self, names: Collection[str]) -> None:
        self._stale.update(names)
        self._with_new_devices.update(names)

    def touch(self, consumers: Collection[str], providers: Providers) -> None:
        self._touched.update(consumers)
        self._stale.update(name for each in consumers for name in self._hosts_of(each, providers))

    def _hosts_of(self, consumer: str, providers: Providers) -> set[str]:
        roots = (each.root for each in providers.holders.get(consumer, ()))
        now = {self._names[root] for root in roots if root in self._names}
        return now | {each.host for each in self.of_consumer.get(consumer, ())}

    def _with_neighbours(self, providers: Providers) -> set[str]:
        """A consumer's allocations depend on each other, so all its hosts are taken together."""
        names, todo = set(self._stale), list(self._stale)
        while todo:
            name = todo.pop()
            tree = (
                providers.trees.get(self._nodes[name].provider, ()) if name in self._nodes else ()
            )
            consumers = {each.consumer for each in self.on_host.get(name, ())}
            for consumer in consumers.union(*(each.allocations for each in tree)):
                more = self._hosts_of(consumer, providers) - names
                names |= more
                todo += more
        return names

    def _follow_unallocated(self, providers: Providers, census: cells.Census) -> None:
        """A server that runs with no allocation counts as if it had one."""
        for uuid in self._touched:
            server, known = census.servers.get(uuid), self.unallocated.get(uuid)
            is_on_host = server and server.launched and not server.offloaded
            node = server.node if server and is_on_host and uuid not in providers.holders else None
            if known and known[0] != node:
                self.changed.add(self.unallocated.pop(uuid)[0])
            if not (server and node) or server.busy or uuid in self.unallocated:
                continue
            if resources := unallocated.resources(uuid):
                self.unallocated[uuid] = node, resources
                self._stale.add(node)
                self.changed.add(node)
        self._touched.clear()

    def update(
        self, owners: allocations.Owners, providers: Providers, census: cells.Census
    ) -> None:
        self._follow_unallocated(providers, census)
        names = self._with_neighbours(providers)
        if not names:
            return
        listed = (self._nodes[name] for name in names if name in self._nodes)
        nodes = {node.provider: node for node in listed if node.provider in providers.trees}
        earlier = [each for name in names for each in self.on_host.get(name, ())]
        trees, shared = providers.trees, providers.shared
        found = allocations.find(owners, earlier, nodes, trees, shared)
        read = {node.name for node in nodes.values()}
        found += (
            owners.of_server(uuid, name, resources)
            for uuid, (name, resources) in self.unallocated.items()
            if name in read
        )
        with_devices = [
            name
            for name in names
            if name in self._with_new_devices
            or name not in self.hosts
            or hosts.devices_in(self.hosts[name].capacity)
        ]
        measured, found = hosts.measure(nodes, trees, shared, census, found, earlier, with_devices)
        on_host = defaultdict(list)
        for allocation in sorted(found, key=lambda each: each.consumer):
            on_host[allocation.host].append(allocation)
        for allocation in earlier:
            self.of_consumer.pop(allocation.consumer, None)
        for allocation in found:
            self.of_consumer.setdefault(allocation.consumer, []).append(allocation)
        by_name = {host.name: host for host in measured}
        for name in names:
            self._put(name, by_name.get(name), on_host[name])
        self._stale.clear()
        self._with_new_devices.clear()

    def _put(self, name: str, host: Host | None, allocated: list[Allocation]) -> None:
        old = self.hosts.get(name)
        if old != host or self.on_host.get(name, []) != allocated:
            self.changed.add(name)
        if not (old and host and vars(old) | {"used": host.used} == vars(host)):
            self.layout += 1
        if host:
            self.hosts[name], self.on_host[name] = host, allocated
        else:
            self.hosts.pop(name, None)
            self.on_host.pop(name, None)

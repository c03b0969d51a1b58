"""The hosts that Nova would let running servers move to, if they had the room.

That takes the scheduler long, so it is asked only about the servers that a plan has named.
"""

import functools
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent import futures
from typing import NamedTuple

from oslo_log import log

from nova_fairshare.model import Host
from nova_fairshare.nova_compat import cells, placement, ports, rpc, server_groups
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import beside

LOG = log.getLogger(__name__)

SERVERS_PER_CALL = 50
MAX_AGE = 600  # of an answer, and of a refusal
RETRY_SECONDS = 10


def _of_ports(server: str) -> list[str] | None:
    """Queries on Placement, for its routed networks and for the devices behind its ports. None
    if they cannot be read, which must not keep other servers from moving."""
    try:
        spec = Victim(server).spec()
        ports.add_to_stored(spec)
    except Exception as error:
        LOG.warning("It is not moved, since it cannot be read: %r", error, instance_uuid=server)
        return None
    traits = {trait for *_, some in ports.amounts(spec) for trait in some}
    return [*ports.segments(spec), *(f"required={trait}" for trait in sorted(traits))]


def _full_of_fellows(servers: Collection[str]) -> dict[str, set[str | None]]:
    """The hosts that have as many of each server's group as its anti-affinity allows."""
    groups = server_groups.of_servers(servers)
    apart = {uuid: group for uuid, group in groups.items() if group.policy == "anti-affinity"}
    if not apart:
        return {}
    known = cells.read_some({member for group in apart.values() for member in group.members})
    found = {}
    for uuid, group in apart.items():
        hosts = Counter(known[it].node for it in group.members.keys() & known.keys() - {uuid})
        found[uuid] = {host for host, count in hosts.items() if count >= group.max_per_host}
    return found


def find(servers: list[str], hosts: Collection[Host]) -> dict[str, frozenset[str]]:
    """For as many of the servers as the scheduler has time for. Their own hosts count too."""
    answers = rpc.ask_scheduler("hosts", servers=servers)["answers"]
    matches, crowded = functools.cache(placement.providers), _full_of_fellows(answers)
    nodes_of_cell, found = cells.nodes(), {}
    for uuid, server in cells.read_some(answers).items():
        answer, by_ports = answers[uuid], _of_ports(uuid)
        roots = set() if by_ports is None else {host.provider for host in hosts}
        for query in (*answer["requires"], *(by_ports or ())):
            roots &= {each.root for each in matches(query)}
        for query in answer["forbids"]:
            roots -= {each.uuid for each in matches(query)}
        allowed = frozenset(host.name for host in hosts if host.provider in roots)
        allowed &= nodes_of_cell.get(server.cell, set()).intersection(answer["hosts"])
        found[uuid] = allowed - crowded.get(uuid, set())
    return found


class _Answer(NamedTuple):
    hosts: frozenset[str]
    until: float


class Lookups:
    """The leader's. The calls run beside its passes."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._answers: dict[str, _Answer] = {}
        self._call: futures.Future[dict[str, frozenset[str]]] | None = None
        self._ask_at = 0.0

    def __contains__(self, server: str) -> bool:
        return server in self._answers

    def collect(self) -> bool:
        """Return whether answers have come in."""
        if not (call := self._call) or not call.done():
            return False
        self._call, now = None, time.monotonic()
        if error := call.exception():
            LOG.warning("No server is moved while nova-scheduler cannot be asked: %r", error)
        found = {} if error else call.result()
        self._answers |= {uuid: _Answer(hosts, now + MAX_AGE) for uuid, hosts in found.items()}
        self._ask_at = now if found else now + RETRY_SECONDS
        return bool(found)

    def ask(
        self, wanted: Collection[str], kept: Collection[str], hosts: Mapping[str, Host]
    ) -> None:
        """An old answer about one of the `kept` servers serves until there is a new one."""
        now = time.monotonic()
        old = {uuid for uuid, it in self._answers.items() if it.until < now}
        for uuid in old.difference(wanted, kept):
            del self._answers[uuid]
        due = [uuid for uuid in wanted if uuid not in self._answers]
        due += old.intersection(self._answers)
        if due and not self._call and now >= self._ask_at:
            call = functools.partial(find, due[:SERVERS_PER_CALL], list(hosts.values()))
            self._call = beside.start(call, self._wake)

    def note_refusal(self, server: str, host: str) -> None:
        self._answers[server] = _Answer(
            self._answers[server].hosts - {host}, time.monotonic() + MAX_AGE
        )

    def limits(self, hosts: Mapping[str, Host]) -> dict[str, tuple[str, ...]]:
        """For the servers that may not use every host."""
        present = functools.cache(lambda some: tuple(sorted(some & hosts.keys())))
        found = ((uuid, present(it.hosts)) for uuid, it in sorted(self._answers.items()))
        return {uuid: some for uuid, some in found if len(some) < len(hosts)}

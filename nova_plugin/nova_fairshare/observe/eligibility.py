"""Which hosts a request's cell, zone, aggregates, traits and requested host allow."""

import time
from collections.abc import Iterable, Mapping, Sequence

from nova_fairshare.model import Host, Need, Request
from nova_fairshare.nova_compat import placement


class Eligibility:
    """Remembers Placement's answers while no provider changes, or for a little longer."""

    # Traits and aggregates change a provider's generation, but so does every allocation.
    MIN_AGE = 5

    def __init__(self) -> None:
        self._matches: dict[str, list[placement.Provider]] = {}
        self._generations: object = None
        self._asked_at = 0.0

    def find(
        self,
        hosts: Sequence[Host],
        requests: Iterable[Request],
        generations: object,
        cell_of: Mapping[str, str],
    ) -> dict[tuple[str | None, ...], list[str]]:
        if generations != self._generations and time.monotonic() - self._asked_at > self.MIN_AGE:
            self._matches, self._generations, self._asked_at = {}, generations, time.monotonic()
        needs = {request.need.constraints: request.need for request in requests}
        return {
            name: self._allowed(
                [h for h in hosts if need.cell in (None, cell_of.get(h.name))], need
            )
            for name, need in needs.items()
        }

    def _ask(self, query: str) -> list[placement.Provider]:
        if query not in self._matches:
            self._matches[query] = placement.providers(query)
        return self._matches[query]

    def _allowed(self, hosts: Sequence[Host], need: Need) -> list[str]:
        """It errs towards too many: any provider in a host's tree may meet a requirement."""
        roots = {host.provider for host in hosts}
        for query in need.requires:
            roots &= {provider.root for provider in self._ask(query)}
        for query in need.forbids:
            roots -= {provider.uuid for provider in self._ask(query)}
        return [
            host.name
            for host in hosts
            if host.provider in roots
            and need.service_host in (None, host.service_host)
            and need.node in (None, host.name)
        ]

"""The hosts and their servers as packed rows, each rewritten only when its record changes."""

from collections.abc import Mapping

from nova_fairshare.ledger import moves, packed, snapshot
from nova_fairshare.model import Allocation, Amounts, Host, total


class HostRows:
    def __init__(self) -> None:
        self.hosts, self.servers = packed.Rows(), packed.Rows()
        self.unowned: dict[str, Amounts] = {}  # per host that has any
        self.unusual: dict[str, Allocation] = {}  # those that no row can hold
        self._on_host: dict[str, list[str]] = {}

    def update(
        self, hosts: Mapping[str, Host | None], allocations: Mapping[str, list[Allocation]]
    ) -> None:
        host_rows: dict[str, bytes | None] = {}
        server_rows: dict[str, bytes | None] = {}
        for name, host in hosts.items():
            for old in self._on_host.pop(name, ()):
                server_rows[old] = None
                self.unusual.pop(old, None)
            self.unowned.pop(name, None)
            if unowned := total(it.resources for it in allocations[name] if not it.project):
                self.unowned[name] = unowned
            host_rows[name] = packed.host(snapshot.host(host, unowned)) if host else None
            for each in (it for it in allocations[name] if it.project):
                entry = snapshot.server(each)
                self._on_host.setdefault(name, []).append(entry["id"])
                server_rows[entry["id"]] = row = packed.server(entry)
                if not row or each.unmovable == moves.LEFT_BEHIND:
                    self.unusual[entry["id"]] = each
        self.hosts.update(host_rows)
        self.servers.update(server_rows)

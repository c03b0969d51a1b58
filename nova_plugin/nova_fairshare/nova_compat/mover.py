"""Live-migrates a server through Nova's own compute API, and reads what came of it."""

import contextlib
from typing import Any, NamedTuple

from nova import exception, objects
from nova.compute import task_states, vm_states

from nova_fairshare.nova_compat import deadline
from nova_fairshare.nova_compat.shelving import nova_api
from nova_fairshare.nova_compat.victim import Victim


class Migration(NamedTuple):
    """Nova's record of it. The server's action ends as soon as the migration is queued."""

    id: int
    status: str
    had_destination: bool

    @property
    def is_done(self) -> bool:
        return self.status == "completed"

    @property
    def has_failed(self) -> bool:
        return self.status in ("error", "failed", "cancelled")


class Mover(Victim):
    """A server as it is now, to be moved with the service's own credentials."""

    def __init__(self, server: str, context: Any = None) -> None:
        super().__init__(server, context)
        self.is_migrating: bool = self._it.task_state == task_states.MIGRATING
        self.is_in_error: bool = self._it.vm_state == vm_states.ERROR

    @property
    def gibibytes(self) -> float:
        """The most that a move has to copy."""
        flavor = self._it.flavor
        disks = flavor.ephemeral_gb + (0 if self.is_volume_backed else flavor.root_gb)
        return float(disks + (flavor.memory_mb + flavor.swap) / 1024)

    def migrations(self) -> list[Migration]:
        """Oldest first."""
        wanted = {"instance_uuid": self._it.uuid, "migration_type": "live-migration"}
        found = objects.MigrationList.get_by_filters(self.context, wanted)
        return sorted(Migration(each.id, each.status, bool(each.dest_compute)) for each in found)

    def migrate(self, token: str, host: str) -> None:
        """Nova chooses whether to copy the disks. Only `force=False` has it ask the scheduler."""

        def call(context: Any, server: Any) -> None:
            nova_api().live_migrate(context, server, None, None, host, force=False, async_=True)

        self._call(call, token)

    def abort(self, token: str, migration: Migration) -> None:
        """Also in its host's queue. At some stages Nova cannot."""
        with contextlib.suppress(exception.InvalidMigrationState, exception.InstanceInvalidState):
            self._call(nova_api().live_migrate_abort, token, migration.id, True)

    def guest_runs(self) -> bool:
        """By its host's word. Raises if that does not answer."""
        ask = nova_api().compute_rpcapi.get_instance_diagnostics
        try:
            return bool(deadline.call(ask, self.context, self._it).state == "running")
        except exception.InstanceInvalidState:
            return False

    def set_active(self) -> None:
        self._it.vm_state = vm_states.ACTIVE
        self._it.save(expected_vm_state=vm_states.ERROR, expected_task_state=[None])

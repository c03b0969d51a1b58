"""The manager that `fairshare-nova-conductor` runs in place of Nova's."""

from collections.abc import Callable
from typing import Any

from nova_fairshare.conductor import parking, refusals
from nova_fairshare.conductor.replay import Replayer
from nova_fairshare.conf import CONF
from nova_fairshare.db.database import Database
from nova_fairshare.nova_compat import checks, conductor, schedule_and_build
from nova_fairshare.nova_compat.rebuilds import Rebuild
from nova_fairshare.waiting.vault import Vault


class FairShareConductor(conductor.HookedConductor):
    """nova-conductor, except that a create or unshelve with no host is parked and replayed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        checks.verify()
        self._vault = Vault(CONF.fairshare.key_file)
        self._database = Database(CONF)
        super().__init__(*args, **kwargs)

    def _on_create(self, create: schedule_and_build.Create) -> None:
        parking.handle(self._database, self._vault, create)

    def _on_unshelve(self, context: Any, spec: Any, run: Callable[[Any], None]) -> None:
        parking.handle_unshelve(self._database, self._vault, context, spec, run)

    def _on_rebuild(self, rebuild: Rebuild) -> None:
        refusals.check_rebuild(self._database, rebuild)

    def _on_resize(self, instance: Any, flavor: str | None, refusal: str | None) -> None:
        owner = instance.project_id, instance.user_id
        refusals.note_resize(instance.uuid, owner, flavor, refusal)

    def _on_replay(self, request_id: str, token: str) -> None:
        Replayer(self._database, self._vault, self.compute_task_mgr).handle(request_id, token)

    def _on_check(self, request_id: str) -> bool:
        return Replayer(self._database, self._vault, self.compute_task_mgr).could_start(request_id)

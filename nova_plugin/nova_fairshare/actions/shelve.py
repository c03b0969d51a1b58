"""Takes a server off its host, and keeps its disk."""

import sqlalchemy as sa

from nova_fairshare.actions.verb import Verb
from nova_fairshare.db import snapshots
from nova_fairshare.model import Action
from nova_fairshare.nova_compat import cells, images
from nova_fairshare.nova_compat.victim import CINDER, GLANCE, NEUTRON, Victim

VANISHED = "its snapshot has vanished from Glance"


def uploads(victim: Victim) -> bool:
    return not (victim.is_shelved or victim.is_volume_backed)


class Shelve(Verb):
    needs = (GLANCE, CINDER, NEUTRON)
    powers_off = True
    half_done_notice = "powered off by a shelve that failed halfway, and that will be tried again"

    def call(self, victim: Victim, token: str) -> None:
        victim.shelve(token)

    def must_prepare(self, server: cells.Server) -> bool:
        return server.rescued or server.resizing or server.failed

    def obstacle(self, victim: Victim) -> str | None:
        """An offload destroys the disk on the host, which may be the only one left."""
        image = victim.snapshot if victim.is_shelved else None
        return VANISHED if image and images.status(victim.context, image) != "active" else None

    def record_call(self, connection: sa.Connection, action: Action, victim: Victim) -> None:
        if uploads(victim):
            snapshots.add(connection, {str(action.token): action.server})

    def is_half_done(self, victim: Victim) -> bool:
        """For a volume-backed server, Nova unbinds the ports and destroys the guest before it
        calls Cinder. No reboot brings that back."""
        return not uploads(victim)

"""Deletes a server. One whose delete has failed may have lost its disk, and is never restarted."""

from nova_fairshare.actions.verb import Verb
from nova_fairshare.nova_compat.victim import CINDER, NEUTRON, Victim


class Delete(Verb):
    needs = (CINDER, NEUTRON)
    half_done_notice = "destroyed by a delete that failed halfway, and that will be tried again"

    def is_ready(self, victim: Victim) -> bool:
        """A server that has been offloaded meanwhile takes no room, and stays."""
        return victim.is_idle and not victim.is_leaving_host

    def call(self, victim: Victim, token: str) -> None:
        """For a server that its user has shelved, an offload frees as much."""
        if victim.is_shelved:
            victim.shelve(token)
        else:
            victim.delete(token)

    def is_half_done(self, victim: Victim) -> bool:
        return victim.is_destroyed

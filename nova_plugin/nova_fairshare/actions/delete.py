"""Deletes a server. One whose delete has failed may have lost its disk, and is never restarted."""

from nova_fairshare.actions.verb import Verb
from nova_fairshare.nova_compat.victim import CINDER, NEUTRON, Victim


class Delete(Verb):
    needs = (CINDER, NEUTRON)

    def call(self, victim: Victim, token: str) -> None:
        """For a server that its user has shelved, an offload frees as much."""
        if victim.is_shelved:
            victim.shelve(token)
        else:
            victim.delete(token)

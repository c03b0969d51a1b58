"""Deletes a shelved server. Its user has not asked for that, so its volumes stay."""

from nova_fairshare.actions.verb import Verb
from nova_fairshare.nova_compat.victim import CINDER, NEUTRON, Victim


class Discard(Verb):
    needs = (CINDER, NEUTRON)

    def call(self, victim: Victim, token: str) -> None:
        victim.keep_volumes()
        victim.delete(token)

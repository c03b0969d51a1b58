"""Confirms a resize or a cold migration, which frees the room that it keeps for a revert."""

from nova_fairshare.actions.verb import Verb
from nova_fairshare.nova_compat.victim import CINDER, NEUTRON, Victim


class Confirm(Verb):
    needs = (CINDER, NEUTRON)

    def call(self, victim: Victim, token: str) -> None:
        victim.confirm_resize(token)

    def is_done(self, victim: Victim) -> bool:
        return not victim.is_resized

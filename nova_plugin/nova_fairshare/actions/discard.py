"""Deletes a shelved server. Its user has not asked for that, so its volumes stay.

Nova takes the server's ports and volumes first. So a delete that has begun is never taken back.
"""

from nova_fairshare.actions.verb import Verb
from nova_fairshare.nova_compat.victim import CINDER, NEUTRON, Victim


class Discard(Verb):
    needs = (CINDER, NEUTRON)
    half_done_notice = "its delete failed halfway, and will be tried again"

    def is_ready(self, victim: Victim) -> bool:
        return victim.is_idle or victim.is_discarded

    def call(self, victim: Victim, token: str) -> None:
        victim.discard(token)

    def is_half_done(self, victim: Victim) -> bool:
        return victim.is_discarded

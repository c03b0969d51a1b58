"""Powers a server off. It keeps its room."""

from nova_fairshare.actions.verb import Verb
from nova_fairshare.nova_compat import cells
from nova_fairshare.nova_compat.victim import Victim


class Stop(Verb):
    def call(self, victim: Victim, token: str) -> None:
        victim.stop(token)

    def must_prepare(self, server: cells.Server) -> bool:
        return server.rescued or server.resizing

    def is_done(self, victim: Victim) -> bool:
        return victim.is_stopped

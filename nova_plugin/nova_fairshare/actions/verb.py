"""What the driver needs to know of a thing that can be done to a server."""

import abc

import sqlalchemy as sa

from nova_fairshare.model import Action
from nova_fairshare.nova_compat import cells
from nova_fairshare.nova_compat.victim import Victim


class Verb(abc.ABC):
    needs: tuple[str, ...] = ()  # the services to ask first, if they hold a part of the server
    powers_off = False  # a failure leaves the server off but whole, so that it can be restarted
    half_done_notice = ""  # for the server's user

    def is_ready(self, victim: Victim) -> bool:
        """Whether Nova can take the call."""
        return victim.is_idle

    @abc.abstractmethod
    def call(self, victim: Victim, token: str) -> None:
        """Tell Nova."""

    def is_done(self, victim: Victim) -> bool:
        """For a server that still exists, and has no task."""
        return False

    def must_prepare(self, server: cells.Server) -> bool:
        """Whether the server must first be brought into another state."""
        return False

    def obstacle(self, victim: Victim) -> str | None:
        """What would make the call harm the server, found at the last moment."""
        return None

    def record_call(self, connection: sa.Connection, action: Action, victim: Victim) -> None:
        """In the transaction before the call."""
        return

    def is_half_done(self, victim: Victim) -> bool:
        """After a failure: whether the only way to a whole server is to call again."""
        return False

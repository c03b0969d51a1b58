"""What the driver needs to know from whoever has planned an action."""

import abc
import enum
from collections.abc import Callable

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.model import Action
from nova_fairshare.nova_compat import cells


class Verdict(enum.Enum):
    GO_ON = enum.auto()
    WAIT = enum.auto()
    WITHDRAW = enum.auto()
    NO_RETURN = enum.auto()  # the filters would refuse the server's unshelve on every host


class Cause(abc.ABC):
    """Each method but `conclude` and `instead` is asked only until Nova has been called."""

    @abc.abstractmethod
    def judge(self, action: Action, is_held: bool) -> Verdict:
        """Before each step. It `is_held` in a pause, and while its verb could not work."""

    @abc.abstractmethod
    def fit(self, action: Action, server: cells.Server) -> Action | None:
        """The action as it suits the server now: the same, or with another verb or stage. None if
        it has to wait."""

    @abc.abstractmethod
    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], object]:
        """Tell the server's user the outcome, and return what to write together with it. After a
        crash this is called again."""

    def notice(self, action: Action) -> str:
        """The text for the server's user. Only for a cause whose actions start as planned."""
        raise NotImplementedError

    def is_needless(self, action: Action) -> bool:
        """While its notice runs: whether to withdraw it, for a reason that no round can see."""
        return False

    def notice_seconds(self, action: Action) -> float:
        return float(CONF.fairshare.preempt_notice)

    def announce(self, connection: sa.Connection, action: Action, user: str | None) -> None:
        """In the transaction that records the notice, or the call that begins a move."""
        raise NotImplementedError

    def confirm(self, connection: sa.Connection, action: Action) -> bool:
        """In the transaction that changes the verb or records the call. False holds that back."""
        return True

    def instead(self, action: Action, obstacle: str) -> Action | None:
        """What to try next, now that the verb has failed."""
        return None

"""Queries on the actions that live-migrate servers, and on those of drains."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.db import actions, clock, records
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.tables import actions as table
from nova_fairshare.model import DRAIN, MIGRATE, Action, ActionStage

MAX_FAILURES = 3  # in a row, after which moves stop
RESUMED = "moves_resumed"  # a note: the time before which no failure counts
IN_ERROR = "Nova has put it in ERROR"
STUCK = "Nova has neither finished nor given up its migration"

_ALL = actions.ALL.where(table.c.verb == MIGRATE)
_LIVE = _ALL.where(actions.IS_LIVE).order_by(None)


class LastDay(NamedTuple):
    """The moves that have ended within a day, in the order of their ends."""

    done: list[Action]
    failed: list[Action]  # since the operator's last `resume`

    @property
    def failures_in_a_row(self) -> list[Action]:
        succeeded_at = max((each.lease_until or 0 for each in self.done), default=0)
        return [each for each in self.failed if (each.lease_until or 0) > succeeded_at]

    @property
    def stopped_projects(self) -> set[str]:
        """Those with a part in the failures that have stopped moves."""
        failures = self.failures_in_a_row
        return {each.project for each in failures} if len(failures) >= MAX_FAILURES else set()

    @property
    def are_stopped_for_all(self) -> bool:
        """One project's servers may be too busy to move, and must stall no others."""
        return len(self.stopped_projects) > 1

    @property
    def unsettled(self) -> list[Action]:
        """The failures whose servers an operator must look at."""
        return [it for it in self.failed if str(it.obstacle).startswith((IN_ERROR, STUCK))]


def live(connection: sa.Connection) -> list[Action]:
    return sorted(actions.read(connection, _LIVE), key=lambda each: (each.named_at, each.id))


def since(connection: sa.Connection, moment: float) -> list[Action]:
    return actions.read(connection, _ALL.where(actions.IS_LIVE | (table.c.named_at >= moment)))


def done_for(connection: sa.Connection, booking: str, moment: float) -> list[Action]:
    """The moves and the shelves that have cleared a drain's hosts."""
    done = actions.ALL.filter_by(booking=booking, stage=ActionStage.DONE.value)
    return actions.read(connection, done.where(table.c.named_at >= moment))


def withdrawn_notices(connection: sa.Connection, windows: Mapping[str, float]) -> list[Action]:
    """Those that were given for these windows, oldest first. Each is a drain and its start."""
    stages = (ActionStage.WITHDRAWING.value, ActionStage.WITHDRAWN.value)
    given = actions.ALL.filter_by(cause=DRAIN).where(table.c.due_at.is_not(None))
    query = given.where(table.c.stage.in_(stages), table.c.booking.in_(windows))
    found = actions.read(connection, query) if windows else []
    return [each for each in found if each.detail("from") == windows[str(each.booking)]]


def last_day(connection: sa.Connection) -> LastDay:
    first, resumed_at = clock.now() - DAY, records.note(connection, RESUMED, 0)
    query = _ALL.where(table.c.named_at >= first - DAY, table.c.lease_until >= first)
    ended = actions.read(connection, query.order_by(None).order_by(table.c.lease_until))
    failed = (each for each in ended if each.stage is ActionStage.FAILED)
    return LastDay(
        [each for each in ended if each.stage is ActionStage.DONE],
        [each for each in failed if (each.lease_until or 0) > resumed_at],
    )


def forget_failures(connection: sa.Connection) -> None:
    records.set_notes(connection, **{RESUMED: clock.now()})

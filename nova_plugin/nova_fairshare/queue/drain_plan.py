"""A round's side of the shelves of a drain: their actions, and the notice that each is owed."""

from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import moves
from nova_fairshare.db.entries import DAY
from nova_fairshare.engine import Document
from nova_fairshare.ledger import snapshot
from nova_fairshare.ledger.plans import Plan, Victim
from nova_fairshare.model import DRAIN, Action
from nova_fairshare.views.columns import timestamp


def _entry(plan: Plan, drain: str | None) -> Document:
    return next(each for each in plan["bookings"] if each["id"] == drain)


def purpose(plan: Plan, victim: Victim) -> Document:
    """Fields of its action."""
    window = _entry(plan, victim["for"])
    times = f"from {timestamp(window['from'])} to {timestamp(window['until'])}"
    return {
        "cause": DRAIN,
        "booking": victim["for"],
        "why": f"its host is under maintenance {times}",
        "details": {"notice": victim["notice"], "from": window["from"], "until": window["until"]},
    }


def needed_at(action: Action) -> float:
    """The drain may have been put off since the notice."""
    return float(action.detail("from") - CONF.fairshare.shelve_time)


class Notices:
    """A notice is withdrawn while its server is stopped or about to move. If it is needed again for
    the same window, the time that its user was told of stands, so that nobody can put it off."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._told: dict[str | None, dict[str, float]] = {}  # per drain and server

    def _read(self, new: Action) -> dict[str, float]:
        starts_at = new.detail("from")
        since = starts_at - new.detail("notice") - DAY
        latest_first = reversed(moves.withdrawn_notices(self._connection, new.booking, since))
        return {it.server: it.due_at or 0 for it in latest_first if it.detail("from") == starts_at}

    def give(self, new: Action) -> Action | None:
        """With the notice that is still owed. None if the window would be over before that."""
        if new.booking not in self._told:
            self._told[new.booking] = self._read(new)
        now, whole = new.named_at, new.detail("notice")
        left = self._told[new.booking].get(new.server, now + whole) - now
        notice = min(max(left, CONF.fairshare.preempt_notice), whole)
        if now + notice >= new.detail("until"):
            return None
        return replace(new, details=(new.details or {}) | {"notice": notice})


def show_as_staying(plan: Plan, clearing: dict[str, list[Document]], late: list[Action]) -> None:
    """The servers that cannot get their notice in time put their drain at risk."""
    servers = {each.server for each in late}
    for drain in {str(each.booking) for each in late}:
        _entry(plan, drain)["at_risk"] = True
        for each in clearing[drain]:
            if snapshot.server_of(each["id"]) in servers:
                each |= {"step": "stay", "is_late": True}

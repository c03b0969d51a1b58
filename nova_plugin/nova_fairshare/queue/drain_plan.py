"""A round's side of the shelves of a drain: their actions, and the notice that each is owed."""

from collections.abc import Iterable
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


def with_notice(connection: sa.Connection, new: Action) -> Action | None:
    """None if the window would be over before the notice.

    A notice is withdrawn while its server is stopped or about to move. If it is needed again for
    the same window, the time that its user was told of stands, so that nobody can put it off.
    """
    now, whole = new.named_at, new.detail("notice")
    earlier = moves.withdrawn_notices(connection, new, new.detail("from") - whole - DAY)
    told = (it.due_at or 0 for it in earlier if it.detail("from") == new.detail("from"))
    left = max(min(told, default=now + whole) - now, CONF.fairshare.preempt_notice)
    notice = min(left, whole)
    if now + notice >= new.detail("until"):
        return None
    return replace(new, details=(new.details or {}) | {"notice": notice})


def show_as_staying(
    plan: Plan, clearing: dict[str, list[Document]], late: Iterable[Action]
) -> None:
    """The servers that cannot get their notice in time put their drain at risk."""
    for action in late:
        _entry(plan, action.booking)["at_risk"] = True
        for each in clearing[str(action.booking)]:
            if snapshot.server_of(each["id"]) == action.server:
                each["step"] = "stay"

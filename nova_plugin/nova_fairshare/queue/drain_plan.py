"""A round's side of the shelves of a drain: their actions, and when each is due."""

from nova_fairshare.conf import CONF
from nova_fairshare.engine import Document
from nova_fairshare.ledger.plans import Plan, Victim
from nova_fairshare.model import DRAIN, Action
from nova_fairshare.views.columns import timestamp


def purpose(plan: Plan, victim: Victim) -> Document:
    """Fields of its action."""
    window = next(each for each in plan["bookings"] if each["id"] == victim["for"])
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

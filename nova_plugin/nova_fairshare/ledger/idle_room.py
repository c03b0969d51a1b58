"""Says why a pool's free room is not in use, from what the last round has told the requests."""

from collections.abc import Collection, Iterable

from nova_fairshare.engine import Document
from nova_fairshare.model import Amounts, total

NO_DEMAND = "no_demand"  # nothing waited
OWN_BOUNDS = "own_bounds"  # all that waited were held up by limits, credits or quota
TOO_SMALL = "too_small"  # it fitted no request that waited

_NOT_ASKING = ("queued", "not_before")


def _booked(entries: Iterable[Document], pool: str) -> Amounts:
    return total(
        {name: each["count"] * amount for name, amount in each["resources"].items()}
        for each in entries
        if each["pool"] == pool and each["group"] and each["state"] != "released"
    )


def split(
    pool: str,
    capacity: Amounts,
    totals: Document,
    booked: Iterable[Document],
    reasons: Collection[str],
) -> tuple[float, dict[str, float]]:
    """The fraction that is used of the pool's fullest class, and the rest by its causes.

    A guarantee or a booking that keeps a request waiting counts for what it keeps. The last cause
    that applies counts for the rest.
    """
    used = totals["used"]
    fullest = max(capacity, key=lambda name: (used.get(name, 0) / capacity[name], name == "VCPU"))
    use = min(used.get(fullest, 0) / capacity[fullest], 1)
    guaranteed = totals["held"].get(fullest, 0) - used.get(fullest, 0)
    causes = [
        (why, amount / capacity[fullest])
        for reason, why, amount in (
            ("guarantee", "guarantee", guaranteed),
            ("booked", "booked", _booked(booked, pool).get(fullest) or capacity[fullest]),
            ("reserved", "reserved", capacity[fullest]),
            ("capacity", TOO_SMALL, capacity[fullest]),
        )
        if reason in reasons
    ] or [(OWN_BOUNDS if set(reasons).difference(_NOT_ASKING) else NO_DEMAND, 1)]
    left: float = 1 - use
    idle: dict[str, float] = {}
    for why, most in causes[:-1]:
        idle[why] = max(min(left, most), 0)
        left -= idle[why]
    return use, idle | {causes[-1][0]: left}

"""Says in one sentence why a group got what it got."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

NOTABLE = 0.05  # of a share; a smaller difference is the rounding of whole servers
LEAST = 0.001  # of a pool
FALLEN = 0.9
SHORT_WAITS = 0.005  # of the time, summed over a group's requests

REASONS = {
    "capacity": "the pool had no room for them",
    "reserved": "room was being saved up for other requests",
    "booked": "room was kept for bookings or maintenance",
    "guarantee": "room was kept for other groups' guarantees",
    "limit": "a limit of the group, of a user or of a group above was reached",
    "credits": "the credits were used up, or at their cap",
    "quota": "a project was at its Nova quota",
    "held": "an operator had put them on hold",
}
IDLE = {
    "no_demand": "Nobody asked for it",
    "own_bounds": "Those who waited were at their limits, credits or quota",
    "too_small": "It fitted no request that waited",
    "reserved": "It was being saved up for large requests",
    "booked": "It was kept for bookings or maintenance",
    "guarantee": "It was kept for guarantees",
}
_FOR_ROOM = ("capacity", "reserved", "booked", "guarantee")  # only these count in a fair share
_NOT_HELD_UP = ("queued", "not_before")


@dataclass(frozen=True)
class Case:
    """A group in a pool. Shares are mean fractions of the pool."""

    due: float
    got: float
    waited: Mapping[str, float]  # seconds, per reason
    gave_up: int
    seconds: float  # that are recorded
    excess: float  # that groups used beyond their fair shares
    wasted: float  # that stood idle while requests lacked room
    ahead: Sequence[str] = ()  # the groups that got most beyond their shares
    got_before: float | None = None
    capacity_kept: float = 1  # against the time before
    waited_elsewhere: bool = False  # in no pool's line, so that its demand is unknown

    @property
    def is_short(self) -> bool:
        return self.due - self.got > max(NOTABLE * self.due, LEAST)

    @property
    def has_fallen(self) -> bool:
        """In a pool that has grown, the same servers are a smaller part."""
        return self.got * max(self.capacity_kept, 1) < FALLEN * (self.got_before or 0) - LEAST


def percent(part: float) -> str:
    return f"{part:.1%}"


def hours(seconds: float) -> str:
    count = seconds / 3600
    return f"{count:,.{0 if count >= 100 else 1}f}"


def _waits(reason: str, waited: Mapping[str, float]) -> str:
    time = (
        f"{hours(waited[reason])} hours"
        if waited[reason] >= 3600
        else f"{waited[reason] / 60:.0f} minutes"
    )
    because = REASONS.get(reason, f"of the reason {reason!r}")
    return f"its requests waited {time} in all because {because}"


def _why_short(case: Case, waited: Mapping[str, float]) -> tuple[str, str]:
    reason = max(_FOR_ROOM, key=lambda each: waited.get(each, 0))
    if reason != "capacity" or not (case.wasted or case.excess):  # nothing more is known
        return reason, _waits(reason, waited)
    if case.wasted > case.excess:
        return "idle", "the free room fitted none of its requests, or was still being saved up"
    mostly = f" (mostly of {' and '.join(case.ahead)})" if case.ahead else ""
    return "others", f"servers of other groups{mostly} were still running in room that it was due"


def held_up(waited: Mapping[str, float]) -> dict[str, float]:
    return {why: it for why, it in waited.items() if why not in _NOT_HELD_UP}


def _cause(case: Case) -> tuple[str, str]:
    waited = held_up(case.waited)
    main = max(waited, key=waited.__getitem__, default="")
    if case.is_short and any(waited.get(each) for each in _FOR_ROOM):
        code, words = _why_short(case, waited)
        return code, words if main in _FOR_ROOM else f"{words}, and {_waits(main, waited)}"
    if not main and case.gave_up:
        return "gave_up", "some of its requests found no room, and did not wait for it"
    if not main or (waited[main] < SHORT_WAITS * case.seconds and not case.gave_up):
        if case.waited_elsewhere:
            return "outside", "its requests waited in no pool's line, and hardly in this one"
        if case.has_fallen:
            return "asked_less", "it asked for less, and hardly waited"
        return "none", "it got what it asked for, and hardly waited"
    if main != "capacity":
        return main, _waits(main, waited)
    if case.has_fallen:
        return (
            "competition",
            "its share of a full pool fell, as others asked for more or the policy changed",
        )
    return "full", f"it had its share, and {_waits(main, waited)}"


def explain(case: Case) -> tuple[str, str]:
    """A code for the cause, and the sentence."""
    code, words = _cause(case)
    fallen = f" (down from {percent(case.got_before or 0)})" if case.has_fallen else ""
    if case.capacity_kept < FALLEN:
        words += f"; the pool had {1 - case.capacity_kept:.0%} less capacity than before"
        code = "hosts_lost" if code == "full" else code
    gave_up = f"; {case.gave_up} request(s) gave up" if case.gave_up else ""
    return code, (
        f"Got {percent(case.got)} of the pool{fallen} and was due {percent(case.due)}: "
        f"{words}{gave_up}."
    )


def explain_waits(waited: Mapping[str, float], gave_up: int) -> tuple[str, str]:
    """For requests that were in no pool's line."""
    main = max(waited, key=waited.__getitem__, default="")
    parts = [
        _waits(main, waited) if main else "",
        f"{gave_up} request(s) gave up" if gave_up else "",
    ]
    return main or "none", f"In no pool's line, {'; '.join(filter(None, parts))}."

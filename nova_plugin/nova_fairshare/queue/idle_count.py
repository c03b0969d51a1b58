"""How long a server has been idle, given a new reading. libcore decides what counts as work."""

from dataclasses import dataclass, replace

from nova_fairshare.db import idle
from nova_fairshare.db.idle import Watch
from nova_fairshare.engine import Document, Policy
from nova_fairshare.nova_compat.diagnostics import Counters

READINGS_PER_AFTER = 12
MAX_INTERVAL = 1800
SHORTEST_AVERAGE = 120  # seconds; over less, every blip of an idle guest would look like work


def interval(settings: Document) -> float:
    """Between two readings of a server. The counters add up, so no work in between is missed."""
    return float(min(max(settings["after"] / READINGS_PER_AFTER, 1), MAX_INTERVAL))


@dataclass(frozen=True)
class Count:
    policy: Policy
    pool: str
    settings: Document  # the answer of `Policy.idleness`
    patience: float  # the longest time between two readings that is no outage

    def _has_worked(self, old: Watch, new: Watch, seconds: float) -> bool:
        """What cannot be compared counts as work."""
        if not (old.reading and new.reading) or old.is_stopped != new.is_stopped:
            return True
        if new.is_stopped:
            return new.reading != old.reading
        if not (used := Counters(*new.reading).since(Counters(*old.reading))):
            return True
        used["seconds"] = max(seconds, min(interval(self.settings), SHORTEST_AVERAGE))
        return bool(self.policy.idleness(new.project, self.pool, activity=used)["works"])

    def after_reading(self, old: Watch, new: Watch) -> Watch:
        """The time of an outage does not count, and what was used in it is not spread over it."""
        gap = new.seen_at - old.seen_at
        seen = min(gap, self.patience)
        if gap < 0 or self._has_worked(old, new, seen):
            return replace(new, since=new.seen_at)
        return replace(new, since=old.since + gap - seen)

    def with_stage(self, watch: Watch, may_warn: bool, latest: float) -> Watch:
        """The whole notice counts from `latest`, if it has had no warning yet."""
        after, notice = self.settings["after"], self.settings["notice"]
        seconds, now = watch.seen_at - watch.since, watch.seen_at
        is_taken = not (self.settings["report_only"] or watch.obstacle)
        stage, due_at = idle.LISTED if seconds >= after else idle.WATCHED, None
        if is_taken and seconds > 0 and seconds >= after - notice and (may_warn or watch.due_at):
            due_at = watch.due_at or max(watch.since + after, latest + notice)
            stage = idle.IDLE if seconds >= after and now >= due_at else idle.WARNED
        moments = (watch.since + after - notice, watch.since + after, due_at or 0)
        next_at = min(it for it in (now + interval(self.settings), *moments) if it > now)
        return replace(watch, stage=stage, due_at=due_at, next_at=next_at)

"""The job that records what each group and user was due, what it got, and why it waited.

It samples what the last forecast has stored, so it costs a pass nothing. A note says how far it has
come, so a new leader counts no time twice.
"""

import time
from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from nova_fairshare.db import clock, records, share_sums, usage_cursor
from nova_fairshare.db.database import Database
from nova_fairshare.db.share_sums import HOUR, Figures, Whose
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import bookings, idle_room, totals
from nova_fairshare.ledger.deficits import Deficits
from nova_fairshare.model import Control

INTERVAL = 60
REST = 1000  # times as long as a sample takes, where that is longer
MAX_GAP = HOUR  # of an outage, no more than this is taken to be like the sample after it
WAITS = "waits"  # a note: how many requests wait, per pool, project, user and reason
RECORDED_UNTIL = "shares_recorded_until"  # another


def _counted_for(policy: Policy, pool: str, project: str, user: str | None) -> Iterator[Whose]:
    groups = policy.lineage(project)
    yield from (Whose(pool, group) for group in ("", *groups))
    if user:
        yield Whose(pool, groups[0], user)


def _of_pool(pool: str, control: Control, booked: list[Document], waits: Figures) -> Figures:
    capacity, reasons = control.capacity[pool], [name.partition(":")[2] for name in waits]
    figures: Figures = {"recorded": 1, "measured": 1}
    if capacity:  # or else all its hosts are down
        figures["use"], idle = idle_room.split(
            pool, capacity, control.totals[pool], booked, reasons
        )
        figures |= {f"idle:{why}": part for why, part in idle.items() if part > 0}
    return figures | {f"capacity:{name}": amount for name, amount in capacity.items()}


def _sample(
    connection: sa.Connection, control: Control, policy: Policy, only_pool: str
) -> dict[Whose, Figures]:
    """What each figure gains in a second."""
    found: dict[Whose, Figures] = defaultdict(dict, Deficits.read(connection).fractions())
    for pool, project, user, reason, count in records.note(connection, WAITS, []):
        for whose in _counted_for(policy, pool or only_pool, project, user):
            found[whose][f"waited:{reason}"] = found[whose].get(f"waited:{reason}", 0) + count
    parents = {it.get("parent") for it in policy.document.get("groups", {}).values()}
    excess: dict[str, float] = defaultdict(float)
    for whose, figures in found.items():
        if not whose.user and whose.group not in parents:
            excess[whose.pool] += max(figures.get("use", 0) - figures.get("fair_share", 0), 0)
    booked = records.note(connection, bookings.BOOKED, [])
    for pool in (name for name, it in control.totals.items() if it["hosts"]):
        own = found[Whose(pool, "")]
        own |= _of_pool(pool, control, booked, own) | {"excess": excess[pool]}
    return {whose: figures for whose, figures in found.items() if any(figures.values())}


def record(connection: sa.Connection, now: int) -> None:
    is_locked = usage_cursor.advance(connection, usage_cursor.read(connection))
    control = records.control(connection)
    if not is_locked or not (policy := records.policy(connection, control)):
        return
    since = max(records.note(connection, RECORDED_UNTIL, now), now - MAX_GAP)
    only_pool = totals.only_pool(control) or ""
    rates = _sample(connection, control, policy, only_pool)
    while since < now:
        seconds = min(now, since - since % HOUR + HOUR) - since
        gained = {it: {name: rate * seconds for name, rate in rates[it].items()} for it in rates}
        share_sums.add(connection, since, gained)
        since += seconds
    gave_up: dict[Whose, Figures] = defaultdict(lambda: {"gave_up": 0})
    for pool, project, user in share_sums.take_timeouts(connection, now):
        for whose in _counted_for(policy, pool or only_pool, project, user):
            gave_up[whose]["gave_up"] += 1
    share_sums.add(connection, now, gave_up)
    records.put_notes(connection, {RECORDED_UNTIL: since})


class ShareRecorder:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        """Take a sample. Returns the seconds until the next."""
        began = time.thread_time()
        self._db.write(lambda connection: record(connection, int(clock.passed())))
        return min(max(INTERVAL, REST * (time.thread_time() - began)), MAX_GAP / 2)

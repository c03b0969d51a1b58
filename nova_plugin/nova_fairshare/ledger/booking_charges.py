"""Charges members for their booked room, and drops the bookings that are over.

A booking records how far it has been charged in the transaction that enters the charges.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import preemptions, records
from nova_fairshare.db.entries import DAY
from nova_fairshare.engine import Document, Policy
from nova_fairshare.ledger import booked_terms, bookings
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.facts import Facts, Settings
from nova_fairshare.model import Booking, Entry, Hold

STEP = 300  # seconds between the charges of an open window; it divides a day
USUAL_GAP = 8 * DAY  # between two windows,
LONGEST_GAP = 3660 * DAY  # and if many are skipped
_OF_WINDOWS = (*bookings.SCHEDULE, "release_after")


def due_at(calendar: Calendar) -> float:
    known = filter(bookings.has_known_zone, calendar.stored)
    return min((each.settle_at for each in known), default=math.inf)


def _uses(booking: Booking, entry: Document | None, holds: Iterable[Hold], now: int) -> list[int]:
    """Moments at which its room is known to have been in use. While no round runs, nothing
    releases the room that the filter has given to a server."""
    taken = filter(None, (hold.booking for hold in holds))
    return [
        booking.used_until,
        bookings.last_use(entry, now) if entry else 0,
        *(min(now, each["until"]) for each in taken if each["id"] == booking.id),
    ]


def _windows(
    policy: Policy, booking: Booking, since: int, until: int, uses: list[int]
) -> list[list[int]]:
    """Each window's start and end, and from when to when its room is kept."""
    question = {"since": since, "until": until, "made_at": booking.made_at, "used_at": uses}
    return policy.kept_windows(
        question, **{k: v for k, v in booking.asked.items() if k in _OF_WINDOWS}
    )


def _by_day(since: int, until: int) -> Iterator[tuple[int, int]]:
    while since < until:
        end = min(until, since - since % DAY + DAY)
        yield since, end
        since = end


def _missing(entry: Document | None, start: int) -> int:
    """The servers that this window has no room for. The entry's own figure is also of the next."""
    if not entry or (entry["from"], entry["state"]) != (start, "open"):
        return 0
    present, *later = entry["room"]
    placed = sum(each[0] for each in present["hosts"].values())
    return int(max(entry["count"] - placed, 0) if later else entry["missing"])


def _charged_until(
    connection: sa.Connection, policy: Policy, settings: Settings, booking: Booking
) -> int | None:
    """For a deleted one. A window that servers have been taken for is paid as if it went unused."""
    if not (deleted_at := booking.deleted_at) or "user" not in booking.asked:
        return deleted_at
    lead = settings.preempt_notice + settings.shelve_time + STEP
    for start, _, _, released_at in _windows(policy, booking, deleted_at, deleted_at + lead, [])[
        :1
    ]:
        victims = preemptions.select(connection, start - lead)
        if any(each.booking == booking.id and each.token for each in victims):
            return max(deleted_at, released_at)
    return deleted_at


def _charges(
    policy: Policy,
    booking: Booking,
    entry: Document | None,
    uses: list[int],
    until: int,
    only: str | None = None,
) -> Iterator[Entry]:
    asked, since, note = booking.asked, booking.settled_until, f"booking {booking.id}"
    if "user" not in asked or asked["pool"] not in policy.pools or until <= since:
        return
    size = {key: asked[key] for key in ("user", "pool", "resources")}
    quote = policy.quote(project=booking.project, **size)
    budgets = [
        (kind, name, terms["budget"]["charge"])
        for kind in ("users", "groups")
        for name, terms in quote[kind].items()
        if terms["budget"] and quote["millionths"] and only in (None, terms["budget"]["charge"])
    ]
    for start, _, opens, released_at in _windows(policy, booking, since, until, uses):
        missing = _missing(entry, start)
        for kind, name, charge in budgets:
            if charge == "launch" and since <= opens < until:
                cost = quote["millionths"] * asked["count"]
                yield Entry(kind, name, opens, "charge", -cost, note=note)
            elif charge == "hour":
                cost = quote["millionths"] * (asked["count"] - missing)
                for first, last in _by_day(max(opens, since), min(released_at, until)):
                    amount = engine.accrue(cost, first, last)
                    yield Entry(kind, name, first, "charge", -amount, note=note)


def _moved_on(
    policy: Policy, booking: Booking, until: int, now: int, is_over: bool
) -> Booking | None:
    """None once no window is left."""
    coming = bookings.windows(policy, booking.asked, until, until + USUAL_GAP)
    if not (coming or is_over):
        coming = bookings.windows(policy, booking.asked, until, until + LONGEST_GAP)
    start, end = coming[0] if coming else (0, 0)
    if end <= now or (is_over and start > until):
        return None
    if is_over or "user" not in booking.asked:
        settle_at = end
    else:
        settle_at = start + 1 if start >= now else min(end, now - now % STEP + STEP)
    return replace(booking, settled_until=max(until, booking.settled_until), settle_at=settle_at)


def _for_given_up(
    connection: sa.Connection, facts: Facts, old: Booking, count: int
) -> Iterator[Entry]:
    """For so many servers of the coming or open window, what deleting them would cost."""
    now = int(facts.now)
    part = replace(old, asked=old.asked | {"count": count}, settled_until=now, deleted_at=now)
    until = _charged_until(connection, facts.policy, facts.settings, part) or now
    return (replace(each, at=now) for each in _charges(facts.policy, part, None, [], until))


def _for_added(policy: Policy, old: Booking, count: int, now: int) -> Iterator[Entry]:
    """For so many more servers in the open window, what is charged once per window."""
    asked = old.asked | {"count": count}
    added = replace(old, asked=asked, made_at=now, settled_until=now)
    return _charges(policy, added, None, [], now + 1, only="launch")


def after_change(
    connection: sa.Connection, facts: Facts, old: Booking, new: Booking, window: Document
) -> Booking:
    """`new`, which is charged from now on, with what is still owed for `old`. Only the queue
    service may enter that, since it alone knows that earlier charges are in the books.

    `window` is the new entry of `booked`. One that keeps its start is the same window.
    """
    policy, now, entry = facts.policy, int(facts.now), facts.calendar.entry_of(old.id)
    uses = _uses(old, entry, facts.shared.holds, now)
    coming = bookings.windows(policy, old.asked, now, now + USUAL_GAP)
    is_same = bool(coming) and coming[0][0] == window["from"]
    owed = list(_charges(policy, old, entry, uses, now))
    if "user" in old.asked:
        added = (new.asked["count"] if is_same else 0) - old.asked["count"]
        has_begun = max(window["from"], old.made_at) < now
        if added < 0:
            owed += _for_given_up(connection, facts, old, -added)
        elif added and has_begun and window["state"] == "open":
            owed += _for_added(policy, old, added, now)
    all_owed = [*(old.owed or ()), *(vars(each) for each in owed if each.amount)]
    return replace(
        new,
        number=old.number,
        made_at=old.made_at if is_same else now,
        made_by=old.made_by,
        settle_at=now if all_owed else new.settle_at,
        used_until=max(uses),
        owed=all_owed or None,
    )


def settle(
    connection: sa.Connection, policy: Policy, holds: Collection[Hold], now: int
) -> list[Entry]:
    """Under the lock. Returns what is to be entered in the books in the same transaction.

    A deleted booking stays while servers run in its window, to say from when they pay themselves.
    """
    calendar = Calendar.read(connection, records.control(connection))
    booked = {each["id"]: each for each in calendar.booked}
    due = [it for it in calendar.stored if it.settle_at <= now and bookings.has_known_zone(it)]
    entries: list[Entry] = []
    left, settings = [], Settings.configured()
    has_deleted = any(each.deleted_at for each in due)
    in_use = booked_terms.bookings_in_use(connection, now) if has_deleted else ()
    for booking in due:
        last = _charged_until(connection, policy, settings, booking)
        entry, until = booked.get(booking.id), min(now, last or now)
        entries += (Entry(**each) for each in booking.owed or ())
        uses = _uses(booking, entry, holds, now)
        entries += _charges(policy, booking, entry, uses, until)
        is_over = until == last
        if is_over and booking.id not in in_use:
            continue
        if moved := _moved_on(policy, booking, until, now, is_over):
            left.append(replace(moved, used_until=max(uses), owed=None))
    records.replace_all(connection, Booking, left, due)
    return entries

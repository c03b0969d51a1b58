"""Bookings and drains as they are shown: whose each is, when, and what puts it at risk."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from nova_fairshare.db import clock, records
from nova_fairshare.engine import MILLION, Document, Policy
from nova_fairshare.ledger import bookings
from nova_fairshare.ledger.bookings import Calendar
from nova_fairshare.ledger.snapshot import id_of, server_of
from nova_fairshare.model import Allocation, Booking, Hold
from nova_fairshare.policy import renames
from nova_fairshare.views import ownerless, rows
from nova_fairshare.views.booking_columns import SHORT_ID
from nova_fairshare.views.columns import timestamp
from nova_fairshare.views.filters import Filter
from nova_fairshare.views.unresolved import Ambiguous, Unknown

OVER_QUOTA = "over_quota"  # a note: per booking, the shelved servers in its way with their projects
SECONDS_SHOWN = 9 * 7 * 86400
MAX_IN_THE_WAY = 100  # that a plan lists

_PUBLIC = ("pool", "count", "resources", "from", "until", "duration", "state", "windows")
_IGNORED = "No room is kept for it, because its pool has left the policy."


def _servers(count: int, kind: str = "") -> str:
    return f"{count} {kind}server{'s' * (count != 1)}"


def _risk(entry: Document, running: int, shelved: int) -> str | None:
    in_the_way = ("at least " if running >= MAX_IN_THE_WAY else "") + _servers(running)
    causes = []
    if entry["at_risk"] and not entry["group"]:
        causes.append(f"Its hosts will not be empty: {in_the_way} will not end in time.")
    elif entry["at_risk"]:
        cause = f"{in_the_way} will not end in time" if running else "too few hosts are up"
        causes.append(
            f"There is no sure room for {entry['missing']} of {_servers(entry['count'])}: {cause}."
        )
    if shelved:
        causes.append(
            "The project's Nova quota has no room for its servers, and counts "
            f"{_servers(shelved, 'shelved ')} of earlier windows. Delete those, unshelve them in "
            "the window in place of new ones, or have the quota raised."
        )
    return " ".join(causes) or None


def servers(connection: sa.Connection, ids: Collection[str]) -> dict[str, Document]:
    """The server behind each of these ids of a snapshot, if it still has that room."""
    found: dict[str, Document] = {}
    consumers = {server_of(each) for each in ids}
    for hold in records.select(connection, Hold, id=consumers):
        found[hold.id] = {"server": hold.server, "project": hold.project, "user": hold.user}
        found[hold.id] |= {"host": hold.host, "ends_at": None}
    for it in records.select(connection, Allocation, consumer=consumers):
        found[id_of(it)] = {
            "server": it.moving or it.consumer,
            "project": it.project,
            "user": it.user,
            "host": it.host,
            "ends_at": it.ends_at and timestamp(it.ends_at),
        }
    return {each: found[each] for each in ids if each in found}


def _ignored(policy: Policy, booking: Booking, now: float) -> Document | None:
    """In place of the entry that the plan lacks. None for one that is over."""
    if booking.asked.get("pool") in (None, *policy.pools) or not bookings.has_known_zone(booking):
        return None
    ahead = max(now, booking.settled_until) + SECONDS_SHOWN
    for start, end in bookings.windows(policy, booking.asked, now, ahead):
        kept = {"from": start, "until": end, "state": "waiting", "hosts": [], "cost": 0}
        return {"user": None, "at_end": None} | bookings.described(policy, booking) | kept
    return None


def _windows(policy: Policy, asked: Document, now: float) -> list[list[str]]:
    found = bookings.windows(policy, asked, now, now + SECONDS_SHOWN)
    return [[timestamp(start), timestamp(end)] for start, end in found]


def windows_of(connection: sa.Connection, booking_id: str) -> list[list[str]]:
    policy, stored = rows.policy(connection), records.select(connection, Booking, id=[booking_id])
    asked = stored[0].asked if stored else bookings.of_policy(policy).get(booking_id)
    return _windows(policy, asked, clock.now()) if asked else []


def _row(
    policy: Policy, entry: Document, asked: Document, now: float, with_windows: bool
) -> Document:
    repeats = asked.get("repeat", "never").lower()
    return {
        **{key: entry[key] for key in ("id", "user", "group", "pool", "hosts", "state")},
        **{key: entry[key] if entry["group"] else None for key in ("count", "resources", "at_end")},
        **{key: asked.get(key) for key in ("description", "time_zone", "flavor")},
        "skip": asked.get("skip") or None,
        "from": timestamp(entry["from"]),
        "until": timestamp(entry["until"]),
        "duration": round(entry["until"] - entry["from"]),
        "repeat": None if repeats == "never" else repeats,
        "repeat_until": None if repeats == "never" else asked.get("until"),
        "price": entry["cost"] / MILLION if entry["user"] and entry["cost"] else None,
        "windows": _windows(policy, asked, now) if with_windows else [],
    }


def read(connection: sa.Connection, with_windows: bool = True) -> list[Document]:
    """All that have a window open or to come, soonest first. `in_the_way` has rows of servers."""
    calendar, now = Calendar.read(connection, records.control(connection)), clock.now()
    if not (calendar.booked or calendar.stored):
        return []
    policy, stored = rows.policy(connection), {each.id: each for each in calendar.live}
    asked = calendar.asked(policy)
    entries = {each["id"]: each for each in calendar.booked if each["id"] in asked}
    ignored = (_ignored(policy, stored[each], now) for each in stored.keys() - entries.keys())
    known = servers(connection, {it for some in calendar.in_the_way.values() for it in some})
    over_quota, found = records.note(connection, OVER_QUOTA, {}), []
    abandoned = ownerless.bookings(connection, policy, stored.values())
    for entry in (*entries.values(), *filter(None, ignored)):
        booking, ids = stored.get(entry["id"]), calendar.in_the_way.get(entry["id"], [])
        shelved = [
            {"server": server, "project": project, "user": None, "host": None, "ends_at": None}
            for server, project in over_quota.get(entry["id"], {}).items()
        ]
        risk = _risk(entry, len(ids), len(shelved)) if entry["id"] in entries else _IGNORED
        if group := abandoned.get(entry["id"]):
            risk = f"Nobody can use it, for {group} has left the policy. {renames.advice(group)}."
        found.append(
            _row(policy, entry, asked[entry["id"]], now, with_windows)
            | {"project": booking and booking.project, "made_by": booking and booking.made_by}
            | {"at_risk": bool(risk), "risk": risk}
            | {"in_the_way": [known[each] for each in ids if each in known] + shelved}
        )
    return sorted(found, key=lambda row: (row["from"], row["until"], row["pool"] or ""))


def is_held_by(row: Document, project: str, lineage: Collection[str]) -> bool:
    """A member's booking is its project's. Any other is of all the projects in its group."""
    return bool(row["project"] == project if row["user"] else row["group"] in lineage)


def with_server_ids(row: Document, project: str | None = None) -> Document:
    """With ids for the rows in `in_the_way`. A `project` sees only its own, and no host."""
    ids = [it["server"] for it in row["in_the_way"] if project in (None, it["project"])]
    hidden = {"hosts": None, "made_by": None} if project else {}
    return row | {"in_the_way": list(dict.fromkeys(ids))} | hidden


def of_another(row: Document) -> Document:
    """Only that the room is taken."""
    return dict.fromkeys(row) | {key: row[key] for key in _PUBLIC}


def find(among: Iterable[Document], text: str) -> Document:
    """By its id, by as much of that as the tables show, or by its description."""
    text, listed = text.strip(), list(among)
    found = (
        [row for row in listed if row["id"] == text]
        or [row for row in listed if "/" not in row["id"] and row["id"][:SHORT_ID] == text.lower()]
        or [
            row
            for row in listed
            if text and text in (row["description"], row["id"].partition("/")[2])
        ]
    )
    if len(found) > 1:
        raise Ambiguous("booking", text, [row["id"] for row in found])
    if not found:
        raise Unknown("booking", text)
    return found[0]


def among(found: list[Document], wanted: Filter) -> list[Document]:
    """A drain bears on any pool, and on no group in particular."""

    def is_held(row: Document) -> bool:
        if not wanted.policy or not (wanted.project or wanted.group):
            return True
        if wanted.project and not is_held_by(
            row, wanted.project, wanted.policy.lineage(wanted.project)
        ):
            return False
        declared, group = wanted.policy.document.get("groups", {}), row["group"]
        while wanted.group and group and group != wanted.group:
            group = declared.get(group, {}).get("parent")
        return bool(group)

    return [row for row in found if wanted.has_pool(row["pool"] or wanted.pool) and is_held(row)]

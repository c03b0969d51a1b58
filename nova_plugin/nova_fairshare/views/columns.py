"""The columns of each view, for both the operator's command and the `openstack` client."""

import datetime
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Row = Mapping[str, Any]

_WORDS = {"MEMORY_MB": "memory", "DISK_GB": "disk"}
_IN_TEXT = re.compile(r"\b(\d+) (MEMORY_MB|DISK_GB)\b")


def plain(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def amount(count: float, resource: str) -> str:
    if resource == "MEMORY_MB":
        return f"{plain(round(count / 1024, 2 if count >= 64 else 4))} GiB"
    return f"{plain(count)} {'GiB disk' if resource == 'DISK_GB' else resource}"


def amounts(value: Mapping[str, float] | None) -> str:
    """Cores, memory, and then the rest."""
    value = value or {}
    order = sorted(value, key=lambda name: (name[1:] != "CPU", name != "MEMORY_MB", name))
    return ", ".join(amount(value[name], name) for name in order) or "-"


def in_gib(text: str | None) -> str:
    """A reason, with its amounts as the tables have them."""
    return _IN_TEXT.sub(lambda found: amount(int(found[1]), found[2]), text or "-")


def dominant(used: Mapping[str, int], capacity: Mapping[str, int]) -> str | None:
    """The resource that a share is a share of."""
    parts = [(n / capacity[name], name) for name, n in used.items() if n and capacity.get(name)]
    return max(parts)[1] if parts else None


def in_hours(deficit: float, capacity: Mapping[str, int]) -> dict[str, Any]:
    """From seconds of the whole pool to hours of its cores, or with none, of its first class."""
    cores = sum(capacity.get(name, 0) for name in ("VCPU", "PCPU"))
    unit = "core" if cores else min(capacity, default="core")
    hours = round(deficit * (cores or capacity.get(unit, 0)) / 3600, 2)
    return {"deficit_hours": hours or 0.0, "deficit_of": unit}


def deficit(row: Row) -> str:
    hours = round(row.get("deficit_hours") or 0, 1)
    if not hours:
        return "none"
    text = f"{abs(hours):,.{0 if abs(hours) >= 100 else 1}f} {row['deficit_of']}-hours"
    return f"owed {text}" if hours > 0 else f"{text} ahead"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def credits(value: float | None) -> str:
    return plain(value and round(value, 2))


def duration(seconds: float | None) -> str:
    """The two largest units, as in "3h 20m"."""
    if seconds is None:
        return "-"
    left = round(seconds)
    parts: list[str] = []
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:2]) or "0s"


def timestamp(unix_time: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(unix_time))


def from_now(moment: str | None) -> str:
    """For a timestamp that lies ahead."""
    if not moment:
        return "-"
    left = datetime.datetime.fromisoformat(moment.replace("Z", "+00:00")).timestamp() - time.time()
    return f"in {duration(left)}" if left >= 1 else "any moment"


def expected(row: Row) -> str:
    return from_now(row.get("expected_at")) + (
        ", but gives up first" if row.get("gives_up_first") else ""
    )


@dataclass(frozen=True)
class Column:
    title: str
    key: str
    show: Callable[[Any], str] = plain
    name: str = ""  # the key of what people are shown instead, such as "project_name" for an id
    long: bool = False  # in a table only with --long
    if_any: bool = False  # or if a row has a value for it
    brief: Callable[[Row], str] | None = None  # its words without --long, from the whole row


def named(title: str, key: str, long: bool = False) -> Column:
    """For an id, in whose place a table shows the name."""
    return Column(title, key, name=f"{key}_name", long=long)


def _position(row: Row) -> str:
    pool = row.get("position_in")
    return f"{row['position']} in {pool}" if row["position"] and pool else plain(row["position"])


def _share(row: Row) -> str:
    resource = row.get("share_of")
    return percent(row["share"]) + (f" of {_WORDS.get(resource, resource)}" if resource else "")


def _without_disk(value: Mapping[str, int]) -> str:
    return amounts({name: n for name, n in value.items() if name != "DISK_GB"} or value)


def _used(row: Row) -> str:
    matters = "DISK_GB" in (row.get("share_of"), *row["limit"], *row["guarantee"])
    return amounts(row["used"]) if matters else _without_disk(row["used"])


def _refill_day(row: Row) -> str:
    return plain(row["next_refill"]).removesuffix("T00:00:00Z")


# Programs read columns by their places, so a new one goes last.
QUEUE = [
    named("Server", "server"),
    Column("Position", "position", brief=_position),
    named("Project", "project"),
    Column("Kind", "kind", long=True),
    Column("Resources", "resources", amounts, brief=lambda row: _without_disk(row["resources"])),
    Column("Waited", "waited", duration),
    Column("Reason", "reason"),
    Column("Expected", "expected_at", if_any=True, brief=expected),
    Column("Position In", "position_in", long=True),
    Column("Gives Up First", "gives_up_first", long=True),
    Column("Expires At", "expires_at", long=True),
]


def _place(row: Row) -> str:
    pool = f" for the pool {row['position_in']}" if row.get("position_in") else ""
    return f"{row['position']} among all projects' requests{pool}" if row["position"] else "-"


REQUEST = [
    named("server", "server"),
    Column("position", "position", brief=_place),
    named("project", "project"),
    Column("kind", "kind"),
    Column("resources", "resources", amounts),
    Column("waited", "waited", duration),
    Column("reason", "reason"),
    Column("detail", "detail", in_gib, "detail_text"),
    Column("advice", "advice"),
    named("user", "user"),
    *(Column(key, key) for key in ("pool", "submitted_at", "expires_at", "expected_at")),
    Column("position_in", "position_in", long=True),
    Column("gives_up_first", "gives_up_first", long=True),
]
SHARES = [
    Column("Pool", "pool"),
    named("Group", "group"),
    named("Parent", "parent", long=True),
    Column("Shares", "shares"),
    Column("Guarantee", "guarantee", amounts, if_any=True),
    Column("Shortfall", "shortfall", amounts, if_any=True),
    Column("Limit", "limit", amounts, if_any=True),
    Column("Used", "used", amounts, brief=_used),
    Column("Share", "share", percent, brief=_share),
    Column("Fair Share", "fair_share", percent),
    Column("Waiting", "waiting"),
    Column("Share Of", "share_of", long=True),
    Column("Deficit", "deficit_hours", if_any=True, brief=deficit),
    Column("Deficit Of", "deficit_of", long=True),
]
CREDITS = [
    Column("Kind", "kind"),
    Column("Name", "name", name="holder_name"),
    Column("In Use", "in_use", credits),
    Column("Cap", "cap", credits, if_any=True),
    Column("Balance", "balance", credits, if_any=True),
    Column("Budget", "budget", credits, if_any=True),
    Column("Charge", "charge", if_any=True),
    Column("Refill", "refill", long=True),
    Column("Next Refill", "next_refill", if_any=True, brief=_refill_day),
]


def as_tree(shares: Iterable[Row]) -> list[dict[str, Any]]:
    """In the order of the names that are shown, each set in by its depth."""
    rows = list(shares)
    names = {row["group"]: row.get("group_name") or row["group"] for row in rows}
    rows.sort(key=lambda row: (row["pool"], [(names.get(it, it), it) for it in row["path"]]))
    return [
        {**row, "group_name": "  " * (len(row["path"]) - 1) + names[row["group"]]} for row in rows
    ]


def by_position(row: Mapping[str, Any]) -> tuple[bool, int]:
    """Those that are starting come first, and those that are out of the running last."""
    return row["position"] is None and row["reason"] != "starting", row["position"] or 0


def by_holder(row: Row) -> tuple[str, str]:
    return row["kind"], row.get("holder_name") or row["name"]

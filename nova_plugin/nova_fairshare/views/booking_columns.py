"""The columns of bookings, and the arguments that make one, for the command and the client."""

import argparse
import datetime
import zoneinfo
from typing import Any

from nova_fairshare import zones
from nova_fairshare.views.columns import Column, Row, amounts, credits, duration, named, plain

SHORT_ID = 8  # characters
_REPEATS = {"weekdays": "on weekdays"}


def _id(row: Row) -> str:
    return plain(row["id"] if "/" in (row["id"] or "/") else row["id"][:SHORT_ID])


def _room(row: Row) -> str:
    if not row["count"]:
        return f"drain of {', '.join(row['hosts'] or ['hosts'])}"
    return f"{row['count']} x {amounts(row['resources'])}"


def local(moment: str, zone: str | None) -> str:
    """On the booking's own clock."""
    found = datetime.datetime.fromisoformat(moment.replace("Z", "+00:00"))
    if name := zone and zones.find(zone):
        found = found.astimezone(zoneinfo.ZoneInfo(name))
    return f"{found:%a %Y-%m-%d %H:%M}{f':{found:%S}' if found.second else ''} {found:%Z}"


def _when(row: Row) -> str:
    repeat: list[Any] = [_REPEATS.get(row["repeat"], row["repeat"])] if row["repeat"] else []
    length = duration(row["duration"]).removesuffix(" 0m").removesuffix(" 0s").removesuffix(" 0h")
    return ", ".join([local(row["from"], row["time_zone"]), f"for {length}", *repeat])


def _state(row: Row) -> str:
    return f"{row['state']}, at risk" if row["at_risk"] else str(row["state"])


def _listed(values: list[str] | None) -> str:
    return ", ".join(map(str, values or "-"))


LIST = [
    Column("ID", "id", brief=_id),
    Column("Description", "description", if_any=True),
    named("Group", "group"),
    named("User", "user", long=True),
    Column("Pool", "pool"),
    Column("Count", "count", long=True),
    Column("Room", "resources", amounts, brief=_room),
    Column("From", "from", brief=_when),
    Column("Until", "until", long=True),
    Column("Repeat", "repeat", long=True),
    Column("State", "state", brief=_state),
    Column("At Risk", "at_risk", long=True),
    Column("Hosts", "hosts", _listed, long=True),
    Column("Price", "price", credits, long=True),
]
ONE = [
    Column("id", "id"),
    Column("description", "description", if_any=True),
    *(Column(key, key, name=f"{key}_name", if_any=True) for key in ("group", "project", "user")),
    *(Column(key, key, if_any=True) for key in ("pool", "count")),
    Column("flavor", "flavor", if_any=True),
    Column("resources", "resources", amounts, if_any=True),
    Column("hosts", "hosts", _listed, if_any=True),
    *(
        Column(key, key, brief=lambda row, key=key: local(row[key], row["time_zone"]))  # type: ignore[misc]
        for key in ("from", "until")
    ),
    *(Column(key, key, if_any=True) for key in ("repeat", "repeat_until", "time_zone")),
    Column("skip", "skip", _listed, if_any=True),
    Column("state", "state", brief=_state),
    Column("at_risk", "at_risk", long=True),
    Column("risk", "risk", if_any=True),
    Column("price", "price", credits, if_any=True),
    Column("made_by", "made_by", long=True),
    Column("at_end", "at_end", if_any=True),
]
IN_THE_WAY = Column("in_the_way", "in_the_way", _listed, "in_the_way_name", if_any=True)
AT_RISK = [
    Column("Booking", "id", brief=_id),
    named("Group", "group"),
    Column("From", "from"),
    Column("Risk", "risk"),
]
SERVERS = [
    named("Server", "server"),
    named("Project", "project"),
    named("User", "user"),
    Column("Host", "host"),
    Column("Ends At", "ends_at"),
]


def resources(text: str) -> dict[str, Any]:
    """An argument such as VCPU=4,MEMORY_MB=8GiB."""
    found: dict[str, Any] = {}
    for part in filter(str.strip, text.split(",")):
        name, _, amount = (each.strip() for each in part.partition("="))
        if not (name and amount) or name.upper() in found:
            raise argparse.ArgumentTypeError("give each class once, as in VCPU=4,MEMORY_MB=8GiB")
        found[name.upper()] = int(amount) if amount.isdecimal() else amount
    return found


def add_size(parser: argparse.ArgumentParser) -> None:
    size = parser.add_mutually_exclusive_group(required=True)
    size.add_argument("--flavor", help="of each server: a name or an ID")
    size.add_argument("--resources", type=resources, help="such as VCPU=4,MEMORY_MB=8GiB")
    parser.add_argument("--count", type=int, default=1, help="of servers; default: 1")
    parser.add_argument("--pool", help="default: the first that has the room")


def add_window(parser: argparse.ArgumentParser, is_new: bool = True) -> None:
    add = parser.add_argument
    add("--from", required=is_new, metavar="TIME", help="such as 2027-03-09T09:00, or now")
    add("--for", required=is_new, metavar="LENGTH", help="of each window, such as 3h")
    zone = "UTC" if is_new else "the one that it has"
    add("--time-zone", metavar="ZONE", help=f"such as Europe/Zurich; default: {zone}")
    add("--repeat", type=str.lower, choices=("daily", "weekdays", "weekly"))
    add("--until", metavar="DATE", help="the last day on which it repeats")
    add(
        "--skip",
        action="append",
        metavar="DATE",
        help="leave out this day's window; may be repeated",
    )
    add("--description", metavar="TEXT")


def add_changes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=int, help="of servers")
    add_window(parser, is_new=False)
    parser.add_argument("--unskip", action="append", metavar="DATE", help="take back a --skip")


def window(args: argparse.Namespace) -> dict[str, Any]:
    """What `add_window` or `add_changes` has read, and any count."""
    keys = ("count", "from", "for", "time_zone", "repeat", "until", "skip", "unskip", "description")
    return {key: vars(args)[key] for key in keys if vars(args).get(key) is not None}

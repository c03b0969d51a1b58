"""nova-fairshare plan, which needs neither Nova nor the database."""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator

from nova_fairshare import engine
from nova_fairshare.cmd import common
from nova_fairshare.engine import Document
from nova_fairshare.policy import names
from nova_fairshare.views import columns
from nova_fairshare.views.columns import Column, named

Section = tuple[str, list[Column], list[Document]]


def _hosts(hosts: list[str]) -> str:
    return ", ".join(name if n == 1 else f"{name} x {n}" for name, n in Counter(hosts).items())


_REQUEST, _SERVER, _FOR = named("Request", "id"), named("Server", "id"), named("For", "for")
_POOL, _HOSTS = Column("Pool", "pool"), Column("Hosts", "hosts", _hosts)
_WHY = [Column("Reason", "reason"), Column("Detail", "detail", columns.in_gib, "detail_text")]
_GROUPS = [
    *(each for each in columns.SHARES if each.key != "pool"),
    Column("Standing", "standing", "{:.4g}".format),
]


def _later(seconds: float | None) -> str:
    return "-" if seconds is None else f"in {columns.duration(seconds)}"


_TERM = [
    Column("Time Limit", "time_limit", columns.duration, if_any=True),
    Column("At End", "at_end", if_any=True),
    Column("Booking", "booking", if_any=True),
]


def _sections(plan: Document) -> Iterator[Section]:
    expected = Column("Expected", "expected_in", _later, if_any=True)
    yield "Start, in this order", [_REQUEST, _POOL, _HOSTS, *_TERM], plan["start"]
    yield "Wait", [_REQUEST, *_WHY, expected], plan["wait"]
    yield "Refuse", [_REQUEST, *_WHY], plan["refuse"]
    if plan["reservations"]:
        starts = Column("Starts", "starts_in", _later, if_any=True)
        yield "Reserve", [_FOR, _POOL, _HOSTS, starts], plan["reservations"]
    if plan["preempt"]:
        yield "Preempt", [_SERVER, _FOR, Column("Cause", "cause")], plan["preempt"]
    if plan["expire"]:
        yield "At the end of their time", [_SERVER, Column("Action", "at_end")], plan["expire"]
    for name, each in plan["pools"].items():
        if each["hosts"]:
            title = f"Pool {name} after the round (capacity: {columns.amounts(each['capacity'])})"
            groups = [
                it
                | {"group": group, "share_of": columns.dominant(it["used"], each["capacity"])}
                | columns.in_hours(it.get("deficit", 0), each["capacity"])
                for group, it in each["groups"].items()
            ]
            yield title, _GROUPS, groups


def _put_in(text: str, shown: dict[str, str]) -> str:
    return re.sub(names.ID, lambda found: shown.get(found[0], found[0]), text)


def _with_names(row: Document, shown: dict[str, str]) -> Document:
    ids = {f"{key}_name": shown.get(row.get(key, "")) for key in ("id", "for", "group", "parent")}
    return row | ids | {"detail_text": _put_in(row.get("detail", ""), shown)}


def plan(args: argparse.Namespace) -> None:
    with common.blaming(args.snapshot):
        snapshot = engine.read_file(args.snapshot, engine.MAX_SNAPSHOT_BYTES)
        result = common.read_policy(args.policy, snapshot).plan(snapshot)
    shown = names.in_snapshot(snapshot).get(names.SHOWN, {})
    for warning in result["warnings"]:
        common.warn(_put_in(warning, shown))
    if args.format == "json":
        print(json.dumps(result))
        return
    tables = (
        common.table(title, layout, [_with_names(row, shown) for row in rows], args.long)
        for title, layout, rows in _sections(result)
    )
    print("\n\n".join(tables))

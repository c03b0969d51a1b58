"""nova-fairshare plan, which needs neither Nova nor the database."""

import argparse
import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from nova_fairshare import engine
from nova_fairshare.cmd import common
from nova_fairshare.engine import Document
from nova_fairshare.policy import changes, names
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
    if plan["move"]:
        yield "Move", [_SERVER, Column("From", "from"), Column("To", "to"), _FOR], plan["move"]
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


def _setting(value: Any) -> str:
    """Much as the policy has it."""
    if isinstance(value, dict):
        return ", ".join(f"{key}={_setting(it)}" for key, it in value.items()) or "{}"
    if isinstance(value, list):
        return ", ".join(map(_setting, value)) or "[]"
    return json.dumps(value) if isinstance(value, bool) else columns.plain(value)


def _effect(move: columns.Row) -> str:
    lost = f"no {' and no '.join(move['loses'])} any more" if move["loses"] else ""
    outside = "a top-level group of its own" if move["is_outside"] else ""
    return ", with ".join(filter(None, (outside, lost))) or "-"


def _sections_of_changes(found: Document, shown: dict[str, str]) -> Iterator[Section]:
    def path(groups: list[str]) -> str:
        return " / ".join(shown.get(each, each) for each in groups)

    project = named("Project", "project")
    both = [Column("Now", "old", _setting), Column("Then", "new", _setting)]
    change = [Column("Setting", "setting"), *both]
    moves = [project, Column("Now", "old", path), Column("Then", "new", path)]
    ends = [_SERVER, project, Column("Ends", "ends_in", _later), Column("At End", "at_end")]
    sections = {
        "moves": ("Projects that move", [*moves, Column("Effect", "loses", brief=_effect)]),
        "hosts": ("Hosts that change their pool", [Column("Hosts", "hosts"), *both]),
        "ends": ("Running servers that get an end", ends),
        "settings": ("Settings that change", [_POOL, named("Group", "group"), *change]),
        "credits": (
            "Credits that change",
            [Column("Kind", "kind"), named("Name", "name"), *change],
        ),
    }
    return ((*sections[key], rows) for key, rows in found.items() if rows)


def _put_in(text: str, shown: dict[str, str]) -> str:
    """An id in quotes is part of a line for the policy."""
    return re.sub(f'(?<!"){names.ID.pattern}(?!")', lambda it: shown.get(it[0], it[0]), text)


def _with_names(row: Document, shown: dict[str, str]) -> Document:
    keys = ("id", "for", "group", "parent", "project", "name")
    ids = {f"{key}_name": shown.get(row.get(key) or "") for key in keys}
    return row | ids | {"detail_text": _put_in(row.get("detail", ""), shown)}


def _live(snapshot: bytes) -> Document | None:
    """A snapshot that has its cloud's policy. Any fault is left for libcore to report."""
    with contextlib.suppress(ValueError, RecursionError, TypeError, KeyError):
        if b'"policy"' in snapshot and len(snapshot) <= engine.MAX_SNAPSHOT_BYTES:
            whole: Document = json.loads(snapshot)
            return whole if whole["policy"] else None
    return None


def _plan_with_changes(policy: engine.Policy, snapshot: bytes, whole: Document) -> Document:
    try:
        old = engine.Policy(engine.encode(whole["policy"]))
    except ValueError as error:
        raise ValueError(f"policy: {error}") from None
    try:
        adapted = changes.adapted(whole, policy)
    except (AttributeError, TypeError, LookupError):  # libcore says what is wrong
        adapted = whole
    result = policy.plan(snapshot if adapted == whole else engine.encode(adapted))
    found = changes.Changes(whole, old, policy)
    ownerless = found.ownerless(names.in_snapshot(snapshot))
    gone = {each["former_group"] for each in ownerless}
    at_risk = {each["id"] for each in found.operators_bookings if each["group"] in gone}
    for booking in result["bookings"]:
        booking["at_risk"] |= booking["id"] in at_risk
    result["warning_details"] += ownerless
    result["warnings"] += [each["text"] for each in ownerless]
    return result | {"changes": found.to_json()}


def plan(args: argparse.Namespace) -> None:
    with common.blaming(args.snapshot):
        snapshot = engine.read_file(args.snapshot, engine.MAX_SNAPSHOT_BYTES)
        policy = common.read_policy(args.policy, snapshot)
        whole = _live(snapshot)
        result = _plan_with_changes(policy, snapshot, whole) if whole else policy.plan(snapshot)
    known = names.in_snapshot(snapshot)
    spelt = (known.get(kind, {}).items() for kind in ("projects", "users"))
    shown = {its_id: name for some in spelt for name, its_id in some} | known.get(names.SHOWN, {})
    for warning in result["warnings"]:
        common.warn(_put_in(warning, shown))
    if args.format == "json":
        print(json.dumps(result))
        return
    if whole and not any(result["changes"].values()):
        is_same = whole["policy"] == policy.document
        said = "changes nothing against" if is_same else "differs only in unlisted ways from"
        print(f"The policy {said} the live one.\n")
    sections = (*_sections_of_changes(result.get("changes", {}), shown), *_sections(result))
    tables = (
        common.table(title, layout, [_with_names(row, shown) for row in rows], args.long)
        for title, layout, rows in sections
    )
    print("\n\n".join(tables))

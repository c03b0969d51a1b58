"""nova-fairshare report."""

import argparse
import json
import sys
from collections.abc import Iterator

from nova_fairshare.cmd import common, report_html
from nova_fairshare.engine import Document
from nova_fairshare.views import report, report_columns, usage, usage_columns

_FIRST = ("pool", "group", "group_name", "parent", "due", "got", "part_of_capacity", "part_of")
_LAST = ("gave_up", "cause", "detail")


def _flat(row: Document) -> Document:
    used = row["resource_seconds"]
    return row | {
        "parent": [None, *row.get("path", [None])][-2],
        "got": row.get("got", row.get("use")),
        "detail": row.get("detail_text") or row.get("detail"),
        **{
            usage_columns.key_of(name): round(usage_columns.hours_of(used, name), 3)
            for name in used
        },
        **{f"hours_waited_{why}": round(it / 3600, 3) for why, it in row["waited"].items()},
        **{f"idle_{why}": part for why, part in row.get("idle", {}).items()},
    }


def _write_totals(found: Document) -> None:
    """A whole pool has no group, and credits have no pool."""
    rows = [_flat(row) for row in (*found["pools"], *found["groups"])]
    for row in found["credits"]:
        own = {f"credits_{key}": row[key] for key in ("charged", "granted", "expired")}
        rows.append({"group": row["group"], "group_name": row["group_name"]} | own)
    keys = {key for row in rows for key in row}
    varying = [
        *sorted(key for key in keys if key.endswith("_hours")),
        *(
            key
            for start in ("hours_waited_", "idle_", "credits_")
            for key in sorted(keys)
            if key.startswith(start)
        ),
    ]
    common.write_csv([*_FIRST, *varying, *_LAST], rows)


def _over_time(found: Document) -> Iterator[Document]:
    for row in found["groups"]:
        for since, due, got in zip(
            found["steps"], row["due_over_time"], row["got_over_time"], strict=True
        ):
            if due is not None:
                yield row | {"since": since, "due": due, "got": got}


def write(args: argparse.Namespace) -> None:
    if args.over_time and args.format != "csv":
        raise common.Failure("--over-time is for --format csv; the other formats always have that")
    db = common.connect(args)
    group = args.group and common.transact(db, lambda _: common.namer(args).group(args.group))
    since = usage.start_of_month() if args.since is None else args.since
    until = usage.END_OF_TIME if args.until is None else args.until
    found = common.transact(db, lambda connection: report.read(connection, since, until))
    if group:
        found["groups"] = [row for row in found["groups"] if group in row["path"]]
        shown = {row["group"] for row in found["groups"]}
        found["credits"] = [row for row in found["credits"] if row["group"] in shown]
    found |= {key: common.with_names(args, found[key]) for key in ("groups", "credits")}
    if gaps := report_columns.not_covered(found["not_covered"]):
        common.warn(gaps)
    if args.format == "json":
        print(json.dumps(found))
    elif args.over_time:
        common.write_csv(("since", "pool", "group", "group_name", "due", "got"), _over_time(found))
    elif args.format == "csv":
        _write_totals(found)
    else:  # in ASCII, so that the page is the same in any locale
        sys.stdout.write(report_html.render(found).encode("ascii", "xmlcharrefreplace").decode())

"""nova-fairshare credit show, grant and report."""

import argparse
import datetime
import decimal
import getpass
import itertools
import time
from typing import Any

import sqlalchemy as sa

from nova_fairshare.cmd import common
from nova_fairshare.db import entries, records
from nova_fairshare.engine import MILLION, Document
from nova_fairshare.ledger import budgets
from nova_fairshare.model import Entry
from nova_fairshare.views import columns, rows
from nova_fairshare.views.columns import Column

MAX_GRANT = 10**12
MAX_NOTE = 200
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y", "all": "all"}

_SUMS = {"charge": "charges", "refund": "refunds", "refill": "refills", "grant": "grants"}
_REPORT = [
    *(Column(key.capitalize(), key) for key in ("kind", "name", "period")),
    *(Column(key.capitalize(), key, columns.credits) for key in (*_SUMS.values(), "balance")),
]


def _holder(connection: sa.Connection, args: argparse.Namespace) -> tuple[str, str] | None:
    """A user or a project may be given by the name that the policy has for it."""
    known = records.note(connection, "names", {})
    if args.user:
        return "users", known.get("users", {}).get(args.user, args.user)
    if args.group and args.group not in rows.policy(connection).document.get("groups", {}):
        return "groups", rows.policy(connection).group_of(
            known.get("projects", {}).get(args.group, args.group)
        )
    return ("groups", args.group) if args.group else None


def show(args: argparse.Namespace) -> None:
    def read(connection: sa.Connection) -> list[Document]:
        holder = _holder(connection, args)
        return rows.credits(connection, holder and [holder])

    common.emit(args, "Credits", columns.CREDITS, common.transact(common.connect(args), read))


def _millionths(text: str) -> int:
    try:
        amount = decimal.Decimal(text) * MILLION
        if amount and abs(amount) <= MAX_GRANT * MILLION and amount == int(amount):
            return int(amount)
    except decimal.DecimalException:
        pass
    raise common.Failure(
        f"the amount must be a number other than 0, up to {MAX_GRANT}, with at most six decimals"
    )


def grant(args: argparse.Namespace) -> None:
    amount, note = (
        _millionths(args.amount),
        f"{getpass.getuser()[:32]}: {args.note}".removesuffix(": "),
    )
    if len(args.note) > MAX_NOTE or not args.note.isprintable():
        raise common.Failure(f"the note must have at most {MAX_NOTE} printable characters")

    def write(connection: sa.Connection) -> list[Document]:
        holder, policy = _holder(connection, args), rows.policy(connection)
        assert holder
        if not policy.budget_of(*holder):
            raise common.Failure(f"the policy gives the {holder[0][:-1]} {holder[1]!r} no budget")
        if not (
            args.new
            or holder
            in {(row["kind"] + "s", row["name"]) for row in rows.credits(connection, None)}
        ):
            raise common.Failure(
                f"{holder[1]!r} has never used credits; check the id, and add --new if it is right"
            )
        kept = budgets.Books(connection)
        kept.enter([Entry(*holder, int(time.time()), "grant", amount, note=note)], policy)
        kept.save()
        return rows.credits(connection, [holder])

    print(
        common.table(
            "Credits", columns.CREDITS, common.transact(common.connect(args), write, locked=True)
        )
    )


def _summarise(connection: sa.Connection, args: argparse.Namespace) -> list[Document]:
    def period(row: Any) -> str | None:
        day = datetime.datetime.fromtimestamp(row[2], datetime.timezone.utc)
        return day.strftime(PERIODS[args.period]) if row[2] >= args.since else None

    holder = _holder(connection, args)
    sums = entries.daily_sums(
        connection, args.until, **dict(zip(("kind", "name"), holder or (), strict=False))
    )
    rows = []
    for (kind, name), own in itertools.groupby(sums, key=lambda row: (row[0], row[1])):
        balance = 0
        for label, days in itertools.groupby(own, key=period):
            totals = dict.fromkeys(_SUMS.values(), 0)
            for *_, entry_type, amount in days:
                totals[_SUMS[entry_type]] += int(amount)
            balance += sum(totals.values())
            amounts = totals | {"charges": -totals["charges"], "balance": balance}
            if label:
                rows.append(
                    {"kind": kind[:-1], "name": name, "period": label}
                    | {k: v / MILLION for k, v in amounts.items()}
                )
    return rows


def _list_entries(connection: sa.Connection, args: argparse.Namespace) -> list[Document]:
    holder = _holder(connection, args)
    among = {"kind": [holder[0]], "name": [holder[1]]} if holder else {}
    return [
        vars(each)
        | {
            "kind": each.kind[:-1],
            "at": columns.timestamp(each.at),
            "amount": each.amount / MILLION,
        }
        for each in sorted(records.select(connection, Entry, **among), key=lambda each: each.at)
        if args.since <= each.at and (args.until is None or each.at < args.until)
    ]


def report(args: argparse.Namespace) -> None:
    keys = ("at", "kind", "name", "type", "amount", "server", "note")
    layout = [Column(key.capitalize(), key) for key in keys] if args.entries else _REPORT
    read = _list_entries if args.entries else _summarise
    common.emit(
        args, "Credits", layout, common.transact(common.connect(args), lambda db: read(db, args))
    )

"""nova-fairshare credit show, grant, grants, revoke and report."""

import argparse
import datetime
import decimal
import getpass
import itertools
import time
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.cmd import common
from nova_fairshare.db import clock, entries, grants, meters, records
from nova_fairshare.db.grants import Holder
from nova_fairshare.engine import MILLION, Document
from nova_fairshare.ledger import budgets
from nova_fairshare.model import Account, Entry
from nova_fairshare.views import columns, credit_columns, credits, rows
from nova_fairshare.views.columns import Column

MAX_GRANT = 10**12
MAX_NOTE = 200
MAX_DATED_GRANTS = 100  # of one holder, that have not ended
LATEST = 4_102_444_800  # the start of the year 2100
PATIENCE = 20  # seconds, for the queue service to catch up
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y", "all": "all"}

_SUMS = {
    "charge": "charges",
    "refund": "refunds",
    "refill": "refills",
    "grant": "grants",
    "expiry": "expired",
}
_NAME = Column("Name", "name", name="holder_name")
_REPORT = [
    Column("Kind", "kind"),
    _NAME,
    Column("Period", "period"),
    *(
        Column(key.capitalize(), key, columns.credits)
        for key in ("charges", "refunds", "refills", "grants", "balance", "expired")
    ),
]
_ENTRIES = [
    Column("At", "at"),
    Column("Kind", "kind", long=True),
    _NAME,
    Column("Type", "type"),
    Column("Amount", "amount"),
    Column("Server", "server", name="server_name", if_any=True),
    Column("Note", "note"),
]


def _holder(args: argparse.Namespace) -> Holder | None:
    """By its name or its id. Without Keystone, any other text is taken for an id."""
    if not (text := args.user or args.group):
        return None
    kind, namer = "users" if args.user else "groups", common.namer(args)

    def resolve(connection: sa.Connection) -> Holder:
        if not any(it.kind == kind for it in records.select(connection, Account, name=[text])):
            return kind, namer.user(text) if args.user else namer.group(text)
        policy = rows.policy(connection)
        is_project = args.group and text not in policy.document.get("groups", {})
        return kind, policy.group_of(text) if is_project else text

    return common.transact(common.connect(args), resolve)


def show(args: argparse.Namespace) -> None:
    holder = _holder(args)

    def read(connection: sa.Connection) -> list[Document]:
        return credits.balances(connection, holder and [holder])

    found = common.transact(common.connect(args), read)
    if args.format == "table":
        found = sorted(common.with_names(args, found), key=columns.by_holder)
    common.emit(args, "Credits", credit_columns.BALANCES, found)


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


def _dated(
    connection: sa.Connection,
    args: argparse.Namespace,
    holder: Holder,
    amount: int,
    note: str,
    now: int,
) -> grants.Grant:
    starts_at = max(args.starts or now, now)
    if amount < 0:
        raise common.Failure(
            "credits are taken away at once and for good, with no --from or --until"
        )
    if max(starts_at, args.until or 0) >= LATEST:
        raise common.Failure("--from and --until must be before the year 2100")
    if args.until is not None and args.until <= starts_at:
        raise common.Failure(f"--until must be later than {'--from' if starts_at > now else 'now'}")
    if len(grants.of(connection, [holder], now).get(holder, ())) >= MAX_DATED_GRANTS:
        raise common.Failure(
            f"that {holder[0][:-1]} already has {MAX_DATED_GRANTS} grants with dates"
        )
    return grants.Grant(*holder, amount, starts_at, args.until, note)


def _charges_are_late(connection: sa.Connection, holder: Holder, now: int) -> bool:
    """Whether a refill or a grant's start or end is due, and what ran before it has not been
    charged. An entry made now would leave the wrong month, or the wrong grant, to pay for that."""
    accounts = records.select(connection, Account, name=[holder[1]])
    times = [it.next_refill for it in accounts if it.kind == holder[0]]
    times += grants.changes_due(connection, now).get(holder, ())
    if not (due := [at for at in times if at and at <= now]):
        return False
    return any(key[:2] == holder and key[3] < max(due) for key in meters.hourly(connection))


def grant(args: argparse.Namespace) -> None:
    amount, note = (
        _millionths(args.amount),
        f"{getpass.getuser()[:32]}: {args.note}".removesuffix(": "),
    )
    if len(args.note) > MAX_NOTE or not args.note.isprintable():
        raise common.Failure(f"the note must have at most {MAX_NOTE} printable characters")

    holder, typed = _holder(args), args.user or args.group
    if not holder:
        raise common.Failure("give a user or a group")

    def write(connection: sa.Connection) -> list[Document]:
        policy, now = rows.policy(connection), int(clock.passed())
        if not policy.budget_of(*holder):
            raise common.Failure(f"the policy gives the {holder[0][:-1]} {typed!r} no budget")
        if not args.new and holder not in map(credits.holder_of, rows.credits(connection, None)):
            raise common.Failure(
                f"{typed!r} has never used credits; add --new if that is the right one"
            )
        if _charges_are_late(connection, holder, now):
            return []
        kept = budgets.Books(connection)
        if is_dated := args.starts is not None or args.until is not None:
            grants.insert(connection, _dated(connection, args, holder, amount, note, now))
        at_once = 0 if is_dated else amount  # 0 opens the account, and starts what is due
        kept.enter([Entry(*holder, now, "grant", at_once, note=note)], policy)
        kept.save()
        return credits.balances(connection, [holder])

    until = time.monotonic() + PATIENCE
    while not (found := common.transact(common.connect(args), write, locked=True)):
        if time.monotonic() >= until:
            raise common.Failure(
                "nothing was granted, because a refill or a grant's start or end is due and "
                "nova-fairshare-queue has yet to charge what ran before it; try again once it runs"
            )
        time.sleep(1)
    (row,) = found
    common.emit(args, "Credits", credit_columns.BALANCES, [row])
    if row["grants"]:
        common.emit(args, "Grants", credit_columns.GRANTS, row["grants"])


def list_grants(args: argparse.Namespace) -> None:
    holder = _holder(args)

    def read(connection: sa.Connection) -> list[Document]:
        return credits.dated_grants(connection, holder and [holder], args.all)

    common.emit(args, "Grants", credit_columns.GRANTS, common.transact(common.connect(args), read))


def revoke(args: argparse.Namespace) -> None:
    """The queue service enters the end, once it has charged what has run until then."""

    def write(connection: sa.Connection) -> str:
        now = int(clock.passed())
        found = grants.get(connection, args.number) if 0 < args.number < 2**63 else None
        if not found:
            raise common.Failure(f"there is no grant {args.number}; see 'credit grants'")
        if found.ends_at is not None and found.ends_at <= now:
            raise common.Failure(f"grant {args.number} has ended already")
        if found.starts_at > now and found.stage == grants.COMING:
            grants.delete(connection, found)
            return f"Grant {args.number} will not start."
        grants.update(connection, [replace(found, ends_at=max(now, found.starts_at))])
        return f"Grant {args.number} has ended. What was left of it lapses."

    print(common.transact(common.connect(args), write, locked=True))


def _summarise(
    connection: sa.Connection, args: argparse.Namespace, among: Document
) -> list[Document]:
    def period(row: Any) -> str | None:
        day = datetime.datetime.fromtimestamp(row[2], datetime.timezone.utc)
        return day.strftime(PERIODS[args.period]) if row[2] >= args.since else None

    sums = entries.daily_sums(connection, args.until, args.since, **among)
    rows = []
    for (kind, name), own in itertools.groupby(sums, key=lambda row: (row[0], row[1])):
        balance = 0
        for label, days in itertools.groupby(own, key=period):
            totals = dict.fromkeys(_SUMS.values(), 0)
            for *_, entry_type, amount in days:
                totals[_SUMS[entry_type]] += int(amount)
            balance += sum(totals.values())
            amounts = totals | {key: -totals[key] for key in ("charges", "expired")}
            amounts["balance"] = balance
            if label:
                rows.append(
                    {"kind": kind[:-1], "name": name, "period": label}
                    | {k: v / MILLION for k, v in amounts.items()}
                )
    return rows


def _list_entries(
    connection: sa.Connection, args: argparse.Namespace, among: Document
) -> list[Document]:
    return [
        vars(each)
        | {
            "kind": each.kind[:-1],
            "at": columns.timestamp(each.at),
            "amount": each.amount / MILLION,
        }
        for each in entries.between(connection, args.since, args.until, **among)
    ]


def report(args: argparse.Namespace) -> None:
    if args.until is not None and args.until <= args.since:
        raise common.Failure("--until must be later than --since")
    among = dict(zip(("kind", "name"), _holder(args) or (), strict=False))

    def read(connection: sa.Connection) -> list[Document]:
        for at in filter(None, (args.since, args.until)):
            if entries.splits_a_folded_day(connection, at, **among):
                raise common.Failure(
                    f"the charges of {columns.timestamp(at)[:10]} are kept as one sum for the UTC "
                    "day, so give --since and --until as dates"
                )
        return (_list_entries if args.entries else _summarise)(connection, args, among)

    layout = _ENTRIES if args.entries else _REPORT
    common.emit(args, "Credits", layout, common.transact(common.connect(args), read))

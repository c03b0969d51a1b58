"""Balances with their grants, and when each runs out at the present rate."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import clock, entries, grants, low_budgets, records
from nova_fairshare.db.grants import Grant, Holder
from nova_fairshare.engine import MILLION, Document
from nova_fairshare.ledger import budgets
from nova_fairshare.model import Account
from nova_fairshare.views import rows
from nova_fairshare.views.columns import timestamp

RATE_HOURS = 7 * 24  # launch charges come in bursts, so their rate is that of a week
_MAX_INTEGER = 2**63 - 1


def holder_of(row: Document) -> Holder:
    return f"{row['kind']}s", row["name"]


def _grant_rows(dated: Iterable[Grant], states: Iterable[Document]) -> list[Document]:
    found = []
    for grant, state in zip(dated, states, strict=True):
        by_stage = {grants.COMING: (grant.amount, 0), grants.OVER: (0, state["left"])}
        left, lapsed = by_stage.get(state["stage"], (state["left"], 0))
        found.append(
            {"id": grant.id, "kind": grant.kind[:-1], "name": grant.name, "note": grant.note}
            | {"amount": grant.amount / MILLION, "left": left / MILLION, "lapsed": lapsed / MILLION}
            | {"from": timestamp(grant.starts_at), "stage": state["stage"]}
            | {"until": grant.ends_at and timestamp(grant.ends_at)}
        )
    return found


def _outlook(
    row: Document, account: Account, dated: list[Grant], per_hour: int, now: int
) -> Document:
    """What servers have run up since their last entries is spent first, as it will be."""
    run_up = round(round(account.balance / MILLION - row["balance"], 6) * MILLION)
    charge = budgets.run_up(account, dated, run_up, now)
    answer = budgets.play(account, dated, [charge], now=now, per_hour=min(per_hour, _MAX_INTEGER))
    return {
        "runs_out_at": answer["runs_out"] and timestamp(answer["runs_out"]),
        "grants": _grant_rows(dated, answer["grants"]),
    }


def balances(connection: sa.Connection, holders: Collection[Holder] | None) -> list[Document]:
    """Of these "users" and "groups", or of all that the policy names or that have used any."""
    found, now = rows.credits(connection, holders), int(clock.now())
    among = {"name": [name for _, name in holders]} if holders is not None else {}
    accounts = {(it.kind, it.name): it for it in records.select(connection, Account, **among)}
    dated, low = grants.of(connection, holders, now), low_budgets.select(connection, **among)
    at_launch = {row["name"] for row in found if row["charge"] == "launch"}
    charged = entries.charged_since(connection, at_launch, now - RATE_HOURS * 3600)
    policy = rows.policy(connection)
    for row in found:
        row |= {"runs_out_at": None, "grants": [], "when_empty": None, "shelves_at": None}
        if row["budget"] is None or not (budget := policy.budget_of(*(holder := holder_of(row)))):
            continue
        amount, refill = budget["millionths"], budget["refill"]
        unopened = Account(*holder, amount, refill, engine.next_refill(refill, now), amount)
        per_hour = round(row["in_use"] * MILLION)
        if row["charge"] == "launch":
            per_hour = max(charged.get(holder, 0), 0) // RATE_HOURS
        row |= _outlook(row, accounts.get(holder, unopened), dated.get(holder, []), per_hour, now)
        shelves_at = low[holder].shelves_at if holder in low else None
        row |= {
            "when_empty": budget["when_empty"],
            "shelves_at": shelves_at and timestamp(shelves_at),
        }
    return found


def dated_grants(
    connection: sa.Connection, holders: Collection[Holder] | None, with_ended: bool
) -> list[Document]:
    stored = grants.of(connection, holders, 0 if with_ended else int(clock.now()))
    dated = [grant for own in stored.values() for grant in own]
    found = {row["id"]: row for row in _grant_rows(dated, map(vars, dated))}
    for balance in balances(connection, list(stored)):
        found |= {row["id"]: row for row in balance["grants"]}
    return [found[number] for number in sorted(found)]

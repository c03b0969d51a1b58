"""The job that announces low budgets, and gives the servers of empty ones an end.

It reads without the ledger's lock, and takes it only for an account whose state has changed.
"""

import functools
import time
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, grants, low_budgets, meters, records, terms
from nova_fairshare.db.database import Database
from nova_fairshare.db.low_budgets import LowBudget
from nova_fairshare.engine import MILLION, Document, Policy
from nova_fairshare.ledger import budgets
from nova_fairshare.model import Account
from nova_fairshare.nova_compat import notifications
from nova_fairshare.views import credits

REST = 200  # times as long as a look has taken,
MAX_INTERVAL = 120  # but no longer than this
ACCOUNTS_PER_LOOK = 100  # that are changed


class _Change(NamedTuple):
    account: Account  # as it was read
    balance: int
    is_low: bool
    servers: Mapping[str, str]  # to be shelved, each with its project
    grace: int


def _find(connection: sa.Connection) -> list[_Change]:
    now, accounts = int(clock.passed()), records.select(connection, Account)
    if not accounts or not (policy := records.policy(connection, records.control(connection))):
        return []
    run_up = budgets.accrued_by(meters.hourly(connection), now)
    dated, known = grants.of(connection, None, now), low_budgets.select(connection)
    states = {}
    for account in accounts:
        holder = account.kind, account.name
        own = dated.get(holder, [])
        if any(at and at <= now for at in (account.next_refill, *(it.due_at for it in own))):
            continue  # the books are about to change
        balance = account.balance - run_up[account.kind][account.name]
        full = account.budget + sum(it.amount for it in own if it.stage == grants.OPEN)
        is_low = 100 * balance <= CONF.fairshare.budget_low_percent * full
        budget = policy.budget_of(*holder) if is_low else None
        if budget or holder in known:
            states[holder] = _Change(
                account, balance, bool(budget), {}, (budget or {}).get("grace", 0)
            )
    empty = {
        h for h, it in states.items() if it.balance <= 0 and budgets.shelves_when_empty(policy, h)
    }
    for holder, servers in meters.paid_for_by(connection, empty).items():
        states[holder] = states[holder]._replace(servers=_not_exempt(policy, servers))
    return [
        it
        for holder, it in states.items()
        if holder not in known or not it.is_low or it.servers.keys() != set(known[holder].servers)
    ]


def _not_exempt(policy: Policy, servers: dict[str, str]) -> dict[str, str]:
    exempt = {each for each in set(servers.values()) if policy.quote(project=each)["exempt"]}
    return {server: project for server, project in servers.items() if project not in exempt}


def _apply(change: _Change, connection: sa.Connection) -> bool:
    """Returns whether the account has only now fallen low."""
    kind, name = holder = change.account.kind, change.account.name
    (account,) = (it for it in records.select(connection, Account, name=[name]) if it.kind == kind)
    policy = records.policy(connection, records.control(connection))
    is_spared = change.servers and not (policy and budgets.shelves_when_empty(policy, holder))
    if account.balance > change.account.balance or is_spared:
        return False  # since it was read; the next look sees to it
    before = low_budgets.select(connection, [name]).get(holder)
    notice = max(change.grace, CONF.fairshare.preempt_notice)
    ends_at = clock.latest() + notice
    shelves_at = ((before and before.shelves_at) or int(ends_at)) if change.servers else None
    budgets.set_low(connection, [LowBudget(kind, name, sorted(change.servers), shelves_at)])
    if not change.is_low:
        low_budgets.delete(connection, [holder])
    why = f"the budget of its {kind.removesuffix('s')} is empty"
    terms.set_end(connection, change.servers, terms.BUDGET, ends_at, notice, why)
    return change.is_low and not before


def _describe(change: _Change, connection: sa.Connection) -> Document:
    holder = change.account.kind, change.account.name
    row = next(iter(credits.balances(connection, [holder])), {})
    keys = ("budget", "runs_out_at", "next_refill", "when_empty")
    facts = {"kind": holder[0][:-1], "name": holder[1], "balance": change.balance / MILLION}
    return facts | {key: row.get(key) for key in keys}


class BudgetWatch:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        """Look once. Returns the seconds until the next look."""
        began = time.monotonic()
        changes = self._db.read(_find)
        rest = min(REST * (time.monotonic() - began), MAX_INTERVAL)
        for change in changes[:ACCOUNTS_PER_LOOK]:
            if self._db.exclusively(functools.partial(_apply, change)):
                facts = self._db.read(functools.partial(_describe, change))
                notifications.send("budget.low", "1.0", **facts)
        return float(
            max(CONF.fairshare.poll_interval, rest if len(changes) <= ACCOUNTS_PER_LOOK else 0)
        )

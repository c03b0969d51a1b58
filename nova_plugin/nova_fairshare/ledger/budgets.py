"""The accounts of users and groups. Each balance is the sum of entries that are only ever added."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import entries as stored_entries
from nova_fairshare.db import grants, low_budgets, records, terms, usage_cursor
from nova_fairshare.db.entries import DAY
from nova_fairshare.db.grants import Grant, Holder
from nova_fairshare.db.low_budgets import LowBudget
from nova_fairshare.engine import MILLION, Document, Policy
from nova_fairshare.model import Account, Entry, Meter
from nova_fairshare.policy import renames

MAX_BALANCE = 4 * 10**18  # libcore's bound, so that a balance fits the database's integers


def play(
    account: Account, dated: Iterable[Grant], entries: Iterable[Entry], **more: int
) -> Document:
    """libcore's answer: what the account becomes through these entries, and by `now`."""
    return engine.account(
        budget=account.budget,
        refill=account.refill,
        next_refill=account.next_refill,
        balance=account.balance,
        grants=[
            {"amount": it.amount, "left": it.left, "stage": it.stage}
            | {"from": it.starts_at, "until": it.ends_at}
            for it in dated
        ],
        entries=[{"at": it.at, "type": it.type, "amount": it.amount} for it in entries],
        **more,
    )


def run_up(account: Account, dated: Iterable[Grant], amount: int, now: int) -> Entry:
    """The charge for what servers have run up since their last entries. It is dated before any
    refill or change of a grant that is due, as it will be."""
    due = (account.next_refill, *(each.due_at for each in dated))
    at = min([now, *(each - 1 for each in due if each)])
    return Entry(account.kind, account.name, at, "charge", -min(amount, MAX_BALANCE))


def shelves_when_empty(policy: Policy, holder: Holder) -> bool:
    return (policy.budget_of(*holder) or {}).get("when_empty") == "shelve"


def set_low(connection: sa.Connection, changed: Collection[LowBudget]) -> None:
    """Store these, and call off the end of each server that no empty budget then lists."""

    def listed() -> set[str]:
        return {uuid for each in low_budgets.shelving(connection).values() for uuid in each.servers}

    if changed:
        before = listed()
        low_budgets.put(connection, changed)
        terms.call_off(connection, before - listed(), terms.BUDGET)


class Books:
    """For use within one transaction that holds the ledger's lock."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._stored = records.select(connection, Account)
        self._accounts = {(each.kind, each.name): each for each in self._stored}
        self._entries: list[Entry] = []
        self._followed: Policy | None = None
        self._renamed: Mapping[str, str] = {}

    def _open(self, holder: Holder, budget: Document, at: int) -> list[Entry]:
        amount, refill = budget["millionths"], budget["refill"]
        self._accounts[holder] = Account(*holder, amount, refill, engine.next_refill(refill, at), 0)
        return [Entry(*holder, at - at % DAY, "refill", amount, note="opened")]

    def _move_on(self, entries: Mapping[Holder, list[Entry]], now: int = 0) -> None:
        """Enter each holder's entries, and whatever else is due up to the last or up to `now`."""
        if not entries:
            return
        earliest = min((own[0].at for own in entries.values() if own), default=now)
        dated, changed = grants.of(self._connection, entries, earliest), []
        for holder, own in entries.items():
            account, given = self._accounts[holder], dated.get(holder, [])
            answer = play(account, given, own, now=now)
            self._accounts[holder] = replace(
                account, balance=answer["balance"], next_refill=answer["next_refill"]
            )
            made = []
            for each in answer["added"]:
                note = "" if each["grant"] is None else given[each["grant"]].note
                made.append(Entry(*holder, each["at"], each["type"], each["amount"], note=note))
            amounts = zip(own, answer["amounts"], strict=True)
            made += (replace(entry, amount=amount) for entry, amount in amounts if amount)
            self._entries += sorted(made, key=lambda each: each.at)
            for grant, state in zip(given, answer["grants"], strict=True):
                if (moved := replace(grant, **state)) != grant:
                    changed.append(moved)
        grants.update(self._connection, changed)

    def enter(self, entries: Iterable[Entry], *policies: Policy) -> None:
        """In the order of their times, with refills and the starts and ends of grants in between.
        The first of the policies that gives an unknown holder a budget opens its account."""
        by_holder: dict[Holder, list[Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda each: each.at):
            if entry.kind == "groups" and entry.name in self._renamed:
                entry = replace(entry, name=self._renamed[entry.name])
            holder = entry.kind, entry.name
            if holder not in self._accounts:
                budget = next(filter(None, (each.budget_of(*holder) for each in policies)), None)
                if not budget:
                    continue  # it was withdrawn before this holder was ever charged
                by_holder[holder] = self._open(holder, budget, entry.at)
            by_holder[holder].append(entry)
        self._move_on(by_holder)

    def carry_over(self, policy: Policy, now: int) -> None:
        """Give each renamed group the books of its former names, and their later entries.

        If it has opened an account meanwhile, the two are added up, less one budget.
        """
        self._renamed = renames.of(policy)
        for former, name in self._renamed.items():
            old, new = ("groups", former), ("groups", name)
            if not (account := self._accounts.pop(old, None)):
                continue
            self._rename_records(old, new)
            own = self._accounts.get(new)
            if own:
                self._accounts[new] = replace(own, balance=own.balance + account.balance)
                at = min(now, own.next_refill - 1) if own.next_refill else now
                surplus = Entry(*new, at, "refill", -account.budget, note="accounts joined")
                self._move_on({new: [surplus]})
            else:
                self._accounts[new] = replace(account, name=name)

    def _rename_records(self, old: Holder, new: Holder) -> None:
        connection = self._connection
        usage_cursor.lock(connection)  # or entries that are being folded would keep the old name
        stored_entries.rename(connection, *old, new[1])
        grants.rename(connection, old, new[1])
        low = low_budgets.select(connection, [old[1], new[1]])
        if old in low:
            heir = LowBudget(*old) if new in low else replace(low[old], name=new[1])
            set_low(connection, [heir])
            low_budgets.delete(connection, [old])

    def refill_all(self, now: int) -> None:
        """Also starts and ends the grants that are due."""
        due = [
            key for key, it in self._accounts.items() if it.next_refill and it.next_refill <= now
        ]
        due += grants.changes_due(self._connection, now)
        self._move_on({holder: [] for holder in due}, now)

    def follow(self, policy: Policy, now: int) -> None:
        """A changed budget applies to the present period."""
        changes, self._followed = {}, policy
        for key, account in self._accounts.items():
            if not (budget := policy.budget_of(*key)):
                continue
            amount, refill = budget["millionths"], budget["refill"]
            due = engine.next_refill(refill, now)
            self._accounts[key] = replace(account, budget=amount, refill=refill, next_refill=due)
            if change := amount - account.budget:
                changes[key] = [Entry(*key, now, "refill", change, note="budget changed")]
        self._move_on(changes)

    def _call_off_shelving(self) -> None:
        """In the transaction that brings the credits, so that no ending can come in between."""
        added = (it for it in self._entries if it.type in ("grant", "refill") and it.amount > 0)
        topped_up = {(it.kind, it.name) for it in added}
        if not topped_up and not self._followed:
            return

        def is_spared(holder: Holder) -> bool:
            if self._followed and not shelves_when_empty(self._followed, holder):
                return True
            return holder in topped_up and self._accounts[holder].balance > 0

        spared = filter(is_spared, low_budgets.shelving(self._connection))
        set_low(self._connection, [LowBudget(*holder) for holder in spared])

    def save(self) -> list[Account]:
        self._call_off_shelving()
        records.insert(self._connection, Entry, self._entries)
        records.replace_all(self._connection, Account, self._accounts.values(), self._stored)
        return list(self._accounts.values())


Hourly = tuple[str, str, int, int]  # a holder's kind and name, a cost, and since when it is unpaid


def hourly(meters: Iterable[Meter]) -> Counter[Hourly]:
    return Counter(
        (kind, name, meter.cost, meter.since)
        for meter in meters
        for kind, name, charge in meter.payers
        if charge == "hour"
    )


def accrued_by(running: Counter[Hourly], now: int) -> dict[str, Counter[str]]:
    """What running servers have cost each holder since their last entries."""
    sums: dict[str, Counter[str]] = {"users": Counter(), "groups": Counter()}
    for (kind, name, cost, since), count in running.items():
        sums[kind][name] += count * engine.accrue(cost, since, max(now, since))
    return sums


def accrued(meters: Iterable[Meter], now: int) -> dict[str, Counter[str]]:
    return accrued_by(hourly(meters), now)


def paid(meters: Iterable[Meter]) -> dict[str, float]:
    """What each server has paid towards launch charges."""
    return {meter.server: meter.paid / MILLION for meter in meters if meter.paid}


def spent(accounts: Iterable[Account], running: dict[str, Counter[str]]) -> Document:
    """As a snapshot has it: the budget, less what is left of it."""
    result: Document = {"users": {}, "groups": {}}
    for each in accounts:
        amount = each.budget - each.balance + running[each.kind][each.name]
        result[each.kind][each.name] = min(amount, 2 * MAX_BALANCE) / MILLION
    return result


def dated_grants(
    accounts: Iterable[Account],
    dated: Mapping[Holder, list[Grant]],
    running: dict[str, Counter[str]],
    now: int,
) -> Document:
    """As a snapshot has them, beside `spent` of the same accounts and running charges."""
    result: Document = {"users": {}, "groups": {}}
    for account in accounts:
        if not (given := dated.get((account.kind, account.name))):
            continue
        charge = run_up(account, given, running[account.kind][account.name], now)
        states = zip(given, play(account, given, [charge])["grants"], strict=True)
        result[account.kind][account.name] = [
            _as_in_snapshot(replace(grant, **state))
            for grant, state in states
            if state["stage"] != grants.OVER
        ]
    return result


def _as_in_snapshot(grant: Grant) -> Document:
    until = {"until": grant.ends_at} if grant.ends_at else {}
    if grant.stage == grants.COMING:
        return {"credits": grant.amount / MILLION, "from": grant.starts_at} | until
    return {"credits": grant.left / MILLION} | until

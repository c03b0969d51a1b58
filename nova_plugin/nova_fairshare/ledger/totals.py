"""The last plan's totals, a row per group, so that the filter reads only the few that it needs."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import clock, records
from nova_fairshare.engine import MILLION, Document, Policy
from nova_fairshare.ledger import plans
from nova_fairshare.model import Allocation, Control, GroupTotals, Hold, Need

_Key = tuple[str, str, str]  # a row's kind, pool and name
_OF_POOL = ("hosts", "used", "held", "unlent")
_SLACK = 1e-5  # credits, for the rounding of each server's charges


class Changes(NamedTuple):
    policy: Policy
    digests: list[int]
    rows: dict[_Key, GroupTotals | None]


def _foresees(old: Document, new: Document, now: int) -> bool:
    """Whether the filter can work out a holder's new figures from the old, and their age."""
    if "at" not in old or old | {"spent": new["spent"], "at": now} != new | {"at": now}:
        return False
    is_hourly = (new["budget"] or {}).get("charge") == "hour"
    more = engine.accrue(round(new["in_use"] * MILLION), old["at"], now) if is_hourly else 0
    return bool(abs(old["spent"] + more / MILLION - new["spent"]) <= _SLACK * is_hourly)


class Published:
    """The leader's copy of the rows, so that it writes only those that change."""

    def __init__(self, connection: sa.Connection) -> None:
        stored = records.select(connection, GroupTotals)
        self._rows = {(each.kind, each.pool, each.name): each for each in stored}
        self._last: Changes | None = None

    def digests(self, policy: Policy) -> list[int]:
        """For a snapshot's `known_totals`."""
        return self._last.digests if self._last and self._last.policy is policy else []

    def write(
        self, connection: sa.Connection, policy: Policy, plan: plans.Plan, now: float
    ) -> Changes:
        pools, digests, present = plan["pools"], [], set()
        rows: dict[_Key, GroupTotals | None] = {}
        for pool in pools:
            for name, entry in pools[pool]["groups"].items():
                present.add(key := ("pools", pool, name))
                digests.append(entry if isinstance(entry, int) else entry[0])
                if not isinstance(entry, int):
                    rows[key] = GroupTotals(*key, entry[1])
        at = int(now)
        for kind, holders in plan["credits"].items():
            for name, figures in holders.items():
                present.add(key := (kind, "", name))
                if key not in self._rows or not _foresees(self._rows[key].figures, figures, at):
                    rows[key] = GroupTotals(*key, figures | {"at": at})
        rows |= dict.fromkeys(self._rows.keys() - present)
        old = (self._rows[key] for key in rows if key in self._rows)
        records.replace_all(connection, GroupTotals, filter(None, rows.values()), old)
        records.set_control(
            connection,
            capacity={name: pool["capacity"] for name, pool in pools.items()},
            totals={
                name: {key: it for key, it in pool.items() if key in _OF_POOL}
                for name, pool in pools.items()
            },
            tallied_at=now,
            reservations=plan["reservations"],
            carried={"state": plan["carried"]},
        )
        return Changes(policy, digests, rows)

    def adopt(self, written: Changes) -> None:
        self._last = written
        for key, row in written.rows.items():
            if row:
                self._rows[key] = row
            else:
                del self._rows[key]


def only_pool(control: Control) -> str | None:
    """That has hosts."""
    pools = [name for name, it in control.totals.items() if it["hosts"]]
    return pools[0] if len(pools) == 1 else None


def names_of(policy: Policy, takers: Iterable[Allocation | Need | Hold]) -> frozenset[str]:
    """The groups and users whose rows bear on these."""
    owners = {(each.project, each.user) for each in takers if each.project}
    return frozenset(
        it for project, user in owners for it in (*policy.lineage(project), user) if it
    )


def for_filter(control: Control, rows: Iterable[GroupTotals], now: float) -> Document:
    """As `fs_admit` takes them."""
    pools = {name: figures | {"groups": {}} for name, figures in control.totals.items()}
    credits: Document = {"users": {}, "groups": {}}
    for row in rows:
        if row.pool:
            pools[row.pool]["groups"][row.name] = row.figures
        elif "at" in row.figures:
            since = math.ceil(max(clock.now() - row.figures["at"], 0))
            credits[row.kind][row.name] = row.figures | {"age": since}
        else:
            credits[row.kind][row.name] = row.figures
    age = math.ceil(max(now - control.tallied_at, 0))
    return {"pools": pools, "credits": credits, "age": age}

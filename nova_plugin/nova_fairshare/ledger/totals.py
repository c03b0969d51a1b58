"""The last plan's totals, a row per group, so that the filter reads only the few that it needs."""

import math
from collections.abc import Iterable

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import Control, GroupTotals, Hold, Need


def _steady(figures: Document) -> Document:
    """Decay would otherwise rewrite every row in every round."""
    average = {name: int(float(f"{value:.3g}")) for name, value in figures["average"].items()}
    return figures | {"average": average, "standing": float(f"{figures['standing']:.3g}")}


def publish(connection: sa.Connection, plan: Document, now: float) -> None:
    pools = plan["pools"]
    rows = [
        GroupTotals("pools", pool, name, _steady(figures))
        for pool in pools
        for name, figures in pools[pool]["groups"].items()
    ]
    for kind, holders in plan["credits"].items():
        rows += (GroupTotals(kind, "", name, figures) for name, figures in holders.items())
    records.replace_all(connection, GroupTotals, rows)
    records.set_control(
        connection,
        capacity={name: pool["capacity"] for name, pool in pools.items()},
        totals={
            name: {key: pool[key] for key in ("hosts", "used", "held", "unlent")}
            for name, pool in pools.items()
        },
        tallied_at=now,
        reservations=[
            {key: each[key] for key in ("for", "pool", "age", "hosts", "tried")}
            for each in plan["reservations"]
        ],
    )
    turns = {each["pool"]: each["had_turn"] for each in plan["reservations"] if "had_turn" in each}
    records.set_notes(connection, had_turn=turns)  # only the next round needs these


def read(
    connection: sa.Connection,
    policy: Policy,
    control: Control,
    claimants: Iterable[Need | Hold],
    now: float,
) -> Document:
    """As `fs_admit` takes them."""
    owners = {(each.project, each.user) for each in claimants}
    names = {name for project, user in owners for name in (*policy.lineage(project), user) if name}
    pools = {name: figures | {"groups": {}} for name, figures in control.totals.items()}
    credits: Document = {"users": {}, "groups": {}}
    for row in records.select(connection, GroupTotals, name=names):
        (pools[row.pool]["groups"] if row.pool else credits[row.kind])[row.name] = row.figures
    age = math.ceil(max(now - control.tallied_at, 0))
    return {"pools": pools, "credits": credits, "age": age}

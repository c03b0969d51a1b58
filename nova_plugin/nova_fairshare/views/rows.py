"""What the API and the operator's command show. It needs the database, and nothing of Nova."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import sqlalchemy as sa

from nova_fairshare import engine
from nova_fairshare.db import clock, records, tables
from nova_fairshare.engine import MILLION, Document
from nova_fairshare.model import (
    Account,
    GroupTotals,
)
from nova_fairshare.policy import names
from nova_fairshare.views.columns import dominant, in_hours, timestamp


class NotPublished(Exception):
    pass


def policy(connection: sa.Connection) -> engine.Policy:
    if published := records.policy(connection, records.control(connection)):
        return published
    raise NotPublished("nova-fairshare-queue has not published a policy yet")


def service(connection: sa.Connection) -> Document:
    """The queue service that leads, if one runs, and when it last ran a round."""
    control = records.control(connection)
    return {
        "leader": control.leader if control.lease_until > clock.now() else None,
        "last_round": timestamp(control.tallied_at) if control.policy_digest else None,
    }


def unshelvable(connection: sa.Connection) -> list[Document]:
    """The servers of preemptible flavors that a preemption has to leave."""
    table = tables.allocations.c
    query = sa.select(table.consumer.label("server"), table.project, table.host, table.obstacle)
    found = connection.execute(query.where(table.obstacle.is_not(None)).order_by(table.consumer))
    return [dict(row) for row in found.mappings()]


def _in_tree_order(
    children: dict[str | None, list[GroupTotals]], above: list[str]
) -> Iterator[tuple[GroupTotals, list[str]]]:
    for row in sorted(children.pop(above[-1] if above else None, ()), key=lambda each: each.name):
        yield row, [*above, row.name]
        yield from _in_tree_order(children, [*above, row.name])


def shares(connection: sa.Connection, **among: Collection[str]) -> list[Document]:
    """The tree of groups in each pool that has hosts, as of the last round."""
    pools: dict[str, dict[str | None, list[GroupTotals]]] = defaultdict(lambda: defaultdict(list))
    for row in records.select(connection, GroupTotals, kind=["pools"], **among):
        pools[row.pool][row.figures["parent"]].append(row)
    control = records.control(connection)
    keys = ("parent", "shares", "guarantee", "shortfall", "limit", "used", "share")
    forecast = records.note(connection, "shares", {})

    def figures(pool: str, row: GroupTotals) -> Document:
        fair_share, waiting, deficit = forecast.get(pool, {}).get(row.name, (0, 0, 0))
        return {key: row.figures[key] for key in keys} | {
            "fair_share": fair_share,
            "waiting": waiting,
            "share_of": dominant(row.figures["used"], control.capacity[pool]),
            **in_hours(deficit, control.capacity[pool]),
        }

    return [
        {"pool": pool, "group": row.name, "path": path} | figures(pool, row)
        for pool in sorted(pools)
        if control.totals.get(pool, {}).get("hosts")
        for row, path in _in_tree_order(pools[pool], [])
    ]


def shares_for(connection: sa.Connection, project: str) -> list[Document]:
    """The policy's groups and the project's own. Other projects and their queues stay private."""
    published = policy(connection)
    own = published.lineage(project)
    # A group that is called by a project's id is that project.
    declared = (it for it in published.document.get("groups", {}) if not names.ID.fullmatch(it))
    return [
        row if row["group"] in own else row | {"waiting": None}
        for row in shares(connection, name={*own, *declared})
    ]


def credits(
    connection: sa.Connection, holders: Collection[tuple[str, str]] | None
) -> list[Document]:
    """Of these "users" and "groups", or of all that the policy names or that have used any."""
    published, now = policy(connection), clock.now()
    among = {"name": [name for _, name in holders]} if holders is not None else {}
    figures = {
        (t.kind, t.name): t.figures
        for t in records.select(connection, GroupTotals, pool=[""], **among)
    }
    accounts = {(a.kind, a.name): a for a in records.select(connection, Account, **among)}
    if holders is None:
        listed = published.document.get("credits", {}).get("users", {})
        holders = sorted(
            {*figures, *accounts, *(("users", u.strip().lower()) for u in listed if u != "*")}
        )
    running = records.note(connection, "running", {})
    age = max(int(now - records.control(connection).tallied_at), 0)
    rows = []
    for kind, name in holders:
        if not (terms := published.terms_of(kind, name)):
            continue
        in_use = figures.get((kind, name), terms)["in_use"]
        row = {"kind": kind[:-1], "name": name, "in_use": in_use, "cap": terms["cap"]}
        row |= dict.fromkeys(("budget", "balance", "charge", "refill", "next_refill"))
        if budget := terms["budget"]:
            account = accounts.get((kind, name))
            balance = account.balance if account else budget["millionths"]
            if budget["charge"] == "hour":
                balance -= running.get(kind, {}).get(name, 0) + engine.accrue(
                    round(in_use * MILLION), 0, age
                )
            due = engine.next_refill(budget["refill"], int(now))
            row |= {key: budget[key] for key in ("charge", "refill")}
            row |= {
                "budget": budget["millionths"] / MILLION,
                "balance": balance / MILLION,
                "next_refill": due and timestamp(due),
            }
        rows.append(row)
    return rows

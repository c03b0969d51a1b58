"""Brings the ledger into line with an observation."""

from collections import defaultdict

import sqlalchemy as sa

from nova_fairshare import snapshots
from nova_fairshare.db import ledger
from nova_fairshare.engine import Policy
from nova_fairshare.model import Amounts, Claim, Hold, Host, Usage, total
from nova_fairshare.observe import Observation


def apply(connection: sa.Connection, policy: Policy, seen: Observation, now: float) -> list[Usage]:
    """Return the usage as it now stands."""
    usage = _sum_usage(policy, seen, ledger.select(connection, Usage), now)
    ledger.replace_all(connection, Host, seen.hosts)
    ledger.replace_all(connection, Claim, seen.claims)
    ledger.replace_all(connection, Usage, usage)
    ledger.delete(connection, Hold, seen.ended_holds)
    return usage


def _sum_usage(policy: Policy, seen: Observation, before: list[Usage], now: float) -> list[Usage]:
    """A row is rewritten only when the use changes; its average at any time follows from it."""
    places = {host.name: (policy.pool_of(tuple(host.aggregates)), host.up) for host in seen.hosts}
    claimed: dict[tuple[str, str], dict[bool, list[Amounts]]] = defaultdict(
        lambda: {True: [], False: []}
    )
    for claim in seen.claims:
        if claim.project:
            pool, up = places[claim.host]
            claimed[pool, claim.project][up].append(claim.resources)

    old_rows = {(row.pool, row.project): row for row in before}
    rows = []
    for key in sorted(claimed.keys() | old_rows.keys()):
        used, offline = total(claimed[key][True]), total(claimed[key][False])
        old = old_rows.get(key)
        average = snapshots.average_at(policy, old, now) if old else {}
        if used or offline or average:
            unchanged = old and (old.used, old.offline) == (used, offline)
            rows.append(old if old and unchanged else Usage(*key, used, offline, average, now))
    return rows

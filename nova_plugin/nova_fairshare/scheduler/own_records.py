"""What the ledger already counts for a server that Nova is scheduling again.

Without the queue service the ledger lags behind Nova. It may have the server as a hold, at an
earlier size, or not at all.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from nova_fairshare.db import records
from nova_fairshare.engine import Document, Policy
from nova_fairshare.model import Allocation, Hold, Host
from nova_fairshare.nova_compat.request_specs import Operation


def replaced(own: Iterable[Hold], operation: Operation) -> list[Hold]:
    """The holds under the server's id that its new ones replace.

    Those of the rest of its multi-create stay. So does that of its present size, to which a resize
    can be reverted.
    """
    return [
        hold
        for hold in own
        if operation.is_create or not (hold.sibling or hold.resources == operation.resources)
    ]


def given_back(
    connection: sa.Connection,
    policy: Policy,
    server: str,
    operation: Operation,
    holds: Iterable[Hold],
) -> Document | None:
    """What a server that has a host gives back: what it has, as far as the ledger counts that."""
    if not operation.node:
        return None
    allocations = records.select(connection, Allocation, consumer=[server])
    # Nova hands the allocation to the migration before it asks the scheduler.
    allocations += records.select(connection, Allocation, host=[operation.node], moving=[server])
    hosts = records.select(connection, Host, name={operation.node, *(a.host for a in allocations)})
    pools = {host.name: policy.pool_of(tuple(host.aggregates)) for host in hosts}
    if not (pool := pools.get(operation.node)):
        return None
    if operation.is_users_move:  # it keeps both rooms until its user confirms, which may be never
        return {"pool": pool, "resources": {}, "price_factor": 0}
    counted: list[Allocation | Hold] = [
        *(each for each in allocations if each.project and pools.get(each.host) == pool),
        *(
            each
            for each in holds
            if (each.server, each.pool, each.sibling) == (server, pool, False)
        ),
    ]
    return {
        "pool": pool,
        "resources": {
            name: min(amount, max((each.resources.get(name, 0) for each in counted), default=0))
            for name, amount in operation.resources.items()
        },
        "price_factor": min(
            operation.price_factor, max((each.price_factor for each in counted), default=0)
        ),
    }

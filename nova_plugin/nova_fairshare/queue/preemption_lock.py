"""Locks a victim until it is shelved or deleted, so that its user cannot delay that.

The lock that the server had is recorded first, so that it is put back even after a crash.
"""

from typing import Any

from nova_fairshare.db import database, preemptions
from nova_fairshare.model import Preemption
from nova_fairshare.nova_compat import locks, shelving
from nova_fairshare.nova_compat.cells import ADMIN_LOCK


def take(db: database.Database, record: Preemption, deadline: float) -> Preemption | None:
    """None if an operator has locked the server, or if the preemption has moved on."""

    def advance(**changes: Any) -> Preemption | None:
        return db.write(lambda connection: preemptions.advance(connection, record, **changes))

    server = shelving.look_at(record.server)
    if server.lock != ADMIN_LOCK:
        if not advance(prior_lock=server.lock, lease_until=deadline):
            return None
        locks.put(record.server, server, ADMIN_LOCK)
        if not (locked := advance(prior_lock=server.lock, lease_until=deadline)):
            locks.put(record.server, server, server.lock)  # another leader has ended it meanwhile
        return locked
    if record.prior_lock is None:
        return None
    if locks.is_operators(record.server, server, record.named_at):
        advance(prior_lock=None)
        return None
    return record if record.lease_until else advance(lease_until=deadline)


def put_back(record: Preemption) -> None:
    if record.prior_lock is None:
        return
    server = shelving.look_at(record.server)
    if server.lock == ADMIN_LOCK and not locks.is_operators(record.server, server, record.named_at):
        locks.put(record.server, server, record.prior_lock)

"""Locks a server against its user while an action needs that, so that no task can delay it.

The lock that it had is recorded first, so that it is put back even after a crash.
"""

from nova_fairshare.db import actions, clock, database
from nova_fairshare.model import Action
from nova_fairshare.nova_compat import locks, shelving
from nova_fairshare.nova_compat.cells import ADMIN_LOCK

TASK_SECONDS = 900  # after the notice, for the server's tasks to end


class OperatorsLock(Exception):
    pass


def take(db: database.Database, action: Action) -> Action | None:
    """None if the action has moved on. Raises OperatorsLock."""
    until = action.lease_until or clock.now() + TASK_SECONDS
    server = shelving.look_at(action.server)

    def record(prior: str | None) -> Action | None:
        return db.write(lambda it: actions.advance(it, action, prior_lock=prior, lease_until=until))

    if server.lock != ADMIN_LOCK:
        if not record(server.lock):
            return None
        locks.put(action.server, server, ADMIN_LOCK)
        if not (locked := record(server.lock)):
            locks.put(action.server, server, server.lock)  # it has been withdrawn meanwhile
        return locked
    if action.prior_lock is None or locks.is_operators(action.server, server, action.named_at):
        raise OperatorsLock
    return action if action.lease_until else record(action.prior_lock)


def put_back(action: Action) -> None:
    if action.prior_lock is None:
        return
    server = shelving.look_at(action.server)
    if server.lock == ADMIN_LOCK and not locks.is_operators(action.server, server, action.named_at):
        locks.put(action.server, server, action.prior_lock)

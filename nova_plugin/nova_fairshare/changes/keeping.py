"""What a user asks for with `server keep`: that nothing takes the server for now."""

import sqlalchemy as sa

from nova_fairshare.db import actions, clock, idle, jobs, records, shelved, terms
from nova_fairshare.engine import Document
from nova_fairshare.model import DELETE, DISCARD, IDLE, Allocation
from nova_fairshare.views import rows
from nova_fairshare.views.columns import timestamp


class TooLate(Exception):
    pass


def project_of(connection: sa.Connection, server: str) -> str | None:
    """None unless it runs, or the queue service has shelved it."""
    known = (
        *records.select(connection, Allocation, consumer=[server]),
        shelved.get(connection, server),
    )
    return next((each.project for each in known if each and each.project), None)


def keep(connection: sa.Connection, server: str) -> Document:
    """Under the ledger's lock. It is safe to repeat."""
    action = actions.live_on(connection, server)
    if action and action.token and (action.verb in (DELETE, DISCARD) or action.cause == IDLE):
        raise TooLate(f"It is already being {'shelved' if action.cause == IDLE else 'deleted'}.")
    jobs.keep(connection, server)
    idle.start_again(connection, server)
    delete_at = None
    if (shelf := shelved.get(connection, server)) and shelf.delete_at:
        seconds = shelf.seconds_kept(rows.policy(connection))
        delete_at = max(shelf.delete_at, clock.latest() + seconds)
        changes = {"seconds": max(seconds, shelf.seconds), "is_warned": False, "next_at": 0}
        if not shelved.advance(connection, shelf, delete_at=delete_at, **changes):
            raise TooLate("Its date has just changed. Try again.")
    coming = [it for it in terms.of_servers(connection, [server]) if it.stage in terms.ON_COURSE]
    term = min(coming, key=lambda each: each.ends_at or 0, default=None)
    return {
        "server": server,
        "ends_at": timestamp(term.ends_at) if term and term.ends_at else None,
        "at_end": term and term.action,
        "delete_at": delete_at and timestamp(delete_at),
    }

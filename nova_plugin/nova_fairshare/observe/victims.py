"""What a preemption could do to a server as it is now. Whom to take is libcore's decision.

`record` is the server's pending action, if it has one.
"""

from collections.abc import Iterable, Mapping

from nova_fairshare.model import Action
from nova_fairshare.nova_compat import cells
from nova_fairshare.nova_compat.cells import Server

NO_RETURN = "Nova's filters would refuse its return"
PROJECT_FAILS = "the last shelves in its project have failed"
BUSY = "its tasks did not end"


def failed_to(verb: str) -> str:
    return f"Nova failed to {verb} it"


def _lock(server: Server, record: Action | None) -> str:
    """Apart from the lock that the action itself has put on."""
    if record and record.prior_lock is not None and server.lock == cells.ADMIN_LOCK:
        return record.prior_lock
    return server.lock


def as_yielded(server: Server, obstacle: str | None) -> Server:
    """Once its term has yielded, it is preemptible whatever its flavor."""
    return server._replace(
        terms=server.terms._replace(preemptible=True),
        old_terms=server.old_terms._replace(preemptible=True),
        obstacle=server.obstacle or obstacle,
    )


def is_protected(server: Server, record: Action | None) -> bool:
    return _lock(server, record) == cells.ADMIN_LOCK


def is_kept(server: Server, record: Action | None) -> bool:
    """A lock, a rescue, a resize or a shelve shows that its user wants to keep it."""
    return bool(_lock(server, record)) or server.rescued or server.resizing or server.shelved


def deletes(server: Server, record: Action | None) -> bool:
    """Once a preemption is to shelve it stays so. A user thus gains only one more notice."""
    return server.terms.deletes and not is_kept(server, record) and (not record or record.deletes)


def reprieved(records: Iterable[Action], servers: Mapping[str, Server]) -> set[str]:
    """The servers that were named for deletion, and must now get notice of a shelve instead."""
    return {
        each.server
        for each in records
        if each.is_pending and each.deletes and not each.token
        if each.server in servers and not deletes(servers[each.server], each)
    }


def obstacle_to_shelve(server: Server) -> str | None:
    """A server in ERROR is stopped first: its user can bring that state about at will."""
    can_be_stopped = server.failed and server.launched and server.host
    if server.state not in cells.SHELVABLE and not can_be_stopped:
        return f"Nova shelves no server in the state {server.state}"
    return server.obstacle


def obstacle(server: Server, record: Action | None) -> str | None:
    is_deleted = deletes(server, record) and (server.state in cells.SHELVABLE or server.failed)
    return None if is_deleted else obstacle_to_shelve(server)


def is_exposed(server: Server, record: Action | None) -> bool:
    """Whether its flavor and its lock allow a preemption. A task of its user's does not count."""
    is_settled = not (server.building or server.offloaded or server.in_transit)
    return (
        server.terms.preemptible
        and not is_protected(server, record)
        and (is_settled or bool(record))
    )


def is_off(server: Server) -> bool:
    return server.state in cells.OFF


def is_still_idle(server: Server, record: Action | None, was_stopped: bool) -> bool:
    """As far as its state and its lock show. A guest may power off when it gets its notice."""
    is_same = is_off(server) or (server.state == cells.ACTIVE and not was_stopped)
    return is_same and not is_protected(server, record) and not server.task


def may_confirm(server: Server, record: Action | None) -> bool:
    """Whether the room that a resize keeps for a revert may be taken, by confirming the resize."""
    return (
        server.old_terms.preemptible
        and not is_protected(server, record)
        and (server.resizing or bool(record))
    )

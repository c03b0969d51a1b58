"""Looks after the snapshots of the servers that the queue service has shelved.

Each is protected in Glance, so that no `image delete` destroys a server's only disk. That also
stops Nova from deleting it after an unshelve or a delete, so that is done here. Only recorded
images are ever touched.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.actions import services
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, database, snapshots
from nova_fairshare.db.snapshots import KEPT, LOST, NEW, Snapshot
from nova_fairshare.nova_compat import deadline, images, shelving
from nova_fairshare.nova_compat.victim import Victim

LOG = log.getLogger(__name__)

REST = 10  # times as long as a look at all of them has taken, up to
MAX_REST_SECONDS = 60
LOST_SECONDS = 86400  # for which one is reported although no server needs it


def _is_needed(snapshot: Snapshot) -> bool:
    """A server's disk goes only on proof, since Nova's database may be an older or empty one that
    is being restored. A server that was in ERROR at its unshelve still has its disk there."""
    was_disk = snapshot.state == KEPT
    try:
        victim = Victim(snapshot.server)
    except shelving.Gone:
        return was_disk and not shelving.user_of(snapshot.server)
    is_unknown = was_disk and not victim.results(snapshot.id)
    return is_unknown or victim.snapshot == snapshot.id or victim.is_being_shelved


class Keeper:
    def __init__(self, db: database.Database) -> None:
        self._db, self._has_adopted = db, False
        self._inherited: set[str] | None = None  # under way when this service began to lead

    def run(self) -> float:
        """Return the seconds until the next look."""
        began, recorded = time.monotonic(), self._db.read(snapshots.select)
        if recorded or not self._has_adopted:
            self._look(recorded)
        rest = min(REST * (time.monotonic() - began), MAX_REST_SECONDS)
        return max(services.retry_interval(), rest)

    def _look(self, recorded: list[Snapshot]) -> None:
        """The reads follow the order of a shelve: its record, its action, Nova."""
        busy = {each.server for each in self._db.read(actions.live)}
        in_use, is_complete = images.in_use()
        if not self._has_adopted:
            self._adopt(in_use)
            self._has_adopted = is_complete
        context = functools.cache(services.own_context)
        if self._inherited is None:
            self._inherited = {each.id for each in recorded if each.server in busy}
        for snapshot in recorded:
            try:
                if snapshot.server in busy:
                    if snapshot.id in self._inherited:  # an older release made it unprotected
                        images.protect(context(), snapshot.id, True)
                        self._inherited.remove(snapshot.id)
                elif snapshot.id in in_use and snapshot.state == NEW:
                    self._protect(context(), snapshot)
                elif snapshot.id not in in_use and is_complete and not _is_needed(snapshot):
                    self._delete(context, snapshot)
            except Exception as error:
                LOG.warning("The snapshot %s is left for later: %r", snapshot.id, error)
                if isinstance(error, deadline.NoAnswer):
                    return

    def _adopt(self, in_use: dict[str, images.Shelved]) -> None:
        """Those that were made before snapshots were recorded, or whose protection was lifted."""

        def add(connection: sa.Connection) -> None:
            known = {each.id for each in snapshots.select(connection)}
            ours = {image: it.server for image, it in in_use.items() if it.is_ours}
            snapshots.add(connection, {it: ours[it] for it in ours.keys() - known})

        if in_use:
            self._db.exclusively(add)

    def _protect(self, context: Any, snapshot: Snapshot) -> None:
        state = KEPT if images.protect(context, snapshot.id, True) else LOST
        if state == LOST and not _is_needed(snapshot):
            return  # it has just been unshelved
        self._db.write(lambda connection: snapshots.set_state(connection, snapshot.id, state))

    def _delete(self, context: Callable[[], Any], snapshot: Snapshot) -> None:
        """Glance may yet make an image whose call has timed out, so its record stays a while."""
        age = clock.now() - snapshot.made_at
        if snapshot.state == LOST:
            is_over = age > LOST_SECONDS or not _exists(snapshot.server)
        else:
            is_over = images.delete(context(), snapshot.id) or snapshot.state == KEPT
        if is_over or (snapshot.state == NEW and age > CONF.fairshare.start_timeout):
            self._db.write(lambda connection: snapshots.delete(connection, snapshot.id))


def _exists(server: str) -> bool:
    try:
        Victim(server)
    except shelving.Gone:
        return False
    return True


def release(db: database.Database) -> tuple[int, int]:
    """Leave the snapshots to Nova. Return how many were unprotected, and how many deleted."""
    context, released, deleted = services.own_context(), 0, 0
    for snapshot in db.read(snapshots.select):
        if _is_needed(snapshot):
            released += images.protect(context, snapshot.id, False)
        else:
            deleted += images.delete(context, snapshot.id)
        db.write(functools.partial(snapshots.delete, image=snapshot.id))
    return released, deleted

"""The lease that makes one queue service the leader."""

import contextlib
import gc
from collections.abc import Callable, Iterator

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.db import clock, database, heartbeat, records
from nova_fairshare.model import Control

LOG = log.getLogger(__name__)

HUNG_SECONDS = 120  # a pass or a round that takes longer is no longer vouched for


class Lease:
    """A leader keeps it through a slow pass, and loses it if it is frozen, hung or failing."""

    def __init__(self, db: database.Database, name: str) -> None:
        self._db, self._name = db, name
        self._is_failing = False

    def is_anothers(self, control: Control) -> bool:
        return control.leader != self._name and control.lease_until > clock.now()

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Around a pass."""
        at_most = 0 if self._is_failing else HUNG_SECONDS
        self._is_failing = True
        with heartbeat.beating(self.extend, records.LEASE_SECONDS / 6, at_most):
            yield
        self._is_failing = False

    def extend(self) -> None:
        try:
            if self._db.read(records.control).leader == self._name:
                self._db.write(lambda db: records.extend_lease(db, self._name), patience=0)
        except database.Locked:
            pass  # probably by our own round, which renews the lease as it ends
        except database.ERRORS as error:
            LOG.warning("The lease cannot be renewed: %s", error)

    def lead(
        self, epoch: int, work: Callable[[sa.Connection, Control], database.T]
    ) -> database.T | None:
        """Take or renew the lease, and run `work` in the same transaction, under the lock.

        None if another service leads. That includes any that has led since `epoch`, for then what
        this one knows is stale.
        """

        def as_leader(connection: sa.Connection) -> database.T | None:
            control = records.control(connection)
            if control.epoch != epoch or self.is_anothers(control):
                return None
            with database.kept_alive(connection, HUNG_SECONDS):
                result = work(connection, control)
            until = clock.now() + records.LEASE_SECONDS
            records.set_control(connection, epoch=epoch + 1, leader=self._name, lease_until=until)
            return result

        gc.disable()  # in a large cloud, a collection takes far longer than the work under the lock
        try:
            return self._db.exclusively(as_leader)
        finally:
            gc.enable()

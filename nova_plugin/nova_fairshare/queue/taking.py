"""The steps that take a server off its host, for a preemption and for the end of a term alike.

Each step is recorded before it is taken and judged by Nova's state afterwards, so the service may
be killed anywhere. The server is locked throughout, so that its user cannot delay it. The lock
that it had is recorded first, so that it is put back even after a crash.
"""

import abc
import uuid
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, database, terms
from nova_fairshare.identity import keystone
from nova_fairshare.model import Preemption
from nova_fairshare.nova_compat import locks, shelving
from nova_fairshare.nova_compat.cells import ADMIN_LOCK
from nova_fairshare.nova_compat.shelving import Victim

LOG = log.getLogger(__name__)

TASK_SECONDS = 900  # after the notice, for the server's tasks to end

Record = TypeVar("Record", Preemption, terms.Term)


def with_token(server: str) -> Victim:
    return Victim(server, shelving.service_context(keystone.own_credentials()))


def put_back_lock(record: Preemption | terms.Term) -> None:
    if record.prior_lock is None:
        return
    server = shelving.look_at(record.server)
    if server.lock == ADMIN_LOCK and not locks.is_operators(record.server, server, record.named_at):
        locks.put(record.server, server, record.prior_lock)


class Taker(abc.ABC, Generic[Record]):
    def __init__(self, db: database.Database) -> None:
        self._db = db

    @abc.abstractmethod
    def _store(self, connection: sa.Connection, record: Record, **changes: Any) -> Record | None:
        """Compare and set."""

    @abc.abstractmethod
    def _on_taken(self, record: Record, victim: Victim) -> None:
        """It is offloaded."""

    @abc.abstractmethod
    def _on_failure(self, record: Record, may_be_off: bool) -> None:
        """Nova has refused or failed, and may have powered the server off."""

    @abc.abstractmethod
    def _on_lost_call(self, record: Record) -> None:
        """The call never reached the host, and has been called off."""

    def _on_busy(self, record: Record) -> None:
        """A task began just before the call. Nova lets a user take a snapshot despite a lock."""
        self._give_up(record, may_be_off=False)

    def _only_stops(self, record: Record) -> bool:
        return False

    def _advance(self, record: Record, **changes: Any) -> Record | None:
        return self._db.write(lambda connection: self._store(connection, record, **changes))

    def _lock(self, record: Record) -> Record | None:
        """None if an operator has locked the server, or if the record has moved on."""
        deadline = record.lease_until or clock.now() + TASK_SECONDS
        server = shelving.look_at(record.server)
        if server.lock != ADMIN_LOCK:
            if not (locking := self._advance(record, prior_lock=server.lock, lease_until=deadline)):
                return None
            locks.put(record.server, server, ADMIN_LOCK)
            if not (locked := self._advance(locking, lease_until=deadline)):
                locks.put(record.server, server, server.lock)  # it has been called off meanwhile
            return locked
        if record.prior_lock is None:
            return None
        if locks.is_operators(record.server, server, record.named_at):
            self._advance(record, prior_lock=None)
            return None
        return record if record.lease_until else self._advance(record, lease_until=deadline)

    def _call(self, record: Record, **changes: Any) -> None:
        token, victim = str(uuid.uuid4()), with_token(record.server)
        if not victim.is_idle or (record.token and not victim.is_shelved):
            return

        def begin(connection: sa.Connection) -> Record | None:
            if not record.token and terms.is_paused(connection):
                return None
            lease_until = clock.now() + CONF.fairshare.replay_timeout
            return self._store(connection, record, token=token, lease_until=lease_until, **changes)

        if not (calling := self._db.exclusively(begin)):
            return
        try:
            if self._only_stops(calling):
                victim.stop(token)
            else:
                victim.take(token, calling.deletes)
        except shelving.MESSAGE_ERRORS:
            raise  # it may have been sent, so wait for the timeout
        except shelving.BUSY_ERRORS:
            if not victim.is_shelved:
                self._on_busy(calling)
        except Exception:
            LOG.exception("Nova refused to take the server", instance_uuid=record.server)
            if not victim.is_shelved:
                self._give_up(calling, may_be_off=False)

    def _go_on(self, record: Record) -> None:
        """After the call."""
        token, victim = str(record.token), Victim(record.server)
        if victim.is_offloaded:
            if victim.is_idle:
                self._on_taken(record, victim)
            return
        results = victim.results(token)
        is_late = clock.now() > (record.lease_until or 0)
        if results:
            # The state must be newer than the results that it is judged with.
            victim = Victim(record.server)
            if not victim.is_idle or victim.is_leaving_host or (None in results and not is_late):
                return
        if self._only_stops(record) and victim.is_stopped:
            self._on_taken(record, victim)
        elif victim.is_shelved and victim.is_idle and (results == ["Success"] or is_late):
            self._call(record)  # Nova is set to offload later, or never
        elif results and not victim.is_shelved:
            self._give_up(record, may_be_off="Success" not in results)
        elif not results and is_late:
            with_token(record.server).call_off(token)
            if not victim.is_shelved:
                self._on_lost_call(record)

    def _give_up(self, record: Record, may_be_off: bool) -> None:
        with_token(record.server).call_off(str(record.token))
        self._on_failure(record, may_be_off)

"""Carries out preemptions: gives notice, takes the server, and queues its return.

Each step is recorded before it is taken and judged by Nova's state afterwards, so the service may
be killed anywhere.
"""

import time
import uuid
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import keystone
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, preemptions, records, requests
from nova_fairshare.model import UNDER_WAY, Allocation, Preemption, PreemptionStage
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.shelving import DUE_KEY, NOTICE_KEY, Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import preemption_lock
from nova_fairshare.queue.preemption_check import Verdict
from nova_fairshare.views.columns import timestamp
from nova_fairshare.waiting import describe

LOG = log.getLogger(__name__)

TASK_SECONDS = 900  # after the notice, for the server's tasks to end


def _with_token(record: Preemption) -> Victim:
    return Victim(record.server, shelving.service_context(keystone.own_credentials()))


def _is_about_to_act(record: Preemption) -> bool:
    if record.stage is PreemptionStage.NOTICE:
        return record.due_at is None
    return record.stage is PreemptionStage.TAKING and not record.token


def _is_as_named(record: Preemption, server: cells.Server) -> bool:
    """If not, the next round spares it or changes the notice."""
    if record.server not in record.leaving:
        return victims.may_confirm(server, record)
    return (
        victims.is_exposed(server, record)
        and not victims.obstacle(server, record)
        and victims.deletes(server, record) == record.deletes
    )


def _notice(record: Preemption, due: float) -> str:
    when = f"at {timestamp(due)}, to make room for another group"
    if record.deletes:
        return f"to be deleted {when}"
    return f"to be shelved {when}, even if locked; a rescue is ended and a resize confirmed first"


class Preemptor:
    def __init__(self, db: database.Database) -> None:
        self._db = db

    def run(self, judge: Callable[[Preemption], Verdict]) -> None:
        """`judge` is asked before a server gets its notice, and again before it is taken."""
        for record in self._db.read(lambda db: preemptions.select(db, time.time())):
            try:
                verdict = judge(record) if _is_about_to_act(record) else Verdict.GO_ON
                if verdict is Verdict.NO_RETURN:
                    self._close(record, PreemptionStage.FAILED, due_at=None)
                elif verdict is Verdict.WAIT:
                    self._unlock(record)
                elif record.stage in UNDER_WAY:
                    self._step(record)
            except shelving.Gone:
                self._advance(
                    record, stage=PreemptionStage.TAKEN if record.token else PreemptionStage.SPARED
                )
            except Exception:
                LOG.exception("A step of a preemption failed", instance_uuid=record.server)

    def _advance(self, record: Preemption, **changes: Any) -> Preemption | None:
        return self._db.write(lambda db: preemptions.advance(db, record, **changes))

    def _step(self, record: Preemption) -> None:
        if record.stage is PreemptionStage.SPARING:
            self._close(record, PreemptionStage.SPARED)
        elif record.stage is PreemptionStage.TAKING and record.token:
            self._go_on(record, record.token, Victim(record.server))
        elif record.stage is PreemptionStage.TAKING:
            self._begin(record)
        elif record.due_at is None and _is_as_named(record, shelving.look_at(record.server)):
            preemption_lock.put_back(record)
            due = time.time() + CONF.fairshare.preempt_notice
            notice = _notice(record, due)
            shelving.mark(record.server, {DUE_KEY: timestamp(due), NOTICE_KEY: notice})
            self._advance(record, due_at=due, prior_lock=None, lease_until=None)

    def _unlock(self, record: Preemption) -> None:
        """Its user is not kept locked out while nothing can be done."""
        if record.prior_lock is not None:
            preemption_lock.put_back(record)
            self._advance(record, prior_lock=None, lease_until=None)

    def _close(self, record: Preemption, stage: PreemptionStage, **changes: Any) -> None:
        shelving.mark(record.server, {DUE_KEY: None, NOTICE_KEY: None})
        preemption_lock.put_back(record)
        self._advance(record, stage=stage, lease_until=time.time(), **changes)
        LOG.info("Not preempted after all (%s)", stage.value, instance_uuid=record.server)

    def _begin(self, named: Preemption) -> None:
        """Lock the user out, and take the server as soon as Nova can."""
        deadline = named.lease_until or time.time() + TASK_SECONDS
        if not (record := preemption_lock.take(self._db, named, deadline)):
            return
        server = shelving.look_at(record.server)
        is_ready, is_late = not server.task and _is_as_named(record, server), time.time() > deadline
        if is_ready and (server.rescued or server.resizing):
            _with_token(record).make_shelvable()
        elif is_ready and record.server in record.leaving and (is_late or self._has_moved(record)):
            self._call(record, returns=not (server.stopped or server.shelved))
            return
        if is_late:
            self._close(record, PreemptionStage.FAILED)

    def _has_moved(self, record: Preemption) -> bool:
        """Whether a round has seen the room that a resize gave up, which may be enough."""
        return not self._db.read(lambda db: records.select(db, Allocation, moving=[record.server]))

    def _go_on(self, record: Preemption, token: str, victim: Victim) -> None:
        if victim.is_offloaded:
            if victim.is_idle:
                self._queue_return(record, victim)
            return
        results = victim.results(token)
        is_late = time.time() > (record.lease_until or 0)
        if results:
            # The state must be newer than the results that it is judged with.
            victim = Victim(record.server)
            if not victim.is_idle or victim.is_leaving_host or (None in results and not is_late):
                return
        if victim.is_shelved and victim.is_idle and (results == ["Success"] or is_late):
            self._call(record)  # Nova is set to offload later, or never
        elif results and not victim.is_shelved:
            self._give_up(record, restart="Success" not in results)
        elif not results and is_late:
            _with_token(record).call_off(token)
            if not victim.is_shelved:
                self._advance(record, stage=PreemptionStage.NOTICE, token=None, lease_until=None)

    def _call(self, record: Preemption, **changes: Any) -> None:
        token, victim = str(uuid.uuid4()), _with_token(record)
        if not victim.is_idle or (record.token and not victim.is_shelved):
            return
        lease_until = time.time() + CONF.fairshare.replay_timeout
        if not (calling := self._advance(record, token=token, lease_until=lease_until, **changes)):
            return
        try:
            victim.take(token, record.deletes)
        except shelving.MESSAGE_ERRORS:
            raise  # it may have been sent, so wait for the timeout
        except Exception:
            LOG.exception(
                "Nova refused to shelve or delete the victim", instance_uuid=record.server
            )
            if not victim.is_shelved:
                self._give_up(calling, restart=False)

    def _give_up(self, record: Preemption, restart: bool) -> None:
        victim = _with_token(record)
        victim.call_off(str(record.token))
        if restart and record.returns:
            victim.restart()
        self._close(record, PreemptionStage.FAILED)

    def _queue_return(self, record: Preemption, victim: Victim) -> None:
        request = describe.preempted_return(victim.spec(), record.named_at)
        future = (
            "it returns when there is room" if record.returns else "unshelve it to use it again"
        )
        notice = f"preempted at {timestamp(record.due_at or record.named_at)}; {future}"
        shelving.mark(record.server, {DUE_KEY: None, NOTICE_KEY: notice})
        preemption_lock.put_back(record)

        def finish(connection: sa.Connection) -> None:
            is_ours = preemptions.advance(connection, record, stage=PreemptionStage.TAKEN)
            if is_ours and record.returns and not requests.get(connection, request.id):
                requests.insert(connection, request, b"")

        self._db.exclusively(finish)
        LOG.info("Preempted", instance_uuid=record.server)

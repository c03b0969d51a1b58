"""Carries out preemptions: gives notice, takes the server, and queues its return."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, preemptions, records, requests, terms
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import UNDER_WAY, Allocation, Preemption, PreemptionStage
from nova_fairshare.nova_compat import cells, notifications, shelving
from nova_fairshare.nova_compat.shelving import DUE_KEY, NOTICE_KEY, Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import taking
from nova_fairshare.queue.preemption_check import Verdict, is_about_to_act
from nova_fairshare.views.columns import timestamp
from nova_fairshare.waiting import describe

LOG = log.getLogger(__name__)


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


def _notify(event: str, record: Preemption, user: str | None) -> None:
    notifications.send(
        f"preemption.{event}",
        "1.0",
        server_id=record.server,
        project_id=record.project,
        user_id=user,
        action="delete" if record.deletes else "shelve",
        due_at=timestamp(record.due_at or record.named_at),
    )


class Preemptor(taking.Taker[Preemption]):
    def run(self, judge: Callable[[Preemption], Verdict]) -> None:
        """`judge` is asked before a server gets its notice, and again before it is taken."""
        under_way = self._db.read(lambda db: preemptions.select(db, clock.now()))
        is_paused = bool(under_way) and self._db.read(terms.is_paused)
        for record in under_way:
            try:
                verdict = Verdict.GO_ON
                if is_about_to_act(record):
                    verdict = Verdict.WAIT if is_paused else judge(record)
                if verdict is Verdict.NO_RETURN:
                    self._close(record, PreemptionStage.FAILED, due_at=None)
                elif verdict is Verdict.WAIT:
                    self._unlock(record)
                elif record.stage in UNDER_WAY:
                    self._step(record)
            except shelving.Gone:
                stage = PreemptionStage.TAKEN if record.token else PreemptionStage.SPARED
                if self._advance(record, stage=stage) and record.token and record.deletes:
                    _notify("end", record, shelving.user_of(record.server))
            except Exception:
                LOG.exception("A step of a preemption failed", instance_uuid=record.server)

    def _store(
        self, connection: sa.Connection, record: Preemption, **changes: Any
    ) -> Preemption | None:
        if "stage" in changes:  # its notice may have replaced that of a term
            terms.look_again(connection, record.server)
        return preemptions.advance(connection, record, **changes)

    def _step(self, record: Preemption) -> None:
        if record.stage is PreemptionStage.SPARING:
            self._close(record, PreemptionStage.SPARED)
        elif record.stage is PreemptionStage.TAKING and record.token:
            self._go_on(record)
        elif record.stage is PreemptionStage.TAKING:
            self._begin(record)
        elif record.due_at is None:
            self._give_notice(record)

    def _look_at(self, record: Preemption) -> cells.Server:
        """A round learns of an obstacle to a yielded server from its term."""
        server = shelving.look_at(record.server)
        for term in self._terms_of(record):
            if term.stage is terms.TermStage.YIELDED:
                if term.obstacle != server.obstacle:
                    self._db.write(
                        functools.partial(terms.advance, term=term, obstacle=server.obstacle)
                    )
                return victims.as_yielded(server, None)
        return server

    def _terms_of(self, record: Preemption) -> list[terms.Term]:
        return self._db.read(lambda db: terms.of_servers(db, [record.server]))

    def _give_notice(self, record: Preemption) -> None:
        if not _is_as_named(record, server := self._look_at(record)):
            return
        taking.put_back_lock(record)
        due = clock.now() + CONF.fairshare.preempt_notice
        shelving.mark(record.server, {DUE_KEY: timestamp(due), NOTICE_KEY: _notice(record, due)})
        if noticed := self._advance(record, due_at=due, prior_lock=None, lease_until=None):
            _notify("notice", noticed, server.user)

    def _unlock(self, record: Preemption) -> None:
        """Its user is not kept locked out while nothing can be done."""
        if record.prior_lock is not None:
            taking.put_back_lock(record)
            self._advance(record, prior_lock=None, lease_until=None)

    def _close(self, record: Preemption, stage: PreemptionStage, **changes: Any) -> None:
        shelving.mark(record.server, {DUE_KEY: None, NOTICE_KEY: None})
        taking.put_back_lock(record)
        self._advance(record, stage=stage, lease_until=clock.now(), **changes)
        LOG.info("Not preempted after all (%s)", stage.value, instance_uuid=record.server)

    def _begin(self, named: Preemption) -> None:
        """Lock the user out, and take the server as soon as Nova can."""
        is_ending = any(term.stage is terms.TermStage.TAKING for term in self._terms_of(named))
        if is_ending or not (record := self._lock(named)):
            return
        server = self._look_at(record)
        is_ready = not server.task and _is_as_named(record, server)
        is_late = clock.now() > (record.lease_until or 0)
        if is_ready and (server.rescued or server.resizing):
            taking.with_token(record.server).make_shelvable()
        elif is_ready and record.server in record.leaving and (is_late or self._has_moved(record)):
            self._call(record, returns=not (server.stopped or server.shelved))
            return
        if is_late:
            self._close(record, PreemptionStage.FAILED)

    def _has_moved(self, record: Preemption) -> bool:
        """Whether a round has seen the room that a resize gave up, which may be enough."""
        return not self._db.read(lambda db: records.select(db, Allocation, moving=[record.server]))

    def _on_lost_call(self, record: Preemption) -> None:
        self._advance(record, stage=PreemptionStage.NOTICE, token=None, lease_until=None)

    def _on_failure(self, record: Preemption, may_be_off: bool) -> None:
        if may_be_off and record.returns:
            taking.with_token(record.server).restart()
        self._close(record, PreemptionStage.FAILED)

    def _on_taken(self, record: Preemption, victim: Victim) -> None:
        request = describe.preempted_return(victim.spec(), record.named_at)
        request = replace(request, need=time_limits.keeping(request.need, self._terms_of(record)))
        future = (
            "it returns when there is room" if record.returns else "unshelve it to use it again"
        )
        notice = f"preempted at {timestamp(record.due_at or record.named_at)}; {future}"
        shelving.mark(record.server, {DUE_KEY: None, NOTICE_KEY: notice})
        taking.put_back_lock(record)

        def finish(connection: sa.Connection) -> bool:
            is_ours = self._store(connection, record, stage=PreemptionStage.TAKEN)
            if is_ours and record.returns:
                for term in terms.of_servers(connection, [record.server]):
                    terms.advance(connection, term, is_away=True)
                if not requests.get(connection, request.id):
                    requests.insert(connection, request, b"")
            return bool(is_ours)

        if self._db.exclusively(finish):
            LOG.info("Preempted", instance_uuid=record.server)
            _notify("end", record, victim.user)

"""Ends a term whose notice has run out: deletes the server, shelves it, or else stops it."""

import math
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.db import clock, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.shelving import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import taking, term_marks

LOG = log.getLogger(__name__)

BUSY = "its tasks did not end"
BACK_TO_RUNNING: dict[str, Any] = {
    "stage": TermStage.RUNNING,
    "lease_until": None,
    "ended_at": None,
    "next_at": terms.AT_ONCE,
}


def may_delete(term: Term, server: cells.Server) -> bool:
    """As in a preemption, a server that its user shows a wish to keep is shelved, if it can be."""
    return term.at_end == terms.DELETE and (
        not victims.is_kept(server, term) or bool(victims.obstacle_to_shelve(server))
    )


def is_busy(server: cells.Server) -> bool:
    return bool(server.task) or server.rescued or server.resizing


def is_restarted(term: Term, server: cells.Server) -> bool:
    """Whether its user runs it again after it was stopped, so that it is owed a new notice."""
    return bool(term.ended_at) and (server.state == shelving.ACTIVE or server.rescued)


class Ender(taking.Taker[Term]):
    """A term stays due while it is being taken, so each pass takes a step."""

    def step(self, term: Term, is_paused: bool) -> None:
        try:
            if term.token:
                self._go_on(term)
            elif is_paused:
                self._advance(term, **BACK_TO_RUNNING)
            else:
                self._begin(term)
        except shelving.Gone:
            if term.token and term.deletes:
                self.close(term, TermStage.ENDED, shelving.user_of(term.server))
            else:
                self._advance(term, stage=TermStage.LIFTED, prior_lock=None)
        except Exception:
            if not term.token and clock.now() > (term.lease_until or math.inf):
                self.close(term, TermStage.FAILED, None, obstacle="the queue service failed at it")
            raise

    def close(self, term: Term, stage: TermStage, user: str | None, **changes: Any) -> None:
        """The lock is put back when the term is next looked at, which is at once."""
        changes |= {"token": None, "lease_until": None, "next_at": terms.AT_ONCE}
        is_news = stage is not TermStage.FAILED and not (
            stage is TermStage.STOPPED and term.ended_at
        )
        ended_at = clock.now() if is_news else term.ended_at
        if closed := self._advance(term, stage=stage, ended_at=ended_at, **changes):
            outcome = f"{stage.value}, since {closed.obstacle}" if closed.obstacle else stage.value
            LOG.info("The term is over (%s): %s", term.why, outcome, instance_uuid=term.server)
            if is_news:
                term_marks.notify("end", closed, user)

    def _store(self, connection: sa.Connection, record: Term, **changes: Any) -> Term | None:
        return terms.advance(connection, record, **changes)

    def _only_stops(self, record: Term) -> bool:
        return bool(record.obstacle)

    def _begin(self, named: Term) -> None:
        if not (term := self._lock(named)):
            self._advance(named, **BACK_TO_RUNNING)  # an operator's lock then spares it
            return
        server = shelving.look_at(term.server)
        deletes = term.deletes and may_delete(term, server)
        obstacle = None if deletes else term.obstacle or victims.obstacle_to_shelve(server)
        if term.at_end == terms.DELETE and not deletes:  # for good, whatever its user does next
            self._advance(term, at_end=terms.SHELVE, deletes=False)
        elif is_restarted(term, server):
            self._advance(term, **BACK_TO_RUNNING)
        elif clock.now() > (term.lease_until or 0) and is_busy(server):
            self.close(term, TermStage.FAILED, server.user, obstacle=BUSY)
        elif server.task:
            return
        elif server.offloaded:  # its user was quicker
            self.close(term, TermStage.ENDED, server.user, deletes=False, obstacle=None)
        elif server.soft_deleted:
            self._advance(term, stage=TermStage.NOTICE, lease_until=None)
        elif not deletes and (server.rescued or server.resizing):
            taking.with_token(term.server).make_shelvable()
        elif obstacle and server.state not in shelving.STOPPABLE:
            self.close(term, TermStage.STOPPED, server.user, deletes=False, obstacle=obstacle)
        else:
            self._call(term, deletes=deletes, obstacle=obstacle)

    def _on_taken(self, record: Term, victim: Victim) -> None:
        if victim.is_offloaded:
            self.close(record, TermStage.ENDED, victim.user, deletes=False, obstacle=None)
        else:
            self.close(record, TermStage.STOPPED, victim.user)

    def _on_failure(self, record: Term, may_be_off: bool) -> None:
        if record.obstacle or record.deletes:
            obstacle = record.obstacle or "Nova failed to delete it"
            self.close(record, TermStage.FAILED, None, obstacle=obstacle)
        else:
            self._advance(record, token=None, lease_until=None, obstacle=victims.SHELVE_FAILED)

    def _on_busy(self, record: Term) -> None:
        self._advance(record, token=None, lease_until=record.named_at + taking.TASK_SECONDS)

    def _on_lost_call(self, record: Term) -> None:
        self._advance(record, stage=TermStage.NOTICE, token=None, lease_until=None)

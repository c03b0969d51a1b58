"""A term that has run out, as the cause of an action: a delete, a shelve, or else a stop."""

import contextlib
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.db import actions, clock, database, shelved, snapshots, terms
from nova_fairshare.db.terms import Term, TermStage
from nova_fairshare.model import DELETE, SHELVE, STOP, Action, ActionStage
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import term_marks, term_start

BACK_TO_RUNNING: dict[str, Any] = {
    "stage": TermStage.RUNNING,
    "ended_at": None,
    "next_at": terms.AT_ONCE,
}


def may_delete(term: Term, server: cells.Server) -> bool:
    """As in a preemption, a server that its user shows a wish to keep is shelved, if it can be."""
    return term.at_end == DELETE and _may_delete(term, server, None)


def _may_delete(term: Term, server: cells.Server, action: Action | None) -> bool:
    is_owed = term.sure_at_end == DELETE and victims.obstacle_to_shelve(server)
    return not victims.is_kept(server, action) or bool(is_owed)


def is_busy(server: cells.Server) -> bool:
    return bool(server.task) or server.rescued or server.resizing


def is_restarted(term: Term, server: cells.Server) -> bool:
    """Whether its user runs it again after it was stopped, so that it is owed a new notice."""
    return bool(term.ended_at) and (server.state == shelving.ACTIVE or server.rescued)


def _as_acted_on(term: Term, action: Action) -> dict[str, Any]:
    """A deletion that has become a shelve stays one, whatever the server's user does next."""
    at_end = SHELVE if term.at_end == DELETE and not action.deletes else term.at_end
    obstacle = action.obstacle if action.verb == STOP else None
    return {"at_end": at_end, "deletes": action.deletes, "obstacle": obstacle}


def plan(
    connection: sa.Connection, term: Term, verb: str, obstacle: str | None, now: float
) -> None:
    """Under the ledger's lock."""
    named = Action(str(uuid.uuid4()), term.server, term.project, term.cause, verb, term.why, now)
    action = replace(named, stage=ActionStage.ACTING, due_at=now, obstacle=obstacle)
    changes = {"stage": TermStage.TAKING, "named_at": now, **_as_acted_on(term, action)}
    if actions.make_way(connection, action) and terms.advance(connection, term, **changes):
        actions.insert(connection, action)


def close(
    connection: sa.Connection, term: Term, stage: TermStage, user: str | None, **changes: Any
) -> None:
    is_news = stage is not TermStage.FAILED and not (stage is TermStage.STOPPED and term.ended_at)
    changes |= {"next_at": terms.AT_ONCE, "ended_at": clock.now() if is_news else term.ended_at}
    if (closed := terms.advance(connection, term, stage=stage, **changes)) and is_news:
        term_marks.notify(connection, "end", closed, user)


def _being_ended(connection: sa.Connection, action: Action) -> Term | None:
    found = terms.of_servers(connection, [action.server])
    return next((t for t in found if (t.cause, t.stage) == (action.cause, TermStage.TAKING)), None)


def _still_calls_for(term: Term, action: Action) -> bool:
    is_milder = action.deletes and term.at_end != DELETE
    return not (term.is_called_off or is_milder or (term.ends_at or 0) > clock.now())


class TermEnd(Cause):
    def __init__(self, db: database.Database, cloud: Callable[[], term_start.Cloud | None]) -> None:
        self._db, self._cloud = db, cloud

    def _term(self, action: Action) -> Term | None:
        return self._db.read(lambda connection: _being_ended(connection, action))

    def judge(self, action: Action, is_held: bool) -> Verdict:
        """Until Nova is called, a change of policy can still save the server. The term of an action
        that is withdrawn can be extended again, and plans another when that could work."""
        term, cloud = self._term(action), self._cloud()
        if is_held or not term or not _still_calls_for(term, action):
            return Verdict.WITHDRAW
        if not cloud or not (server := cloud.census.servers.get(action.server)):
            return Verdict.GO_ON if cloud and cloud.census.complete else Verdict.WAIT
        eased = cloud.eased(term, server)
        is_eased = "stage" in eased or eased.get("at_end", term.at_end) != term.at_end
        return Verdict.WITHDRAW if is_eased else Verdict.GO_ON

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        term = self._term(action)
        if not term or is_restarted(term, server) or server.soft_deleted:
            return replace(action, stage=ActionStage.WITHDRAWING)
        if server.offloaded:  # its user was quicker
            done = replace(action, stage=ActionStage.DONE, verb=SHELVE, obstacle=None)
            return None if server.task else done
        if action.deletes:
            return action if _may_delete(term, server, action) else replace(action, verb=SHELVE)
        if not (obstacle := action.obstacle or victims.obstacle_to_shelve(server)):
            return action
        stop = replace(action, verb=STOP, obstacle=obstacle)
        is_off = server.state not in shelving.STOPPABLE and not is_busy(server)
        return replace(stop, stage=ActionStage.DONE) if is_off else stop

    def confirm(self, connection: sa.Connection, action: Action) -> bool:
        if not (term := _being_ended(connection, action)) or not _still_calls_for(term, action):
            return False
        changes = _as_acted_on(term, action)
        if any(getattr(term, key) != value for key, value in changes.items()):
            terms.advance(connection, term, **changes)
        return True

    def instead(self, action: Action, obstacle: str) -> Action | None:
        """Nothing if the stop would be withdrawn, for then the server must be restarted."""
        is_paused = self._db.read(terms.is_paused)
        if action.verb != SHELVE or self.judge(action, is_paused) is Verdict.WITHDRAW:
            return None
        return replace(action, verb=STOP, obstacle=obstacle, was_running=False)

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        user, snapshot, is_gone = shelving.user_of(action.server), None, True
        with contextlib.suppress(shelving.Gone):
            snapshot, is_gone = Victim(action.server).snapshot, False
        if remark:
            shelving.mark(action.server, {shelving.NOTICE_KEY: remark})

        def write(connection: sa.Connection) -> None:
            if not (term := _being_ended(connection, action)):
                terms.look_again(connection, action.server)
            elif action.stage is ActionStage.FAILED:
                close(connection, term, TermStage.FAILED, user, obstacle=action.obstacle)
            elif action.stage is ActionStage.DONE and (action.deletes or not is_gone):
                stage = TermStage.STOPPED if action.verb == STOP else TermStage.ENDED
                changes = {"deletes": action.deletes, "obstacle": action.obstacle}
                if action.verb == SHELVE:
                    shelved.add(connection, action.server, action.project, action.cause)
                ours = snapshots.if_recorded(connection, snapshot)
                close(connection, term, stage, user, snapshot=ours, **changes)
            else:
                stage = TermStage.LIFTED if is_gone else TermStage.NOTICE
                terms.advance(connection, term, stage=stage, next_at=terms.AT_ONCE)

        return write

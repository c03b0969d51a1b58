"""A preemption as the cause of an action: its checks, its notice, and its server's return."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.db import clock, database, outbox, records, requests, snapshots, terms
from nova_fairshare.ledger import time_limits
from nova_fairshare.model import Action, ActionStage, Allocation, Request
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import term_marks
from nova_fairshare.queue.preemption_check import Verdicts
from nova_fairshare.views.columns import timestamp
from nova_fairshare.waiting import describe


def _is_as_named(action: Action, server: cells.Server) -> bool:
    """If not, the next round spares it or changes the notice."""
    if action.server not in action.leaving:
        return victims.may_confirm(server, action)
    return (
        victims.is_exposed(server, action)
        and not victims.obstacle(server, action)
        and victims.deletes(server, action) == action.deletes
    )


def notify(connection: sa.Connection, event: str, action: Action, user: str | None) -> None:
    outbox.add(
        connection,
        f"preemption.{event}",
        "1.1",
        server_id=action.server,
        project_id=action.project,
        user_id=user,
        action=action.verb,
        cause=action.cause,
        due_at=timestamp(action.due_at or action.named_at),
    )


class PreemptionCause(Cause):
    def __init__(self, db: database.Database) -> None:
        self._db = db
        self.verdicts = Verdicts()  # each pass replaces them

    def judge(self, action: Action, is_held: bool) -> Verdict:
        """Only a round withdraws a preemption."""
        is_early = action.deletes and clock.passed() < (action.due_at or 0)
        return Verdict.WAIT if is_held or is_early else self.verdicts.on(action)

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        if not _is_as_named(action, self._as_victim(action, server)):
            return None
        if action.stage is ActionStage.PLANNED or server.resizing:
            return action
        is_late = clock.now() > (action.lease_until or 0)
        is_wanted = action.server in action.leaving and (is_late or self._has_moved(action))
        return action if is_wanted else None

    def _as_victim(self, action: Action, server: cells.Server) -> cells.Server:
        """A round learns of an obstacle to a yielded server from its term."""
        for term in self._terms_of(action):
            if term.stage is terms.TermStage.YIELDED:
                if term.obstacle != server.obstacle:
                    self._db.write(
                        functools.partial(terms.advance, term=term, obstacle=server.obstacle)
                    )
                return victims.as_yielded(server, None)
        return server

    def _terms_of(self, action: Action) -> list[terms.Term]:
        return self._db.read(lambda db: terms.of_servers(db, [action.server]))

    def _has_moved(self, action: Action) -> bool:
        """Whether a round has seen the room that a resize gave up, which may be enough."""
        return not self._db.read(lambda db: records.select(db, Allocation, moving=[action.server]))

    def notice(self, action: Action) -> str:
        when = f"at {timestamp(action.due_at or 0)}, to make room for another group"
        if action.deletes:
            return f"to be deleted {when}"
        rest = "even if locked; a rescue is ended and a resize confirmed first"
        return f"to be shelved {when}, {rest}"

    def announce(self, connection: sa.Connection, action: Action, user: str | None) -> None:
        notify(connection, "notice", action, user)

    def _about_snapshot(self, victim: Victim) -> str:
        ours = self._db.read(lambda connection: snapshots.if_recorded(connection, victim.snapshot))
        return term_marks.about_snapshot(ours)

    def _what_happened(self, action: Action) -> str:
        return f"preempted at {timestamp(action.due_at or action.named_at)}"

    def _way_back(self, action: Action, victim: Victim) -> Request:
        request = describe.preempted_return(victim.spec(), action.named_at)
        return replace(request, need=time_limits.keeping(request.need, self._terms_of(action)))

    def _while_away(self, term: terms.Term, request: Request) -> dict[str, Any]:
        return {"is_away": True}

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        is_done, request = action.stage is ActionStage.DONE, None
        user = shelving.user_of(action.server) if is_done else None
        if is_done and not action.deletes:
            try:
                victim = Victim(action.server)
            except shelving.Gone:
                return lambda connection: terms.look_again(connection, action.server)
            future = "unshelve it to use it again"
            if action.was_running:
                request, future = self._way_back(action, victim), "it returns when there is room"
            remark = f"{self._what_happened(action)}; {future}{self._about_snapshot(victim)}"
        shelving.mark(action.server, {shelving.NOTICE_KEY: remark})

        def write(connection: sa.Connection) -> None:
            if request:
                for term in terms.of_servers(connection, [action.server]):
                    terms.advance(connection, term, **self._while_away(term, request))
                if not requests.get(connection, request.id):
                    requests.insert(connection, request, b"")
            terms.look_again(connection, action.server)  # this notice may have replaced a term's
            if is_done:
                notify(connection, "end", action, user)

        return write

"""Idleness as the cause of an action: a preemption whose server does not return by itself."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.actions.cause import Verdict
from nova_fairshare.db import idle, shelved, terms
from nova_fairshare.model import Action, ActionStage
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import preemption_cause
from nova_fairshare.views.columns import timestamp


def _if_idle(connection: sa.Connection, action: Action) -> idle.Watch | None:
    watch = idle.get(connection, action.server)
    return watch if watch and watch.stage == idle.IDLE else None


class IdleCause(preemption_cause.PreemptionCause):
    def _measure_again(self, action: Action) -> None:
        self._db.write(lambda connection: idle.look_by(connection, 0, action.server))

    def judge(self, action: Action, is_held: bool) -> Verdict:
        """It is measured once more before its notice, and again when that has run out."""
        watch = self._db.read(lambda connection: _if_idle(connection, action))
        if watch and watch.seen_at >= (action.due_at or action.named_at):
            return super().judge(action, is_held)
        if watch and watch.next_at:
            self._measure_again(action)
        return Verdict.WAIT

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        watch = self._db.read(lambda connection: _if_idle(connection, action))
        if watch and victims.obstacle_to_shelve(server):
            if action.prior_lock is not None:
                return replace(action, stage=ActionStage.WITHDRAWING)
            self._measure_again(action)
            return None
        return action if watch and victims.is_still_idle(server, action, watch.is_stopped) else None

    def confirm(self, connection: sa.Connection, action: Action) -> bool:
        return bool(_if_idle(connection, action))

    def notice(self, action: Action) -> str:
        return (
            f"to be shelved at {timestamp(action.due_at or 0)}, because it is idle and another "
            "user needs its room; any work, or 'openstack fairshare server keep', prevents that"
        )

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        user, is_shelved = shelving.user_of(action.server), False
        if action.stage is ActionStage.DONE:
            with contextlib.suppress(shelving.Gone):
                disk, is_shelved = self._about_snapshot(Victim(action.server)), True
                when = timestamp(action.due_at or action.named_at)
                remark = (
                    f"shelved at {when}, because it was idle; unshelve it to use it again{disk}"
                )
                shelving.mark(action.server, {shelving.IDLE_KEY: None})
        shelving.mark(action.server, {shelving.NOTICE_KEY: remark})

        def write(connection: sa.Connection) -> None:
            terms.look_again(connection, action.server)
            if is_shelved:
                idle.start_again(connection, action.server)
                shelved.add(connection, action.server, action.project, action.cause)
                preemption_cause.notify(connection, "end", action, user)

        return write

"""A guest's own power-off as the cause of an action. The action's `request` is Nova's stop."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.db import jobs, mails, outbox, shelved, snapshots, terms
from nova_fairshare.db.database import Database
from nova_fairshare.model import SHELVE, Action, ActionStage
from nova_fairshare.nova_compat import cells, power_offs, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims
from nova_fairshare.queue import term_marks
from nova_fairshare.views.columns import timestamp
from nova_fairshare.waiting import events

CAUSE = "poweroff"
POWERED_OFF = "its guest powered off"
NOT_DONE = "its guest powered off without the line 'fairshare: done', and may have crashed"
NOT_SEEN = "its guest may have crashed, or did not wait a minute after 'fairshare: done'"


def say_it_is_left(server: str, obstacle: str) -> None:
    shelving.mark(server, {shelving.REFUSED_KEY: f"left as it is after its power-off: {obstacle}"})


class PowerOff(Cause):
    def __init__(self, db: Database) -> None:
        self._db = db

    def judge(self, action: Action, is_held: bool) -> Verdict:
        return Verdict.WAIT if is_held else Verdict.GO_ON

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        """A delete that its user has taken back, or locked the server against, is planned anew."""
        stop = power_offs.history(action.server, server).power_off
        if action.deletes:
            job = self._db.read(lambda connection: jobs.get(connection, action.server))
            is_fit = not (job.is_kept or victims.is_kept(server, action))
        else:
            is_fit = not victims.obstacle_to_shelve(server)
        if is_fit and stop and stop.token == action.request and not server.task:
            return action
        return replace(action, stage=ActionStage.WITHDRAWING)

    def confirm(self, connection: sa.Connection, action: Action) -> bool:
        return not (action.deletes and jobs.get(connection, action.server).is_kept)

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        user, is_done = shelving.user_of(action.server), action.stage is ActionStage.DONE
        if is_done and action.verb == SHELVE:
            with contextlib.suppress(shelving.Gone):
                image = Victim(action.server).snapshot
                disk = self._db.read(lambda connection: snapshots.if_recorded(connection, image))
                remark = f"shelved at {timestamp(action.named_at)}, because {action.why}"
                remark += f"; unshelve it to use it again{term_marks.about_snapshot(disk)}"
        elif action.stage is ActionStage.FAILED:
            say_it_is_left(action.server, str(action.obstacle))
        if remark:
            shelving.mark(action.server, {shelving.NOTICE_KEY: remark})

        def write(connection: sa.Connection) -> None:
            terms.look_again(connection, action.server)
            if action.stage is ActionStage.FAILED:
                jobs.change(connection, action.server, left_stop=action.request)
            if not is_done:
                return
            owner = {"server_id": action.server, "project_id": action.project, "user_id": user}
            data = owner | {"action": action.verb, "why": action.why}
            outbox.add(connection, "job.end", "1.0", **data)
            if action.why != POWERED_OFF:
                mails.add(connection, "job.end", data, events.MAIL_DELAY)
            if action.verb == SHELVE:
                shelved.add(connection, action.server, action.project, CAUSE)

        return write

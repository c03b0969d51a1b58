"""Confirms the resizes and cold migrations that users leave unconfirmed, for each keeps two rooms.

A note has the time at which each is due, from when that time is on its server.
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from nova_fairshare import hints
from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, records, terms
from nova_fairshare.db.database import Database
from nova_fairshare.model import CONFIRM, Action, ActionStage
from nova_fairshare.nova_compat import cells, resizes, shelving
from nova_fairshare.nova_compat.victim import Victim

CAUSE = NOTE = "unconfirmed"
RETRY_SECONDS = 3600
POLLS = 10  # between two looks


class Unconfirmed(Cause):
    def judge(self, action: Action, is_held: bool) -> Verdict:
        return Verdict.WITHDRAW if is_held else Verdict.GO_ON

    def fit(self, action: Action, server: cells.Server) -> Action | None:
        is_waiting = server.resizing and not server.task
        return action if is_waiting else replace(action, stage=ActionStage.WITHDRAWING)

    def conclude(self, action: Action, remark: str | None) -> Callable[[sa.Connection], None]:
        """A confirmation that fails on the old host leaves the guest whole on the new one."""
        with contextlib.suppress(shelving.Gone):
            Victim(action.server).end_error(str(action.token))
        return lambda connection: terms.look_again(connection, action.server)


def _plan(connection: sa.Connection, move: str, server: str, project: str) -> None:
    action = actions.at_once(server, project, CAUSE, CONFIRM, "its resize was left unconfirmed")
    if actions.insert(connection, action):
        again = {move: [server, clock.now() + RETRY_SECONDS]}
        records.set_notes(connection, **{NOTE: records.note(connection, NOTE, {}) | again})


class ConfirmWatch:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self) -> float:
        window, is_paused = CONF.fairshare.confirm_resize_after, self._db.read(terms.is_paused)
        found = resizes.unconfirmed() if window and not is_paused else {}
        if found is not None:
            for move, (_, due_at) in self._note(found, window).items():
                if due_at <= clock.passed():
                    server, project = found[move]
                    plan = functools.partial(_plan, move=move, server=server, project=project)
                    self._db.exclusively(plan)
        return POLLS * float(CONF.fairshare.poll_interval)

    def _note(self, found: dict[str, tuple[str, str]], window: int) -> dict[str, tuple[str, float]]:
        old = self._db.read(lambda connection: records.note(connection, NOTE, {}))
        due_at = clock.latest() + window
        new = {move: old.get(move, [server, due_at]) for move, (server, _) in found.items()}
        for move in old.keys() - new.keys():
            shelving.mark(old[move][0], {shelving.CONFIRM_KEY: None})
        for move in new.keys() - old.keys():
            shelving.mark(new[move][0], {shelving.CONFIRM_KEY: hints.as_text(due_at)})
        if new != old:
            self._db.exclusively(lambda connection: records.put_notes(connection, {NOTE: new}))
        return new

"""Carries out every action: checks, gives notice, locks, calls Nova, and follows the call.

    planned -> notice -> acting -> done or failed
       +---------+---------+-----> withdrawing -> withdrawn

Each step is recorded before it is taken and judged by Nova's state afterwards, so the service may
be killed anywhere. An action's cause moves it from `notice` to `acting`.
"""

import math
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare import hints
from nova_fairshare.actions import lock, outcome, pace, shelve
from nova_fairshare.actions.calls import Calls
from nova_fairshare.actions.cause import Cause, Verdict
from nova_fairshare.actions.migrate import Migrations
from nova_fairshare.actions.steps import VERBS, Steps
from nova_fairshare.db import actions, clock, database, terms
from nova_fairshare.model import MIGRATE, SHELVE, Action, ActionStage
from nova_fairshare.nova_compat import cells, shelving
from nova_fairshare.nova_compat.victim import Victim
from nova_fairshare.observe import victims

LOG = log.getLogger(__name__)

MAX_RESTORE_SECONDS = 30


class Driver:
    def __init__(self, db: database.Database, causes: Mapping[str, Cause]) -> None:
        self._db, self._steps = db, Steps(db, causes)
        self._calls, self._migrations = Calls(db, self._steps), Migrations(db, self._steps)
        self._restore_at: dict[str, float] = {}  # per action that gives notice

    def run(self, may_begin: bool = True) -> bool:
        """Take a step of each live action. Return whether any has more to do at once. Unless it
        `may_begin`, it only follows the calls that have been made, and unlocks other servers."""
        live = self._db.read(actions.live)
        self._restore_at = {each.id: self._restore_at.get(each.id, 0) for each in live}
        for action in live:
            try:
                if may_begin or action.token:
                    self._step(action)
                else:
                    self._steps.unlock(action)
            except shelving.Gone:
                stage = ActionStage.DONE if action.token else ActionStage.WITHDRAWN
                self._steps.close(action, stage, is_gone=True, obstacle=None)
            except Exception:
                LOG.exception("A step of a %s failed", action.verb, instance_uuid=action.server)
                self._after_error(action.server)
        acting = (each for each in live if each.stage is ActionStage.ACTING)
        return any(not each.retry_at and each.verb != MIGRATE for each in acting)

    def could_work(self, server: str, project: str, verb: str) -> bool:
        """Whether all that the verb depends on is there. This does not touch the server."""
        return not self._is_stopped(project, verb) and bool(self._steps.reach(server, verb))

    def _is_stopped(self, project: str, verb: str) -> bool:
        return verb == SHELVE and self._db.read(lambda db: pace.is_stopped(db, project))

    def _step(self, action: Action) -> None:
        cause = self._steps.causes[action.cause]
        if action.stage is ActionStage.WITHDRAWING:
            self._steps.close(action, ActionStage.WITHDRAWN)
        elif action.verb == MIGRATE:
            self._migrations.step(action)
        elif action.token:
            self._calls.follow(action)
        elif action.stage is ActionStage.PLANNED and self._may_go_on(action):
            self._give_notice(action)
        elif action.stage is ActionStage.NOTICE and cause.is_needless(action):
            self._steps.withdraw(action)
        elif action.stage is ActionStage.NOTICE:
            self._restore_notice(action)
        elif action.stage is ActionStage.ACTING and self._may_go_on(action):
            self._begin(action)

    def _notice(self, action: Action) -> dict[str, str | None]:
        text = self._steps.causes[action.cause].notice(action)
        return {shelving.DUE_KEY: hints.as_text(action.due_at or 0), shelving.NOTICE_KEY: text}

    def _restore_notice(self, action: Action) -> None:
        """Ansible and Terraform replace all of a server's properties. A long notice is looked at
        less often."""
        if time.monotonic() < self._restore_at.get(action.id, 0):
            return
        pause = min(((action.due_at or 0) - clock.now()) / 100, MAX_RESTORE_SECONDS)
        self._restore_at[action.id] = time.monotonic() + pause
        if not shelving.marks(action.server).keys() >= {shelving.DUE_KEY, shelving.NOTICE_KEY}:
            shelving.mark(action.server, self._notice(action))

    def _after_error(self, server: str) -> None:
        """An error that repeats must not keep a user locked out, nor hold up other actions."""
        try:
            action = self._db.read(lambda connection: actions.live_on(connection, server))
            if not action or clock.now() < (action.lease_until or math.inf):
                return
            if action.token:
                self._steps.unlock(action)
            else:
                self._steps.close(
                    action, ActionStage.FAILED, obstacle="the queue service failed at it"
                )
        except Exception:
            LOG.exception("The server keeps its lock for now", instance_uuid=server)

    def _may_go_on(self, action: Action, is_held: bool = False) -> bool:
        """If not, its user is not kept locked out."""
        is_held |= self._db.read(terms.is_paused) or self._is_stopped(action.project, action.verb)
        verdict = self._steps.causes[action.cause].judge(action, is_held)
        if verdict is Verdict.NO_RETURN:
            self._steps.close(action, ActionStage.FAILED, obstacle=victims.NO_RETURN)
        elif verdict is Verdict.WITHDRAW:
            self._steps.withdraw(action)
        elif verdict is Verdict.WAIT or is_held:
            self._steps.unlock(action)
        return verdict is Verdict.GO_ON and not is_held

    def _reach_or_hold(self, action: Action) -> Victim | None:
        if not (victim := self._steps.reach(action.server, action.verb)):
            self._may_go_on(action, is_held=True)
        return victim

    def _is_running(self, action: Action, server: cells.Server) -> bool:
        if server.stopped:
            return outcome.has_obeyed(action, Victim(action.server))
        return not server.shelved

    def _give_notice(self, action: Action) -> None:
        """The whole notice counts from when it is on the server."""
        cause, server = self._steps.causes[action.cause], shelving.look_at(action.server)
        if cause.fit(action, server) != action or not self._reach_or_hold(action):
            return
        lock.put_back(action)
        changes: dict[str, Any] = {
            "stage": ActionStage.NOTICE,
            "was_running": self._is_running(action, server),
            "due_at": clock.now() + cause.notice_seconds(action),
            "prior_lock": None,
            "lease_until": None,
        }
        shelving.mark(action.server, self._notice(replace(action, **changes)))

        def record(connection: sa.Connection) -> None:
            if noticed := actions.advance(connection, action, **changes):
                cause.announce(connection, noticed, server.user)

        self._db.write(record)

    def _has_turn(self, action: Action) -> bool:
        return action.verb != SHELVE or self._db.read(
            lambda db: pace.has_turn(db, action, lambda: shelve.uploads(Victim(action.server)))
        )

    def _begin(self, due: Action) -> None:
        """Lock the user out, and call as soon as Nova can take the call."""
        if due.prior_lock is None and not (self._has_turn(due) and self._reach_or_hold(due)):
            return
        try:
            if not (action := lock.take(self._db, due)):
                return
        except lock.OperatorsLock:
            self._steps.withdraw(due)
            return
        server = shelving.look_at(action.server)
        wanted = self._steps.causes[action.cause].fit(action, server)
        is_ready = wanted and not server.task
        is_prepared = action.server in action.leaving and not VERBS[action.verb].must_prepare(
            server
        )
        if wanted and wanted != action:
            self._steps.change(action, wanted)
        elif is_ready and is_prepared:
            victim = self._has_turn(action) and self._reach_or_hold(action)
            if victim and self._may_go_on(action):  # once more, as the services may have been slow
                self._calls.call(action, victim, was_running=self._is_running(action, server))
        elif clock.now() > (action.lease_until or 0):
            self._steps.close(action, ActionStage.FAILED, obstacle=victims.BUSY)
        elif is_ready:
            self._prepare(action, server)

    def _prepare(self, action: Action, server: cells.Server) -> None:
        """Only the stop that ends an ERROR is made under the action's id, and only once."""
        if not (victim := self._reach_or_hold(action)):
            return
        if not server.failed:
            victim.make_shelvable(str(uuid.uuid4()))
        elif "Error" in victim.results(action.id):
            self._steps.close(action, ActionStage.FAILED, obstacle="Nova failed to stop it")
        elif self._steps.advance(action, was_running=True):
            victim.make_shelvable(action.id)

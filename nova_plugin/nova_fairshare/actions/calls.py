"""Calls Nova for an action, follows the call, and deals with its failure."""

import functools
import uuid
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.actions import lock, outcome, pace, services, shelve
from nova_fairshare.actions.outcome import Write
from nova_fairshare.actions.steps import VERBS, Steps
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, database, snapshots, terms
from nova_fairshare.model import DELETE, DISCARD, SHELVE, Action, ActionStage
from nova_fairshare.nova_compat import images, shelving
from nova_fairshare.nova_compat.victim import BUSY_ERRORS, UNSURE_ERRORS, Victim
from nova_fairshare.observe import victims

LOG = log.getLogger(__name__)

MAX_RETRY_SECONDS = 600


def _mark_lost(image: str | None) -> Write:
    return lambda connection: snapshots.set_state(connection, str(image), snapshots.LOST)


class Calls:
    def __init__(self, db: database.Database, steps: Steps) -> None:
        self._db, self._steps = db, steps

    def call(self, action: Action, victim: Victim, **changes: Any) -> None:
        verb, token = VERBS[action.verb], str(uuid.uuid4())
        if not verb.is_ready(victim):
            return
        if obstacle := verb.obstacle(victim):
            lost = _mark_lost(victim.snapshot)
            self._steps.close(action, ActionStage.FAILED, also=lost, obstacle=obstacle)
            return

        def begin(connection: sa.Connection) -> Action | None:
            if not action.token and (
                terms.is_paused(connection)
                or not self._steps.causes[action.cause].confirm(connection, action)
            ):
                return None
            lease_until = clock.now() + CONF.fairshare.replay_timeout
            calling = actions.advance(
                connection, action, token=token, lease_until=lease_until, retry_at=None, **changes
            )
            if calling:
                verb.record_call(connection, calling, victim)
            return calling

        if not (calling := self._db.exclusively(begin)):
            return
        try:
            verb.call(victim, token)
        except UNSURE_ERRORS as error:  # so wait for the host until the lease runs out
            LOG.warning("A %s got no answer: %r", action.verb, error, instance_uuid=action.server)
        except BUSY_ERRORS:  # Nova lets a user take a snapshot despite a lock
            self._call_again(calling, lease_until=(action.due_at or 0) + lock.TASK_SECONDS)
        except Exception as error:
            LOG.exception("Nova refused to %s the server", action.verb, instance_uuid=action.server)
            Victim(action.server).call_off(token)
            self._fail(calling, services.in_brief(error), was_begun=False)

    def follow(self, action: Action) -> None:
        if action.verb == DISCARD:
            self._follow_discard(action, Victim(action.server))
            return
        token = str(action.token)
        results = Victim(action.server).results(token)
        victim = Victim(action.server)  # newer than the results that it is judged with
        overdue = clock.passed() - (action.lease_until or 0)
        is_stuck = overdue > CONF.fairshare.start_timeout
        if victim.is_idle and (victim.is_offloaded or (victim.is_leaving_host and is_stuck)):
            note = functools.partial(pace.note_success, has_uploaded=victim.snapshot == token)
            also = note if action.verb == SHELVE else None
            self._steps.close(action, ActionStage.DONE, also=also, verb=SHELVE, obstacle=None)
        elif victim.is_idle and VERBS[action.verb].is_done(victim):
            self._steps.close(action, ActionStage.DONE)
        elif action.retry_at:
            self._retry(action)
        elif not results:
            if overdue > 0:  # the call never reached the host
                victim.call_off(token)
                self._call_again(action, lease_until=None)
        elif not victim.is_idle or victim.is_leaving_host or (None in results and overdue < 0):
            if is_stuck:
                self._abandon(action, victim)
        elif victim.is_shelved and results == ["Success"]:
            if victim.snapshot == token:
                self._db.write(functools.partial(pace.note_success, has_uploaded=True))
            self._retry(action)  # Nova is set to offload later, or never
        elif "Success" in results:  # and someone has undone it since
            self._steps.close(action, ActionStage.FAILED, obstacle=victims.failed_to(action.verb))
        else:
            self._fail(action, services.in_brief(victim.fault(token)), was_begun=True)

    def _follow_discard(self, action: Action, victim: Victim) -> None:
        """No host takes part, so a server that outlasts the call is whole or half deleted."""
        if clock.passed() < (action.retry_at or action.lease_until or 0):
            return
        if victim.is_discarded and not action.retry_at:
            self._fail(action, "Nova did not finish", was_begun=True)
        elif victim.is_inside_nova or (
            victim.is_discarded and not self._steps.reach(action.server, DISCARD)
        ):
            self._steps.advance(action, retry_at=clock.now() + services.retry_interval())
        elif victim.is_discarded:
            self.call(action, services.with_token(action.server))
        elif action.tries:  # an operator has reset its state
            told = "its delete failed halfway, and its ports and volumes may be detached"
            shelving.mark(action.server, {shelving.NOTICE_KEY: told})
            self._steps.close(action, ActionStage.FAILED)
        else:  # it begins anew, since a former leader may yet make the call
            self._steps.advance(action, token=None, lease_until=None, retry_at=None)

    def _call_again(self, action: Action, lease_until: float | None) -> None:
        """The call has had no effect. The action can be withdrawn again, unless an earlier call
        has had one, or the message is on its way: a host obeys it however late it comes."""
        server = shelving.look_at(action.server)
        if action.tries or server.shelved or Victim(action.server).may_be_told(str(action.token)):
            self._steps.advance(action, retry_at=clock.now() + services.retry_interval())
        else:
            self._steps.advance(action, token=None, lease_until=lease_until)

    def _abandon(self, action: Action, victim: Victim) -> None:
        """A host that restarts leaves a shelve's task on the server for ever."""
        self._steps.unlock(action)
        if victim.is_being_shelved and shelving.is_host_up(shelving.look_at(action.server)):
            is_uploading = not victim.is_volume_backed and (
                images.status(services.own_context(), str(action.token)) == "saving"
            )
            if not is_uploading:
                victim.end_task()

    def _retry(self, action: Action) -> None:
        """The server cannot run as it is, so neither a pause nor its cause holds this back."""
        if clock.now() < (action.retry_at or 0):
            return
        server = shelving.look_at(action.server)
        verb, failure = VERBS[action.verb], victims.failed_to(action.verb)
        is_revived = Victim(action.server).last_action() in ("start", "reboot", "unshelve")
        if verb.must_prepare(server) or server.soft_deleted or (action.tries and is_revived):
            self._steps.close(action, ActionStage.FAILED, obstacle=failure)
            return
        if (
            server.task
            or not shelving.is_host_up(server)
            or not self._steps.reach(action.server, action.verb)
        ):
            self._steps.unlock(action)
            self._steps.advance(action, retry_at=clock.now() + services.retry_interval())
            return
        try:
            if locked := lock.take(self._db, action):
                self.call(locked, services.with_token(action.server))
        except lock.OperatorsLock:
            self._steps.close(action, ActionStage.FAILED, obstacle=failure)

    def _fail(self, action: Action, message: str, was_begun: bool) -> None:
        """`was_begun` if the host has worked on the server for this call."""
        verb, victim = VERBS[action.verb], Victim(action.server)
        obstacle, is_touched = victims.failed_to(action.verb), was_begun or action.tries > 0
        LOG.warning("%s: %s", obstacle, message, instance_uuid=action.server)
        note: Write | None = None
        if action.verb == SHELVE:
            note = functools.partial(
                pace.note_failure,
                action=action,
                user=victim.user,
                message=message,
                uploads=shelve.uploads(victim),
            )
        if (is_touched or victim.is_shelved or victim.is_discarded) and verb.is_half_done(victim):
            pause = min(services.retry_interval() * 2 ** min(action.tries, 20), MAX_RETRY_SECONDS)
            shelving.mark(action.server, {shelving.NOTICE_KEY: verb.half_done_notice})
            self._try_later(action, pause, obstacle, note)
            return
        if was_begun and action.verb == SHELVE and self._has_vanished(action):
            obstacle = shelve.VANISHED  # by its owner's doing, so other servers are not affected
            note = _mark_lost(action.token)
            if not action.tries:
                self._try_later(action, 0, None, None)
                return
        if instead := self._steps.causes[action.cause].instead(action, obstacle):
            self._steps.change(
                action, replace(instead, token=None, lease_until=None, tries=0), note
            )
            return
        told = None
        if is_touched and verb.powers_off and action.was_running:
            told = outcome.restart(action, "a shelve failed after it had powered the server off")
        elif is_touched and action.verb == DELETE:
            told = "its delete failed halfway, and its disk may be gone; delete it yourself"
        self._steps.close(action, ActionStage.FAILED, remark=told, also=note, obstacle=obstacle)

    def _has_vanished(self, action: Action) -> bool:
        try:
            return not images.status(services.own_context(), str(action.token))
        except Exception:
            LOG.warning("Glance does not say if it has the snapshot", instance_uuid=action.server)
            return False

    def _try_later(
        self, action: Action, pause: float, obstacle: str | None, also: Write | None
    ) -> None:
        if pause:
            lock.put_back(action)
        later = replace(
            action,
            retry_at=clock.now() + pause,
            tries=action.tries + 1,
            obstacle=obstacle,
            prior_lock=None if pause else action.prior_lock,
        )
        self._steps.change(action, later, also)

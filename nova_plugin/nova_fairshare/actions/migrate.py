"""Live-migrates a server, follows Nova's record of that, and aborts it at its deadline.

The server is never locked, so whatever its user does first wins. It is never paused either.
"""

import uuid

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.actions import services
from nova_fairshare.actions.cause import Verdict
from nova_fairshare.actions.steps import Steps
from nova_fairshare.conf import CONF
from nova_fairshare.db import actions, clock, database, moves, terms
from nova_fairshare.model import Action, ActionStage
from nova_fairshare.nova_compat import rpc, shelving
from nova_fairshare.nova_compat.mover import Migration, Mover
from nova_fairshare.nova_compat.victim import BUSY_ERRORS, CINDER, NEUTRON, UNSURE_ERRORS

LOG = log.getLogger(__name__)

LEAST_SECONDS = 300  # for Nova's checks, and for the host's queue
LEAST_TRIES = 3  # to abort or settle it, even after an outage of this service
PING_SECONDS = 10
MAX_OBSTACLE_LENGTH = 255


class Migrations:
    def __init__(self, db: database.Database, steps: Steps) -> None:
        self._db, self._steps = db, steps

    def step(self, action: Action) -> None:
        try:
            if action.token:
                self._follow(action)
            else:
                self._begin(action)
        except shelving.Gone:
            self._steps.close(action, ActionStage.WITHDRAWN, is_gone=True)

    def _begin(self, action: Action) -> None:
        cause = self._steps.causes[action.cause]
        if cause.judge(action, self._db.read(terms.is_paused)) is not Verdict.GO_ON:
            self._steps.close(action, ActionStage.WITHDRAWN)
            return
        if not (reached := self._steps.reach_with(action.server, (CINDER, NEUTRON))):
            return
        mover = Mover(action.server, reached.context)
        if cause.fit(action, shelving.look_at(action.server)) != action:
            self._steps.close(action, ActionStage.WITHDRAWN)
        elif calling := self._record_call(action, mover):
            self._call(calling, mover)

    def _record_call(self, action: Action, mover: Mover) -> Action | None:
        seconds = LEAST_SECONDS + mover.gibibytes * CONF.fairshare.move_seconds_per_gib
        last = max((each.id for each in mover.migrations()), default=0)
        cause = self._steps.causes[action.cause]

        def record(connection: sa.Connection) -> Action | None:
            if terms.is_paused(connection) or not cause.confirm(connection, action):
                return None
            calling = actions.advance(
                connection,
                action,
                token=str(uuid.uuid4()),
                lease_until=clock.now() + seconds,
                details=(action.details or {}) | {"after": last, "seconds": seconds},
            )
            if calling:
                cause.announce(connection, calling, mover.user)
            return calling

        return self._db.exclusively(record)

    def _call(self, action: Action, mover: Mover) -> None:
        try:
            mover.migrate(str(action.token), action.detail("service_host"))
        except UNSURE_ERRORS:
            raise  # so it is followed as if it had been sent
        except BUSY_ERRORS:  # its user has been quicker
            self._steps.close(action, ActionStage.WITHDRAWN)
        except Exception as error:
            if Mover(action.server).is_migrating:
                raise
            self._fail(action, f"Nova refused to move it: {error}")

    def _follow(self, action: Action) -> None:
        mover = Mover(action.server)
        is_taken_up = bool(mover.results(str(action.token)))
        later = (each for each in mover.migrations() if each.id > action.detail("after"))
        migration, overdue = next(later, None), clock.passed() - (action.lease_until or 0)
        mover = Mover(action.server)  # newer than the records that it is judged with
        is_lost = overdue + action.detail("seconds") > CONF.fairshare.replay_timeout
        is_late = overdue > 0 if is_taken_up else is_lost
        if is_late := is_late and clock.now() >= (action.retry_at or 0):
            again_at = clock.now() + services.retry_interval()
            self._steps.advance(action, retry_at=again_at, tries=action.tries + 1)
        if not is_taken_up:
            if is_late:
                self._call_off(action, mover)
        elif migration and migration.is_done:
            self._steps.close(action, ActionStage.DONE)
        elif overdue > CONF.fairshare.start_timeout and action.tries >= LEAST_TRIES:
            self._fail(action, moves.IN_ERROR if mover.is_in_error else moves.STUCK)
        elif migration and migration.has_failed:
            if not mover.is_migrating:
                self._settle(action, mover, migration, was_aborted=overdue > 0)
        elif migration and is_late:
            mover.abort(str(uuid.uuid4()), migration)

    def _call_off(self, action: Action, mover: Mover) -> None:
        """No conductor has got the call. Once one answers a later message, none ever will."""
        if mover.is_migrating:
            if rpc.are_all_wrapped(1, PING_SECONDS) is None or mover.results(str(action.token)):
                return
            if all(each.id <= action.detail("after") for each in mover.migrations()):
                mover.end_task()
        self._steps.close(action, ActionStage.WITHDRAWN)

    def _settle(
        self, action: Action, mover: Mover, migration: Migration, was_aborted: bool
    ) -> None:
        """Nova sets ERROR at any error that it did not expect, even before it touched the guest."""
        why = f"its migration ended as {migration.status}"
        if "Error" in mover.results(str(action.token)):
            why = mover.fault(str(action.token))
        elif was_aborted:
            why = f"it was aborted after {action.detail('seconds'):.0f} s"
        if mover.is_in_error:
            is_untouched = not migration.had_destination and mover.last_action() == "live-migration"
            if is_untouched and mover.guest_runs():
                mover.set_active()
            else:
                why = f"{moves.IN_ERROR}: {why}"
        self._fail(action, why)

    def _fail(self, action: Action, why: str) -> None:
        obstacle = services.in_brief(why)[:MAX_OBSTACLE_LENGTH]
        LOG.warning("Its move has failed: %s", obstacle, instance_uuid=action.server)
        self._steps.close(action, ActionStage.FAILED, obstacle=obstacle)

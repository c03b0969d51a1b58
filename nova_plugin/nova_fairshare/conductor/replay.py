"""A parked request in the conductor: build it once, send it back to wait, or end it.

Nova wrecks a running server if it is asked to build it again. Four things prevent that:

1. A message counts only if it moves the request from SENT to SCHEDULING under its own token.
2. Only servers that still have a BuildRequest and no cell are touched.
3. The filter lets the scheduler allocate only for the token that is current, and only once.
4. Nothing is created until the same token moves the request on to BUILDING, from which it is never
   replayed. A conductor that has stalled and timed out fails at that step, or, if it was past
   it, stops before it hands a server to a cell.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, database, requests
from nova_fairshare.identity import keystone
from nova_fairshare.model import Request, Stage
from nova_fairshare.nova_compat import (
    build_requests,
    fail_build,
    placement,
    quota,
    schedule_and_build,
    shelving,
    unshelving,
)
from nova_fairshare.waiting import backoff, describe, events, reasons
from nova_fairshare.waiting.vault import Vault, VaultError

LOG = log.getLogger(__name__)

BUILD_SECONDS_PER_SERVER = 2


class _Lost(Exception):
    """The queue service has taken the request back."""


class Replayer:
    def __init__(self, db: database.Database, vault: Vault, tasks: Any) -> None:
        self._db = db
        self._vault = vault
        self._tasks = tasks

    def handle(self, request_id: str, token: str) -> None:
        """If this raises, the attempt times out and the queue service takes the request back."""
        request = self._db.read(lambda connection: requests.get(connection, request_id))
        if request and request.stage is Stage.SENT and request.token == token:
            request = self._go_on(request, Stage.SCHEDULING)
        else:
            request = None
        if not request:
            LOG.info("Ignoring a stale or repeated replay", instance_uuid=request_id)
        elif request.fault:
            self._end(request, request.fault)
        elif request.need.unshelve:
            self._unshelve(request)
        else:
            self._start(request)

    def could_start(self, request_id: str) -> bool:
        """Before servers are preempted for it. If not, it ends or pauses, as in a replay."""
        request = self._db.read(lambda connection: requests.get(connection, request_id))
        if not request or request.stage is not Stage.WAITING:
            return False
        if request.need.unshelve:
            return request.need.preempted or bool(self._open_context(request))
        create = self._open_create(request)
        return bool(create and create.servers and self._has_its_network(request, create))

    def _advance(self, request: Request, **changes: Any) -> Request | None:
        return self._db.write(lambda connection: requests.advance(connection, request, **changes))

    def _go_on(self, request: Request, stage: Stage) -> Request | None:
        """Move to the stage with a new timeout. None if the request has been taken back."""
        seconds = CONF.fairshare.replay_timeout + BUILD_SECONDS_PER_SERVER * len(request.servers)
        return self._advance(request, stage=stage, lease_until=clock.now() + seconds)

    def _wait_again(self, request: Request, **changes: Any) -> Request | None:
        """The holds stay until the next round, so that no newcomer gets the room first."""
        return self._advance(request, stage=Stage.WAITING, token=None, lease_until=None, **changes)

    def _give_up(self, request: Request, fault: str) -> None:
        """The fault is recorded first, so that no later attempt builds what is half ended."""
        self._advance(request, stage=Stage.PLANNED, token=None, lease_until=None, fault=fault)

    def _release(self, request: Request, servers: list[str]) -> bool:
        """Give back what the scheduler has allocated. False if this attempt has timed out.

        Placement is read before the timeout is checked, so a server that had no allocation then is
        left alone, however long this process stalls afterwards.
        """
        left = placement.allocated(servers)
        if not self._go_on(request, Stage.SCHEDULING):
            return False
        placement.release(left)
        return True

    def _undo(self, request: Request, create: schedule_and_build.Create, **changes: Any) -> None:
        if self._release(request, create.servers):
            self._wait_again(request, **changes)

    def _end(self, request: Request, fault: str) -> None:
        LOG.info("Giving up: %s", fault, instance_uuid=request.servers[0])
        fault = reasons.with_names(request, fault)
        if request.need.unshelve:
            reasons.clear(request.servers[0], notice=f"not unshelved: {fault}")
        else:
            fail_build.fail(self._tasks, request.servers, schedule_and_build.no_valid_host(fault))

        def finish(connection: sa.Connection) -> bool:
            if is_ours := requests.finish(connection, request):
                events.mail(connection, "request.failed", request, request.servers, reason=fault)
            return is_ours

        if self._db.write(finish):
            events.ended(request, fault)

    def _open(
        self, request: Request, load: Callable[[bytes], Any], context_of: Callable[[Any], Any]
    ) -> Any:
        """What `load` makes of the request's secrets, with a valid token. None if that fails."""
        try:
            sealed = self._db.read(lambda connection: requests.sealed(connection, request.id))
            loaded = load(self._vault.open(sealed))
            if request.reason == reasons.WRONG_KEY:
                self._advance(request, reason=describe.FIRST_REASON)
            if client := keystone.client():
                context = context_of(loaded)
                context.auth_token = client.token_for(request.trust, context)
        except keystone.AccessLost as lost:
            self._give_up(request, str(lost))
        except VaultError as error:
            LOG.error("The request cannot be decrypted: %s", error, instance_uuid=request.id)
            if self._wait_again(
                request, reason=reasons.WRONG_KEY, **backoff.after_failure(request)
            ):
                reasons.show(request, reasons.WRONG_KEY)
        except Exception:
            LOG.exception(
                "The request cannot be loaded, or gets no token", instance_uuid=request.id
            )
            self._wait_again(request, **backoff.after_failure(request))
        else:
            return loaded
        return None

    def _open_context(self, request: Request) -> Any:
        return self._open(request, schedule_and_build.load_context, lambda loaded: loaded)

    def _open_create(self, request: Request) -> Any:
        return self._open(
            request,
            lambda dumped: schedule_and_build.load(self._tasks, dumped, request.servers),
            lambda loaded: loaded.context,
        )

    def _has_its_network(self, request: Request, create: schedule_and_build.Create) -> bool:
        if fault := create.network_fault():
            self._give_up(request, f"The request's network changed while it waited. {fault}")
        return not fault

    def _unshelve(self, request: Request) -> None:
        """Nova's own method runs to its end only if this attempt wins BUILDING after scheduling."""
        if request.need.preempted:
            context = shelving.service_context(keystone.own_credentials())
        elif not (context := self._open_context(request)):
            return
        server, current, failure = request.servers[0], request, None

        def fence(ask: Callable[[], Any]) -> Any:
            nonlocal current
            try:
                selections = ask()
            except schedule_and_build.Timeout:
                raise unshelving.Superseded from None  # the scheduler may yet allocate
            except Exception:
                if self._go_on(request, Stage.SCHEDULING):
                    raise
                raise unshelving.Superseded from None
            if not (building := self._go_on(request, Stage.BUILDING)):
                raise unshelving.Superseded
            current = building
            reasons.clear_for_launch(server)
            return selections

        try:
            if self._go_on(request, Stage.SCHEDULING):
                attempt = [request.id, str(request.token)]
                unshelving.replay(
                    self._tasks,
                    context,
                    server,
                    attempt,
                    fence,
                    lambda: self._release(request, [server]),
                )
        except unshelving.Superseded:
            LOG.warning("This replay took too long and was given up", instance_uuid=server)
            return
        except shelving.Gone:
            LOG.info("Deleted while it was being unshelved", instance_uuid=server)
        except Exception as error:
            LOG.exception("The unshelve failed", instance_uuid=server)
            failure = error
        if current.stage is Stage.BUILDING:
            until = clock.now() + CONF.fairshare.start_timeout
            self._advance(current, stage=Stage.STARTED, lease_until=until)
        else:
            self._after_failed_unshelve(request, failure)

    def _after_failed_unshelve(self, request: Request, error: Exception | None) -> None:
        """Nova raises nothing if it finds no host. An error's text may not be for users to read."""
        if isinstance(error, quota.OVER_QUOTA):
            self._wait_again(request, over_quota=True)
            return
        if error:
            cause, is_outage = f"of {type(error).__name__} in Nova", unshelving.is_outage(error)
            changes = backoff.after_failed_unshelve(request, cause, is_outage)
            again = self._advance(request, **changes)
        else:
            is_outdated = request.reason.startswith(backoff.FAILED)
            reason = describe.FIRST_REASON if is_outdated else request.reason
            again = self._wait_again(request, reason=reason, **backoff.after_failure(request))
        if again and again.reason != request.reason:
            reasons.show(again, again.reason)

    def _start(self, request: Request) -> None:
        if not (create := self._open_create(request)):
            return
        build_requests.forget_deleted(set(request.servers) - set(create.servers))
        if not create.servers:
            self._wait_again(request)  # the queue service will find that it is cancelled
            return
        if not self._has_its_network(request, create):
            return
        if not self._release(request, create.servers):  # left by an attempt that was cut short
            return
        try:
            selections = create.select_hosts_again(request.id, str(request.token))
        except schedule_and_build.Timeout:
            raise  # the scheduler may yet allocate, so keep the holds until the timeout
        except Exception as error:
            if schedule_and_build.is_no_valid_host(error):
                LOG.info("Nova found no host; waiting again", instance_uuid=request.id)
            else:
                LOG.exception("Scheduling failed; waiting again", instance_uuid=request.id)
            self._undo(request, create, **backoff.after_failure(request))
            return
        if quota.allows(request.need, [request.need] * len(create.servers), allocated=True):
            self._build(request, create, selections)
        else:
            self._undo(request, create, over_quota=True)

    def _build(self, request: Request, create: schedule_and_build.Create, selections: Any) -> None:
        building = self._go_on(request, Stage.BUILDING)
        if not building:
            LOG.warning("This replay took too long and was given up", instance_uuid=request.id)
            return

        def fence() -> None:
            if not self._still_builds(building):
                raise _Lost

        try:
            create.build(selections, fence)
        except _Lost:
            LOG.warning("This replay took too long and was given up", instance_uuid=request.id)
        except quota.OVER_QUOTA:
            placement.release(create.servers)  # Nova has set them to ERROR but keeps these
        finally:
            if not self._still_builds(building):
                fail_build.undo_late_build(create.servers)
        until = clock.now() + CONF.fairshare.start_timeout
        self._db.write(lambda connection: requests.mark_started(connection, building, until))

    def _still_builds(self, request: Request) -> bool:
        """An outage of the ledger is no reason to abandon a build before it has timed out."""
        try:
            return bool(self._go_on(request, Stage.BUILDING))
        except database.ERRORS:
            return clock.now() < (request.lease_until or 0)

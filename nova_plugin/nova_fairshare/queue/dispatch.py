"""Carries out what the rounds decide: sends replays, checks Nova's quota, and shows reasons."""

import time
import uuid
from collections import defaultdict
from typing import Any

from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import database, requests
from nova_fairshare.model import IN_FLIGHT, Need, Request, Stage
from nova_fairshare.nova_compat import quota, rpc
from nova_fairshare.queue.round import Outcome
from nova_fairshare.waiting import reasons

LOG = log.getLogger(__name__)

QUOTA_REASON = "quota: the project or user is at its Nova quota"
NO_QUOTA_REASON = "quota: Nova's quota cannot be checked; the queue service's log says why"
QUOTA_RECHECK_SECONDS = 5
MAX_REASONS_PER_PASS = 100
REASON_RETRY_SECONDS = 60


def _shape(request: Request) -> tuple[Any, ...]:
    """Nova's quota gives one answer for all requests of one shape."""
    need = request.need
    resources = frozenset(need.resources.items())
    return need.project, need.user, need.cores, need.ram, resources, len(request.servers)


def _needs_quota(request: Request) -> bool:
    """Nova checks an unshelve itself, and does no harm if it is over."""
    return not request.fault and not request.need.unshelve


class Dispatcher:
    def __init__(self, db: database.Database) -> None:
        self._db = db
        self._order: dict[str, int] = {}
        self._reasons: dict[str, str] = {}
        self._next_quota_check = 0.0
        self._unchecked: set[tuple[Any, ...]] = set()  # shapes whose last quota check failed
        self._unshown: dict[str, float] = {}  # request: when to try its reason again

    def note(self, outcome: Outcome) -> None:
        earlier = len(self._order) and max(self._order.values()) + 1
        self._order |= {each: earlier + place for place, each in enumerate(outcome.order)}
        self._reasons = outcome.reasons

    def run(self) -> bool:
        """Return whether there is more to do, so that the next pass should come soon."""
        parked = self._db.read(requests.select_all)
        self._send_planned(parked)
        self._stop_futile_preemptions(parked)
        if time.monotonic() >= self._next_quota_check:
            self._next_quota_check = time.monotonic() + QUOTA_RECHECK_SECONDS
            self._recheck_quotas(parked)
        has_more = self._show_reasons(parked)
        return has_more or any(request.stage is Stage.PLANNED for request in parked)

    def _advance(self, request: Request, **changes: Any) -> Request | None:
        return self._db.write(lambda connection: requests.advance(connection, request, **changes))

    def _send_planned(self, parked: list[Request]) -> None:
        in_flight = [request for request in parked if request.stage in IN_FLIGHT]
        planned = [request for request in parked if request.stage is Stage.PLANNED]
        self._order = {each.id: self._order.get(each.id, 0) for each in planned}
        over_quota = set()
        # Nova sees a group's member only once it is on its host. Two that were scheduled together
        # could break the group's policy, and the host would then fail one of them.
        busy_groups = {r.need.strict_group for r in parked if r.token}
        for request in sorted(planned, key=lambda each: self._order[each.id]):
            if len(in_flight) >= CONF.fairshare.max_concurrent_replays:
                break
            if request.need.strict_group and request.need.strict_group in busy_groups:
                continue
            if _needs_quota(request) and (
                _shape(request) in over_quota or not self._is_within_quota(request, in_flight)
            ):
                over_quota.add(_shape(request))
                continue
            token = str(uuid.uuid4())
            lease_until = time.time() + CONF.fairshare.replay_timeout
            if self._advance(request, stage=Stage.SENT, token=token, lease_until=lease_until):
                rpc.send(request.id, token)
                in_flight.append(request)
                busy_groups.add(request.need.strict_group)

        # Its likes are set aside with it, or each in turn would be given room that it cannot use.
        for request in parked if over_quota else ():
            is_unsent = not request.token and request not in in_flight
            if is_unsent and _needs_quota(request) and _shape(request) in over_quota:
                self._advance(request, stage=Stage.WAITING, over_quota=True)

    def _stop_futile_preemptions(self, parked: list[Request]) -> None:
        """No server is to be taken for a request that Nova's quota would then refuse."""
        ahead = [request for request in parked if request.stage in IN_FLIGHT]
        for request in parked:
            if request.kept and request.stage is Stage.WAITING and _needs_quota(request):
                if self._is_within_quota(request, ahead):
                    ahead.append(request)
                else:
                    self._advance(request, over_quota=True)

    def _recheck_quotas(self, parked: list[Request]) -> None:
        in_flight = [
            each
            for each in parked
            if each.stage in IN_FLIGHT or (each.kept and not each.over_quota)
        ]
        by_shape = defaultdict(list)
        for request in parked:
            if request.over_quota:
                by_shape[_shape(request)].append(request)
        for alike in by_shape.values():
            if self._is_within_quota(alike[0], in_flight):
                for request in alike:
                    self._advance(request, over_quota=False)

    def _is_within_quota(self, request: Request, in_flight: list[Request]) -> bool:
        """Nova does not count a replay until its servers are in a cell, so add those on the way."""
        servers: list[Need] = []
        for each in (request, *in_flight):
            if each.need.project == request.need.project and _needs_quota(each):
                servers += [each.need] * len(each.servers)
        self._unchecked.discard(_shape(request))
        try:
            return quota.allows(request.need, servers)
        except Exception:
            LOG.exception("Nova's quota cannot be checked", instance_uuid=request.servers[0])
            self._unchecked.add(_shape(request))
            return False

    def _reason(self, request: Request) -> str | None:
        if request.over_quota:
            return NO_QUOTA_REASON if _shape(request) in self._unchecked else QUOTA_REASON
        if request.reason == reasons.WRONG_KEY and not request.on_hold:
            return None  # only a conductor can tell that it is over
        return self._reasons.get(request.id)

    def _show_reasons(self, parked: list[Request]) -> bool:
        """Return whether some are left for the next pass."""
        shown, now = 0, time.monotonic()
        self._unshown = {each: due for each, due in self._unshown.items() if due > now}
        for request in parked:
            if request.stage is not Stage.WAITING or request.id in self._unshown:
                continue
            if (reason := self._reason(request)) and reason != request.reason:
                try:
                    reasons.show(request, reason)
                    self._advance(request, reason=reason)
                except Exception:
                    LOG.exception(
                        "The reason cannot be written to the server's properties",
                        instance_uuid=request.servers[0],
                    )
                    self._unshown[request.id] = now + REASON_RETRY_SECONDS
                shown += len(request.servers)
                if shown >= MAX_REASONS_PER_PASS:
                    return True
        return False

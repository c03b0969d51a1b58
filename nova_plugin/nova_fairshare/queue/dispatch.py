"""Carries out what the rounds decide: sends replays, checks Nova's quota, and shows reasons."""

import time
import uuid
from collections import OrderedDict, defaultdict
from typing import Any

from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db import clock, database, requests
from nova_fairshare.model import IN_FLIGHT, Need, Request, Stage
from nova_fairshare.nova_compat import quota, rpc
from nova_fairshare.queue.round import Decision
from nova_fairshare.waiting import backoff, describe, reasons
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)

QUOTA_REASON = "quota: the project or user is at its Nova quota"
NO_QUOTA_REASON = "quota: Nova's quota cannot be checked; the queue service's log says why"
QUOTA_RECHECK_SECONDS = 5
REASON_RETRY_SECONDS = 60
_AFTER_A_TRY = "the last try"  # is in the reason of every request that pauses


def _shape(request: Request) -> tuple[Any, ...]:
    """Nova's quota gives one answer for all requests of one shape."""
    need = request.need
    resources = frozenset(need.resources.items())
    size = need.cores, need.ram, resources, len(request.servers)
    return need.project, need.user, need.unshelve, *size


class Dispatcher:
    def __init__(self, db: database.Database, parked: Parked) -> None:
        self._db, self._parked = db, parked
        self._order: dict[str, int] = {}
        self._next_quota_check = 0.0
        self._unchecked: set[tuple[Any, ...]] = set()  # shapes whose last quota check failed
        # The reasons that are yet to be shown: first those of requests that have none.
        self._unshown: tuple[OrderedDict[str, str], ...] = (OrderedDict(), OrderedDict())
        self._failed: dict[str, tuple[float, str]] = {}  # request: when to try its reason again

    def note(self, decision: Decision) -> None:
        earlier = len(self._order) and max(self._order.values()) + 1
        starts = enumerate(decision.plan["start"])
        self._order |= {start["id"]: earlier + place for place, start in starts}
        answers = {it["id"]: it for it in (*decision.plan["wait"], *decision.plan["refuse"])}
        for request in self._parked.among({*answers, *(it.id for it in decision.facts.requests)}):
            if reason := decision.facts.reason(request, answers.get(request.id)):
                self.show(request.id, reason)
        for request_id, reason in decision.aside.reasons.items():
            self.show(request_id, reason)

    def run(self) -> None:
        self._send_planned(self._parked.others())
        self._stop_futile_preemptions(self._parked.others())
        if time.monotonic() >= self._next_quota_check:
            began = time.monotonic()
            self._recheck_quotas(self._parked.others())
            pause = max(QUOTA_RECHECK_SECONDS, 10 * (time.monotonic() - began))
            self._next_quota_check = time.monotonic() + pause
        for request_id, (due, reason) in list(self._failed.items()):
            if due < time.monotonic():
                del self._failed[request_id]
                self.show(request_id, reason)

    def _advance(self, request: Request, **changes: Any) -> Request | None:
        changed = self._db.write(lambda db: requests.advance(db, request, **changes))
        if not changed:
            self._parked.doubt([request.id])
        else:
            self._parked.put(request.id, changed)
            if changes.get("over_quota"):
                self.show(request.id, QUOTA_REASON)
        return changed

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
            if not request.fault and (
                _shape(request) in over_quota or not self._is_within_quota(request, in_flight)
            ):
                over_quota.add(_shape(request))
                continue
            token = str(uuid.uuid4())
            lease_until = clock.now() + CONF.fairshare.replay_timeout
            if self._advance(request, stage=Stage.SENT, token=token, lease_until=lease_until):
                rpc.send(request.id, token)
                in_flight.append(request)
                busy_groups.add(request.need.strict_group)

        # Its likes are set aside with it, or each in turn would be given room that it cannot use.
        alike = (each for shape in over_quota for each in self._parked.of_project[shape[0]])
        for request in self._parked.among(set(alike)):
            if not (request.token or request.fault) and _shape(request) in over_quota:
                self._advance(request, stage=Stage.WAITING, over_quota=True)

    def _stop_futile_preemptions(self, parked: list[Request]) -> None:
        """No server is to be taken for a request that Nova's quota would then refuse."""
        ahead = [request for request in parked if request.stage in IN_FLIGHT]
        for request in parked:
            if request.kept and request.stage is Stage.WAITING and not request.fault:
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
        for request in self._parked.among(self._parked.over_quota):
            by_shape[_shape(request)].append(request)
        for alike in by_shape.values():
            if self._is_within_quota(alike[0], in_flight):
                for request in alike:
                    self._advance(request, over_quota=False)
            else:
                for request in alike:
                    self.show(request.id, QUOTA_REASON)

    def _is_within_quota(self, request: Request, in_flight: list[Request]) -> bool:
        """Nova does not count a replay until its servers are in a cell, so add those on the way."""
        servers: list[Need] = []
        for each in (request, *in_flight):
            if each.need.project == request.need.project and not each.fault:
                servers += [each.need] * len(each.servers)
        self._unchecked.discard(_shape(request))
        try:
            return quota.allows(request.need, servers)
        except Exception:
            LOG.exception("Nova's quota cannot be checked", instance_uuid=request.servers[0])
            self._unchecked.add(_shape(request))
            return False

    def _to_show(self, request: Request | None, reason: str) -> str | None:
        if not request or request.stage is not Stage.WAITING:
            return None
        if request.over_quota:
            reason = NO_QUOTA_REASON if _shape(request) in self._unchecked else QUOTA_REASON
        elif reason == QUOTA_REASON or (
            request.reason == reasons.WRONG_KEY and not request.on_hold
        ):
            return None  # only a conductor can tell that it has the right key now
        elif request.reason.startswith(backoff.FAILED) and _AFTER_A_TRY in reason:
            return None  # the request pauses for another cause than a lack of hosts
        return reason if reason != request.reason else None

    def show(self, request_id: str, reason: str) -> None:
        """Have `show_next` put the reason on the request's servers."""
        request = self._parked.by_id.get(request_id)
        if request_id in self._failed:
            self._failed[request_id] = self._failed[request_id][0], reason
        elif request and self._to_show(request, reason):
            self._unshown[request.reason != describe.FIRST_REASON][request_id] = reason
        else:
            for unshown in self._unshown:
                unshown.pop(request_id, None)

    def show_next(self) -> bool:
        """Return whether more are left."""
        if unshown := self._unshown[0] or self._unshown[1]:
            request_id, wanted = unshown.popitem(last=False)
            request = self._parked.by_id.get(request_id)
            if request and (reason := self._to_show(request, wanted)):
                try:
                    reasons.show(request, reason)
                    self._advance(request, reason=reason)
                except Exception:
                    LOG.exception(
                        "The reason cannot be written to the server's properties",
                        instance_uuid=request.servers[0],
                    )
                    self._failed[request_id] = time.monotonic() + REASON_RETRY_SECONDS, wanted
        return any(self._unshown)

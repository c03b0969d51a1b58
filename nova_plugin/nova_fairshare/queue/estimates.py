"""Shows on each waiting server when it is expected to start, and if it gives up before that."""

import math
from collections import OrderedDict

from oslo_log import log

from nova_fairshare.db import clock, database, outlooks
from nova_fairshare.model import Request, Stage
from nova_fairshare.views.columns import timestamp
from nova_fairshare.waiting import deadlines, reasons
from nova_fairshare.waiting.parked import Parked

LOG = log.getLogger(__name__)

MIN_SECONDS, MIN_PART = 10, 0.1  # of the wait that is left; a smaller move is not shown


def matters(shown: float | None, expected: float | None, now: float) -> bool:
    if shown is None or expected is None:
        return shown != expected
    return abs(expected - shown) > max(MIN_SECONDS, MIN_PART * (expected - now))


def _gives_up_at(request: Request | None, expected_at: float | None) -> float | None:
    """Only if that comes first."""
    moment = request.expires_at(deadlines.cap()) if request else math.inf
    return moment if expected_at and moment < expected_at else None


def _text(moment: float | None) -> str | None:
    return timestamp(moment) if moment else None


class Estimates:
    def __init__(self, db: database.Database, parked: Parked) -> None:
        self._parked = parked
        stored = db.read(outlooks.read)  # the last leader may or may not have shown these
        self._shown = {id: -math.inf for id, each in stored.items() if each.expected_at}
        self._unshown: OrderedDict[str, float | None] = OrderedDict()

    def note(self, request_id: str, expected_at: float | None) -> None:
        request, shown = self._parked.by_id.get(request_id), self._shown.get(request_id)
        has_crossed = _gives_up_at(request, shown) != _gives_up_at(request, expected_at)
        if has_crossed or matters(shown, expected_at, clock.now()):
            self._unshown[request_id] = expected_at
        else:
            self._unshown.pop(request_id, None)

    def show_next(self) -> bool:
        """Return whether more are left. One that fails is tried again after the next forecast."""
        if len(self._shown) > 2 * len(self._parked.by_id):
            self._shown = {id: at for id, at in self._shown.items() if id in self._parked.by_id}
        if not self._unshown:
            return False
        request_id, expected_at = self._unshown.popitem(last=False)
        request = self._parked.by_id.get(request_id)
        if request and request.stage is Stage.WAITING:
            try:
                gives_up_at = _gives_up_at(request, expected_at)
                reasons.show_estimate(request, _text(expected_at), _text(gives_up_at))
                self._shown.pop(request_id, None)
                self._shown |= {request_id: expected_at} if expected_at else {}
            except Exception:
                LOG.exception("The estimate cannot be shown", instance_uuid=request.servers[0])
        return bool(self._unshown)

"""Lets the queue service of a large cloud sleep while nothing happens.

A pass costs time for each server, request and host. A rest costs a few small queries a poll. It
ends when those show a change, or after a time that grows with the cloud, for changes that only
Placement knows of.
"""

import time
from typing import Any

from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import build_requests, cells

SECONDS_PER_RECORD = 0.002


def is_worthwhile(records: int) -> bool:
    return bool(records * SECONDS_PER_RECORD > 2 * CONF.fairshare.poll_interval)


class Rest:
    """Make it before the pass that it is to follow, so that it misses no change."""

    def __init__(self, records: int) -> None:
        self._since = time.time()
        self._signs = self._read_signs()
        self.until = self._since + records * SECONDS_PER_RECORD

    def _read_signs(self) -> list[Any]:
        return [
            build_requests.signs_of_change(),
            cells.signs_of_change(self._since, CONF.service_down_time),
        ]

    def goes_on(self) -> bool:
        return time.time() < self.until and self._read_signs() == self._signs

"""Which jobs have said that they are done.

With libvirt's default console, Nova can read a guest's log only while the guest runs. So the logs
of running jobs are read in turn, and the last reading counts where none is possible afterwards.
"""

import math
import time
from collections.abc import Mapping

from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.nova_compat import cells, deadline, power_offs

LOG = log.getLogger(__name__)

POLLS = 15  # between two readings of a log
READINGS_PER_SECOND = 10  # at most
SILENT_SECONDS = 300  # for which a host that has not answered is left alone


class DoneLines:
    def __init__(self) -> None:
        self._read_at: dict[str, float] = {}
        self._said_at: dict[str, float] = {}  # by this host's clock, as Nova's records are
        self._silent_until: dict[str | None, float] = {}  # per host

    def forget(self, uuid: str) -> None:
        self._read_at.pop(uuid, None)
        self._said_at.pop(uuid, None)

    def read_some(self, jobs: Mapping[str, cells.Server]) -> None:
        pause, now = CONF.fairshare.poll_interval, time.monotonic()
        due = sorted(
            (read_at, uuid)
            for uuid, server in jobs.items()
            if server.state == cells.ACTIVE and not server.task
            if (read_at := self._read_at.setdefault(uuid, now)) + POLLS * pause <= now
            if self._silent_until.get(server.host, 0) <= now
        )
        for _, uuid in due[: math.ceil(READINGS_PER_SECOND * pause)]:
            self._read_at[uuid], began = now, time.time()
            try:
                is_done = power_offs.is_done(uuid)
            except deadline.NoAnswer:
                self._silent_until[jobs[uuid].host] = now + SILENT_SECONDS
                return
            except Exception as error:
                LOG.info("Its console log cannot be read: %r", error, instance_uuid=uuid)
                continue
            if is_done is not None:
                self._said_at[uuid] = began if is_done else 0

    def is_done(self, uuid: str, stop: power_offs.PowerOff) -> bool | None:
        """For a guest that is off. None if its log has not been read to the end."""
        found = power_offs.is_done(uuid)
        return True if found is None and self._said_at.get(uuid, 0) > stop.started_at else found

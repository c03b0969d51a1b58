"""Which jobs have said that they are done.

With libvirt's default console, Nova can read a guest's log only while the guest runs. So the logs
of running jobs are read in turn, and the last reading counts where none is possible afterwards.
"""

import math
import time
from collections.abc import Mapping

from oslo_log import log

from nova_fairshare.conf import CONF
from nova_fairshare.db.jobs import Job
from nova_fairshare.nova_compat import cells, deadline, power_offs

LOG = log.getLogger(__name__)

POLLS = 15  # between two readings of a log
READINGS_PER_SECOND = 10  # at most
SILENT_SECONDS = 300  # for which a host that has not answered is left alone


class DoneLines:
    def __init__(self) -> None:
        self._read_at: dict[str, float] = {}
        self._silent_until: dict[str | None, float] = {}  # per host

    def forget(self, uuid: str) -> None:
        self._read_at.pop(uuid, None)

    def read_some(self, jobs: Mapping[str, cells.Server]) -> dict[str, float | None]:
        """Give the `done_at` of each whose log has been read."""
        found: dict[str, float | None] = {}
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
                says_done = power_offs.is_done(uuid)
            except deadline.NoAnswer:
                self._silent_until[jobs[uuid].host] = now + SILENT_SECONDS
                break
            except Exception as error:
                LOG.info("Its console log cannot be read: %r", error, instance_uuid=uuid)
                continue
            if says_done is not None:
                found[uuid] = began if says_done else None
        return found


def is_done(job: Job, stop: power_offs.PowerOff) -> bool | None:
    """For a guest that is off. None if its log has not been read to the end."""
    found = power_offs.is_done(job.server)
    return True if found is None and (job.done_at or 0) > stop.started_at else found

"""Whether a guest has powered itself off, and why.

Nova records that as a stop with no user. A crash and a reboot of the host leave the same mark.
"""

import re
import time
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import exception
from nova.db.main import models

from nova_fairshare.nova_compat import cells, deadline, shelving, unshelving

CONSOLE_LINES = 500

_STARTS = (
    *("create", "start", "reboot", "unshelve", "rebuild", "restore", "resume", "unrescue"),
    *("evacuate", "live-migration", "migrate", "resize", "revertResize"),
)
_UPTIME = re.compile(r"\bup\s+(?:(\d+) days?,\s*)?(?:(\d+):(\d+)|(\d+) min)")
# By itself, or behind a login prompt or the prefix of the kernel or of cloud-init.
_DONE = re.compile(r"(?:\S+ login: |\[ *[\d.]+\] (?:\S+\[\d+\]: )?)?fairshare: done")
_NEW_BOOT = re.compile(
    r"Linux version \d|SeaBIOS|BdsDxe|Booting from|Restarting system|\[ +0\.0{6}\]|running 'init"
)


class PowerOff(NamedTuple):
    token: str
    at: float
    started_at: float  # when the guest last started on this host


class History(NamedTuple):
    power_off: PowerOff | None  # unless more than a lock has happened since
    was_unshelved: bool  # by anyone but the queue, which brings back a preempted server


def history(uuid: str, server: cells.Server) -> History:
    it = models.InstanceAction
    query = sa.select(it.action, it.request_id, it.user_id, it.start_time).order_by(it.id.desc())
    with cells.session_in(server.cell) as session:
        its = query.where(it.instance_uuid == uuid, it.action.not_in(["lock", "unlock"]))
        rows = session.execute(its).all()
        launched = session.scalar(sa.select(models.Instance.launched_at).filter_by(uuid=uuid))
    ours, power_off = unshelving.replay_prefix(uuid), None
    if server.stopped and rows and rows[0].action == "stop" and not rows[0].user_id:
        before = next((row for row in rows[1:] if row.action in (*_STARTS, "stop", "shelve")), None)
        if before and before.action in _STARTS:
            # The action of a request that has waited has the time of its submission.
            times = map(
                cells.seconds,
                (rows[0].start_time, max(before.start_time, launched or before.start_time)),
            )
            power_off = PowerOff(rows[0].request_id.removeprefix("req-"), *times)
    unshelves = (row.request_id for row in rows if row.action == "unshelve")
    return History(power_off, any(not each.startswith(ours) for each in unshelves))


def _ask_host(uuid: str, method: str, argument: Any = None) -> str | None:
    """None if its driver cannot answer that."""
    with shelving.in_cell(uuid) as context:
        ask = getattr(shelving.nova_api().compute_rpcapi, method)
        arguments = (argument,) if argument else (shelving.load(context, uuid), CONSOLE_LINES)
        try:
            return str(deadline.call(ask, context, *arguments))
        except (NotImplementedError, exception.ConsoleNotAvailable):
            return None


def has_host_rebooted(uuid: str, server: cells.Server, power_off: PowerOff) -> bool:
    """Since the guest started. The host's `uptime` gives whole minutes."""
    if not (found := _UPTIME.search(_ask_host(uuid, "get_host_uptime", server.host) or "")):
        return False
    days, hours, *minutes = (int(each or 0) for each in found.groups())
    return ((days * 24 + hours) * 60 + sum(minutes) + 1) * 60 < time.time() - power_off.started_at


def says_done(console: str) -> bool:
    """The log is emptied when the guest is started, but not when it reboots by itself."""
    for line in reversed(console.splitlines()):
        if _DONE.fullmatch(line.strip()):
            return True
        if _NEW_BOOT.search(line):
            break
    return False


def is_done(uuid: str) -> bool | None:
    """None if Nova has no log, as for a libvirt guest that is off and has no serial console."""
    console = _ask_host(uuid, "get_console_output")
    return None if console is None else says_done(console)

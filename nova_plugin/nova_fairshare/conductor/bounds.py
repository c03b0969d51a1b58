"""How many servers may wait."""

import math

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import records, requests
from nova_fairshare.model import Request


class QueueFull(Exception):
    def __init__(self, message: str, room: int) -> None:
        super().__init__(message)
        self.room = max(room, 0)  # how many of the request's servers this bound would let wait


def _is_far_from_full(connection: sa.Connection, request: Request) -> bool:
    """By the leader's last count, and the requests that it has yet to read. That saves counting a
    long queue for each request."""
    known = records.note(connection, "waiting", math.inf) + len(request.servers)
    return bool(known + requests.count_changed_servers(connection) <= CONF.fairshare.max_waiting)


def check(connection: sa.Connection, request: Request) -> None:
    """Raise QueueFull if the request may not join the queue. A preempted server always may."""
    if request.need.preempted or requests.get(connection, request.id):
        return
    project = request.need.project
    waiting = requests.count_servers(
        connection, project if _is_far_from_full(connection, request) else None
    )
    count = len(request.servers)
    waiting[project] = waiting.get(project, 0) + count
    per_project, in_all = CONF.fairshare.max_waiting_per_project, CONF.fairshare.max_waiting
    if (excess := waiting[project] - per_project) > 0:
        raise QueueFull(
            f"A project may have at most {per_project} servers waiting (max_waiting_per_project).",
            count - excess,
        )
    equal_part = math.ceil(in_all / len(waiting))
    if (excess := min(sum(waiting.values()) - in_all, waiting[project] - equal_part)) > 0:
        raise QueueFull(
            f"The queue is full at {in_all} servers (max_waiting), so a project may have at most "
            f"{equal_part} waiting.",
            count - excess,
        )

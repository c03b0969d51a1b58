"""How many servers may wait."""

import math

import sqlalchemy as sa

from nova_fairshare.conf import CONF
from nova_fairshare.db import requests
from nova_fairshare.model import Request


class QueueFull(Exception):
    pass


def check(connection: sa.Connection, request: Request) -> None:
    """Raise QueueFull if the request may not join the queue. A preempted server always may."""
    if request.need.preempted or requests.get(connection, request.id):
        return
    waiting, project = requests.count_servers(connection), request.need.project
    waiting[project] = waiting.get(project, 0) + len(request.servers)
    per_project, in_all = CONF.fairshare.max_waiting_per_project, CONF.fairshare.max_waiting
    if waiting[project] > per_project:
        raise QueueFull(
            f"A project may have at most {per_project} servers waiting (max_waiting_per_project)."
        )
    equal_part = math.ceil(in_all / len(waiting))
    if sum(waiting.values()) > in_all and waiting[project] > equal_part:
        raise QueueFull(
            f"The queue is full at {in_all} servers (max_waiting), so a project may have at most "
            f"{equal_part} waiting."
        )

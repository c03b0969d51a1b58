"""Servers that are idle or shelved, and the mail that tells their users."""

from collections import Counter
from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client.core import Metric

from nova_fairshare.db import idle, mails, shelved
from nova_fairshare.views.gauges import gauge


def collect(connection: sa.Connection) -> Iterator[Metric]:
    found = idle.where(connection, idle.table.c.stage.in_([idle.IDLE, idle.LISTED]))
    yield gauge(
        "idle_servers",
        "Servers that have done next to nothing for the policy's whole time.",
        ["project"],
        (([project], n) for project, n in Counter(each.project for each in found).items()),
    )
    yield gauge(
        "snapshot_bytes",
        "The size of the snapshots of servers that have been shelved and do not wait to return.",
        ["project"],
        (([project], size) for project, size in shelved.snapshot_bytes(connection).items()),
    )
    yield gauge(
        "unsent_mails",
        "Notices that have yet to be mailed, because the mail server or Keystone fails.",
        [],
        [([], mails.count(connection) if mails.fault(connection) else 0)],
    )

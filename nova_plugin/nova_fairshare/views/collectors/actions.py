"""What keeps the queue service from acting on servers safely."""

from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client.core import Metric

from nova_fairshare.db import snapshots, troubles
from nova_fairshare.views.gauges import gauge


def collect(connection: sa.Connection) -> Iterator[Metric]:
    failures = troubles.shelves(connection).failures
    yield gauge(
        "shelve_failures",
        "Shelves that have failed in a row. From two on, shelving has stopped.",
        [],
        [([], failures)],
    )
    yield gauge(
        "services_unavailable",
        "Services that an ending or a preemption has lately asked in vain.",
        [],
        [([], len(troubles.outages(connection)))],
    )
    yield gauge(
        "lost_snapshots",
        "Snapshots of shelves that have vanished from Glance.",
        [],
        [([], len(snapshots.select(connection, snapshots.LOST)))],
    )

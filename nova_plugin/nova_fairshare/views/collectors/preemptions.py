"""Preemptible servers."""

from collections import Counter
from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client.core import Metric

from nova_fairshare.db import clock, preemptions
from nova_fairshare.views import rows
from nova_fairshare.views.gauges import gauge


def collect(connection: sa.Connection) -> Iterator[Metric]:
    left = Counter(row["project"] for row in rows.unshelvable(connection))
    yield gauge(
        "unshelvable_servers",
        "Servers of preemptible flavors that a preemption has to leave.",
        ["project"],
        (([project], n) for project, n in left.items()),
    )
    recent = preemptions.recent(connection, clock.now())
    stages = Counter(preemptions.STAGE_NAMES[each.stage] for each in recent)
    yield gauge(
        "recent_preemptions",
        "Servers named in the last hour.",
        ["stage"],
        (([s], n) for s, n in stages.items()),
    )
